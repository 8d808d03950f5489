"""A clock that stands still while other answers may be holding one answer up."""

import os
import struct
import time

from kbharness.sandbox.host import memory_file

# After a lane has shared the device for about this long, the device is cleared for it.
PATIENCE_SECONDS = 4.0
# A reading, the system's time at which it was right, and the rate since then.
_STATE = struct.Struct("ddd")


class LaneClock:
    """The harness sets its rate. A judging process reads it through `descriptor`."""

    def __init__(self) -> None:
        self._state = (0.0, time.monotonic(), 1.0)
        self.descriptor = memory_file("clock", _STATE.size)
        self.set(1.0)

    def __call__(self) -> float:
        return _reading(*self._state)

    def set(self, rate: float, skip: float = 0.0) -> None:
        """Run at this rate from now on, after jumping `skip` seconds ahead."""
        self._state = (self() + skip, time.monotonic(), rate)
        os.pwrite(self.descriptor, _STATE.pack(*self._state), 0)

    def close(self) -> None:
        os.close(self.descriptor)


def read(descriptor: int) -> float:
    """The reading of a clock that another process sets."""
    # Two equal reads cannot have met a write half done.
    while (state := os.pread(descriptor, _STATE.size, 0)) != os.pread(descriptor, _STATE.size, 0):
        pass
    return _reading(*_STATE.unpack(state))


def _reading(seconds: float, since: float, rate: float) -> float:
    return seconds + rate * (time.monotonic() - since)
