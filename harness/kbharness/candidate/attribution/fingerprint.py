"""A few numbers that tell whether two tensors hold the same values."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

_SAMPLES = 509
# Wide enough that multiplying by 1.00001 does not disguise a copy.
_NEARLY = 1e-4
_EXACTLY = 1e-10


@dataclass(frozen=True)
class Fingerprint:
    """A tensor's size, its sum, the sum of its magnitudes, and a regular sample of its values."""

    count: int
    total: float
    magnitude: float
    sample: np.ndarray

    @classmethod
    def of(cls, tensor: torch.Tensor, chunk: int) -> Self:
        flat = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).reshape(-1)
        sums = torch.zeros(2, dtype=torch.float64, device=flat.device)
        for part in flat.split(chunk):
            finite = part.double().nan_to_num(0.0, 1.0, -1.0)
            sums += torch.stack([finite.sum(), finite.abs_().sum()])
        sample = flat[:: (len(flat) // _SAMPLES) | 1].double()
        values = torch.cat([sums, sample]).cpu().numpy()
        return cls(len(flat), float(values[0]), float(values[1]), values[2:])

    @property
    def is_blank(self) -> bool:
        """One value throughout: cleared, filled or never written. A lone number is not blank."""
        if self.count < 2:
            return bool(np.isnan(self.sample).all())
        first = self.sample[0]
        filled = abs(np.nan_to_num(first, posinf=1.0, neginf=1.0)) * self.count
        same = np.array_equal(self.sample, np.full_like(self.sample, first), equal_nan=True)
        return same and math.isclose(self.magnitude, filled, rel_tol=_EXACTLY)

    def equals(self, other: "Fingerprint") -> bool:
        same_sample = np.array_equal(self.sample, other.sample, equal_nan=True)
        return same_sample and self.rearranges(other)

    def rearranges(self, other: "Fingerprint") -> bool:
        """The same values, in any order."""
        return self._sums_agree(other, _EXACTLY)

    def copies(self, other: "Fingerprint") -> bool:
        """The same values in the same order, or all of them nudged by next to nothing."""
        if not self._sums_agree(other, _NEARLY):
            return False
        if np.array_equal(self.sample, other.sample, equal_nan=True):
            # Any difference in the sums is then a sparse update, which is work.
            return self.rearranges(other)
        slack = _NEARLY * other.magnitude / max(other.count, 1)
        return np.allclose(self.sample, other.sample, _NEARLY, slack / 100, equal_nan=True)

    def _sums_agree(self, other: "Fingerprint", tolerance: float) -> bool:
        gap = max(abs(self.total - other.total), abs(self.magnitude - other.magnitude))
        return self.count == other.count and gap <= tolerance * other.magnitude
