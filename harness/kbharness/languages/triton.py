"""Triton. Without a GPU it is really compiled for one, then interpreted for its values."""

import importlib.util
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

from kbharness.build.cache import BuildCache
from kbharness.common.cache_location import cache_folder
from kbharness.compat import triton as internals
from kbharness.compat.devices import preload_meta_device
from kbharness.compat.generated_kernels import hidden_from_dynamo, run_compiled_code_eagerly
from kbharness.compat.probe import require_triton
from kbharness.errors import UserError
from kbharness.languages.base import LANGUAGES, BeyondEmulator, Language, Session
from kbharness.languages.cuda import host
from kbharness.platforms.cuda import driver


@LANGUAGES.register
class Triton(Language):
    """Triton kernels. They compile at their first launch, which is hooked if there is no trace."""

    name = "triton"
    platforms = ("cuda",)
    emulated_on = ("cpu",)
    emulator_variables = (("TRITON_INTERPRET", "1"),)
    marker = r"(?m)^[ \t]*(import|from)\s+triton\b|@triton\."
    precedence = 2
    compiles_at_launch = True
    jit_cache = ".triton/cache"

    def require_toolchain(self) -> None:
        super().require_toolchain()
        if importlib.util.find_spec("triton") is None:
            raise UserError(
                "triton is not installed. Install the extra: pip install 'kbctl[triton]'."
            )

    def preload(self, emulated: bool) -> None:
        require_triton(emulated)
        preload_meta_device()
        if not emulated:
            # Triton trusts its cache, and a damaged library from there would kill the harness.
            cache = BuildCache(cache_folder() / "builds")
            with suppress(OSError), cache.folder(cache.key("Triton's driver module")) as folder:
                internals.preload(folder)

    def install(self, session: Session) -> None:
        os.environ["TRITON_HOME"] = os.environ["HOME"]
        if session.rehearsal:
            internals.wrap_launches(partial(_compile_only, session))
            host.pretend("meta", session.architecture)
            internals.use_absent_gpu(host.capability(session.architecture), tunes=True)
        elif session.emulated:
            os.environ.update(self.emulator_variables)
            internals.wrap_interpreted_launches(lambda run: _reported(session, _guarded(run)))
            internals.mend_loop_bounds()
            host.pretend("cpu", session.architecture)
            internals.use_absent_gpu(host.capability(session.architecture), tunes=False)
        elif not session.is_traced:
            internals.wrap_launches(partial(_reported, session))
        if session.rehearsal or session.emulated:
            # Inductor needs a GPU. The answer's own kernels are the same without it.
            run_compiled_code_eagerly()
        internals.wrap_compilation(partial(_timed_as_build, session))

    def watching(self, session: Session) -> AbstractContextManager[None]:
        return host.graph_replays_reported(session)

    def is_build_error(self, error: BaseException) -> bool:
        return internals.is_compile_error(error)

    def is_tool_failure(self, error: BaseException) -> bool:
        return internals.is_back_end_error(error)

    def is_beyond_emulator(self, error: BaseException) -> bool:
        # The real compiler has accepted the kernel by now, so the interpreter is what failed.
        return isinstance(error, BeyondEmulator) or internals.is_interpreter_error(error)


def _compile_only(session: Session, run: Callable[..., Any]) -> Callable[..., Any]:
    def compile_kernel(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        compiled = run(kernel, *args, grid=grid, warmup=True, **kwargs)
        if not session.emulated:
            # A machine that only builds may lack libcuda.
            with session.compiling(), suppress(Exception):
                internals.build_launcher(compiled)
        return compiled

    return compile_kernel


def _timed_as_build(session: Session, compile_kernel: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with session.compiling():
            return compile_kernel(*args, **kwargs)

    return call


def _reported(session: Session, run: Callable[..., Any]) -> Callable[..., Any]:
    from kbharness.compat.dispatch import operator_modes_off

    def launch(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        # torch.compile writes Triton too, but those kernels are torch's.
        if kwargs.get("warmup") or internals.defining_module(kernel).startswith("torch."):
            return run(kernel, *args, **kwargs)
        session.has_launched = True
        if session.watcher is None or driver.is_capturing():
            return run(kernel, *args, **kwargs)
        # The interpreter moves data with torch operations that are not the candidate's.
        with session.own_code(kernel.fn.__name__), operator_modes_off():
            return None if session.watcher.knock_out else run(kernel, *args, **kwargs)

    return hidden_from_dynamo(launch)


def _guarded(run: Callable[..., Any]) -> Callable[..., Any]:
    def interpret(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        import torch

        given = (*args, *kwargs.values())
        if any(getattr(value, "dtype", None) is torch.bfloat16 for value in given):
            raise BeyondEmulator("Triton's interpreter computes bfloat16 wrongly")
        return run(kernel, *args, **kwargs)

    return interpret
