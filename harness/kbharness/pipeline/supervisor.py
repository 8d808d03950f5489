"""Serves the requests of the judging process while it judges a candidate."""

import hashlib
import hmac
import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import assert_never

from kbharness.common.countdown import Countdown
from kbharness.formats.extension import Extension
from kbharness.formats.key import Key
from kbharness.formats.messages import Done, Garbled, Message
from kbharness.formats.messages import judge as messages
from kbharness.formats.messages.build import BuildResult
from kbharness.formats.messages.judge import SEEDS_PER_BLOCK, HarnessRequest, Judgement
from kbharness.formats.verdict import GARBLED, Verdict
from kbharness.pipeline.deadline import Watched
from kbharness.pipeline.second_try import Trouble
from kbharness.pipeline.timing_lock import TimingLock
from kbharness.sandbox.child import Child
from kbharness.sandbox.host import is_stopped
from kbharness.sandbox.switch import Switch


def derive_seed(secret: str, key: Key, purpose: str, index: int) -> int:
    """Released runs are reproduced from their secret, so this must never change."""
    label = f"{key.encode()}/{purpose}/{index}".encode()
    return int.from_bytes(hmac.digest(secret.encode(), label, hashlib.sha256)[:7])


class Supervisor:
    """Gives a judging process what it needs for one candidate, and nothing of any other."""

    def __init__(
        self,
        secret: str,
        timing_lock: TimingLock,
        build: Callable[[Extension, float], BuildResult],
        start_candidate: Callable[[], Child],
    ) -> None:
        self._secret = secret
        self._timing_lock = timing_lock
        self._build = build
        self._start_candidate = start_candidate
        self._candidate: Child | None = None
        # The hold on the timing lock, and the switches that have been lent.
        self._timing, self._switches = ExitStack(), ExitStack()
        # What befell the trials. A protocol may take a candidate's death for an answer to a test.
        self.troubles: set[Trouble] = set()

    def judge(self, process: Child | Watched, job: messages.JudgeCandidate) -> Judgement:
        """Raises Crash or Garbled if the judging process fails."""
        waiting = Countdown(math.inf, lambda: is_stopped(process.pid, alone=True))
        with self._timing, self._switches:
            process.send(job)
            try:
                while isinstance(message := process.receive(waiting), HarnessRequest):
                    try:
                        reply = self._reply(message, job.key)
                    except Verdict as verdict:
                        reply = messages.Aborted(verdict.ruling)
                    process.send(reply)
            finally:
                if waiting.suspended:
                    self.troubles.add(Trouble.SUSPENSION)
                self._stop_candidate()
            return job.accept(message)

    def _reply(self, request: HarnessRequest, key: Key) -> Message:
        match request:
            case messages.GetSeeds(purpose, block):
                indices = range(block * SEEDS_PER_BLOCK, (block + 1) * SEEDS_PER_BLOCK)
                seeds = [derive_seed(self._secret, key, purpose, index) for index in indices]
                return request.answer(messages.SeedBlock(seeds))
            case messages.SetTimingLock(held):
                self._timing.close()
                if held:
                    self._timing.enter_context(self._timing_lock.hold())
                return request.answer(Done())
            case messages.StartCandidate():
                return request.answer(self._lend_candidate())
            case messages.StopCandidate():
                self._stop_candidate()
                return request.answer(Done())
            case messages.ExplainExit():
                if not self._candidate:
                    raise Garbled
                crash = self._candidate.crash()
                if crash.killed_from_outside:
                    self.troubles.add(Trouble.KILL)
                return request.answer(
                    messages.ExitExplained(crash.message, crash.killed_from_outside)
                )
            case messages.InspectCandidate():
                stopped = self._candidate is not None and self._candidate.is_stopped()
                if stopped:
                    self.troubles.add(Trouble.STOP)
                return request.answer(messages.CandidateState(stopped))
            case messages.BuildForCandidate(extension, seconds_left):
                try:
                    return request.answer(self._build(extension, seconds_left))
                except Garbled:
                    return messages.Aborted(GARBLED)
            case _:
                assert_never(request)

    def _lend_candidate(self) -> messages.CandidateStarted:
        self._stop_candidate()
        self._switches.close()
        self._candidate = self._start_candidate()
        switch = Switch.for_process(self._candidate.pid)
        self._switches.callback(switch.close)
        channel = self._candidate.channel.connection.fileno()
        return messages.CandidateStarted([channel, *switch.descriptors], self._candidate.pid)

    def _stop_candidate(self) -> None:
        if self._candidate:
            self._candidate.kill()
