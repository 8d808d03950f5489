"""Keeps a confined judging process, and replaces it when a task has left its mark on it."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from kbharness.errors import UserError
from kbharness.formats.job import Job, Settings
from kbharness.formats.messages import Garbled
from kbharness.formats.messages.judge import CleanUp, DeviceInfo, DeviceRefused, OpenDevice
from kbharness.formats.verdict import Crash
from kbharness.judge.process import ROLE
from kbharness.pipeline.timing_lock import TimingLock
from kbharness.platforms import Platform
from kbharness.sandbox.child import Child, Spawner
from kbharness.sandbox.limits import GIB

OPEN_SECONDS = 120
_CLEAN_UP_SECONDS = 60
# A spare process holds a context on the device, of about 0.7 GB.
_MEMORY_PER_SPARE, _MOST_SPARES = 24 * GIB, 3


def tenant_of(job: Job) -> str:
    """Jobs may share a judging process only if this is the same for them."""
    return "trusted" if job.trusted else f"source: {job.task_source}"


def _is_fit(process: Child) -> bool:
    """An idle process has nothing to say unless it has died. It also needs its folder."""
    return not process.channel.wait_for_message(0) and process.scratch.is_dir()


class Judges:
    """Lends out the judging process for one candidate after another.

    Opening a device takes about a second, so trusted tasks share a process for as long as they
    leave its global state alone. Any other task shares one only with itself, and once
    there are such tasks, spare processes are opened ahead of their turns.
    """

    def __init__(
        self,
        spawner: Spawner,
        platform: Platform,
        settings: Settings,
        timing_core: int,
        timing_lock: TimingLock,
    ) -> None:
        self._spawner = spawner
        self._platform = platform
        self._opening = OpenDevice(
            platform=platform.name, settings=replace(settings, secret=""), timing_core=timing_core
        )
        self._cleanup = ExitStack()
        self._process: Child | None = None
        # Whose code the process has run: the trusted tasks, or one other.
        self._tenant: str | None = None
        self._timing_lock = timing_lock
        self._spares: deque[Future[tuple[Child, ExitStack]]] = deque()
        self._spares_wanted = 1
        self._openers = ThreadPoolExecutor(_MOST_SPARES)

    def start(self) -> DeviceInfo:
        """Replace the process. Raises UserError if the device cannot be opened."""
        self.retire()
        process = self._process = self._spawn(self._cleanup)
        try:
            process.send(self._opening)
            reply = process.receive(process.deadline(OPEN_SECONDS))
        except (Crash, TimeoutError):
            raise RuntimeError(f"A judging process did not start. {process.output()}") from None
        if isinstance(reply, DeviceRefused):
            raise UserError(reply.message)
        device = self._opening.accept(reply)
        self._spares_wanted = max(1, min(device.memory_bytes // _MEMORY_PER_SPARE, _MOST_SPARES))
        return device

    def process_for(self, job: Job) -> Child:
        tenant = tenant_of(job)
        is_gone = self._process is None or not _is_fit(self._process)
        if (is_gone or self._tenant not in (None, tenant)) and not self._take_spare():
            self.start()
        while not job.trusted and len(self._spares) < self._spares_wanted:
            self._spares.append(self._openers.submit(self._open_spare))
        assert self._process is not None
        self._tenant = tenant
        self._process.clear_output()
        return self._process

    def clean_up(self) -> bool:
        """Call this after each candidate. Returns False if the device was left unusable."""
        if self._process is None:
            return True
        try:
            self._process.send(request := CleanUp())
            health = request.accept(
                self._process.receive(self._process.deadline(_CLEAN_UP_SECONDS))
            )
        except (Crash, Garbled, TimeoutError):
            self.retire()
            return True
        if health.changed_state or not health.device_works:
            self.retire()
        return health.device_works

    def retire(self) -> None:
        self._process = self._tenant = None
        self._cleanup.close()

    def _spawn(self, cleanup: ExitStack) -> Child:
        scratch = Path(cleanup.enter_context(self._spawner.scratch()))
        return cleanup.enter_context(
            self._spawner.spawn(ROLE, scratch, self._platform.device_paths(), makes_buffers=True)
        )

    def _open_spare(self) -> tuple[Child, ExitStack]:
        def spawn() -> Child:
            process = self._spawn(cleanup)
            process.send(structs.replace(self._opening, ahead=True))
            return process

        with ExitStack() as cleanup:
            process = self._timing_lock.open(spawn, OPEN_SECONDS)
            self._opening.accept(process.receive(process.deadline(1)))
            return process, cleanup.pop_all()

    def _take_spare(self) -> bool:
        """Returns False if there is none that works. Starting afresh will then show why."""
        self.retire()
        if not self._spares or (spare := self._spares.popleft()).exception():
            return False
        self._process, self._cleanup = spare.result()
        return _is_fit(self._process)
