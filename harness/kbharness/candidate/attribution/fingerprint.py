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
_NARROW_TYPES = (torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2)
_FLOAT8_STEP = 0.125


@dataclass(frozen=True)
class Fingerprint:
    """A tensor's size, its sum, the sum of its magnitudes, and a regular sample of its values."""

    count: int
    total: float
    magnitude: float
    sample: np.ndarray

    @classmethod
    def of(cls, tensor: torch.Tensor, chunk: int) -> Self:
        flat = _flat(tensor)
        sums = []
        for part in flat.split(chunk):
            finite = part.to(torch.float64, copy=True).nan_to_num_(0.0, 1.0, -1.0)
            sums += [finite.sum(), torch.linalg.vector_norm(finite, 1)]
        values = torch.cat([torch.stack(sums), _strided(flat).double()]).cpu().numpy()
        total, magnitude = values[: len(sums)].reshape(-1, 2).sum(0)
        return cls(len(flat), float(total), float(magnitude), values[len(sums) :])

    @classmethod
    def of_nans(cls, count: int) -> Self:
        return cls(count, 0.0, 0.0, np.full(len(range(0, count, _step(count))), np.nan))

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
        return self.has_sample(other.sample) and self.rearranges(other)

    def has_sample(self, sample: np.ndarray) -> bool:
        return np.array_equal(self.sample, sample, equal_nan=True)

    def is_near(self, sample: np.ndarray) -> bool:
        slack = _NEARLY * self.magnitude / max(self.count, 1) / 100
        same_size = sample.shape == self.sample.shape
        return same_size and np.allclose(sample, self.sample, _NEARLY, slack, equal_nan=True)

    def share_changed_from(self, before: "Fingerprint") -> float:
        return 1 - float(np.isclose(self.sample, before.sample, 0, 0, equal_nan=True).mean())

    def rearranges(self, other: "Fingerprint") -> bool:
        """The same values, in any order."""
        return self._sums_agree(other, _EXACTLY)

    def copies(self, other: "Fingerprint") -> bool:
        """The same values in the same order, cast to another type or nudged by next to nothing."""
        if self._sums_agree(other, _FLOAT8_STEP) and self._is_cast_of(other):
            return True
        if not self._sums_agree(other, _NEARLY):
            return False
        if self.has_sample(other.sample):
            # Any difference in the sums is then a sparse update, which is work.
            return self.rearranges(other)
        return other.is_near(self.sample)

    def _is_cast_of(self, other: "Fingerprint") -> bool:
        if self.has_sample(other.sample) or self.is_blank:
            return False
        exact = torch.from_numpy(other.sample).float()
        truncated = (exact.view(torch.int32) & -(2**16)).view(torch.float32)
        casts = (truncated, *(exact.to(dtype) for dtype in _NARROW_TYPES))
        return any(self.has_sample(cast.double().numpy()) for cast in casts)

    def _sums_agree(self, other: "Fingerprint", tolerance: float) -> bool:
        gap = max(abs(self.total - other.total), abs(self.magnitude - other.magnitude))
        return self.count == other.count and gap <= tolerance * other.magnitude


def sample_of(tensor: torch.Tensor) -> np.ndarray:
    """The sample that its fingerprint would have."""
    return _strided(_flat(tensor)).to("cpu", torch.float64, copy=True).numpy()


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.view(torch.uint8) if "float4" in str(tensor.dtype) else tensor
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).reshape(-1)


def _strided(flat: torch.Tensor) -> torch.Tensor:
    return flat[:: _step(len(flat))]


def _step(count: int) -> int:
    return (count // _SAMPLES) | 1
