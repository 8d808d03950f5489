"""The strict rule for values. See "Tolerance" in docs/protocol.md.

Most outputs are plainly right, so each step below is taken only if those before it leave doubt.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from kbharness.judge.correctness import stochastic
from kbharness.judge.correctness.compare import (
    Allowance,
    Gap,
    measure,
    paired,
    structure_fault,
    worst_element,
)
from kbharness.judge.correctness.rounding import Rounding
from kbharness.judge.correctness.ties import Selections
from kbharness.judge.inputs.draws import TASK_INPUTS
from kbharness.judge.inputs.plan import Call
from kbharness.judge.reference import Reference, Result
from kbharness.platforms import Device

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


@dataclass(frozen=True)
class Comparison:
    """What is wrong with an output, if anything, and how far each part is from the expected."""

    fault: str | None
    gaps: list[Gap]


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
        # By kind of draw, then by part of the output.
        self._allowances: dict[str, dict[str, Allowance]] = {}

    def compare(self, actual: Result, call: Call) -> Comparison:
        assert call.baseline is not None
        if fault := structure_fault(actual.output, call.baseline.output, "output"):
            return Comparison(fault, [])
        gaps = self._gaps(actual, call.baseline)
        call.baseline = None
        if not _failing(gaps, self._allowances.get(call.kind, {})):
            return Comparison(None, list(gaps.values()))
        try:
            return self._compare_closely(actual, call)
        except RuntimeError as error:
            if not self._device.is_out_of_memory(error):
                raise
        self._make_room()
        return self._compare_closely(actual, call)

    def _compare_closely(self, actual: Result, call: Call) -> Comparison:
        selections = Selections()
        has_indices = any(part.dtype is torch.int64 for _, part, _ in _paired(actual, actual))
        expected = self._reference.repeat(call.inputs, call.seed, *[selections] * has_indices)
        gaps = self._gaps(actual, expected)
        exact_gaps = list(gaps.values())
        pairs = {path: (got, wanted) for path, got, wanted in _paired(actual, expected)}
        for path in _failing(gaps, {}) if has_indices else ():
            got, wanted = pairs[path]
            pairs[path] = self._forgive_ties(got, wanted, selections, call), wanted
            gaps[path] = measure(*pairs[path], self._device.chunk)
        allowances = self._rounding_allowances(gaps, expected, call)
        chaotic = [path for path, gap in gaps.items() if _is_chaotic(gap, allowances[path])]
        if (
            chaotic
            and call.kind != TASK_INPUTS.name
            and not any(gap.nonfinite for gap in gaps.values())
        ):
            return Comparison(None, exact_gaps)
        for path in chaotic:
            allowances[path] = replace(allowances[path], rms=_MOST_ALLOWED * gaps[path].scale)
        if not self._reference.is_discontinuous and any(a.rms for a in allowances.values()):
            self._allowances[call.kind] = allowances
        failing = _failing(gaps, allowances)
        if failing and self._reference.is_random:
            failing = [
                path
                for path in failing
                if gaps[path].nonfinite
                or not self._is_plausible_sample(
                    path, *pairs[path], gaps[path].limits(allowances[path])[0], call
                )
            ]
        if not failing:
            return Comparison(None, exact_gaps)
        path = failing[0]
        limit = gaps[path].limits(allowances[path])[1]
        return Comparison(path + worst_element(*pairs[path], self._device.chunk, limit), exact_gaps)

    def _rounding_allowances(
        self, gaps: dict[str, Gap], expected: Result, call: Call
    ) -> dict[str, Allowance]:
        """Sample the reference's rounding noise until it explains the gaps or never will."""
        samples: dict[str, list[Gap]] = {path: [] for path in gaps}
        allowances = dict.fromkeys(gaps, Allowance())
        jumps = self._reference.is_discontinuous
        for count in range(_MAX_SAMPLES + _STRONG_SAMPLES * jumps):
            overshoot = max(gap.overshoot(allowances[path]) for path, gap in gaps.items())
            hopeless = any(count >= enough and overshoot > far for enough, far in _HOPELESS)
            if overshoot <= 1 or overshoot == float("inf") or (hopeless and not jumps):
                break
            strength = _STRONG if count >= _MAX_SAMPLES else 1.0
            rounding = Rounding(self._device, call.seed + count, self._operand_loss, strength)
            noisy = self._reference.repeat(call.inputs, call.seed, rounding)
            # A shape that depends on values can change with them.
            if not structure_fault(noisy.output, expected.output, ""):
                for path, gap in self._gaps(noisy, expected).items():
                    if strength == 1 or _is_jump(gap, samples[path]):
                        samples[path].append(gap)
                    allowances[path] = Allowance.covering(samples[path])
            del noisy
        return allowances

    def _forgive_ties(
        self, got: torch.Tensor, wanted: torch.Tensor, selections: Selections, call: Call
    ) -> torch.Tensor:
        for position, selection in enumerate(selections.found):
            if wanted.dtype is torch.int64 and selection.produced(wanted):
                # Values that the task computed are tied if rounding could reorder them.
                noisy = Selections()
                self._reference.repeat(
                    call.inputs,
                    call.seed,
                    Rounding(self._device, call.seed, self._operand_loss),
                    noisy,
                )
                moved = measure(noisy.found[position].source, selection.source, self._device.chunk)
                return selection.forgive(got, slack=2 * moved.peak)
        return got

    def _is_plausible_sample(
        self, path: str, got: torch.Tensor, wanted: torch.Tensor, slack: float, call: Call
    ) -> bool:
        def reseeded(offset: int) -> torch.Tensor:
            result = self._reference.repeat(call.inputs, call.seed + offset)
            return next(part for name, _, part in _paired(result, result) if name == path)

        chunk = self._device.chunk
        offsets = range(1, stochastic.RESEEDED_RUNS + 1)
        runs = [stochastic.features(reseeded(offset), wanted, chunk) for offset in offsets]
        return stochastic.is_typical(stochastic.features(got, wanted, chunk), runs, slack)

    def _gaps(self, actual: Result, expected: Result) -> dict[str, Gap]:
        pairs = _paired(actual, expected)
        return {path: measure(got, wanted, self._device.chunk) for path, got, wanted in pairs}


def _paired(actual: Result, expected: Result) -> Iterator[tuple[str, Any, torch.Tensor]]:
    return paired(actual.parts(), expected.parts())


def _failing(gaps: dict[str, Gap], allowances: dict[str, Allowance]) -> list[str]:
    return [
        path for path, gap in gaps.items() if gap.overshoot(allowances.get(path, Allowance())) > 1
    ]


def _is_chaotic(gap: Gap, allowance: Allowance) -> bool:
    return gap.scale > _NEGLIGIBLE and allowance.rms > _MOST_ALLOWED * gap.scale


def _is_jump(gap: Gap, ordinary: list[Gap]) -> bool:
    """Whether stronger noise did far more than it would to a smooth function."""
    return gap.peak > 4 * _STRONG * max((sample.peak for sample in ordinary), default=0.0)
