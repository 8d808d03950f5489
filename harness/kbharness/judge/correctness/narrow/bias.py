"""Finds an output that is too high or too low throughout, which rounding never is.

Rounding errors of a 16-bit type are as large as such a bias, but they average out. The bias is the
slope of the errors against the expected values. One call can mislead, above all if its output is a
single number, so the evidence is added up over calls.
"""

import math
from collections import Counter
from collections.abc import Callable
from functools import cache

import torch

from kbharness.judge.correctness.compare import Gap, measure, paired, slope
from kbharness.judge.correctness.narrow.wide import wide_parts
from kbharness.judge.inputs.plan import Call
from kbharness.judge.reference import Reference, Result
from kbharness.platforms import Device

# Converting by truncation twice, or rounding a constant factor to the type, stays below these.
_LIMITS = {torch.bfloat16: 0.006, torch.float16: 0.002}
_FLOAT8_LIMIT = 0.015
_MOST_ERROR = 0.25
# A call counts twice if its output has this many elements, and this much evidence is a fault.
_MANY, _CONVINCING = 256, 4


class Bias:
    """Keeps the evidence for each part of the output, and for each direction."""

    def __init__(self, reference: Reference, device: Device) -> None:
        self._reference = reference
        self._device = device
        self._chunk = device.chunk
        self._evidence = Counter[tuple[str, int]]()

    def fault(self, actual: Result, call: Call, gaps: dict[str, Gap]) -> str | None:
        """Take note of one call, given its gaps from the baseline."""
        reference, traits, own = self._reference, self._reference.traits, call.baseline
        assert own is not None
        has_own_rule = reference.tolerance or reference.compare_outputs
        if call.leeway or has_own_rule or not (traits.half_type or traits.has_float8):
            return None
        wide = cache(lambda: wide_parts(reference, call.inputs, call.seed, own, self._device))
        for path, got, wanted in paired(actual.parts(), own.parts()):
            error = gaps[path].rms / (gaps[path].scale or 1)
            # Other random numbers, another order or a gross fault leave no slope to speak of.
            if error < _MOST_ERROR and (fault := self._fault(path, got, wanted, error, wide)):
                return fault
        return None

    def _fault(
        self,
        path: str,
        got: torch.Tensor,
        own: torch.Tensor,
        relative_error: float,
        wide: Callable[[], dict[str, torch.Tensor]],
    ) -> str | None:
        if not (limit := self._limit(own.dtype)):
            return None
        # The slope is never more than the error as a whole.
        bias = slope(got, own, self._chunk) if relative_error > limit / 2 else 0.0
        # A random output that is not the reference's own has a slope by chance.
        if self._reference.is_random and relative_error > 2 * abs(bias) + limit:
            return None
        threshold = limit
        if abs(bias) > limit / 2:
            bias, threshold = self._beyond_both(
                got, own, wide().get(path), bias, relative_error, limit
            )
        for direction in (1, -1):
            if direction * bias > threshold:
                self._evidence[path, direction] += 2 if own.numel() >= _MANY else 1
            elif direction * bias < limit / 2:
                self._evidence[path, direction] -= 1
            if self._evidence[path, direction] >= _CONVINCING:
                size = "large" if direction > 0 else "small"
                return f"{path} is {abs(bias):.2%} too {size} throughout, which is not rounding"
        return None

    def _limit(self, dtype: torch.dtype) -> float | None:
        if not dtype.is_floating_point:
            return None
        limit = max(
            _LIMITS.get(dtype, 0), _LIMITS.get(self._reference.traits.half_type or dtype, 0)
        )
        return _FLOAT8_LIMIT if dtype.itemsize == 1 else limit

    def _beyond_both(
        self,
        got: torch.Tensor,
        own: torch.Tensor,
        wide: torch.Tensor | None,
        bias: float,
        relative_error: float,
        limit: float,
    ) -> tuple[float, float]:
        """The bias past both of the task's results, and the least that noise cannot explain."""
        scatter = math.sqrt(max(relative_error**2 - bias**2, 0))
        threshold = max(limit, scatter / 2, 3 * scatter / math.sqrt(own.numel()))
        if wide is None:
            return bias, threshold
        from_wide, noise = slope(got, wide, self._chunk), measure(own, wide, self._chunk)
        threshold = max(threshold, 2 * noise.rms / (noise.scale or 1) / math.sqrt(own.numel()))
        return min(bias, from_wide, key=abs) if bias * from_wide > 0 else 0.0, threshold
