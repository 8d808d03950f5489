"""The future of a record."""

import os
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from kbharness.errors import UserError
from kbharness.formats.record import Record


class PendingRecord(Future[Record]):
    """A future that may be settled or cancelled at any moment, from any thread."""

    def __init__(self) -> None:
        super().__init__()
        self._process = os.getpid()
        self.add_done_callback(_notify_if_cancelled)

    def result(self, timeout: float | None = None) -> Record:
        if self._process != os.getpid() and not self.done():
            raise UserError("This answer was submitted before a fork, so its record goes there.")
        return super().result(timeout)

    def settle(self, outcome: Record | BaseException) -> None:
        # It may have been cancelled this moment.
        with suppress(InvalidStateError):
            if isinstance(outcome, Record):
                self.set_result(outcome)
            else:
                self.set_exception(outcome)


def settled(record: Record) -> Future[Record]:
    future = PendingRecord()
    future.settle(record)
    return future


def _notify_if_cancelled(future: Future[Record]) -> None:
    if future.cancelled():
        # Wakes whoever waits on it through concurrent.futures.
        future.set_running_or_notify_cancel()
