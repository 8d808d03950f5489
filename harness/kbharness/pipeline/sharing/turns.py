"""The order in which answers that are ready get the device."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Item = TypeVar("Item")

# So that a task with endless samples cannot keep the others waiting.
_MOST_OVERTAKES = 16
# With more than this many of its items waiting, a group is worth a second lane.
_BACKLOG = 2


class Turns(Generic[Item]):
    """A queue that hands the items of a group to one taker after another, where it can.

    Items whose group is None have no such order. Call `done` for each item that `get` gave.
    """

    def __init__(self, group_of: Callable[[Item], Hashable]) -> None:
        self._group_of = group_of
        self._items: list[Item] = []
        self._changed = threading.Condition()
        self._taken = Counter[Hashable]()
        self._last: Hashable = None
        self._overtakes = 0
        self._is_closed = False

    @property
    def is_idle(self) -> bool:
        return not (self._items or self._taken)

    def put(self, item: Item) -> None:
        with self._changed:
            self._items.append(item)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def get(self) -> Item | None:
        """None once the queue is closed and empty."""
        with self._changed:
            while (position := self._next()) is None:
                if self._is_closed and not self._items:
                    return None
                self._changed.wait()
            self._overtakes = self._overtakes + 1 if position else 0
            item = self._items.pop(position)
            self._taken[self._group_of(item)] += 1
            self._changed.notify_all()
            return item

    def done(self, item: Item) -> None:
        with self._changed:
            self._last = self._group_of(item)
            self._taken -= Counter([self._last])
            self._changed.notify_all()

    def _next(self) -> int | None:
        groups = list(map(self._group_of, self._items))
        free = [
            position
            for position, group in enumerate(groups)
            if group is None or groups.count(group) > _BACKLOG * self._taken[group]
        ]
        may_overtake = self._last is not None and self._overtakes < _MOST_OVERTAKES
        following = (position for position in free if groups[position] == self._last)
        return next(following if may_overtake else iter(()), free[0] if free else None)
