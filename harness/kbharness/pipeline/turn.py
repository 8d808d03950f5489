"""One try of one answer on the device, in a lane and with a judging process."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from kbharness.errors import UserError
from kbharness.formats.extension import Extension
from kbharness.formats.job import Job
from kbharness.formats.messages import Garbled
from kbharness.formats.messages.build import BuildResult
from kbharness.formats.messages.judge import JudgeCandidate, Judgement
from kbharness.formats.record import Status
from kbharness.formats.verdict import Crash, Verdict
from kbharness.pipeline.bench import Bench
from kbharness.pipeline.candidates import Candidates, NotStarted
from kbharness.pipeline.deadline import Deadline
from kbharness.pipeline.sharing.lane import Crowded
from kbharness.pipeline.supervisor import Supervisor
from kbharness.sandbox.child import Child


class Turn:
    """Waits for a lane when it is made. Call `judge` once, and then `end`."""

    def __init__(
        self,
        bench: Bench,
        candidates: Candidates,
        build: Callable[[Extension, float], BuildResult],
        alone: bool,
        time_limit: float,
    ) -> None:
        self._bench = bench
        self._candidates = candidates
        self._cleanup = ExitStack()
        self._lane = self._cleanup.enter_context(bench.lanes.enter(alone, time_limit))
        self._supervisor = Supervisor(bench, self._lane, build, self._start_candidate)
        self.troubles = self._supervisor.troubles
        self._has_judged = self._is_judge_fit = False
        self._device_works = True

    def judge(self, job: Job, request: partial[JudgeCandidate], deadline: Deadline) -> Judgement:
        """Raises Crowded, OutOfTime or Verdict if the judging process gives no judgement."""
        bench, lane = self._bench, self._lane
        try:
            self._judge = judge = bench.judges.lend(job)
        except (UserError, RuntimeError):
            # The other lanes may have left no room on the device for another process.
            if lane.is_alone:
                raise
            raise Crowded from None
        self._cleanup.callback(lambda: bench.judges.take_back(judge, self._is_judge_fit))
        self._cleanup.callback(bench.timing_lock.seat, lane, None, None, None)
        self._cleanup.callback(self._clean_up)
        bench.timing_lock.seat(lane, judge.process, None, None)
        whole = request(
            peaks=bench.judges.peaks, descriptors=[lane.clock.descriptor], is_alone=lane.is_alone
        )
        try:
            judgement = self._supervisor.judge(deadline.watch(judge.process, is_judge=True), whole)
        except (Crash, Garbled) as error:
            reason = error.message if isinstance(error, Crash) else "It sent a garbled message."
            message = f"The process that runs the task failed. {reason}"
            raise Verdict(Status.UNJUDGED, message, judge.process.output()) from None
        self._has_judged = True
        return judgement

    def end(self) -> bool:
        """Stop the candidate and leave the lane. Returns False if the device was left unusable."""
        self._cleanup.close()
        return self._device_works

    def _clean_up(self) -> None:
        self._supervisor.stop_candidate()
        if self._has_judged:
            self._is_judge_fit, self._device_works = self._bench.judges.clean_up(self._judge)
        if not self._is_judge_fit:
            with self._bench.timing_lock.closing():
                self._judge.process.kill()

    def _start_candidate(self) -> Child:
        try:
            return self._candidates.with_device()
        except NotStarted:
            if self._lane.is_alone:
                raise
            raise Crowded from None
