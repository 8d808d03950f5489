"""Reductions and scans as trees, as a GPU does them, and on whole blocks at once.

Triton's interpreter adds 16-bit floats one after another, which loses most of a long sum, and calls
any other combining function once for each element.
"""

import re
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

from kbharness.compat.interpreter.builder import SEMANTIC, numpy_type
from kbharness.compat.interpreter.numbers import Array
from kbharness.compat.interpreter.rewriting import runnable

_BRANCH = re.compile(r"^[^#\n]*\bif\b", re.MULTILINE)


def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: bool = False, **_: Any) -> Any:
    """`tl.reduce`, with Triton's names for the parameters."""
    blocks, axis = _members(input), getattr(axis, "value", axis)
    if _suits_numpy(blocks, combine_fn):
        return interpreter.ReduceOps(axis, combine_fn, keep_dims).apply(input)
    arrays = [one.handle.data for one in blocks]
    arrays = [one.reshape(-1) if axis is None else np.moveaxis(one, axis, 0) for one in arrays]
    # Every side of a block is a power of two.
    while len(arrays[0]) > 1:
        arrays = _combined(combine_fn, blocks, [a[::2] for a in arrays], [a[1::2] for a in arrays])
    shape = np.empty(blocks[0].handle.data.shape, bool).any(axis, keepdims=bool(keep_dims)).shape
    return _like(input, [one.reshape(shape) for one in arrays])


def scan(input: Any, axis: Any, combine_fn: Any, reverse: bool = False, **_: Any) -> Any:
    """`tl.associative_scan`, with Triton's names for the parameters."""
    blocks, axis = _members(input), getattr(axis, "value", axis)
    order = slice(None, None, -1 if reverse else 1)
    arrays = [np.moveaxis(one.handle.data, axis, 0)[order].copy() for one in blocks]
    gap = 1
    while gap < len(arrays[0]):
        earlier, later = [one[:-gap] for one in arrays], [one[gap:] for one in arrays]
        for part, total in zip(later, _combined(combine_fn, blocks, earlier, later), strict=True):
            part[...] = total
        gap *= 2
    return _like(input, [np.moveaxis(one[order], 0, axis).copy() for one in arrays])


def _suits_numpy(blocks: tuple[Any, ...], combine: Any) -> bool:
    """Whether the interpreter has one call of numpy for it, which is quicker and as exact."""
    standard = tl.standard
    known = (standard._sum_combine, standard._elementwise_max, standard._elementwise_min)
    return blocks[0].dtype.primitive_bitwidth >= 32 and any(combine is one for one in known)


def _combined(combine: Any, blocks: Any, left: list[Array], right: list[Array]) -> list[Array]:
    kinds, function = [one.dtype for one in blocks], runnable(combine)

    def call(*arrays: Any) -> list[Any]:
        results = _members(function(*map(_tensor, arrays, kinds * 2)))
        data = (SEMANTIC.to_tensor(one).handle.data for one in results)
        return [one if np.ndim(arrays[0]) else one[0] for one in data]

    if combine.__module__.startswith("triton.") or not _BRANCH.search(combine.src):
        shape, count = left[0].shape, left[0].size
        # Padded, since a block's size must be a power of two.
        size = 1 << (count - 1).bit_length()
        results = call(*(np.resize(one, size) for one in (*left, *right)))
        return [np.broadcast_to(one, size)[:count].reshape(shape) for one in results]
    # Only a scalar can choose a branch.
    rows = [call(*values) for values in zip(*(a.flat for a in (*left, *right)), strict=True)]
    return [np.array(column).reshape(left[0].shape) for column in zip(*rows, strict=True)]


def _members(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | tl.tuple) else (value,)


def _like(given: Any, arrays: list[Array]) -> Any:
    results = tuple(map(_tensor, arrays, (one.dtype for one in _members(given))))
    return results[0] if isinstance(given, tl.tensor) else results


def _tensor(values: Any, kind: Any) -> Any:
    handle = interpreter.TensorHandle(np.array(values, numpy_type(kind), ndmin=1), kind)
    return tl.tensor(handle, tl.block_type(kind, list(values.shape)) if values.shape else kind)
