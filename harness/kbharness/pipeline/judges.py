"""Keeps confined judging processes, and replaces one when a task has left its mark on it."""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from kbharness.errors import UserError
from kbharness.formats.job import Job, Settings
from kbharness.formats.messages import Garbled, Message
from kbharness.formats.messages.judge import (
    CleanUp,
    DeviceInfo,
    DeviceRefused,
    OpenDevice,
    Peaks,
    Warm,
)
from kbharness.formats.verdict import Crash
from kbharness.judge.process import ROLE
from kbharness.pipeline.sharing.lanes import MOST_LANES
from kbharness.pipeline.sharing.timing_lock import TimingLock
from kbharness.platforms import Platform
from kbharness.sandbox.child import Child, Spawner
from kbharness.sandbox.limits import GIB

OPEN_SECONDS = 120
_CLEAN_UP_SECONDS = 60
# A spare process holds a context on the device, of about 0.7 GB.
_MEMORY_PER_SPARE, _MOST_SPARES = 24 * GIB, 3


def tenant_of(job: Job) -> str | None:
    """Jobs may share a judging process only if this is the same for them."""
    return None if job.trusted else job.task_source


@dataclass(eq=False)
class Judge:
    """A judging process, and whose code it has run: that of the trusted tasks, or of one other."""

    process: Child
    cleanup: ExitStack
    tenant: str | None = None

    @property
    def is_fit(self) -> bool:
        """An idle process has nothing to say unless it has died. It also needs its folder."""
        return not self.process.channel.wait_for_message(0) and self.process.scratch.is_dir()


class Judges:
    """Lends a judging process to each lane. Safe to call from any thread.

    Opening a device takes about a second, so trusted tasks share a process for as long as they
    leave its global state alone. Any other task shares one only with itself, and once
    there are such tasks, spare processes are opened ahead of their turns.
    """

    def __init__(
        self, spawner: Spawner, platform: Platform, settings: Settings, timing_lock: TimingLock
    ) -> None:
        self._spawner = spawner
        self._platform = platform
        self._opening = OpenDevice(platform=platform.name, settings=replace(settings, secret=""))
        self._timing_lock = timing_lock
        self._lock = threading.Lock()
        self._idle: list[Judge] = []
        self._lent = 0
        # The tenants that have an answer waiting. The idle processes of any other are stopped.
        self.awaited: Callable[[], Collection[object]] = set
        # Processes that have run no task yet.
        self._spares: deque[Future[Judge]] = deque()
        self._spares_wanted = 1
        self._openers = ThreadPoolExecutor(MOST_LANES)
        # The first process measures them, before any task's code has run.
        self.peaks: dict[str, Peaks] = {}
        self._first: Future[Judge] = Future()

    def start(self) -> DeviceInfo:
        """Open the first process. Raises UserError if the device cannot be opened."""
        judge, device = self._open(structs.replace(self._opening, is_first=True))
        self._first = self._openers.submit(self._warmed, judge)
        self._spares.append(self._first)
        self._spares_wanted = max(1, min(device.memory_bytes // _MEMORY_PER_SPARE, _MOST_SPARES))
        return device

    def expect(self, count: int) -> None:
        """Have this many processes open, or opening."""
        with self._lock:
            self._add_spares(count - len(self._idle) - self._lent)

    def lend(self, job: Job) -> Judge:
        """Raises UserError or RuntimeError if no process can be opened."""
        tenant, awaited = tenant_of(job), {None, *self.awaited()}
        with self._lock:
            judge = next((one for one in reversed(self._idle) if one.tenant == tenant), None)
            others = [one for one in self._idle if one is not judge]
            self._idle = [one for one in others if one.tenant in awaited]
            unwanted = [one for one in others if one not in self._idle]
            spare = self._spares.popleft() if self._spares and not judge else None
            self._add_spares(0 if job.trusted else self._spares_wanted)
            self._lent += 1
        try:
            self._first.exception()
            judge = spare.result() if spare and not spare.exception() else judge
            if judge and not judge.is_fit:
                unwanted, judge = [*unwanted, judge], None
            for other in unwanted:
                self._openers.submit(self._retire, other)
            judge = judge or self._open_spare()
        except BaseException:
            with self._lock:
                self._lent -= 1
            raise
        judge.tenant = tenant
        judge.process.resume()
        judge.process.clear_output()
        return judge

    def clean_up(self, judge: Judge) -> tuple[bool, bool]:
        """Call this after each candidate. Returns whether the process, and the device, are fit."""
        process, request = judge.process, CleanUp()
        try:
            process.send(request)
            health = request.accept(process.receive(process.deadline(_CLEAN_UP_SECONDS)))
        except (Crash, Garbled, TimeoutError):
            return False, True
        return health.device_works and not health.changed_state, health.device_works

    def take_back(self, judge: Judge, is_fit: bool) -> None:
        judge.process.clock = time.monotonic
        if not is_fit:
            self._retire(judge)
        elif judge.tenant is not None:
            # A thread that its task has left behind must not disturb the timing of another.
            judge.process.pause()
        with self._lock:
            self._lent -= 1
            self._idle += [judge] * is_fit

    def _retire(self, judge: Judge) -> None:
        with self._timing_lock.closing():
            judge.cleanup.close()

    def _add_spares(self, total: int) -> None:
        while len(self._spares) < total:
            self._spares.append(self._openers.submit(self._open_spare))

    def _open_spare(self) -> Judge:
        return self._warmed(self._open(self._opening)[0])

    def _open(self, opening: OpenDevice) -> tuple[Judge, DeviceInfo]:
        def spawn() -> Child:
            scratch = Path(cleanup.enter_context(self._spawner.scratch()))
            paths = self._platform.device_paths()
            process = self._spawner.spawn(ROLE, scratch, paths, makes_buffers=True)
            cleanup.enter_context(process).send(opening)
            return process

        with ExitStack() as cleanup:
            process = self._timing_lock.open(spawn, OPEN_SECONDS)
            if isinstance(reply := _next_message(process, 1), DeviceRefused):
                raise UserError(reply.message)
            return Judge(process, cleanup.pop_all()), opening.accept(reply)

    def _warmed(self, judge: Judge) -> Judge:
        with ExitStack() as on_failure:
            on_failure.enter_context(judge.cleanup)
            if not isinstance(warm := _next_message(judge.process, OPEN_SECONDS), Warm):
                raise Garbled
            on_failure.pop_all()
        self.peaks = self.peaks or warm.peaks
        return judge


def _next_message(process: Child, seconds: int) -> Message:
    try:
        return process.receive(process.deadline(seconds))
    except (Crash, TimeoutError):
        raise RuntimeError(f"A judging process did not start. {process.output()}") from None
