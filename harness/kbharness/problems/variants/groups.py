"""The groups of inputs of a task that defines `get_input_groups`.

A group is a list of inputs, or a function that makes one. A task that returns lists makes all of
them whenever one is needed, so the random numbers that only other groups use are skipped.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kbharness.common.nested import tensors
from kbharness.problems.variants.lineage import Lineage

GetInputs = Callable[[], Iterable[Any]]

_MOST_DETAILS = 6
_RANDOM = (torch.rand, torch.randn)


def named_groups(get_groups: Callable[[], Iterable[Any]]) -> Iterator[tuple[str, GetInputs]]:
    """Each group's name, and a function that draws it anew."""
    lineage, groups = Lineage(), None
    with suppress(Exception), lineage, (survey := _Skipping(lineage=lineage)):
        groups = list(get_groups())
    can_skip = groups is not None and not lineage.is_lost
    if groups is None or not can_skip:
        groups = list(get_groups())
    if not groups:
        raise ValueError("get_input_groups() returns no group")
    for index, group in enumerate(groups):
        if callable(group):
            given = getattr(group, "keywords", {}).items()
            yield _name(index, [f"{key}={size}" for key, size in given if type(size) is int]), group
        elif can_skip:
            draw = partial(_draw_one, get_groups, index, survey.calls, lineage.calls(group))
            yield _name(index, _layouts(group)), draw
        else:
            yield _name(index, _layouts(group)), partial(_group, get_groups, index)


def _name(index: int, details: list[str]) -> str:
    shown = ", ".join([*details[:_MOST_DETAILS], *["…"] * (len(details) > _MOST_DETAILS)])
    return f"group {index} ({shown})" if shown else f"group {index}"


def _layouts(group: Any) -> list[str]:
    return [f"{part.dtype}{list(part.shape)}".removeprefix("torch.") for part in tensors(group)]


def _group(get_groups: Callable[[], Iterable[Any]], index: int) -> Any:
    return list(get_groups())[index]


def _draw_one(
    get_groups: Callable[[], Iterable[Any]], index: int, calls: list[str], needed: frozenset[int]
) -> Any:
    with suppress(Exception), _Skipping(needed) as skipping:
        group = _group(get_groups, index)
        # A task that draws its sizes makes other calls each time.
        if skipping.calls == calls:
            return group
    return _group(get_groups, index)


class _Skipping(TorchFunctionMode):
    """Leaves the memory of each random call unfilled, except for the calls that are needed."""

    def __init__(
        self, needed: frozenset[int] = frozenset(), lineage: Lineage | None = None
    ) -> None:
        super().__init__()
        self._lineage = lineage
        self._needed = needed
        self.calls: list[str] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func not in _RANDOM:
            return func(*args, **kwargs)
        self.calls.append(f"{func.__name__}{args}{kwargs.get('size')}")
        if len(self.calls) - 1 in self._needed:
            return func(*args, **kwargs)
        unfilled = torch.empty(*args, **{key: kwargs[key] for key in kwargs.keys() - {"generator"}})
        if self._lineage:
            self._lineage.mark(unfilled, len(self.calls) - 1)
        return unfilled
