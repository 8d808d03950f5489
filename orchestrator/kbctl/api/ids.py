"""Remembers answers by their ids, so that one that is sent again is not judged again."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future

from kbctl.api.answers import Answer
from kbctl.api.pending import PendingRecord
from kbctl.common.forking import after_fork
from kbharness.errors import UserError
from kbharness.formats.record import Record, Status

MOST_REMEMBERED = 10_000
# Marks a request that is sent again only because its reply never came.
RESENT_HEADER = "Kbctl-Resent"


class IdTaken(UserError):
    """The id belongs to another answer."""


class Ids:
    """The answers with an id that are being judged, and the latest that have a record.

    Each id is kept with a digest of its answer, so that it cannot be used for another.
    """

    def __init__(self) -> None:
        self._judged: OrderedDict[object, tuple[bytes, Record]] = OrderedDict()
        self._forget_pending()
        after_fork(self, Ids._forget_pending)

    def __contains__(self, identifier: object) -> bool:
        return identifier in self._pending or self._verdict(identifier) is not None

    def latest(self, answer: Answer) -> Record | None:
        """Its last record, even an `unjudged` one, for a caller who may have missed that."""
        digest, record = self._judged.get(answer.id, (b"", None))
        return record if digest == _digest(answer) else None

    def submit(self, answer: Answer, start: Callable[[Answer], Future[Record]]) -> Future[Record]:
        """Cancelling the future does not withdraw the answer, since others may be waiting on it."""
        identifier, future = answer.id, PendingRecord()
        assert identifier is not None
        digest = _digest(answer)
        with self._lock:
            known = self._verdict(identifier) or self._pending.get(identifier)
            if not known:
                self._judged.pop(identifier, None)
                self._pending[identifier] = digest, [future]
            elif known[0] != digest:
                raise IdTaken(f"The id {identifier!r} was already used for a different answer.")
            elif isinstance(known[1], Record):
                future.settle(known[1])
            else:
                known[1].append(future)
        if not known:
            try:
                start(answer).add_done_callback(
                    lambda done: self._finish(identifier, done.exception() or done.result())
                )
            except BaseException as error:
                self._finish(identifier, error)
                raise
        return future

    def _verdict(self, identifier: object) -> tuple[bytes, Record] | None:
        """An answer that was left `unjudged` gets another chance."""
        known = self._judged.get(identifier)
        return known if known and known[1].status is not Status.UNJUDGED else None

    def _forget_pending(self) -> None:
        self._lock = threading.Lock()
        self._pending: dict[str, tuple[bytes, list[PendingRecord]]] = {}

    def _finish(self, identifier: str, outcome: Record | BaseException) -> None:
        with self._lock:
            digest, waiting = self._pending[identifier]
            if isinstance(outcome, Record):
                self._judged[identifier] = digest, outcome
                if len(self._judged) > MOST_REMEMBERED:
                    self._judged.popitem(last=False)
            del self._pending[identifier]
        for future in waiting:
            future.settle(outcome)


def _digest(answer: Answer) -> bytes:
    return hashlib.sha256(repr(answer._replace(deadline=None)).encode()).digest()
