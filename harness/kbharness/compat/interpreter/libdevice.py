"""NVIDIA's libdevice: each function is computed with more bits, and then rounded once."""

import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import torch

from kbharness.compat.interpreter.numbers import Array, converted, widened

_SYMBOL = re.compile(r"__nv_(?:fast_)?(?P<name>\w+?)(?:_(?P<rounding>r[nzdu]))?")
_CONVERSION = re.compile(r"(?:double|float|u?int|u?ll)2(?:double|float|u?int|u?ll)")
_APPROXIMATION = re.compile(r"(?P<name>\w+)\.approx(?:\.ftz)?\.f32\s+\$0(?:\s*,\s*\$\d)+\s*;?")


def _from_torch(name: str) -> Callable[[Array], Array]:
    function = getattr(torch.special, name)
    return lambda x: function(torch.from_numpy(np.array(x, np.float64))).numpy()


def _round_away(x: Array) -> Any:
    return np.trunc(x + np.copysign(0.5, x))


def _norm(*sides: Array) -> Any:
    return reduce(np.hypot, sides)


def _gamma(x: Array) -> Any:
    return np.exp(_from_torch("gammaln")(x)) * np.where((x < 0) & (np.floor(x) % 2 == 1), -1, 1)


def _exponent(x: Array) -> Any:
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(abs(x)))


# Of floats. A name may have a further letter or two for its type, as `tanhf` and `fadd` do.
_OF_FLOATS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in (
            *("add", "cbrt", "ceil", "copysign", "cos", "cosh", "exp", "exp2", "expm1", "fabs"),
            *("floor", "fmod", "hypot", "isfinite", "isinf", "isnan", "log", "log10", "log1p"),
            *("log2", "rint", "signbit", "sin", "sinh", "sqrt", "tan", "tanh", "trunc"),
        )
    },
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    **{name: _from_torch(name) for name in ("erf", "erfc", "erfcx", "erfinv")},
    **{name: _from_torch(f"bessel_{name}") for name in ("j0", "j1", "y0", "y1")},
    **dict.fromkeys(("div", "fdivide"), np.divide),
    **dict.fromkeys(("pow", "powi"), np.power),
    **dict.fromkeys(("nearbyint", "llrint"), np.rint),
    **dict.fromkeys(("round", "llround"), _round_away),
    **dict.fromkeys(("logb", "ilogb"), _exponent),
    **dict.fromkeys(("ldexp", "scalbn"), lambda x, power: x * np.exp2(power)),
    **dict.fromkeys(("norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *sides: 1 / _norm(*sides)),
    **dict.fromkeys(("rcp", "rcp64h"), np.reciprocal),
    "cospi": lambda x: np.cos(np.pi * np.fmod(x, 2)),
    "cyl_bessel_i0": _from_torch("i0"),
    "cyl_bessel_i1": _from_torch("i1"),
    "erfcinv": lambda x: -_from_torch("ndtri")(x / 2) / math.sqrt(2),
    "ex2": np.exp2,
    "exp10": lambda x: 10**x,
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "finite": np.isfinite,
    "fma": lambda x, y, z: x * y + z,
    "lg2": np.log2,
    "lgamma": _from_torch("gammaln"),
    "mul": np.multiply,
    "normcdf": lambda x: _from_torch("erfc")(-x / math.sqrt(2)) / 2,
    "normcdfinv": _from_torch("ndtri"),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "remainder": lambda x, y: x - np.rint(x / y) * y,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "sinpi": lambda x: np.sin(np.pi * np.fmod(x, 2)),
    "sub": np.subtract,
    "tgamma": _gamma,
}


def _permuted_bytes(_bits: int, x: int, y: int, selector: int) -> int:
    source = (x % 2**32 + (y % 2**32 << 32)).to_bytes(8, "little")
    return int.from_bytes([source[selector >> 4 * at & 7] for at in range(4)], "little")


def _low_24_bits(x: int) -> int:
    return (x + 2**23) % 2**24 - 2**23


# Of Python's integers, after the number of bits of the first.
_OF_INTEGERS: dict[str, Callable[..., int]] = {
    **dict.fromkeys(("abs", "llabs"), lambda _, x: abs(x)),
    **dict.fromkeys(("mulhi", "mul64hi", "umulhi", "umul64hi"), lambda bits, x, y: x * y >> bits),
    **dict.fromkeys(("hadd", "uhadd"), lambda _, x, y: x + y >> 1),
    **dict.fromkeys(("rhadd", "urhadd"), lambda _, x, y: x + y + 1 >> 1),
    **dict.fromkeys(("sad", "usad"), lambda _, x, y, z: abs(x - y) + z),
    "brev": lambda bits, x: int(f"{x % 2**bits:0{bits}b}"[::-1], 2),
    "byte_perm": _permuted_bytes,
    "clz": lambda bits, x: bits - (x % 2**bits).bit_length(),
    "ffs": lambda _, x: (x & -x).bit_length(),
    "mul24": lambda _, x, y: _low_24_bits(x) * _low_24_bits(y),
    "popc": lambda bits, x: (x % 2**bits).bit_count(),
    "umul24": lambda _, x, y: (x % 2**24) * (y % 2**24),
}
# Of the arrays as they are. The result's bits are taken for those of its type.
_OF_BITS: dict[str, Callable[..., Any]] = {
    "double2hiint": lambda x: (x.view(np.int64) >> 32).astype(np.int32),
    "double2loint": lambda x: x.view(np.int64).astype(np.int32),
    "hiloint2double": lambda high, low: high.astype(np.int64) << 32 | low.astype(np.uint32),
    "nextafter": np.nextafter,
    "nextafterf": np.nextafter,
}


def evaluate(symbol: str, values: list[Array], kind: np.dtype[Any]) -> Array:
    """The result, of type `kind`, of a function such as `__nv_tanhf` or `__nv_float2int_rz`."""
    parts = _SYMBOL.fullmatch(symbol)
    name, rounding = (parts["name"], parts["rounding"]) if parts else (symbol, None)
    if "_as_" in name or name in _OF_BITS:
        return np.asarray(_OF_BITS.get(name, np.asarray)(*values)).view(kind)
    if _CONVERSION.fullmatch(name):
        return converted(values[0], kind, rounding)
    if function := _OF_INTEGERS.get(name.removesuffix("ll")):
        exact = np.frompyfunc(function, len(values) + 1, 1)(8 * values[0].itemsize, *values)
        return np.asarray(exact % 2**64).astype(np.uint64).astype(kind)
    return converted(call(name, values), kind, rounding)


def call(name: str, values: list[Array]) -> Array:
    """A function of floats, with more bits than its arguments have."""
    names = (name, name[:-1], name[1:]) if name[-1] in "fd" or name[0] in "fd" else (name,)
    if not (function := next((_OF_FLOATS[one] for one in names if one in _OF_FLOATS), None)):
        raise NotImplementedError(f"It has no {name}.")
    wide = np.longdouble if values[0].itemsize == 8 else np.float64
    return np.asarray(function(*(widened(one).astype(wide) for one in values)))


def instruction(text: str, values: list[Array]) -> Array:
    """Inline PTX that is one approximate function, or that orders launches, which run in turn."""
    if text.startswith("griddepcontrol."):
        return np.zeros(1)
    if not (found := _APPROXIMATION.fullmatch(text.strip("{} \t\n"))):
        raise NotImplementedError("It does not run inline PTX.")
    return call(found["name"], values)
