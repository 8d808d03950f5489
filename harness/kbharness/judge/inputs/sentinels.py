"""Finds the values that a task treats specially, such as a padding id, and puts them in its inputs.

A few hundred tokens from a large vocabulary hardly ever hold the padding id. No draw of labels
holds an `ignore_index` of -1, and no draw of floats a NaN. An answer could overlook them all.
"""

import math
import random
from collections import defaultdict
from typing import Any

import torch

from kbharness.common.nested import tensors
from kbharness.compat import operators as aten
from kbharness.compat.dispatch import OperatorMode, named_arguments
from kbharness.compat.tensors import address
from kbharness.judge.reference import Reference
from kbharness.judge.traits import ACCUMULATING_PUT, operator_name
from kbharness.problems.variants.precision import is_castable

# For each comparison with an integer, how far from it the first special value is.
_COMPARISONS = {"eq": 0, "ne": 0, "le": 0, "gt": 0, "lt": -1, "ge": -1}
# The arguments that name such a value, with their defaults. A default says nothing of the task.
_NAMING = {"ignore_index": -100, "padding_idx": -1}
# Each of these adds up what goes to one place, so it treats a repeated index specially.
_ACCUMULATING = (
    *("index_add", "index_reduce", "scatter_add", "scatter_reduce", "bincount"),
    *("embedding_dense_backward", ACCUMULATING_PUT),
)
_TESTING_INTEGERS = (*_COMPARISONS, *_ACCUMULATING, "nll_loss", "embedding_")
# Indices seldom repeat if the square of their number is under this many times their range.
_SELDOM_REPEATED = 20
# The value for which each of these has a rule of its own.
_GUARDS = {
    **dict.fromkeys(("isnan", "nan_to_num", "nansum", "nanmedian"), math.nan),
    **{"isinf": math.inf, "isposinf": math.inf, "isneginf": -math.inf},
    **dict.fromkeys(("sign", "heaviside", "xlogy"), 0.0),
}
_COPIES = {"clone", aten.TO_COPY, aten.UNSAFE_VIEW}
# With these, a task puts a valid index in a sentinel's place.
_REPLACING = {"clamp", "clamp_min", "where", "masked_fill"}
_MOST_SENTINELS = 3
_STEP = 7


def ranges_of(inputs: list[Any], drawn: list[tuple[torch.Tensor, range]]) -> dict[int, range]:
    """By their places among the tensors, the ranges of the inputs that are one of these draws."""
    return {
        place: span
        for place, given in enumerate(tensors(inputs))
        for draw, span in drawn
        if given.dtype in (torch.int32, torch.int64)
        and given.layout is torch.strided
        and given.numel() == draw.numel() > 1
        and given.is_contiguous()
        and torch.equal(given.flatten(), draw.flatten().to(given))
    }


def find(
    reference: Reference, inputs: list[Any], ranges: dict[int, range]
) -> dict[int, list[float]]:
    """Each input's sentinels, by its place among the tensors. This may call the reference."""
    operators = reference.traits.operators
    tests_integers = any(name.lstrip("_").startswith(_TESTING_INTEGERS) for name in operators)
    if not (operators & {"eq", "ne", *_GUARDS} or (ranges and tests_integers)):
        return {}
    # The call gets copies of the inputs if it writes any, and `cast` sees what it really gets.
    watch = _Watch(tensors(inputs), ranges)
    reference.repeat(inputs, 0, watch, cast=watch.follow)
    return watch.found


def plant(inputs: list[Any], sentinels: dict[int, list[float]], seed: int) -> None:
    """Each takes one place in seven. The first place keeps its value, so that one always counts."""
    given, choice = tensors(inputs), random.Random(seed)
    for place, values in sentinels.items():
        flat = given[place].view(-1)
        starts = choice.sample(range(1, _STEP), len(values))
        for start, value in zip(starts, values, strict=True):
            flat[start::_STEP] = value


class _Watch(OperatorMode):
    """Watches one call of the reference, for the tests that it makes of its inputs."""

    def __init__(self, given: list[torch.Tensor], ranges: dict[int, range]) -> None:
        super().__init__()
        self._given = given
        self._ranges = ranges
        self._places = iter(range(len(given)))
        # The inputs and their copies by address. Holding them keeps an address from being reused.
        self._followed: dict[int, tuple[int, torch.Tensor]] = {}
        self._special = defaultdict[int, set[float]](set)
        # The inputs that some operator reads as they are, perhaps as indices.
        self._unguarded: set[int] = set()
        # Those that need an index repeated.
        self._repeating: set[int] = set()

    def follow(self, tensor: torch.Tensor) -> torch.Tensor:
        """Call it on each of the call's tensors in turn."""
        place = next(self._places)
        is_plain = address(tensor) and tensor.is_contiguous() and tensor.numel() > 1
        if is_plain and (place in self._ranges or is_castable(tensor)):
            self._followed[address(tensor)] = place, tensor
        return tensor

    @property
    def found(self) -> dict[int, list[float]]:
        found = {
            place: [value for value in sorted(values, key=str) if self._is_wanted(place, value)]
            for place, values in self._special.items()
        }
        return {place: values[:_MOST_SENTINELS] for place, values in found.items() if values}

    def _is_wanted(self, place: int, value: float) -> bool:
        given, span = self._given[place], self._ranges.get(place)
        if span is None:
            # Whole numbers are labels or a mask, whatever their type.
            return value not in given and bool(given.frac().nan_to_num(0).any())
        if min(span.start, 0) <= value < span.stop:
            return place in self._repeating or value not in given
        # On a GPU, an index out of range ends the process's use of it.
        return place not in self._unguarded

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for tensor in () if func.is_view else tensors([args, kwargs]):
            if followed := self._followed.get(address(tensor)):
                given = named_arguments(func, args, kwargs or {})
                self._note(followed[0], operator_name(func, args), given, result)
        return result

    def _note(self, place: int, name: str, given: dict[str, Any], result: Any) -> None:
        if name in _COPIES:
            self._followed[address(result)] = place, result
        elif place in self._ranges:
            self._note_integers(place, name, given)
        elif name in _GUARDS:
            self._special[place].add(_GUARDS[name])
        elif name in ("eq", "ne") and given["other"] is given["self"]:
            # Also behind `isfinite`.
            self._special[place].add(math.nan)
        elif name in ("eq", "ne") and isinstance(given["other"], int | float):
            self._special[place].add(given["other"])

    def _note_integers(self, place: int, name: str, given: dict[str, Any]) -> None:
        named = {
            key: given[key] for key, usual in _NAMING.items() if given.get(key, usual) != usual
        }
        # A plain embedding reads its padding row like any other.
        self._special[place].update(named.values() if name != "embedding" else ())
        span, count = self._ranges[place], self._given[place].numel()
        if name in _ACCUMULATING and count**2 < _SELDOM_REPEATED * len(span):
            self._special[place].add(span.start)
            self._repeating.add(place)
        if name in _COMPARISONS and type(number := given.get("other")) is int:
            self._special[place].add(number + _COMPARISONS[name])
        elif not (name in _REPLACING or "ignore_index" in named or _filters(name, given)):
            self._unguarded.add(place)


def _filters(name: str, given: dict[str, Any]) -> bool:
    """As `labels[labels != -1]` does."""
    return name == "index" and all(one.dtype is torch.bool for one in tensors(given["indices"]))
