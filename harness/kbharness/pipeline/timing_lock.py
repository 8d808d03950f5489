"""Gives timing the device to itself, and lets processes open it in between."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kbharness.sandbox.child import Child


class TimingLock:
    """While it is held, the processes that are opening the device for later answers are paused."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._opening: set[Child] = set()

    def open(self, spawn: Callable[[], Child], seconds: int) -> Child:
        """Start a process that opens the device, and wait for it to speak or to end.

        Time that it spends paused does not count towards `seconds`.
        """
        with self._lock:
            child = spawn()
            self._opening.add(child)
        try:
            for _ in range(seconds):
                has_spoken = child.channel.wait_for_message(1)
                with self._lock:
                    if has_spoken:
                        break
        finally:
            with self._lock:
                self._opening.remove(child)
        return child

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self._lock:
            try:
                for child in self._opening:
                    child.pause()
                for child in self._opening:
                    child.wait_until_paused()
                yield
            finally:
                for child in self._opening:
                    child.resume()
