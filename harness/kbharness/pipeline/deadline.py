"""Limits the time that all the work on one answer may take, and says who used it up."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from kbharness.common.countdown import Countdown
from kbharness.formats.extension import Extension
from kbharness.formats.job import Job
from kbharness.formats.messages import Garbled, Message
from kbharness.formats.messages.build import BuildResult
from kbharness.formats.messages.candidate import Load
from kbharness.formats.messages.judge import Progress
from kbharness.formats.record import Status
from kbharness.formats.verdict import CompileError, Ruling
from kbharness.sandbox.child import Child

Moved = TypeVar("Moved")

# The deadline of a task that is not trusted, if its job has none.
DEFAULT_SECONDS = 900.0
# Such a task may also go on for only so long in one stretch, or for --timeout if that is longer.
_SHORTEST_STRETCH_SECONDS = 10.0
# Time is counted in steps. One that took far longer than it should was a suspension of the harness.
_LONGEST_STEP_SECONDS = 1.0


class OutOfTime(Exception):
    """Unlike a Verdict, it is never passed to the judging process, which may be the one stuck."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.ruling = Ruling(status, message, permanent=status is Status.UNJUDGED)


class Deadline:
    """The time that one job has left.

    Building, precompiling and judging use it. Waiting for a turn does not, nor does sharing the
    device with other lanes, nor making the prebuilt headers. So a busy machine does not turn a
    right answer into `timed_out`.
    """

    def __init__(self, job: Job, timeout: float) -> None:
        self._limit = job.deadline or (math.inf if job.trusted else DEFAULT_SECONDS)
        self.stretch = math.inf if job.trusted else max(timeout, _SHORTEST_STRETCH_SECONDS)
        self.applies = self._limit < math.inf
        self._spent = self._by_answer = 0.0
        self._clock: Callable[[], float] = time.monotonic
        self._counted_until = 0.0

    @property
    def left(self) -> float:
        return self._limit - self._spent

    def restart(self) -> None:
        """For another try at a stage whose time was not the job's own doing."""
        self._spent = self._by_answer = 0.0

    def watch(self, child: Child, is_judge: bool) -> "Child | Watched":
        """The process, with every wait for it counted. Waits raise OutOfTime."""
        self._clock = child.clock
        self._counted_until = self._clock()
        return Watched(child, self, is_judge) if self.applies else child

    def build(
        self, build: Callable[[Extension, float], BuildResult], extension: Extension, seconds: float
    ) -> BuildResult:
        try:
            result = build(extension, min(seconds, self.left))
        except CompileError as error:
            if not (error.is_timeout and self.left < seconds):
                raise
            self._by_answer += self.left
            raise self.expiry() from None
        self._spent += result.seconds
        self._by_answer += result.seconds
        self._counted_until = self._clock()
        return result

    def count(self) -> float:
        """Counts the time since it was last counted, and returns it."""
        before, self._counted_until = self._counted_until, self._clock()
        seconds = min(self._counted_until - before, _LONGEST_STEP_SECONDS)
        self._spent += seconds
        return seconds

    def blame_answer(self, seconds: float) -> None:
        self._by_answer += seconds

    def expiry(self) -> OutOfTime:
        """The answer is at fault only if it used most of the time."""
        passed = f"The deadline of {self._limit:g} s passed"
        if self._by_answer >= self._limit / 2:
            return OutOfTime(Status.TIMED_OUT, f"{passed}.")
        return OutOfTime(Status.UNJUDGED, f"{passed}, and the task took most of that time.")


@dataclass
class Watched:
    """A judging process, or one that precompiles, which runs the task until it gets the answer."""

    child: Child
    time_left: Deadline
    is_judge: bool
    has_answer: bool = False

    def send(self, message: Message, deadline: Countdown | None = None) -> None:
        self.has_answer |= isinstance(message, Load)
        self._transfer(lambda until: self.child.send(message, until), deadline)

    def receive(self, deadline: Countdown | None = None) -> Message:
        while True:
            self._await_message(deadline)
            message = self._transfer(self.child.receive, deadline)
            if not (self.is_judge and isinstance(message, Progress)):
                return message
            if not message.seconds >= 0:
                raise Garbled
            self.time_left.blame_answer(message.seconds)

    def is_stopped(self) -> bool:
        return self.child.is_stopped()

    def _await_message(self, deadline: Countdown | None) -> None:
        def listen(seconds: float) -> None:
            has_message = self.child.channel.wait_for_message(min(seconds, max(0.01, job.left)))
            self._count()
            if job.left <= 0:
                raise job.expiry()
            if not has_message:
                raise TimeoutError

        job, deadline = self.time_left, deadline or Countdown(math.inf)
        if not self._runs_only_task:
            return deadline.wait_for(listen)
        silence = Countdown(job.stretch, deadline.is_stopped, clock=self.child.clock)
        try:
            silence.wait_for(listen)
        except TimeoutError:
            raise self._hang() from None
        finally:
            deadline.suspended += silence.suspended

    def _transfer(self, move: Callable[[Countdown], Moved], deadline: Countdown | None) -> Moved:
        """A process can also stall in the middle of a message."""
        seconds = min(self.time_left.left, self.time_left.stretch)
        ours = self.child.deadline(seconds)
        if deadline and deadline.left < seconds and not self._runs_only_task:
            return move(deadline)
        try:
            return move(ours)
        except TimeoutError:
            if self._runs_only_task and seconds == self.time_left.stretch:
                raise self._hang() from None
            self.time_left.blame_answer(self.time_left.left if self.has_answer else 0)
            raise self.time_left.expiry() from None

    @property
    def _runs_only_task(self) -> bool:
        return not self.has_answer and self.time_left.stretch < math.inf

    def _count(self) -> None:
        seconds = self.time_left.count()
        if self.has_answer:
            self.time_left.blame_answer(seconds)

    def _hang(self) -> OutOfTime:
        limit = self.time_left.stretch
        return OutOfTime(Status.UNJUDGED, f"The task ran for {limit:g} s without returning.")
