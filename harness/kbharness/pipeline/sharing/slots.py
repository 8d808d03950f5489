"""Decides which answers may have a process open on the device."""

import threading
from collections import Counter
from collections.abc import Hashable

# One for the answer in the group's lane, and one for the answer that follows it.
_PER_GROUP = 2


class Slots:
    """A semaphore that serves several groups at once, so that each lane has one to work on.

    Without it, the samples of one sent task would fill every slot and then queue for one lane.
    A group gets more than its share only while no other wants a slot. The group None has no limit.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._changed = threading.Condition()
        self._held = Counter[Hashable]()
        # The group of each caller that waits, in order of arrival.
        self._waiting: dict[object, Hashable] = {}

    @property
    def groups(self) -> set[Hashable]:
        """Those that hold a slot or wait for one."""
        with self._changed:
            return {*self._held, *self._waiting.values()}

    def acquire(self, group: Hashable) -> None:
        with self._changed:
            self._waiting[ticket := object()] = group
            self._changed.wait_for(
                lambda: self._held.total() < self._count and self._next() is ticket
            )
            self._held[self._waiting.pop(ticket)] += 1
            self._changed.notify_all()

    def release(self, group: Hashable) -> None:
        with self._changed:
            self._held -= Counter([group])
            self._changed.notify_all()

    def _next(self) -> object:
        def has_its_share(ticket: object) -> bool:
            group = self._waiting[ticket]
            return group is not None and self._held[group] >= _PER_GROUP

        return min(self._waiting, key=has_its_share)
