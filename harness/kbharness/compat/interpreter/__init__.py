"""Runs a compiled Triton kernel on the CPU, one program after another.

It rests on Triton's own interpreter, which has the operations but not the language around them:
scalars and loop counters are Python's numbers there, `and` is Python's, bfloat16 is an integer,
and libdevice is missing. Importing this package imports Triton.
"""

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import MethodType, SimpleNamespace
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from kbharness.compat.interpreter import reductions
from kbharness.compat.interpreter.builder import install_builder, scalar
from kbharness.compat.interpreter.rewriting import counter, runnable


def prepare(kernel: Any, compiled: Any, grid: Any, args: Any, kwargs: Any) -> "Launch":
    """What this raises, the launch would raise on a GPU as well."""
    given = {name: value for name, value in kwargs.items() if name in kernel.arg_names}
    bound = kernel.signature.bind(*args, **given)
    bound.apply_defaults()
    sides = grid(bound.arguments) if callable(grid) else grid
    x, y, z, *_ = (*map(operator.index, sides), 1, 1)
    return Launch(kernel, compiled.src.signature, bound.arguments, (x, y, z))


class Launch:
    """One launch of a kernel, with the type that the compiler gave to each argument."""

    def __init__(
        self,
        kernel: Any,
        types: Mapping[str, Any],
        arguments: Mapping[str, Any],
        grid: tuple[int, int, int],
    ) -> None:
        self._kernel = kernel
        self._types = types
        self._arguments = arguments
        self._grid = grid

    def run(self, note_progress: Callable[[], None]) -> None:
        """`note_progress` is called for each program, and for each turn of a `for` loop."""
        if self._kernel.is_gluon():
            raise NotImplementedError("Gluon has no interpreter.")
        builder = install_builder()
        with _interpreted_language(note_progress), np.errstate(all="ignore"):
            arguments = {
                name: _typed(value, self._types[name]) for name, value in self._arguments.items()
            }
            program = runnable(self._kernel)
            builder.set_grid_dim(*self._grid)
            # A GPU starts programs in this order, which kernels that wait for each other rely on.
            for z, y, x in itertools.product(*map(range, reversed(self._grid))):
                builder.set_grid_idx(x, y, z)
                program(**arguments)
                note_progress()


def _typed(value: Any, kind: Any) -> Any:
    if isinstance(kind, tuple):
        members = list(map(_typed, value, kind))
        return type(value)(*members) if hasattr(value, "_fields") else tuple(members)
    if kind == "constexpr":
        return value
    if isinstance(value, int | float):
        return scalar(value, tl.str_to_ty(kind, None))
    return interpreter._implicit_cvt(value)


@contextmanager
def _interpreted_language(note_progress: Callable[[], None]) -> Iterator[None]:
    """Outside this block, the language is the compiler's again."""
    # It patches the modules that it finds among a function's globals.
    scope = interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    try:
        for owner in (tl, tl.core, tl.tensor):
            scope.set_attr(owner, "reduce", reductions.reduce)
            scope.set_attr(owner, "associative_scan", reductions.scan)
        for module in (tl, tl.core):
            scope.set_attr(module, "range", partial(counter, note_progress))
        scope.set_attr(tl.tensor, "__index__", lambda value: int(value.handle.data.item()))
        # Methods such as `x.sum()` are jitted functions.
        scope.set_attr(JITFunction, "__get__", lambda fn, x, _: fn if x is None else _of(fn, x))
        scope.set_attr(JITFunction, "__call__", lambda fn, *a, **k: runnable(fn)(*a, **k))
        yield
    finally:
        scope.restore()


def _of(function: Any, value: Any) -> MethodType:
    return MethodType(runnable(function), value)
