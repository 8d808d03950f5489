"""Which inputs each call of the strict protocol gets. See "Inputs" in docs/protocol.md."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from kbharness.common.nested import tensors
from kbharness.judge.inputs.draws import TASK_INPUTS, Draws, Variation
from kbharness.judge.reference import Reference, Result
from kbharness.platforms import Device

# The name of a draw made only where no other moves the output.
EXTREME = "extreme"
# Large reaches past the bend of every common activation without overflowing exp; small makes a
# normalisation's eps matter.
_LARGE, _SMALL = 8.0, 1 / 16
# For deep networks whose biases drown an ordinary input.
_VAST = (2.0**7, 2.0**10, 2.0**13, 2.0**15)
_NOTICEABLE = 0.01
_MAX_SIGNED_CALLS = 8
_SAMPLE_SIZE = 4093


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
        # The most that any draw has moved the output from the first, relative to its size.
        self.movement = 0.0
        self.usable: dict[str, Variation] = {}

    def first(self) -> Call:
        call = self._call(TASK_INPUTS)
        assert call.baseline is not None
        self._usual_nonfinite = _nonfinite(call.baseline)
        self._first_sample = _sample(call.baseline)
        self.usable[TASK_INPUTS.name] = TASK_INPUTS
        return call

    def variations(self) -> Iterator[Call]:
        """One call for each variation on which the reference stays finite."""
        every = frozenset(range(self._draws.random_calls))
        if not every:
            return
        if call := self._try(Variation("signed", every)) or self._try_some_signed():
            yield call
        signed = self.usable.get("signed", TASK_INPUTS).signed
        for name, scale in (("large", _LARGE), ("small", _SMALL)):
            variation = Variation(name, signed, scale)
            if call := self._try(variation) or self._try(replace(variation, signed=frozenset())):
                yield call
        resorts = [Variation(EXTREME, signed, scale) for scale in _VAST]
        # For long products, which otherwise vanish or overflow.
        resorts.append(Variation(EXTREME, signed, _SMALL, offset=1.0))
        for variation in resorts if self.movement < _NOTICEABLE else ():
            if call := self._try(variation, least_movement=_NOTICEABLE):
                yield call
                break

    def timed(self) -> Call:
        """Mostly the task's inputs, each scaled by a secret gain so that no two outputs agree."""
        others = [self.usable[name] for name in ("signed", EXTREME) if name in self.usable]
        choices = [TASK_INPUTS, TASK_INPUTS, *others]
        # The first is always the task's inputs, so that every candidate sees two of those.
        choice = self._seeds("kind", self._index) % len(choices) if self._has_timed else 0
        variation, self._has_timed = choices[choice], True
        gain = 1 - self._seeds("gain", self._index) / 2**57
        return self._try(replace(variation, scale=variation.scale * gain)) or self._call(
            TASK_INPUTS
        )

    def afterwards(self, name: str, purpose: str) -> Call:
        """A call after the timing, with seeds that do not depend on how long that ran."""
        self._series, self._index = purpose, 0
        return self._try(self.usable.get(name, TASK_INPUTS)) or self._call(TASK_INPUTS)

    def _try_some_signed(self) -> Call | None:
        """Some inputs must stay positive, as a variance must. Centre all the others on zero."""
        signed = frozenset[int]()
        for position in range(min(self._draws.random_calls, _MAX_SIGNED_CALLS)):
            if self._try(Variation("signed", signed | {position})):
                self._reference.rewind()
                del self.usable["signed"]
                signed |= {position}
        return self._try(Variation("signed", signed)) if signed else None

    def _try(self, variation: Variation, least_movement: float = 0.0) -> Call | None:
        try:
            call = self._call(variation)
        except (RuntimeError, ValueError, AssertionError) as error:
            if self._device.is_out_of_memory(error):
                raise
            # Raises in turn if the reference has left the device unusable.
            self._device.synchronize()
        else:
            assert call.baseline is not None
            movement = _relative_distance(_sample(call.baseline), self._first_sample)
            if _nonfinite(call.baseline) <= self._usual_nonfinite and movement >= least_movement:
                self.movement = max(self.movement, movement)
                self.usable.setdefault(variation.name, variation)
                return call
        self._reference.rewind()
        return None

    def _call(self, variation: Variation) -> Call:
        index, self._index = self._index, self._index + 1
        self._reference.checkpoint()
        inputs = self._draws.draw(variation, self._seeds(f"{self._series} inputs", index))
        seed = self._seeds(f"{self._series} call", index)
        return Call(variation.name, inputs, seed, *self._reference.call(inputs, seed, self._flush))


def _nonfinite(result: Result) -> set[str]:
    floats = [part for part in tensors(result.parts()) if part.is_floating_point() and part.numel()]
    extremes = [float(value) for part in floats for value in part.aminmax()]
    return {str(value) for value in extremes if not math.isfinite(value)}


def _sample(result: Result) -> torch.Tensor:
    """A few thousand of the result's numbers."""
    samples = [torch.zeros(0, dtype=torch.float64)]
    for part in tensors(result.parts()):
        positions = torch.arange(
            0, part.numel(), part.numel() // _SAMPLE_SIZE | 1, device=part.device
        )
        sample = part.take(positions)
        samples.append((sample.abs() if sample.is_complex() else sample).double().cpu())
    return torch.cat(samples).nan_to_num(0, 0, 0)


def _relative_distance(one: torch.Tensor, other: torch.Tensor) -> float:
    if one.shape != other.shape:
        return 1.0
    return float((one - other).norm() / other.norm().clamp(min=1e-30))
