"""Gives the candidate the reference's weights, whatever it calls them and however it lays them out.

A matching pairs tensors of the answer with weights of the reference. The first is the likeliest. If
the answer's first call is wrong, the judge constructs it again and asks for the next.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from kbharness.formats.messages.candidate import CopyWeights, WeightsCopied
from kbharness.problems import models
from kbharness.problems.initial_weights import WeightChanges
from kbharness.problems.variants.gradients import Differentiated

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SYNONYMS = {
    **dict.fromkeys(("w", "weights", "kernel"), ("weight",)),
    **dict.fromkeys(("b", "biases"), ("bias",)),
    **dict.fromkeys(("bn", "gn", "ln", "batchnorm", "groupnorm", "layernorm"), ("norm",)),
    **dict.fromkeys(("fc", "gemm", "matmul"), ("linear",)),
    "gamma": ("norm", "weight"),
    "beta": ("norm", "bias"),
}
_ROLES = {"weight", "bias", "mean", "var"}
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
# How well two shapes of one size agree, from worst to best.
_RESHAPED, _PERMUTED, _SQUEEZED, _EQUAL = range(4)


@dataclass(frozen=True, eq=False)
class _Tensor:
    """A named tensor of either model."""

    name: str
    data: torch.Tensor
    is_parameter: bool
    # The constant that it started as, if it was changed from one.
    constant: float | None

    @cached_property
    def words(self) -> set[str]:
        found = (word.lower() for word in _WORD.findall(self.name))
        return {meaning for word in found for meaning in _SYNONYMS.get(word, (word,))}

    @cached_property
    def extremes(self) -> tuple[float, ...]:
        return tuple(torch.stack(self.data.aminmax()).tolist())

    @cached_property
    def checksum(self) -> int:
        """The same for the same values in any layout."""
        bits = self.data.view(_INTEGERS[self.data.itemsize])
        return int(bits.sum(dtype=bits.dtype))

    @property
    def is_float(self) -> bool:
        return self.data.is_floating_point() and self.data.itemsize > 1 and self.data.numel() > 0

    @property
    def is_drawn(self) -> bool:
        return self.is_float and self.constant is None and self.extremes[0] != self.extremes[1]

    @property
    def initial_constant(self) -> float | None:
        return self.constant if self.constant is not None or self.is_drawn else self.extremes[0]

    def has_values_of(self, other: "_Tensor") -> bool:
        alike = self.data.numel() == other.data.numel() and self.is_float and other.is_float
        alike = alike and self.extremes == other.extremes and self.extremes[0] != self.extremes[1]
        return alike and self.checksum == other.checksum


@dataclass(frozen=True)
class _Matching:
    """What to write into the answer's tensors, and what that leaves without a partner."""

    # For each tensor to overwrite, the weight and whether its first two axes are to be swapped.
    copies: dict[_Tensor, tuple[_Tensor, bool]]
    # Tensors that were changed from a constant, but turn out to be no weight of the reference.
    resets: list[_Tensor]
    strays: list[_Tensor]
    missing: list[_Tensor]


def copy_weights(
    request: CopyWeights, weights: dict[str, torch.Tensor], model: Any, changes: WeightChanges
) -> WeightsCopied:
    """Apply the matching that the judge asks for, and say what may have gone wrong."""
    given = [
        _Tensor(name, data, name in request.learned, request.constants.get(name))
        for name, data in weights.items()
    ]
    own = [
        _Tensor(
            name, data.detach(), isinstance(data, torch.nn.Parameter), changes.constant_of(data)
        )
        for name, data in changes.in_order(models.named_state(model)).items()
        if data.layout is torch.strided and all(data.stride())
    ]
    matchings = _matchings(own, given)
    matching = matchings[min(request.attempt, len(matchings) - 1)]
    for tensor, (weight, swapped) in matching.copies.items():
        tensor.data.copy_(_arranged(weight.data, tensor.data.shape, swapped))
    for tensor in matching.resets:
        tensor.data.fill_(tensor.constant or 0.0)
    if isinstance(model, Differentiated):
        model.recognise({name: weights[name] for name in request.learned})
    drawn = {stray.data.numel() for stray in matching.strays if stray.is_drawn}
    return WeightsCopied(
        matchings=len(matchings),
        missing=[weight.name for weight in matching.missing if weight.is_parameter],
        differed=bool(matching.copies or drawn),
        unmatched=bool(matching.strays),
        regrouped=not drawn <= {weight.data.numel() for weight in given},
    )


def _matchings(own: list[_Tensor], given: list[_Tensor]) -> list[_Matching]:
    """The distinct matchings, likeliest first."""
    by_name = {weight.name: weight for weight in given}
    named = {
        tensor: by_name[tensor.name]
        for tensor in own
        if tensor.name in by_name and by_name[tensor.name].data.shape == tensor.data.shape
    }
    # Writing a weight also writes its other names and its views.
    addresses = {tensor.data.data_ptr(): tensor for tensor in (*reversed(own), *named)}
    own = [item for item in own if item in named or addresses[item.data.data_ptr()] is item]
    right = {item for item, weight in named.items() if _same(item.data, weight.data)}
    plain = _by_name_and_value(own, given, named, right)
    likely = _guessed(own, given, plain, use_names=True)
    renamed = any(item.is_parameter and item not in named for item in own)
    # A constructor may have folded something into a weight, and a copy would undo that.
    untouched = _Matching({}, [], [], [])
    candidates = [
        _matching(own, given, likely, right),
        _matching(own, given, likely, right, swap_squares=True),
        _matching(own, given, _guessed(own, given, {}, False) if renamed else likely, right),
        _matching(own, given, plain, right, keep_others=True),
        untouched,
    ]
    distinct: list[_Matching] = []
    for one in candidates:
        if all((one.copies, one.resets) != (other.copies, other.resets) for other in distinct):
            distinct.append(one)
    return distinct


def _by_name_and_value(
    own: list[_Tensor], given: list[_Tensor], named: dict[_Tensor, _Tensor], right: set[_Tensor]
) -> dict[_Tensor, _Tensor]:
    """Under one seed, the same calls draw the same values, whatever the tensors are called."""
    pairs, have_namesakes = dict(named), set(named.values())
    for tensor in own:
        if tensor in right or not tensor.is_drawn:
            continue
        twin = next((weight for weight in given if tensor.has_values_of(weight)), None)
        # `self.bias` may be the task's `linear.bias`, though the task has a `bias` as well.
        if twin and (tensor not in named or twin not in have_namesakes):
            pairs[tensor] = twin
        elif tensor not in named:
            # It may be a copy that the constructor took of a weight that will be overwritten.
            for original in filter(tensor.has_values_of, named):
                pairs[tensor] = named[original]
    return pairs


def _guessed(
    own: list[_Tensor], given: list[_Tensor], pairs: dict[_Tensor, _Tensor], use_names: bool
) -> dict[_Tensor, _Tensor]:
    """Pair what is left by size. Likeness decides between equals, and then order."""
    pairs, taken = dict(pairs), set(pairs.values())
    free = [weight for weight in given if weight not in taken and weight.is_float]
    options = [
        (tensor, weight)
        for weight in free
        for tensor in own
        if tensor not in pairs
        and tensor.is_float
        and tensor.data.numel() == weight.data.numel()
        # Buffers of one size, such as two masks, often mean different things.
        and (weight.is_parameter or tensor.words & weight.words)
    ]
    options.sort(key=lambda pair: _likeness(pair[0], pair[1], use_names), reverse=True)
    for tensor, weight in options:
        if tensor not in pairs and weight not in taken:
            pairs[tensor] = weight
            taken.add(weight)
    return pairs


def _likeness(tensor: _Tensor, weight: _Tensor, use_names: bool) -> tuple[int, ...]:
    roles = tensor.words & _ROLES, weight.words & _ROLES
    role = 0 if not all(roles) else 2 if roles[0] & roles[1] else -2
    same_kind = tensor.is_parameter == weight.is_parameter
    if not use_names:
        return same_kind, role >= 0
    return (
        role + len(tensor.words & weight.words - _ROLES),
        same_kind,
        _fit(weight.data.shape, tensor.data.shape),
        tensor.initial_constant == weight.initial_constant,
    )


def _matching(
    own: list[_Tensor],
    given: list[_Tensor],
    pairs: dict[_Tensor, _Tensor],
    right: set[_Tensor],
    swap_squares: bool = False,
    keep_others: bool = False,
) -> _Matching:
    copies, taken = {}, set(pairs.values())
    for tensor, weight in pairs.items():
        is_namesake, shape = tensor.name == weight.name, weight.data.shape
        if is_namesake and tensor in right:
            continue
        if tensor.has_values_of(weight) and not _same(tensor.data, weight.data):
            # The constructor has rearranged the right values.
            continue
        is_square = len(shape) > 1 and shape[0] == shape[1] > 1
        swapped = swap_squares and is_square and not is_namesake
        reordered = swapped or _fit(shape, tensor.data.shape) == _PERMUTED
        if reordered or not _same(tensor.data, weight.data):
            copies[tensor] = weight, swapped
    strays = [tensor for tensor in own if tensor not in pairs]
    resets = [] if keep_others else [stray for stray in strays if stray.constant is not None]
    return _Matching(copies, resets, strays, [weight for weight in given if weight not in taken])


def _squeezed(shape: torch.Size) -> list[int]:
    return [length for length in shape if length != 1]


def _fit(shape: torch.Size, wanted: torch.Size) -> int:
    if _squeezed(shape) == _squeezed(wanted):
        return _EQUAL if shape == wanted else _SQUEEZED
    return _PERMUTED if sorted(_squeezed(shape)) == sorted(_squeezed(wanted)) else _RESHAPED


def _arranged(weight: torch.Tensor, shape: torch.Size, swapped: bool) -> torch.Tensor:
    """The weight in the answer's shape. Axes of equal length keep their order unless `swapped`."""
    weight = weight.transpose(0, 1) if swapped else weight
    if _fit(weight.shape, shape) == _PERMUTED:
        weight = weight.squeeze()
        lengths, axes = list(weight.shape), []
        for length in _squeezed(shape):
            axes.append(lengths.index(length))
            lengths[axes[-1]] = -1
        weight = weight.permute(axes)
    return weight.reshape(shape)


def _same(one: torch.Tensor, other: torch.Tensor) -> bool:
    alike = (one.numel(), one.dtype, one.device) == (other.numel(), other.dtype, other.device)
    return alike and torch.equal(one.flatten(), other.flatten())
