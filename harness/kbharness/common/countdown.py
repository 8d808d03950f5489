"""A time limit that does not run while the job is suspended."""

import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

TICK_SECONDS = 0.25
# A clock that stands still just short of the limit would otherwise make the waits a busy loop.
_SHORTEST_WAIT_SECONDS = 0.01
# A wait of one tick that lasts longer than this was interrupted by a suspension.
_GAP_SECONDS = 1.0


class Countdown:
    """Counts the seconds spent waiting for another process, but only while both sides can run.

    The system's clocks go on through Ctrl-Z, a scheduler's freeze and a paused machine. So it waits
    a tick at a time. A tick that takes far too long means that this process was suspended, and
    after a silent tick it asks `is_stopped` whether the other one is.
    """

    def __init__(
        self,
        seconds: float,
        is_stopped: Callable[[], bool] = lambda: False,
        patience: float | None = None,
        clock: Callable[[], float] | None = None,
    ) -> None:
        """`patience` is how long the other side may stay stopped: by default, `seconds` again."""
        self._seconds = seconds
        self.is_stopped = is_stopped
        self.clock = clock or time.monotonic
        self._patience = seconds if patience is None else patience
        self.spent = 0.0
        # For how long either side was seen to be suspended.
        self.suspended = self._stopped = 0.0

    @property
    def left(self) -> float:
        return self._seconds - self.spent

    def wait_for(self, attempt: Callable[[float], Result]) -> Result:
        """Repeat `attempt`, which raises TimeoutError after the seconds that it is given.

        Raises TimeoutError itself once the time is up.
        """
        while self.left > 0 and self._stopped < self._patience:
            start = self.clock()
            try:
                result = attempt(min(TICK_SECONDS, max(self.left, _SHORTEST_WAIT_SECONDS)))
            except TimeoutError:
                is_stopped = self.is_stopped()
                self._count(self.clock() - start, is_stopped)
            else:
                self._count(self.clock() - start, is_stopped=False)
                return result
        raise TimeoutError

    def _count(self, elapsed: float, is_stopped: bool) -> None:
        if elapsed > min(_GAP_SECONDS, TICK_SECONDS + self._seconds / 4):
            self.suspended += elapsed
            # It must count for something, or an answer that starves us would never time out.
            elapsed = min(TICK_SECONDS, self._seconds / 10)
        if is_stopped:
            self.suspended += elapsed
            self._stopped += elapsed
        else:
            self.spent += elapsed
