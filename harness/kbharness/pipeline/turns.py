"""The order in which answers that are ready get the device."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")

# So that a task with endless samples cannot keep the others waiting.
_MOST_OVERTAKES = 16


class Turns(Generic[Item]):
    """A queue in which an item may go first if it belongs to the same group as the last."""

    def __init__(self, group_of: Callable[[Item], object]) -> None:
        self._group_of = group_of
        self._items: list[Item] = []
        self._changed = threading.Condition()
        self._last: object = None
        self._overtakes = 0

    def put(self, item: Item) -> None:
        with self._changed:
            self._items.append(item)
            self._changed.notify()

    def get(self) -> Item:
        with self._changed:
            self._changed.wait_for(lambda: self._items)
            groups = list(map(self._group_of, self._items))
            may_overtake = self._last is not None and self._overtakes < _MOST_OVERTAKES
            position = groups.index(self._last) if may_overtake and self._last in groups else 0
            self._overtakes = self._overtakes + 1 if position else 0
            self._last = groups[position]
            return self._items.pop(position)

    def empty(self) -> bool:
        return not self._items
