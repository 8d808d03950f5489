"""Takes over `pallas_call`: lowers each kernel for a TPU, and reports it to the watcher."""

# mypy: allow-untyped-calls

import itertools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas
from jax.experimental.pallas import tpu

from kbharness.languages.base import BeyondEmulator, CodeRejected, Session

# As for values that torch computed: multiplying by 1.00001 does not disguise a copy.
_NEARLY = 1e-4


class Launches:
    """Stands in for `pallas_call` in a candidate's process, from the moment that it is made."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._pallas_call = pallas.pallas_call
        self._numbers = itertools.count()
        # By a launch's number in the last watched call, whether it did more than copy.
        self._worked: dict[int, bool] = {}
        pallas.pallas_call = self._define

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Python sees a launch only while it is traced, so nothing traced before may be reused."""
        watcher = self._session.watcher
        assert watcher is not None
        self._numbers = itertools.count()
        if not watcher.knock_out:
            self._worked = {}
        jax.clear_caches()
        try:
            yield
            jax.effects_barrier()
        finally:
            jax.clear_caches()
        self._session.only_copied = bool(self._worked) and not any(self._worked.values())

    def _define(self, *args: Any, interpret: Any = False, **kwargs: Any) -> Callable[..., Any]:
        """The judge decides whether to interpret, whatever the answer asks for."""
        # JAX ships kernels too, such as flash attention, but those are a library's.
        is_own = not sys._getframe(1).f_globals.get("__name__", "").startswith("jax.")
        return partial(self._launch, partial(self._pallas_call, *args, **kwargs), is_own)

    def _launch(self, define: Callable[..., Any], is_own: bool, *operands: Any) -> Any:
        session = self._session
        shapes = self._lower(define, operands)
        if session.rehearsal:
            return jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes)
        kernel = self._interpreted(define, operands) if session.emulated else define()
        if not (is_own and session.watcher):
            return kernel(*operands)
        number = next(self._numbers)
        with session.own_code():
            # A kernel that only copies is not ablated, so that it cannot pass for needed work.
            if session.watcher.knock_out and self._worked.get(number, True):
                return jax.tree.map(_junk, shapes)
            results = kernel(*operands)
        # A TPU's program cannot call back into Python from torch_xla's graph.
        if session.emulated and not session.watcher.knock_out:
            jax.debug.callback(partial(self._note, number), _copies(results, operands))
        return results

    def _lower(self, define: Callable[..., Any], operands: Any) -> Any:
        """The interpreter accepts much that a TPU does not. Returns the shapes of the results."""
        with self._session.compiling():
            try:
                shapes = jax.eval_shape(lambda: operands)
                traced = jax.jit(define()).trace(*shapes)
                traced.lower(lowering_platforms=("tpu",))
            except Exception as error:
                raise CodeRejected(f"{type(error).__name__}: {error}") from error
        return traced.out_info

    def _interpreted(self, define: Callable[..., Any], operands: Any) -> Callable[..., Any]:
        """The kernel has been lowered for a TPU by now, so a failure here is the interpreter's."""
        with self._session.compiling():
            try:
                kernel = jax.jit(define(interpret=tpu.InterpretParams()))
                kernel.lower(*jax.eval_shape(lambda: operands))
            except Exception as error:
                raise BeyondEmulator(f"{type(error).__name__}: {error}") from error
        return kernel

    def _note(self, number: int, copied: Any) -> None:
        self._worked[number] = self._worked.get(number, False) or not copied


def _copies(results: Any, operands: Any) -> Any:
    """Whether every result is one of the operands."""
    verdict = jnp.array(True)
    for result in jax.tree.leaves(results):
        alike = [item for item in jax.tree.leaves(operands) if jnp.size(item) == result.size]
        same = [jnp.allclose(result.ravel(), jnp.ravel(item), _NEARLY, 0) for item in alike]
        verdict &= jnp.array(same, bool).any()
    return verdict


def _junk(shape: Any) -> Any:
    inexact = jnp.issubdtype(shape.dtype, jnp.inexact)
    return jnp.full(shape.shape, jnp.nan if inexact else 1, shape.dtype)
