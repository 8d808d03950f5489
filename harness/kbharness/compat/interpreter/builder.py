"""The operations that Triton's interpreter lacks, or computes otherwise than a GPU."""

from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import triton.language as tl
from triton._C.libtriton import ir
from triton.language.semantic import TritonSemantic
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorHandle

from kbharness.compat.interpreter import libdevice
from kbharness.compat.interpreter.numbers import NARROW_TYPES, Array, converted, widened

SEMANTIC = TritonSemantic(interpreter.interpreter_builder)
_stock_numpy_type = interpreter._get_np_dtype
_NUMPY_TYPES = dict(NARROW_TYPES)


def numpy_type(kind: Any) -> np.dtype[Any]:
    name = kind.scalar.name
    if name not in _NUMPY_TYPES:
        if name.startswith("fp8"):
            raise NotImplementedError(f"It has no {name}.")
        _NUMPY_TYPES[name] = _stock_numpy_type(kind)
    return _NUMPY_TYPES[name]


def scalar(value: float, kind: Any) -> Any:
    return tl.tensor(TensorHandle(np.array([value], numpy_type(kind)), kind), kind)


@cache
def install_builder() -> Any:
    """Triton's modules hold on to its one builder, so that object itself is changed."""
    interpreter._get_np_dtype = numpy_type
    builder = interpreter.interpreter_builder
    builder.__class__ = _Builder
    # The check of overflow doubles the work on indices, and reports only in debug mode.
    builder.options = interpreter.InterpreterOptions(sanitize_overflow=False)
    return builder


def _handle(values: Array, kind: Any, rounding: str | None = None) -> Any:
    return TensorHandle(converted(values, numpy_type(kind), rounding), kind.scalar)


class _Builder(interpreter.InterpreterBuilder):  # type: ignore[misc]
    """bfloat16 and float8 values are arrays of those types, so numpy rounds each result."""

    def get_bf16(self, value: float) -> Any:
        return scalar(value, tl.bfloat16).handle

    def cast_impl(self, source: Any, kind: Any) -> Any:
        return _handle(source.data, kind)

    def create_fp_to_fp(self, source: Any, kind: Any, rounding: Any) -> Any:
        return _handle(source.data, kind, "rz" if rounding == ir.ROUNDING_MODE.RTZ else None)

    def create_minnumf(self, left: Any, right: Any) -> Any:
        return self.binary_op(left, right, np.fmin)

    def create_maxnumf(self, left: Any, right: Any) -> Any:
        return self.binary_op(left, right, np.fmax)

    def create_clampf(self, value: Any, low: Any, high: Any, nans: Any) -> Any:
        if nans == ir.PROPAGATE_NAN.NONE:
            return self.create_minnumf(self.create_maxnumf(value, low), high)
        return self.create_minimumf(self.create_maximumf(value, low), high)

    def create_fma(self, x: Any, y: Any, z: Any) -> Any:
        return _handle(libdevice.call("fma", [x.data, y.data, z.data]), z.dtype)

    def create_erf(self, value: Any) -> Any:
        return _handle(libdevice.call("erf", [value.data]), value.dtype)

    def create_dot(self, a: Any, b: Any, addend: Any, *_precision: Any) -> Any:
        total = widened(addend.data)
        product = np.matmul(widened(a.data), widened(b.data), dtype=total.dtype)
        return _handle(product + total, addend.dtype)

    def create_extern_elementwise(
        self, _library: str, _path: str, symbol: str, values: Any, kind: Any, _is_pure: bool
    ) -> Any:
        result = libdevice.evaluate(symbol, [one.data for one in values], numpy_type(kind))
        return TensorHandle(result, kind.scalar)

    def create_inline_asm(
        self, text: str, _constraints: str, values: Any, kinds: Any, *_: Any
    ) -> Any:
        result = libdevice.instruction(text, [one.data for one in values])
        return SimpleNamespace(get_result=lambda at: _handle(result, kinds[at]))

    def create_assume(self, _condition: Any) -> None:
        """A hint to the compiler, which a GPU does not check."""

    def create_atomic_rmw(
        self, kind: Any, pointers: Any, values: Any, mask: Any, *order: Any
    ) -> Any:
        if kind != ir.ATOMIC_OP.FADD or values.data.itemsize > 2:
            return super().create_atomic_rmw(kind, pointers, values, mask, *order)
        before, waiting = np.zeros_like(values.data), mask.data.astype(bool)
        while waiting.any():
            # Each round adds one value to each address.
            places = np.flatnonzero(waiting)
            now = np.zeros(waiting.shape, bool)
            now.flat[places[np.unique(pointers.data.flat[places], return_index=True)[1]]] = True
            chosen = TensorHandle(now, tl.int1)
            old = self.create_masked_load(pointers, chosen, None, None, None, False)
            self.create_masked_store(pointers, self.create_fadd(old, values), chosen, None, None)
            before, waiting = np.where(now, old.data, before), waiting & ~now
        return TensorHandle(before, values.dtype.scalar)
