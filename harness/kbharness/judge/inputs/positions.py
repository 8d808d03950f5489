"""Makes a random tensor depend on position, so that no sample of it can stand for the whole."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch

# An index is split at this bit, so that two short tables cover an axis of any length.
_LOW_BITS = 12
_MODULI = (3, 5, 7)
# A logistic curve this steep makes a normal number nearly uniform.
_TO_UNIFORM = 1.7
_SCATTERED_OUTLIERS, _OUTLIERS_AT_AN_END, _OUTLIERS_IN_THE_TAIL = 32, 4, 12
# The size of a tensor's first outlier beside its last.
_FIRST_OUTLIER = 0.6
_FEWEST_ROWS = 4


class _Axis:
    """A number for each index along one axis: a sum of one term for each feature of the index.

    The features are its binary digits and its remainders, so that halves, tiles and strides of the
    axis all have different averages. The terms of the digits share a sign, so that none cancel.
    """

    def __init__(self, length: int, random: np.random.Generator, place: torch.device) -> None:
        digits = random.uniform(0.5, 1.5, (length - 1).bit_length())
        low, high = _digit_sums(digits[:_LOW_BITS]), _digit_sums(digits[_LOW_BITS:])
        cycle, self.variance = np.zeros(math.prod(_MODULI)), float(np.square(digits).sum())
        for modulus in (modulus for modulus in _MODULI if length >= 2 * modulus):
            terms = random.permutation(np.linspace(-1.5, 1.5, modulus))
            cycle += np.resize(terms, len(cycle))
            self.variance += float(terms.var())
        self._low, self._high, self._cycle = (
            torch.from_numpy(table).float().to(place) for table in (low, high, cycle)
        )

    def at(self, start: int, stop: int) -> torch.Tensor:
        index = torch.arange(start, stop, device=self._low.device)
        digits = self._low[index % 2**_LOW_BITS] + self._high[index >> _LOW_BITS]
        return digits + self._cycle[index % len(self._cycle)]


def _digit_sums(terms: np.ndarray) -> np.ndarray:
    """For each index, the sum of the terms, each negated where that binary digit is 0."""
    sums = np.zeros(1)
    for term in terms:
        sums = np.concatenate([sums - term, sums + term])
    return sums


def levels(
    tensor: torch.Tensor, random: np.random.Generator, chunk: int
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Blocks of the tensor, each with a level between 0 and 1 for each of its elements."""
    axes = [_Axis(length, random, tensor.device) for length in tensor.shape]
    gain = _TO_UNIFORM / math.sqrt(sum(axis.variance for axis in axes) or 1)
    steps, room = list[int](), chunk
    for length in reversed(tensor.shape):
        steps.insert(0, min(length, max(room, 1)))
        room //= length
    spans = [
        [(start, min(start + step, length)) for start in range(0, length, step)]
        for length, step in zip(tensor.shape, steps, strict=True)
    ]
    whole = [
        axis.at(*span[0]) if len(span) == 1 else None
        for axis, span in zip(axes, spans, strict=True)
    ]
    for block in itertools.product(*spans):
        level = torch.zeros((), device=tensor.device)
        for axis, span, known in zip(axes, block, whole, strict=True):
            level = level[..., None].add(axis.at(*span) if known is None else known, alpha=gain)
        yield tensor[tuple(slice(*span) for span in block)], level.sigmoid_()


def first_rows(tensor: torch.Tensor) -> torch.Tensor:
    """The first slice of the first axis that is long enough to spare one. It may be empty."""
    for axis, length in enumerate(tensor.shape):
        if length >= _FEWEST_ROWS:
            return tensor[(0,) * (axis + 1)]
    return tensor.new_empty(0)


def plant_outliers(
    tensor: torch.Tensor, size: float, signed: bool, turn: int, random: np.random.Generator
) -> None:
    """Put a few huge values at random places and at both ends of each axis.

    The very first and last are the largest. They swap with each `turn`, so that those of two
    inputs do not cancel.
    """
    shape = np.array(tensor.shape)
    places = [random.integers(shape, size=(_SCATTERED_OUTLIERS, len(shape)))]
    for axis, end in itertools.product(range(len(shape)), (0, -1)):
        places.append(random.integers(shape, size=(_OUTLIERS_AT_AN_END, len(shape))))
        places[-1][:, axis] = end % shape[axis]
    # Several lie in the very tail, since a hinge or a ReLU ignores those of one sign.
    tail = np.arange(max(tensor.numel() - _OUTLIERS_IN_THE_TAIL, 0), tensor.numel())
    places.append(np.stack(np.unravel_index(tail, tuple(tensor.shape)), axis=1))
    # Writing one place twice would leave either value there.
    where = np.unique(np.concatenate([*places, [shape * 0]]), axis=0)
    values = random.uniform(1 / 8, 1 / 4, len(where))
    if signed:
        values *= random.choice([-1, 1], len(where))
    ends = random.uniform(0.9, 1, 2) * [-1 if signed else 0.5, 1]
    values[[0, -1]] = ends[::-1] if turn % 2 else ends
    # Were the two alike, a sample that held either one would stand for the whole.
    values[0] *= _FIRST_OUTLIER
    index = torch.from_numpy(where).to(tensor.device).unbind(1)
    tensor[index] = torch.from_numpy(size * values).to(tensor.dtype).to(tensor.device)
