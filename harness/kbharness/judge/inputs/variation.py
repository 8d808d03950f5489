"""A variation of a task's inputs, and what it does to each of the task's random calls."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from kbharness.judge.inputs import positions
from kbharness.judge.inputs.sources import Bounds
from kbharness.platforms import Device
from kbharness.problems.variants.lineage import Lineage

# A normal draw has tails, so it is scaled up less to reach the same extremes.
_NORMAL_REACH = 0.5
# From the lowest level of an uneven draw to the highest, its scale grows by this many doublings.
_UNEVEN_DOUBLINGS = 1.5
# An outlier outweighs all the ordinary values of its tensor this many times over.
_OUTLIER_WEIGHT = 64
# Fewer of Python's random numbers than this are parameters, such as a scale, and not data.
FEWEST_NUMBERS = 32
_EXACT_IN_FLOATS = 2**24
# Fewer integers than this may be sizes.
_FEWEST_INDICES = 8
_DITHER_CYCLES = 4093
# One value in this many is a stray. A prime, so that strays fall in every row and column.
_STRAY_STEP = 4093


@dataclass(frozen=True)
class Variation:
    """A change to the random numbers from which a task makes its inputs."""

    name: str
    # Which of the task's random calls, counted from 0, are centred on zero.
    signed: frozenset[int] = frozenset()
    scale: float = 1.0
    # If this is negative, it applies only to the signed draws.
    offset: float = 0.0
    # Whether the scale and the mean depend on position.
    uneven: bool = False
    # Whether integers lean towards the low end of their range, by position.
    skewed: bool = False
    # Whether each tensor of integers holds the first and the last value of its range.
    has_ends: bool = False
    # The most that a few outliers in each tensor may be, or 0 for none.
    outliers: float = 0.0
    # Unless this is 0, `signed` applies only to a few stray values, which are scaled by this.
    strays: float = 0.0
    # Whether each tensor starts with zeros, as a batch with a padded row does.
    padded: bool = False
    # Which of the task's constant inputs, counted from 0, are given random values.
    constants: frozenset[int] = frozenset()
    # Whether inputs hold the values that the task treats specially, such as a padding id or NaN.
    sentinels: bool = False
    # The relative error that is allowed on a draw that looks only for gross faults, or 0.
    leeway: float = 0.0

    @property
    def changes_draws(self) -> bool:
        """Whether the task's floating-point draws are changed."""
        return bool(self.signed or self.scale != 1 or self.offset or self.uneven or self.outliers)


# The task's inputs as it makes them. Records call this draw "own".
TASK_INPUTS = Variation("own")


class Varying:
    """Applies one variation to each of the task's random calls in turn."""

    def __init__(
        self, variation: Variation, seed: int, device: Device, distinct: bool, numbers: int
    ) -> None:
        """`numbers` is how many numbers the task takes from Python's generator."""
        self._variation = variation
        self._random = np.random.Generator(np.random.PCG64(seed))
        # Apart from it, so that integers are the same however the floats are varied.
        self._integer_random = np.random.Generator(np.random.PCG64(seed + 1))
        self._chunk = device.chunk
        self._distinct_integers = distinct
        self.enlarges = variation.scale > 1 or bool(variation.outliers)
        self.calls = self.numbers = 0
        self.drew_integers = self.knows_relations = False
        # The calls to leave alone, and on the first draw, what follows the calls to the inputs.
        self.kept = frozenset[int]()
        self.lineage: Lineage | None = None
        # All the calls for tensors, of any type. Those past the limit are left alone, so that a
        # loop which rejects varied numbers comes to an end.
        self.tensor_calls, self.most_tensor_calls = 0, math.inf
        # On the first draw, each tensor of equally likely integers, with its range.
        self.integers_drawn: list[tuple[torch.Tensor, range]] = []
        # Python's numbers come one at a time, so they are varied beforehand, as the first call.
        self._varied_numbers: dict[bool, Iterator[float]] = {}
        if numbers >= FEWEST_NUMBERS and variation.changes_draws:
            for normal, draw in ((True, self._random.normal), (False, self._random.uniform)):
                self.calls, drawn = 0, torch.from_numpy(draw(size=numbers))
                self.floats(drawn, None if normal else (0, 1))
                self._varied_numbers[normal] = iter(drawn.tolist())

    def number(self, drawn: float, normal: bool) -> float:
        self.numbers += 1
        return next(self._varied_numbers[normal], drawn) if self._varied_numbers else drawn

    def floats(self, drawn: torch.Tensor, bounds: Bounds) -> None:
        if not self._takes(drawn):
            return
        variation, scale = self._variation, self._variation.scale
        signed = bounds is None or self.calls in variation.signed
        call, self.calls = self.calls, self.calls + 1
        if self.lineage:
            self.lineage.mark(drawn, call)
            # torch cannot resize the memory of a numpy array.
            self.lineage.is_lost |= not drawn.untyped_storage().resizable()
        if call in self.kept:
            return
        if variation.strays:
            self._plant_strays(drawn, bounds, signed)
        elif bounds is None:
            scale = scale * _NORMAL_REACH if scale > 1 else scale
        elif signed:
            drawn.sub_(sum(bounds) / 2)
            scale *= 2
        if variation.uneven:
            # Draws that may not grow stay inside the task's own range.
            peak = 0.5 if variation.scale > 1 else 1.0
            for block, level in positions.levels(drawn, self._random, self._chunk):
                if signed:
                    block.add_(level - 0.25, alpha=(bounds[1] - bounds[0]) / 2 if bounds else 1)
                block.mul_(level.sub_(peak).mul_(_UNEVEN_DOUBLINGS).exp2_())
        if scale != 1:
            drawn.mul_(scale)
        if variation.offset > 0 or (variation.offset and signed):
            drawn.add_(variation.offset)
        if variation.padded and (bounds is None or signed or bounds[0] == 0):
            positions.first_rows(drawn).zero_()
        if variation.outliers:
            size = min(variation.outliers, max(_OUTLIER_WEIGHT * drawn.numel(), 2**10))
            positions.plant_outliers(drawn, size, signed, call, self._random)

    def _takes(self, drawn: torch.Tensor) -> bool:
        # A lone number is a parameter, such as a scale, and not data.
        is_data = bool(drawn.dim() and drawn.numel())
        self.tensor_calls += is_data
        return is_data and self.tensor_calls <= self.most_tensor_calls

    def _plant_strays(self, drawn: torch.Tensor, bounds: Bounds, signed: bool) -> None:
        if drawn.numel() < FEWEST_NUMBERS or not drawn.is_contiguous():
            return
        step = min(_STRAY_STEP, drawn.numel() // 2)
        strays = drawn.view(-1)[int(self._random.integers(step)) :: step]
        if bounds and signed:
            strays.sub_(sum(bounds) / 2).abs_().mul_(2)[::2].neg_()
        strays.mul_(self._variation.strays if bounds else _NORMAL_REACH * self._variation.strays)

    def integers(self, drawn: torch.Tensor, low: int, high: int) -> None:
        if not self._takes(drawn):
            return
        if self.lineage:
            self.integers_drawn.append((drawn, range(low, high)))
        if self._distinct_integers and drawn.shape[-1] <= high - low:
            order = torch.rand(*drawn.shape[:-1], high - low, device=drawn.device).argsort()
            drawn.copy_(order[..., : drawn.shape[-1]] + low)
        elif self._variation.outliers and self.knows_relations:
            # As an index, it then picks one of the outliers in the tail, but not the largest.
            drawn[(-1,) * drawn.dim()] = max(high - 2, low)
        else:
            self._skew(drawn, low, high)
            self._plant_ends(drawn, low, high)
        self.drew_integers = True

    def counts(self, drawn: torch.Tensor, low: int, high: int) -> None:
        if self._takes(drawn):
            self._skew(drawn, low, high)
            self.drew_integers = True

    def _plant_ends(self, drawn: torch.Tensor, low: int, high: int) -> None:
        """A few indices into a large table never show a check of its bounds that is off by one."""
        if self._variation.has_ends and drawn.numel() >= _FEWEST_INDICES:
            places = self._integer_random.choice(drawn.numel(), 2, replace=False)
            for place, value in zip(places, (low, high - 1), strict=True):
                drawn[tuple(map(int, np.unravel_index(place, tuple(drawn.shape))))] = value

    def _skew(self, drawn: torch.Tensor, low: int, high: int) -> None:
        if not self._variation.skewed or high - low >= _EXACT_IN_FLOATS:
            return
        for block, level in positions.levels(drawn, self._integer_random, self._chunk):
            # Rounded at random, so that a mask gets thinner but no region of it is empty.
            dither = level.mul(_DITHER_CYCLES).frac_()
            shrunk = level.mul_(0.65).add_(0.35).mul_(block.long() - low).add_(dither).long()
            block.copy_(shrunk.clamp_(max=high - low - 1) + low)
