"""Remembers answers by their ids, so that one that is sent again is not judged again."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from kbctl.api.answers import Answer
from kbctl.api.pending import PendingRecord
from kbctl.common.forking import after_fork
from kbharness.errors import UserError
from kbharness.formats.record import Record, Status

MOST_REMEMBERED = 10_000


class IdTaken(UserError):
    """The id belongs to another answer."""


class Ids:
    """The answers with an id that are being judged, and the latest that have a verdict."""

    def __init__(self) -> None:
        self._judged: OrderedDict[str, tuple[bytes, PendingRecord]] = OrderedDict()
        self._forget_pending()
        after_fork(self, Ids._forget_pending)

    def __contains__(self, identifier: object) -> bool:
        return identifier in self._pending or identifier in self._judged

    def submit(self, answer: Answer, start: Callable[[Answer], Future[Record]]) -> Future[Record]:
        """Cancelling the future does not withdraw the answer, since others may be waiting on it."""
        assert answer.id is not None
        digest = hashlib.sha256(repr(answer._replace(deadline=None)).encode()).digest()
        with self._lock:
            known = self._pending.get(answer.id) or self._judged.get(answer.id)
            if not known:
                self._pending[answer.id] = digest, (shared := PendingRecord())
        if known and known[0] != digest:
            raise IdTaken(f"The id {answer.id!r} was already used for a different answer.")
        if known:
            shared = known[1]
        else:
            shared.add_done_callback(partial(self._finish, answer.id))
            try:
                shared.follow(start(answer))
            except BaseException as error:
                shared.settle(error)
                raise
        own = PendingRecord()
        own.follow(shared)
        return own

    def _forget_pending(self) -> None:
        self._lock = threading.Lock()
        self._pending: dict[str, tuple[bytes, PendingRecord]] = {}

    def _finish(self, identifier: str, future: Future[Record]) -> None:
        with self._lock:
            # An answer that got no verdict gets another chance.
            if not future.exception() and future.result().status is not Status.UNJUDGED:
                self._judged[identifier] = self._pending[identifier]
                if len(self._judged) > MOST_REMEMBERED:
                    self._judged.popitem(last=False)
            del self._pending[identifier]
