"""Tells the harness how long the answer keeps the judge waiting.

The harness enforces deadlines, but does not see what passes between judge and candidate. These
reports let it tell a slow answer from a slow task, and their absence shows that a task hangs.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kbharness.common.countdown import Countdown
from kbharness.formats.messages import Message
from kbharness.formats.messages.candidate import Load
from kbharness.formats.messages.judge import Progress
from kbharness.judge.link.conversation import Peer

_REPORT_SECONDS = 0.2


class AnswerClock:
    """Adds up the waits for the processes of one candidate."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        # The waits that have ended, and the start of one that has not. One value, for two threads.
        self._reading: tuple[float, float | None] = (0.0, None)
        self._is_running = False

    def watch(self, process: Peer) -> Peer:
        return _Watched(process, self) if self._is_running else process

    @contextmanager
    def reporting(self, tell: Callable[[Progress], None]) -> Iterator[None]:
        self._is_running, done = True, threading.Event()
        reporter = threading.Thread(target=self._report, args=(tell, done))
        reporter.start()
        try:
            yield
        finally:
            done.set()
            reporter.join()

    def start(self) -> None:
        self._reading = (self._seconds(), self._clock())

    def stop(self) -> None:
        self._reading = (self._seconds(), None)

    def _seconds(self) -> float:
        ended, since = self._reading
        return ended + (0 if since is None else self._clock() - since)

    def _report(self, tell: Callable[[Progress], None], done: threading.Event) -> None:
        reported = 0.0
        while not done.wait(_REPORT_SECONDS):
            if (seconds := self._seconds()) > reported:
                tell(Progress(seconds - reported))
                reported = seconds


@dataclass
class _Watched:
    process: Peer
    clock: AnswerClock
    # Until the answer is imported, the process runs only our code and the task's.
    has_answer: bool = False

    def send(self, message: Message, deadline: Countdown) -> None:
        self.has_answer |= isinstance(message, Load)
        if self.has_answer:
            self.clock.start()
        self.process.send(message, deadline)

    def receive(self, deadline: Countdown) -> Message:
        if self.has_answer:
            self.clock.start()
        try:
            return self.process.receive(deadline)
        finally:
            self.clock.stop()

    def is_stopped(self) -> bool:
        return self.process.is_stopped()
