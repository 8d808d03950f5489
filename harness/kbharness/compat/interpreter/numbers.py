"""Triton's types as numpy's, and conversions between them that round as a GPU does."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# By Triton's names for them.
NARROW_TYPES: dict[str, np.dtype[Any]] = {
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "fp8e4nv": np.dtype(ml_dtypes.float8_e4m3fn),
    "fp8e5": np.dtype(ml_dtypes.float8_e5m2),
}
# By the suffixes of PTX: to the nearest, toward zero, down and up.
TO_WHOLE = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}


def is_float(kind: np.dtype[Any]) -> bool:
    return kind.kind == "f" or kind in NARROW_TYPES.values()


def widened(values: Array) -> Array:
    """Floats of under 32 bits as float32, and anything else as it is."""
    return values.astype(np.float32) if is_float(values.dtype) and values.itemsize < 4 else values


def converted(values: Array, kind: np.dtype[Any], rounding: str | None = None) -> Array:
    """By default, a float is cut to an integer and rounded to the nearest float."""
    values = widened(values)
    if kind.kind in "iu" and values.dtype.kind == "f":
        return _saturated(TO_WHOLE[rounding or "rz"](values), kind)
    if is_float(kind) and kind.itemsize == 1:
        values = np.clip(values, -_largest(kind), _largest(kind))
    nearest = values.astype(kind)
    if rounding in (None, "rn"):
        return nearest
    exact = values.astype(np.longdouble)
    is_up = exact < 0 if rounding == "rz" else np.full(exact.shape, rounding == "ru")
    error = widened(nearest).astype(np.longdouble) - exact
    toward = np.where(is_up, _largest(kind), -_largest(kind)).astype(kind)
    return np.where(np.where(is_up, error < 0, error > 0), np.nextafter(nearest, toward), nearest)


def _largest(kind: np.dtype[Any]) -> float:
    return float(ml_dtypes.finfo(kind).max)  # type: ignore[no-untyped-call]


def _saturated(whole: Array, kind: np.dtype[Any]) -> Array:
    """What is out of range becomes the nearest integer of the type, and NaN becomes 0."""
    limits = np.iinfo(kind)
    whole = np.nan_to_num(whole).astype(np.longdouble)
    result: Array = np.clip(whole, limits.min, limits.max).astype(kind)
    return result
