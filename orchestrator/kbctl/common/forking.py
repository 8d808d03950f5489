"""Lets an object that owns threads start afresh in a forked process, which has none of them."""

import os
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

Owner = TypeVar("Owner")

_RESETS: weakref.WeakKeyDictionary[Any, Callable[[Any], None]] = weakref.WeakKeyDictionary()


def after_fork(owner: Owner, reset: Callable[[Owner], None]) -> None:
    """Call `reset(owner)` in each child that is forked while the owner exists."""
    _RESETS[owner] = reset


def _reset_all() -> None:
    for owner, reset in list(_RESETS.items()):
        reset(owner)


os.register_at_fork(after_in_child=_reset_all)
