"""Which inputs each call of the strict protocol gets. See "Inputs" in docs/protocol.md."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from kbharness.common.nested import tensors
from kbharness.judge.inputs.draws import Draws
from kbharness.judge.inputs.far_draws import (
    EXTREME,
    HUGE,
    NEGATIVE,
    OUTLIERS_IN_PRODUCTS,
    POSITIVE,
    far_draws,
)
from kbharness.judge.inputs.variation import TASK_INPUTS, Variation
from kbharness.judge.reference import Reference, Result, nonfinite_values, sample_of
from kbharness.platforms import Device
from kbharness.problems.variants.precision import computable

# The name of a draw which holds the values that the task treats specially.
SENTINEL = "sentinel"
# Large reaches past the bend of every common activation; small makes a normalisation's eps matter.
_LARGE, _SMALL, _SMALL_BESIDE_EPSILON = 8.0, 1 / 16, 1 / 128
# After a fresh layer, a softmax or a gate is nearly flat on the task's own values and saturated on
# large ones. It responds most to those in between.
_MODERATE = 3.0
_PAST_A_CLAMP = 64.0
# Where an output is this many times smaller than a layer's result, a lost tail of that result shows
# only if it holds outliers.
_POOLED = 32
# For deep networks whose biases drown an ordinary input.
_VAST = (2.0**7, 2.0**10, 2.0**13, 2.0**15)
_NOTICEABLE = 0.01
_MOST_TRIED_SINGLY = 8
# A draw that takes an answer past the range of float16 is made again this many times smaller.
_MILDER = 4


# Gives the seed for a purpose and an index, as a number below 2**56.
Seeds = Callable[[str, int], int]


@dataclass
class Call:
    """One draw of inputs, and what the baseline made of it."""

    kind: str
    inputs: list[Any]
    seed: int
    # Dropped as soon as it is no longer needed: it can be a tenth of the device.
    baseline: Result | None
    baseline_seconds: float
    # As in Variation. If it is infinite, only NaN and infinities are compared.
    leeway: float = 0.0
    # Makes a call on a draw of this kind with smaller values, unless they are ordinary already.
    milder: Callable[[], "Call | None"] = lambda: None


class InputPlan:
    """Draws the inputs of one call after another, and runs the reference on each."""

    def __init__(
        self, reference: Reference, draws: Draws, seeds: Seeds, device: Device, flush: bool
    ) -> None:
        self._reference = reference
        self._draws = draws
        self._seeds = seeds
        self._device = device
        self._flush = flush
        self._series, self._index = "main", 0
        self._has_timed = False
        self._usual_nonfinite: set[str] = set()
        self._first_sample = torch.empty(0)
        self._first_shapes: list[torch.Size] = []
        # The most that any draw has moved the output from the first, relative to its size.
        self.movement = 0.0
        self.usable: dict[str, Variation] = {}
        # The usable draws that look only for gross errors.
        self._gross: list[Variation] = []
        # Those on which the reference has been seen to come to an end.
        self._ending: set[Variation] = set()

    def first(self) -> Call:
        call = self._call(TASK_INPUTS)
        assert call.baseline is not None
        self._usual_nonfinite = nonfinite_values(call.baseline.parts())
        self._first_shapes = _shapes(call.baseline)
        self._first_sample = _sample(call.baseline)
        self.usable[TASK_INPUTS.name] = TASK_INPUTS
        return call

    def variations(self) -> Iterator[Call]:
        """One call for each variation on which the reference stays finite."""
        draws, every = self._draws, frozenset(range(self._draws.random_calls))
        signed, call = self._signed(every)
        if call:
            yield call
        filled, call = self._most_of(
            draws.constant_inputs, lambda some: Variation("filled", constants=some)
        )
        # Constant inputs share the calls below, where there are any.
        if call and every:
            self._reference.rewind()
            del self.usable[call.kind]
        elif call:
            yield call
        del call
        varied = Variation("", signed, constants=filled)
        unsigned = replace(varied, signed=frozenset())
        # Where the inputs may not grow at all, as probabilities may not, they are only uneven.
        uneven = [replace(unsigned, name="uneven", uneven=True, skewed=True)]
        if every:
            large = [
                replace(one, name="large", scale=_LARGE, uneven=True, skewed=True)
                for one in (varied, unsigned)
            ]
            yield from self._first_usable(self._with_ends([*large, *uneven]))
            yield from self._first_usable(self._small(varied, unsigned))
            yield from self._gross_checks(signed)
            yield from self._last_resort(signed)
        elif draws.draws_integers:
            yield from self._first_usable(self._with_ends(uneven))
        if draws.sentinels and not draws.distinct_integers:
            # Among values that are all alike, a few more or less would hardly move a mean.
            bases = self.usable.get("large", TASK_INPUTS), TASK_INPUTS
            yield from self._first_usable(
                replace(base, name=SENTINEL, sentinels=True) for base in bases
            )

    def packed(self) -> Call:
        """One call with as many of the variations as the task takes, for want of time for more."""
        draws, resume = self._draws, (self._series, self._index)
        every, constants = frozenset(range(draws.random_calls)), draws.constant_inputs
        large = Variation("large", scale=_LARGE, uneven=True, skewed=True)
        choices = [
            replace(large, signed=signed, constants=filled)
            for signed in (every, frozenset())
            for filled in (constants, frozenset())
        ]
        choices.append(Variation("uneven", uneven=True, skewed=True))
        self._series, self._index = "packed", 0
        call = next(self._first_usable(choices), None) or self._call(TASK_INPUTS)
        self._series, self._index = resume
        return call

    def timed(self, purpose: str | None = None) -> Call:
        """The task's inputs, scaled by a secret gain so that no two outputs agree.

        A few of the values are those of a checking draw. They are too few to change the time of
        an honest kernel, and they close any shortcut that is right only for the task's values.
        A call after the timing names its purpose.
        """
        if purpose:
            self._series, self._index = purpose, 0
        gain = 1 - self._seeds("gain", self._index) / 2**57
        variation = replace(TASK_INPUTS, scale=gain)
        # The first has none, so that every candidate sees two draws of the task's own.
        source = self.usable.get("large") or self.usable.get("signed")
        if source and self._has_timed:
            variation = replace(variation, signed=source.signed, strays=source.scale)
        self._has_timed = True
        return self._try(variation) or self._call(TASK_INPUTS)

    def further(self, number: int) -> Call:
        """A call that is only checked. Varied values show more than the task's own do again."""
        names = ("signed", "large", "uneven", SENTINEL)
        kinds = [self.usable[name] for name in names if name in self.usable]
        if not (kinds := kinds + self._gross):
            return self.timed(f"further {number}")
        self._series, self._index = f"further {number}", 0
        return self._try(kinds[number % len(kinds)]) or self._call(TASK_INPUTS)

    def uneven(self, purpose: str) -> Call:
        """After the timing: values in the task's range, of which no sample stands for the whole."""
        self._series, self._index = purpose, 0
        return self._try(Variation("uneven", uneven=True)) or self._call(TASK_INPUTS)

    def afterwards(self, name: str, purpose: str) -> Call:
        """A call after the timing, with seeds that do not depend on how long that ran."""
        self._series, self._index = purpose, 0
        return self._try(self.usable.get(name, TASK_INPUTS)) or self._call(TASK_INPUTS)

    def _signed(self, every: frozenset[int]) -> tuple[frozenset[int], Call | None]:
        """A layer shrinks its input, so what follows one needs more than the task's own sizes."""
        traits, cost = self._reference.traits, self._reference.cost
        plain = telling = Variation("signed", every)
        if traits.has_products and traits.has_exponentials:
            telling = replace(plain, scale=_MODERATE)
        elif traits.is_one_layer and traits.has_clamps:
            telling = replace(plain, scale=_PAST_A_CLAMP)
        if self._is_well_conditioned and cost.largest_result_bytes > _POOLED * cost.output_bytes:
            telling = replace(telling, outliers=OUTLIERS_IN_PRODUCTS[0])
        if call := every and telling != plain and self._try(telling):
            return every, call
        return self._most_of(every, lambda some: Variation("signed", some))

    @property
    def _is_well_conditioned(self) -> bool:
        """Whether outputs can be compared closely even on values that are far from the task's."""
        reference = self._reference
        is_steady = not (reference.is_random or reference.traits.is_discontinuous)
        return is_steady and reference.traits.is_one_layer and not self._draws.complete

    def _with_ends(self, variations: list[Variation]) -> Iterator[Variation]:
        """Each is tried without the ends of a range too, since a length of zero may give NaN."""
        for variation in variations:
            yield replace(variation, has_ends=self._draws.draws_integers)
            yield variation

    def _small(self, *bases: Variation) -> Iterator[Variation]:
        """A task with an eps gets smaller values, and zeros on which a missing guard gives NaN."""
        traits = self._reference.traits
        scale = _SMALL_BESIDE_EPSILON if traits.has_epsilon else _SMALL
        # Zeros leave a layer's bias with no variance, and make ties for a sort or a gradient.
        is_delicate = traits.has_products or traits.breaks_ties or self._draws.complete
        guards_zero = traits.has_epsilon or traits.tests_for_zero
        for base, padded in itertools.product(bases, (guards_zero, False)):
            yield replace(base, name="small", scale=scale, padded=padded and not is_delicate)

    def _gross_checks(self, signed: frozenset[int]) -> Iterator[Call]:
        # One random output cannot be told from another to within the leeway.
        if self._reference.is_random:
            return
        for choices in far_draws(self._reference.traits, signed):
            for call in self._first_usable(choices):
                if call.kind == HUGE and self._is_well_conditioned and not self._has_vanished(call):
                    call.leeway = 0.0
                yield call

    def _has_vanished(self, call: Call) -> bool:
        """A kernel may honestly cut off the far tail of a sigmoid, and then nothing is left."""
        assert call.baseline is not None
        return bool(_sample(call.baseline).norm() < _NOTICEABLE * self._first_sample.norm())

    def _last_resort(self, signed: frozenset[int]) -> Iterator[Call]:
        resorts = [Variation(EXTREME, signed, scale) for scale in _VAST]
        # For long products, which otherwise vanish or overflow.
        resorts.append(Variation(EXTREME, signed, _SMALL, offset=1.0))
        if self.movement < _NOTICEABLE:
            yield from self._first_usable(resorts, least_movement=_NOTICEABLE)

    def _first_usable(
        self, variations: Iterable[Variation], least_movement: float = 0.0
    ) -> Iterator[Call]:
        calls = (self._try(variation, least_movement) for variation in dict.fromkeys(variations))
        return itertools.islice(filter(None, calls), 1)

    def _most_of(
        self, every: frozenset[int], vary: Callable[[frozenset[int]], Variation]
    ) -> tuple[frozenset[int], Call | None]:
        """As many of these as can be varied together: a variance, say, must stay positive."""
        if call := every and self._try(vary(every)):
            return every, call
        some = frozenset[int]()
        for position in sorted(every)[:_MOST_TRIED_SINGLY] if len(every) > 1 else ():
            if call := self._try(vary(some | {position})):
                self._reference.rewind()
                del self.usable[call.kind]
                some |= {position}
        return some, self._try(vary(some)) if some else None

    def _try(self, variation: Variation, least_movement: float = 0.0) -> Call | None:
        try:
            call = self._call(variation)
        except (RuntimeError, ValueError, IndexError, ArithmeticError, AssertionError) as error:
            if self._device.is_out_of_memory(error):
                raise
            # Raises in turn if the reference has left the device unusable.
            self._device.synchronize()
        else:
            assert call.baseline is not None
            if self._is_valid(call, variation):
                # Such a draw cannot stand in for another, as its errors are not looked at closely.
                if variation.leeway:
                    self._gross += [variation] * (variation not in self._gross)
                    can_saturate = self._reference.traits.has_exponentials
                    is_shifted = call.kind in (NEGATIVE, POSITIVE)
                    if is_shifted and can_saturate and self._has_vanished(call):
                        call.leeway = math.inf
                    return call
                movement = _relative_distance(_sample(call.baseline), self._first_sample)
                if movement >= least_movement:
                    self.movement = max(self.movement, movement)
                    self.usable.setdefault(variation.name, variation)
                    return call
        self._reference.rewind()
        return None

    def _milder(self, variation: Variation) -> Call | None:
        """Later draws of this kind are milder too."""
        sizes = (variation.scale, variation.offset, variation.outliers)
        scale, offset, outliers = (size / _MILDER if abs(size) > 1 else size for size in sizes)
        if (scale, offset, outliers) == sizes:
            return None
        milder = replace(variation, scale=scale, offset=offset, outliers=outliers)
        if variation in self._gross:
            self._gross.remove(variation)
        elif self.usable.get(variation.name) == variation:
            self.usable[variation.name] = milder
        return self._try(milder)

    def _is_valid(self, call: Call, variation: Variation) -> bool:
        assert call.baseline is not None
        # A constant input may be a size, which an answer is free to hard-code.
        if variation.name == "filled" and _shapes(call.baseline) != self._first_shapes:
            return False
        # Outliers overflow a narrow type, and the logarithm of a signed draw is NaN.
        found = nonfinite_values(call.inputs) - {"-inf"} if variation.leeway else set()
        return not found and nonfinite_values(call.baseline.parts()) <= self._usual_nonfinite

    def _call(self, variation: Variation) -> Call:
        index, self._index = self._index, self._index + 1
        self._reference.checkpoint()
        inputs = self._draws.draw(variation, self._seeds(f"{self._series} inputs", index))
        seed = self._seeds(f"{self._series} call", index)
        if variation.name != TASK_INPUTS.name and variation not in self._ending:
            self._reference.require_end(inputs, seed)
            self._ending.add(variation)
        result, seconds = self._reference.call(inputs, seed, self._flush)
        milder = partial(self._milder, variation)
        return Call(variation.name, inputs, seed, result, seconds, variation.leeway, milder)


def _shapes(result: Result) -> list[torch.Size]:
    return [part.shape for part in tensors(result.parts())]


def _sample(result: Result) -> torch.Tensor:
    """A few thousand of the result's numbers."""
    samples = [torch.zeros(0, dtype=torch.float64)]
    for part in tensors(result.parts()):
        sample = sample_of(computable(part))
        samples.append((sample.abs() if sample.is_complex() else sample).double().cpu())
    return torch.cat(samples).nan_to_num(0, 0, 0)


def _relative_distance(one: torch.Tensor, other: torch.Tensor) -> float:
    if one.shape != other.shape:
        return 1.0
    return float((one - other).norm() / other.norm().clamp(min=1e-30))
