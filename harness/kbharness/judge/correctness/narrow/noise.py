"""Runs a 16-bit task with other roundings than torch's own, as another honest kernel would have."""

import torch

from kbharness.judge.correctness.rounding import Rounding
from kbharness.platforms import Device
from kbharness.problems.variants.precision import HALF_TYPES


class HalfRounding(Rounding):
    """Moves each 16-bit result by up to one step, up or down alike, so that it adds no bias.

    Operands of a product get the same noise even where the task holds them in float32, since
    flash attention and other fused kernels feed them to 16-bit matrix units.
    """

    def __init__(
        self, device: Device, seed: int, half_type: torch.dtype, strength: float = 1.0
    ) -> None:
        super().__init__(device, seed, operand_loss=0.0, strength=strength)
        self._half_type = half_type

    def _cut_short(self, operand: torch.Tensor) -> torch.Tensor:
        if not self._is_rounded(operand) or operand.dtype is torch.float64:
            return operand
        dtype = operand.dtype if operand.dtype in HALF_TYPES else self._half_type
        return self._dither(operand.clone(), dtype)

    def _shrink(self, tensor: torch.Tensor, most: float, offset: float = 0.0) -> torch.Tensor:
        if tensor.dtype in HALF_TYPES:
            return self._dither(tensor, tensor.dtype)
        return super()._shrink(tensor, most, offset)

    def _dither(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        """A power of two moves only in float32, so a probability of 1 stays in its range."""
        width = torch.finfo(dtype).eps * self._strength
        for part in self._pieces(tensor):
            factor = torch.rsub(self._uniform(part), 1 + width / 2, alpha=width)
            part.copy_(factor.mul_(part))
        return tensor
