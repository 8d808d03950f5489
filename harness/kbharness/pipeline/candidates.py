"""Starts the processes in which one answer runs."""

import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from kbharness.candidate import runner
from kbharness.formats.messages.candidate import Ready, SetUp
from kbharness.formats.record import Status
from kbharness.formats.verdict import Crash, Verdict
from kbharness.judge.protocols import PROTOCOLS
from kbharness.languages import Language
from kbharness.pipeline.bench import Bench
from kbharness.pipeline.judges import OPEN_SECONDS
from kbharness.sandbox.child import Child


class Candidates:
    """The candidate processes of one answer, and the folder that they work in."""

    def __init__(self, bench: Bench, language: Language) -> None:
        self._bench = bench
        self._language = language
        self.emulated = bench.platform.name in language.emulated_on
        # Of a hosted platform, only a candidate process knows the accelerator's name.
        self.device_name = bench.device.name if bench.device and not bench.device.hosted else None
        # The last process to have run, and one that was opened ahead of the answer's turn.
        self.latest: Child | None = None
        self._opened: Child | None = None
        self._opening = threading.Lock()
        self._cleanup = ExitStack()

    def new_scratch(self) -> None:
        """Later processes start in an empty folder."""
        self.scratch = Path(self._cleanup.enter_context(self._bench.spawner.scratch()))

    def set_up(self, precompiling: bool) -> SetUp:
        bench = self._bench
        return SetUp(
            platform=bench.platform.name,
            language=self._language.name,
            architecture=bench.architecture,
            precompiling=precompiling,
            emulated=self.emulated,
            tf32=PROTOCOLS[bench.settings.protocol].uses_tf32,
            # With several lanes, the device has other work while an answer loads what it needs.
            warm_up=bench.lanes.count == 1,
        )

    def open_ahead(self) -> None:
        """A failure is met again, and recorded, when the answer has its turn."""
        with self._opening, suppress(OSError):
            self._opened = self._opened or self._bench.timing_lock.open(self._spawn, OPEN_SECONDS)

    def without_device(self) -> Child:
        return self._ready(self._spawn(precompiling=True), OPEN_SECONDS)

    def with_device(self) -> Child:
        if self._opened and self._opened.scratch != self.scratch:
            # It was started for an earlier try.
            self._drop_opened()
        opened, self._opened = self._opened, None
        return self._ready(opened or self._bench.timing_lock.open(self._spawn, OPEN_SECONDS), 1)

    def close(self) -> None:
        with self._opening, self._cleanup:
            self._drop_opened()

    def _drop_opened(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            with self._bench.timing_lock.closing():
                opened.kill()

    def _spawn(self, precompiling: bool = False) -> Child:
        writable = [] if precompiling else self._bench.platform.device_paths()
        child = self._cleanup.enter_context(
            self._bench.spawner.spawn(runner.ROLE, self.scratch, writable)
        )
        # A process that has died already is noticed by whoever waits for its reply.
        with suppress(Crash):
            child.send(self.set_up(precompiling))
        return child

    def _ready(self, child: Child, seconds: float) -> Child:
        self.latest = child
        try:
            ready = child.receive(child.deadline(seconds))
        except (Crash, TimeoutError):
            ready = None
        if not isinstance(ready, Ready):
            message = f"A process for the candidate could not be started. {child.last_words()}"
            raise NotStarted(Status.UNJUDGED, message)
        self.device_name = self.device_name or ready.device
        return child


class NotStarted(Verdict):
    """A candidate process failed before it had run any of the task's or the answer's code."""
