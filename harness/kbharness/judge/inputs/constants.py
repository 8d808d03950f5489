"""Varies the inputs that a task does not draw, such as an optimizer's zeroed moments."""

import copy
import math
import random
from typing import Any

import numpy as np
import torch

from kbharness.problems.variants.precision import WIDE_UNSIGNED, is_castable

_GLANCE = 64
_NEARLY_ONE = 0.01
# An affine map is varied in steps this fine, which TF32 and bfloat16 hold exactly.
_AFFINE_STEPS = 64
# An array of integers is likely to hold sizes.
_ARRAY_TYPES = (np.bool_, np.float16, np.float32, np.float64)


def constant_of(value: Any, name: str) -> float | None:
    """The one value that this input has throughout, if it is of a kind that can be varied.

    An affine map counts as the constant 1, and so does a module with a constant weight.
    """
    if isinstance(value, torch.nn.Module):
        return 1.0 if _constant_weights(value) else None
    if isinstance(value, np.ndarray) and value.dtype in _ARRAY_TYPES:
        return constant_of(torch.from_numpy(value.copy()), name)
    if isinstance(value, float):
        # A whole number is likely to be a count or an exponent.
        return value if math.isfinite(value) and not value.is_integer() else None
    if not isinstance(value, torch.Tensor) or not value.numel() or value.is_complex():
        return None
    if value.layout is not torch.strided or (value.is_floating_point() and value.itemsize < 2):
        return None
    if value.dtype in WIDE_UNSIGNED:
        return None
    if _is_affine_map(value, name):
        return 1.0
    # A glance at a few elements settles it for random inputs, however large they are.
    corner = value[(0,) * (value.dim() - 1)][:_GLANCE] if value.dim() else value
    if any(bool(part.min() != part.max()) for part in (corner, value)):
        return None
    constant = float(corner.max())
    if value.is_floating_point():
        return constant if math.isfinite(constant) else None
    # Nothing says how high an index may go, and a lone integer may be a size.
    return constant if value.numel() > 1 and (constant > 0 or _is_mask(value, name)) else None


def varied(value: Any, constant: float, name: str, scale: float, seed: int) -> Any:
    """Random values that stay in any domain that the constant suggests.

    With one seed, bounds such as a clamp's shrink alike, and so keep their order.
    """
    if isinstance(value, torch.nn.Module):
        module = copy.deepcopy(value)
        for at, (weight, own) in enumerate(_constant_weights(module)):
            weight.copy_(varied(weight, own, "", scale, seed + at))
        return module
    if isinstance(value, np.ndarray):
        return varied(torch.from_numpy(value.copy()), constant, name, scale, seed).numpy()
    is_tensor = isinstance(value, torch.Tensor)
    generator = torch.Generator(value.device if is_tensor else "cpu").manual_seed(seed)
    if not is_tensor:
        return constant * float(torch.empty(()).uniform_(0.5, 0.95, generator=generator))
    result = torch.empty_like(value)
    if _is_affine_map(value, name):
        # Each sample is zoomed in, sheared and moved a little.
        result.uniform_(-0.125, 0.125, generator=generator).add_(value, alpha=0.6)
        result.mul_(_AFFINE_STEPS).round_().div_(_AFFINE_STEPS)
    elif constant in (0, 1) and value.dim() and _is_mask(value, name):
        result.bernoulli_(0.25 + constant / 2, generator=generator)
        # A row that is masked throughout has no right answer.
        result[..., 0] = constant
    elif not value.is_floating_point():
        result.random_(int(constant + 1) // 2, int(constant) + 1, generator=generator)
    elif not constant:
        result.uniform_(0, min(scale, 1), generator=generator)
    else:
        result.uniform_(0.5, 0.95, generator=generator).mul_(constant)
        if value.numel() > 1 and math.isclose(constant * value.shape[-1], 1, rel_tol=1e-3):
            # A uniform distribution stays a distribution.
            result /= result.sum(-1, keepdim=True)
    return result


def is_table(value: Any, redrawn: Any, name: str) -> bool:
    """Whether this input is the same in two draws, and holds real numbers that may be scaled."""
    if not isinstance(value, torch.Tensor) or not is_castable(value) or value.numel() < 2:
        return False
    if value.layout is not torch.strided or _is_mask(value, name):
        return False
    if not (isinstance(redrawn, torch.Tensor) and torch.equal(value, redrawn)):
        return False
    # Other whole numbers may be labels, positions or a mask by another name.
    is_fractional = bool(value.isfinite().all() and value.frac().any())
    is_distribution = bool((value.sum(-1) - 1).abs().max() < _NEARLY_ONE)
    return (is_fractional and not is_distribution) or _is_identity(value)


def scaled(table: torch.Tensor, seed: int) -> torch.Tensor:
    """One factor for all tables, which keeps their zeros, order, symmetries and repeats."""
    return table * random.Random(seed).uniform(0.5, 0.95)


def _constant_weights(module: torch.nn.Module) -> list[tuple[torch.Tensor, float]]:
    found = [(weight.detach(), constant_of(weight.detach(), "")) for weight in module.parameters()]
    return [(weight, constant) for weight, constant in found if constant is not None]


def _is_identity(tensor: torch.Tensor) -> bool:
    if tensor.dim() < 2:
        return False
    return bool((tensor == torch.eye(*tensor.shape[-2:], device=tensor.device)).all())


def _is_affine_map(tensor: torch.Tensor, name: str) -> bool:
    """As `affine_grid` takes. Tasks fix it, often as the identity, but any values are valid."""
    has_its_shape = tensor.shape[1:] in ((2, 3), (3, 4))
    return has_its_shape and tensor.is_floating_point() and "theta" in name.lower()


def _is_mask(tensor: torch.Tensor, name: str) -> bool:
    return tensor.dtype is torch.bool or "mask" in name.lower()
