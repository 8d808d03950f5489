"""Admits answers to the device: a few at once, and only as many as its memory holds."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from kbharness.common.files import locked
from kbharness.formats.messages.judge import DeviceInfo
from kbharness.pipeline.sharing.lane import Lane
from kbharness.pipeline.sharing.timing_lock import TimingLock
from kbharness.sandbox.lane_clock import PATIENCE_SECONDS
from kbharness.sandbox.limits import GIB

MOST_LANES = 4
# The built-in tasks fit in these at the size that a host or an accelerator judges by default.
_MEMORY_PER_HOST_LANE, _MEMORY_PER_LANE = 4 * GIB, 10 * GIB
# The rest is left for the processes' contexts, and for answers that need more than their task.
_USABLE_MEMORY = 0.8
# The share of that which a lane has until its task has been studied.
_FIRST_SHARE = 0.1
# For how long answers are judged one at a time after something else has kept the device busy.
_SERIAL_SECONDS = 30.0
_POLL_SECONDS = 0.05


def lane_count(device: DeviceInfo, is_host: bool, cores: int, wanted: int | None) -> int:
    """How many answers a device takes at once. Each needs a core."""
    if not device.can_overlap:
        return 1
    room = device.memory_bytes // (_MEMORY_PER_HOST_LANE if is_host else _MEMORY_PER_LANE)
    return max(1, min(cores, wanted or min(room, MOST_LANES)))


class Lanes:
    """The lanes of one device. Safe to call from any thread."""

    def __init__(
        self, device: DeviceInfo | None, cores: list[int], timing_lock: TimingLock, locks: Path
    ) -> None:
        """There is a lane for each of the cores. Under --build-only there is no device."""
        self.count = len(cores)
        self._cores = cores
        self._timing_lock = timing_lock
        self._budget = _USABLE_MEMORY * device.memory_bytes if device else 0
        identity = device and device.identity
        self._claim = _Claim(locks / f"device-{identity}") if identity else None
        self._changed = threading.Condition()
        # The bytes that each lane may use.
        self._reserved: dict[Lane, float] = {}
        # Those that wait to come in, and the lanes that wait for more memory, which go first.
        self._entering: deque[object] = deque()
        self._growing: deque[Lane] = deque()
        self._serial_until = 0.0

    @contextmanager
    def enter(self, alone: bool = False, time_limit: float = math.inf) -> Iterator[Lane]:
        """`time_limit` is the shortest of the answer's."""
        alone = alone or self.count == 1 or time.monotonic() < self._serial_until
        with self._claim.held() if self._claim else nullcontext():
            lane = self._admit(alone, min(PATIENCE_SECONDS, time_limit / 2))
            try:
                with closing(lane.clock), closing(lane.sharing), self._timing_lock.including(lane):
                    yield lane
            finally:
                with self._changed:
                    del self._reserved[lane]
                    self._changed.notify_all()

    def reserve(self, lane: Lane, size: int, wait: bool) -> bool:
        """Set the lane's share of memory to this. Returns False if it would have had to wait."""
        with self._changed:
            if size <= self._reserved[lane] or (not self._growing and self._fits(size, lane)):
                self._reserved[lane] = self._budget if lane.is_alone else size
                self._changed.notify_all()
                return True
        if wait:
            with self._timing_lock.waiting(lane), self._changed:
                self._reserved[lane] = 0
                self._growing.append(lane)
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._growing[0] is lane and self._fits(size, lane))
                self._reserved[self._growing.popleft()] = size
                self._changed.notify_all()
        return wait

    def go_serial(self) -> None:
        self._serial_until = time.monotonic() + _SERIAL_SECONDS

    def _admit(self, alone: bool, patience: float) -> Lane:
        size = self._budget if alone else _FIRST_SHARE * self._budget

        def may_enter() -> bool:
            is_next = self._entering[0] is ticket and not self._growing
            is_clearing = any(lane.sharing() > lane.patience for lane in self._reserved)
            return (
                is_next
                and not is_clearing
                and not (self._reserved and (alone or not self._fits(size)))
            )

        with self._changed:
            self._entering.append(ticket := object())
            while not self._changed.wait_for(may_enter, _POLL_SECONDS):
                pass
            self._entering.popleft()
            taken = {lane.core for lane in self._reserved}
            lane = Lane(next(core for core in self._cores if core not in taken), alone, patience)
            self._reserved[lane] = size
            self._changed.notify_all()
            return lane

    def _fits(self, size: float, lane: Lane | None = None) -> bool:
        others = sum(held for other, held in self._reserved.items() if other is not lane)
        return not others or others + size <= self._budget


class _Claim:
    """This harness's hold on a device that another sweep on the machine may want as well."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._users = 0
        self._held = ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        # A sweep keeps the turnstile while it waits, so the one with the device lets no more in.
        with locked(self._path.with_name(f"{self._path.name}-turnstile")), self._lock:
            if not self._users:
                self._held.enter_context(locked(self._path))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._held.close()
