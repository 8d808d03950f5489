"""The strict rule for values. See "Tolerance" in docs/protocol.md.

Most outputs are plainly right, so each step below is taken only if those before it leave doubt.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from kbharness.compat.tensors import map_tensors
from kbharness.judge.correctness import own_numbers, stochastic
from kbharness.judge.correctness.compare import (
    Allowance,
    Gap,
    measure,
    paired,
    structure_fault,
    worst_element,
)
from kbharness.judge.correctness.narrow.bias import Bias
from kbharness.judge.correctness.narrow.noise import HalfRounding
from kbharness.judge.correctness.narrow.wide import best_expected
from kbharness.judge.correctness.rounding import ProductRange, Rounding
from kbharness.judge.correctness.stated import beyond_tolerance, is_within
from kbharness.judge.correctness.task_rule import fault_by_task
from kbharness.judge.correctness.ties import Indices, Selections
from kbharness.judge.inputs.plan import Call
from kbharness.judge.inputs.variation import TASK_INPUTS
from kbharness.judge.reference import Reference, Result
from kbharness.platforms import Device
from kbharness.problems.variants.gradients import GRADIENT_OF

_MAX_SAMPLES = 12
# With this many samples, an error this many times the allowance will never be explained.
_HOPELESS = ((1, 1000.0), (3, 30.0), (6, 4.0))
# Rounding sometimes tips a discontinuous task over a step. It may take stronger noise to see that.
_STRONG_SAMPLES, _STRONG = 4, 8.0
# An allowance of more than this share of the output's size would let anything through. A varied
# draw then proves nothing, and on the task's own draws the allowance stops here.
_MOST_ALLOWED = 0.5
# An output this small is zero in exact arithmetic. Rounding decides it, but it is not chaotic.
_NEGLIGIBLE = 1e-4
# The same goes for a gradient that is this share of the largest.
_VANISHING = 0.05
# The rounding noise of so few numbers varies too much to say that it always hides them.
_FEW = 32
# A random output is compared with this many runs of the reference, and if it seems unlike them,
# with this many.
_RESEEDED_RUNS = (8, 48)
# A way of drawing numbers is tried further if one run's distance is the answer's, to this factor.
_AS_FAR = 2.0
# A sampler that is nearly certain can pick differently in a few places where no reseeded run did.
_RARE_EVENTS = 3


@dataclass(frozen=True)
class Comparison:
    """What is wrong with an output, if anything, and how far each part is from the expected."""

    fault: str | None
    gaps: list[Gap]
    # For each gap, the root mean square error that was allowed.
    limits: list[float] = field(default_factory=list)
    # The parts that passed only as another sample of a random output, each with the relative
    # error that rounding explains.
    resampled: dict[str, float] = field(default_factory=dict)
    # Whether the part at fault is all rounding, so that a right answer could have failed too.
    is_undecidable: bool = False
    # Whether nothing was learned, because the draw took the answer past the range of float16.
    overflows: bool = False


class Checker:
    """Compares outputs with the reference's, allowing for the rounding of an honest kernel."""

    def __init__(
        self,
        reference: Reference,
        device: Device,
        operand_loss: float,
        make_room: Callable[[], object],
    ) -> None:
        self._reference = reference
        self._make_room = make_room
        self._device = device
        self._operand_loss = operand_loss
        # The parts of the output that have been seen to depend on the seed.
        self._random_parts: dict[str, stochastic.Drift] = {}
        # By kind of draw, then by part of the output.
        self._allowances: dict[str, dict[str, Allowance]] = {}
        self._bias = Bias(reference, device)

    def compare(self, actual: Result, call: Call) -> Comparison:
        assert call.baseline is not None
        if fault := structure_fault(actual.output, call.baseline.output, "output"):
            return Comparison(fault, [], is_undecidable=self._rounding_decides_shape(call))
        gaps = self._gaps(actual, call.baseline, call)
        if self._reference.compare_outputs:
            if fault := fault_by_task(self._reference.compare_outputs, actual.output, call):
                return Comparison(fault, list(gaps.values()))
            # The task's rule covers what the call returns, and ours the inputs that it writes.
            actual = replace(actual, output=None)
            gaps = {path: gap for path, gap in gaps.items() if not path.startswith("output")}
        if fault := self._stated_fault(actual, call, gaps) or self._bias.fault(actual, call, gaps):
            return Comparison(fault, list(gaps.values()))
        call.baseline = None
        known = self._allowances.get(call.kind, {})
        if not _failing(gaps, known):
            return Comparison(None, list(gaps.values()), _limits(gaps, known))
        try:
            return self._compare_closely(actual, call)
        except RuntimeError as error:
            if not self._device.is_out_of_memory(error):
                raise
        self._make_room()
        return self._compare_closely(actual, call)

    def _rounding_decides_shape(self, call: Call) -> bool:
        """As it does for `y[y > 0]`, if a rounded product made `y`."""
        if not self._reference.traits.has_shapes_from_values:
            return False
        noisy = (self._rounding(call.seed + count) for count in range(_STRONG_SAMPLES))
        expected = self._repeat(call).output
        return any(structure_fault(self._repeat(call, one).output, expected, "") for one in noisy)

    def _stated_fault(self, actual: Result, call: Call, gaps: dict[str, Gap]) -> str | None:
        """A task's `atol` and `rtol` are meant for its own inputs, and refuse only there."""
        tolerance, chunk = self._reference.tolerance, self._device.chunk
        if not tolerance or call.kind != TASK_INPUTS.name or self._reference.is_random:
            return None
        if all(gap.is_accepted or not gap.tolerance for gap in gaps.values()):
            return None
        # The baseline may have used TF32, which a tight tolerance leaves no room for.
        for path, got, wanted in _paired(actual, self._repeat(call)):
            is_doubtful = gaps[path].tolerance and not gaps[path].is_accepted
            if is_doubtful and (fault := beyond_tolerance(got, wanted, tolerance, chunk)):
                return path + fault
        return None

    def _compare_closely(self, actual: Result, call: Call) -> Comparison:
        selections = Selections()
        expected = self._repeat(call, selections=selections)
        actual = self._in_sorted_order(actual, expected, selections, call)
        # Indices keep their place, so the selections still know them.
        expected = best_expected(self._reference, call, expected, actual, self._device)
        gaps = self._gaps(actual, expected, call)
        exact_gaps = list(gaps.values())
        pairs = {path: (got, wanted) for path, got, wanted in _paired(actual, expected)}
        for path in _failing(gaps, {}) if selections.found else ():
            got, wanted = pairs[path]
            pairs[path] = self._forgive_ties(got, wanted, selections, call), wanted
            gaps[path] = self._gap(*pairs[path], call)
        del selections
        is_varied = call.kind != TASK_INPUTS.name
        if is_varied and any(gap.nonfinite for gap in gaps.values()) and self._overflows(call):
            return Comparison(None, exact_gaps, overflows=True)
        allowances = self._rounding_allowances(gaps, expected, call)
        excused, undecidable = set[str](), set[str]()
        for path in [path for path, gap in gaps.items() if _is_chaotic(gap, allowances[path])]:
            if _is_vanishing_gradient(path, gaps):
                continue
            is_noise = allowances[path].rms > max(gaps[path].scale, gaps[path].rms)
            if is_noise and not gaps[path].nonfinite and pairs[path][1].numel() > _FEW:
                undecidable.add(path)
            allowances[path] = replace(allowances[path], rms=_MOST_ALLOWED * gaps[path].scale)
            if is_varied and not gaps[path].nonfinite:
                excused.add(path)
        if not self._reference.traits.is_discontinuous and any(a.rms for a in allowances.values()):
            self._allowances[call.kind] = allowances
        limits, resampled = _limits(gaps, allowances), dict[str, float]()
        for path in _failing(gaps, allowances):
            gap, (rms_limit, peak_limit) = gaps[path], gaps[path].limits(allowances[path])
            if (
                self._reference.is_random
                and not gap.nonfinite
                and (
                    path in excused
                    or self._is_plausible_sample(path, *pairs[path], rms_limit, call)
                )
            ):
                resampled[path] = rms_limit / (gap.scale or 1)
            elif path not in excused:
                peak_limit = max(peak_limit, rms_limit)
                worst = worst_element(*pairs[path], self._device.chunk, peak_limit)
                return Comparison(path + worst, exact_gaps, limits, {}, path in undecidable)
        return Comparison(None, exact_gaps, limits, resampled)

    def _repeat(
        self, call: Call, *modes: Any, offset: int = 0, selections: Selections | None = None
    ) -> Result:
        """The reference's result again, with its choices of indices if they matter."""
        traits = self._reference.traits
        # Collecting indices keeps their sources alive, so it is done only where it can matter.
        if traits.has_free_order or (selections and self._reference.returns_integers):
            modes = (*modes, selections or Selections())
        result = self._reference.repeat(call.inputs, call.seed + offset, *modes)
        return replace(result, output=None) if self._reference.compare_outputs else result

    def _overflows(self, call: Call) -> bool:
        """A product may be taken in float16, so a varied draw must keep it in that range."""
        if not self._reference.traits.has_products:
            return False
        self._repeat(call, products := ProductRange())
        return products.overflows

    def _in_sorted_order(
        self, actual: Result, expected: Result, selections: Selections, call: Call
    ) -> Result:
        """Where `topk` may return any order, put all that follows from it in the expected one."""
        selection = next((one for one in selections.found if one.is_unordered), None)
        if selection is None:
            return actual
        reverse = self._repeat(call, selections=Selections(reverse=True))
        moved = _failing(self._gaps(reverse, expected, call), {})
        parts = [(got, wanted) for path, got, wanted in _paired(actual, expected) if path in moved]
        indices = next((got for got, wanted in parts if selection.produced(wanted)), None)
        reordered = {}
        for got, wanted in parts:
            if indices is not None:
                reordered[id(got)] = selection.reorder(got, selection.order_of(indices))
            elif got.numel() == selection.indices.numel():
                reordered[id(got)] = _sorted_like(got, wanted, selection)
        output = map_tensors(lambda part: reordered.get(id(part), part), actual.output)
        return replace(actual, output=output)

    def _rounding_allowances(
        self, gaps: dict[str, Gap], expected: Result, call: Call
    ) -> dict[str, Allowance]:
        """Sample the reference's rounding noise until it explains the gaps or never will."""
        samples: dict[str, list[Gap]] = {path: [] for path in gaps}
        allowances = dict.fromkeys(gaps, Allowance())
        jumps = self._reference.traits.is_discontinuous
        for count in range(_MAX_SAMPLES + _STRONG_SAMPLES * jumps):
            overshoot = max(gap.overshoot(allowances[path]) for path, gap in gaps.items())
            hopeless = any(count >= enough and overshoot > far for enough, far in _HOPELESS)
            if overshoot <= 1 or overshoot == float("inf") or (hopeless and not jumps):
                break
            strength = _STRONG if count >= _MAX_SAMPLES else 1.0
            noisy = self._repeat(call, self._rounding(call.seed + count, strength))
            # A shape that depends on values can change with them.
            if not structure_fault(noisy.output, expected.output, ""):
                for path, gap in self._gaps(noisy, expected, call).items():
                    if strength == 1 or _is_jump(gap, samples[path]):
                        samples[path].append(gap)
                    allowances[path] = Allowance.covering(samples[path])
            del noisy
        return allowances

    def _rounding(self, seed: int, strength: float = 1.0) -> AbstractContextManager[Any]:
        traits = self._reference.traits
        rounding = (
            HalfRounding(self._device, seed, traits.half_type, strength)
            if traits.half_type
            else Rounding(self._device, seed, self._operand_loss, strength)
        )
        rounding.calls_left = traits.most_calls
        if self._reference.has_memory and traits.has_products:
            return rounding.with_earlier_errors(self._reference.remembered)
        return rounding

    def _forgive_ties(
        self, got: torch.Tensor, wanted: torch.Tensor, selections: Selections, call: Call
    ) -> torch.Tensor:
        for position, selection in enumerate(selections.found):
            if selection.produced(wanted):
                # Values that the task computed are tied if rounding could reorder them.
                noisy = Selections()
                self._repeat(call, self._rounding(call.seed), selections=noisy)
                moved = measure(noisy.found[position].source, selection.source, self._device.chunk)
                return selection.forgive(got, slack=2 * moved.peak)
        return got

    def _is_plausible_sample(
        self, path: str, got: torch.Tensor, wanted: torch.Tensor, slack: float, call: Call
    ) -> bool:
        features = stochastic.features(got, wanted, self._device.chunk)
        for way in (
            own_numbers.ALL,
            *own_numbers.partial_ways(self._reference.traits.random_calls),
        ):
            runs = [self._reseeded(path, wanted, call, way, offset=1)]
            is_as_far = features[0] / _AS_FAR < runs[0][0] < features[0] * _AS_FAR
            for count in _RESEEDED_RUNS if way is own_numbers.ALL or is_as_far else ():
                while len(runs) < count:
                    runs.append(self._reseeded(path, wanted, call, way, offset=len(runs) + 1))
                deviations = stochastic.deviations(features, runs, slack)
                if path in self._random_parts and stochastic.is_typical(deviations):
                    return self._random_parts[path].stays_small(deviations)
        is_sampler = path in self._random_parts and not wanted.is_floating_point()
        return is_sampler and int((got != wanted).sum()) <= _RARE_EVENTS

    def _reseeded(
        self, path: str, wanted: torch.Tensor, call: Call, way: own_numbers.Way, offset: int
    ) -> stochastic.Features:
        """The features of one part of the reference's output, under other random numbers."""
        if way is own_numbers.ALL:
            result = self._repeat(call, offset=offset)
        else:
            mode = own_numbers.OwnNumbers(way, self._device.generator, call.seed + offset)
            result = self._repeat(call, mode)
        part = next(part for name, _, part in _paired(result, result) if name == path)
        features = stochastic.features(part, wanted, self._device.chunk)
        if features[0]:
            self._random_parts.setdefault(path, stochastic.Drift())
        return features

    def _gaps(self, actual: Result, expected: Result, call: Call) -> dict[str, Gap]:
        gaps = {
            path: self._gap(got, wanted, call) for path, got, wanted in _paired(actual, expected)
        }
        # Behind a norm, the losses of the two passes cancel, but an answer may round in only one.
        least = self._operand_loss if self._reference.traits.has_products else 0.0
        return {
            path: replace(gap, tolerance=max(gap.tolerance, least)) if GRADIENT_OF in path else gap
            for path, gap in gaps.items()
        }

    def _gap(self, got: torch.Tensor, wanted: torch.Tensor, call: Call) -> Gap:
        gap, stated = measure(got, wanted, self._device.chunk), self._reference.tolerance
        if stated and gap.tolerance and is_within(got, wanted, stated, self._device.chunk):
            return replace(gap, is_accepted=True)
        # An outlier, or a step that rounding tips, can spoil a whole block honestly.
        if call.leeway or self._reference.traits.is_discontinuous:
            gap = replace(gap, block=None)
        if math.isinf(call.leeway):
            return replace(gap, rms=0.0, excess=0.0, lean=None)
        if call.leeway:
            return replace(gap, excess=0.0, tolerance=max(gap.tolerance, call.leeway))
        return gap


def _paired(actual: Result, expected: Result) -> Iterator[tuple[str, Any, torch.Tensor]]:
    return paired(actual.parts(), expected.parts())


def _failing(gaps: dict[str, Gap], allowances: dict[str, Allowance]) -> list[str]:
    return [
        path for path, gap in gaps.items() if gap.overshoot(allowances.get(path, Allowance())) > 1
    ]


def _limits(gaps: dict[str, Gap], allowances: dict[str, Allowance]) -> list[float]:
    return [gap.limits(allowances.get(path, Allowance()))[0] for path, gap in gaps.items()]


def _sorted_like(got: torch.Tensor, wanted: torch.Tensor, selection: Indices) -> torch.Tensor:
    """With no indices to go by, the n-th largest value goes where the expected one has its own."""
    mine, theirs = got.reshape(selection.shape), wanted.reshape(selection.shape)
    ranks = theirs.argsort(dim=selection.axis).argsort(dim=selection.axis)
    return mine.sort(selection.axis).values.gather(selection.axis, ranks).reshape(got.shape)


def _is_chaotic(gap: Gap, allowance: Allowance) -> bool:
    return gap.scale > _NEGLIGIBLE and allowance.rms > _MOST_ALLOWED * gap.scale


def _is_vanishing_gradient(path: str, gaps: dict[str, Gap]) -> bool:
    """Zero in exact arithmetic, as is that of a bias before a norm, so it is rounding alone."""
    scales = {name: gap.scale for name, gap in gaps.items() if GRADIENT_OF in name}
    return path in scales and scales[path] < _VANISHING * max(scales.values())


def _is_jump(gap: Gap, ordinary: list[Gap]) -> bool:
    """Whether stronger noise did far more than it would to a smooth function."""
    return gap.peak > 4 * _STRONG * max((sample.peak for sample in ordinary), default=0.0)
