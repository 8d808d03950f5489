"""Times the operators and own kernels of a watched call, where no trace of the device does."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter, process_time

from kbharness.formats.findings import Kernel
from kbharness.platforms import Device
from kbharness.platforms.timers import CpuTimer


class KernelStopwatch:
    """Charges time to whatever was entered last, which leaves out Python between operators."""

    def __init__(self, device: Device) -> None:
        self.is_needed = not (device.timer.traces or device.hosted)
        self._synchronize = device.synchronize
        self._clock = process_time if isinstance(device.timer, CpuTimer) else perf_counter
        self._running: list[tuple[str, bool]] = []
        self._calls = Counter[tuple[str, bool]]()
        self._seconds = defaultdict[tuple[str, bool], float](float)
        self._is_paused = False
        self._mark = self._clock()

    def enter(self, name: str, own: bool) -> None:
        self._charge()
        self._running.append((name, own))
        self._calls[name, own] += 1

    def exit(self) -> None:
        self._charge()
        self._running.pop()

    @contextmanager
    def paused(self, paused: bool = True) -> Iterator[None]:
        self._charge()
        was_paused, self._is_paused = self._is_paused, paused
        try:
            yield
        finally:
            self._charge()
            self._is_paused = was_paused

    def kernels(self) -> list[Kernel]:
        return [
            Kernel(name=name, own=own, calls=calls, ms=1000 * self._seconds[name, own])
            for (name, own), calls in self._calls.items()
            if self.is_needed
        ]

    def _charge(self) -> None:
        if self.is_needed:
            self._synchronize()
            before, self._mark = self._mark, self._clock()
            if self._running and not self._is_paused:
                self._seconds[self._running[-1]] += self._mark - before
