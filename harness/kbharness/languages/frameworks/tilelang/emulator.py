"""Runs TileLang kernels on the host, through its target for C, where one thread does a block."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from kbharness.languages.base import BeyondEmulator, Session
from kbharness.languages.base.patching import wrap

CALL = "tilelang.jit.kernel:JITKernel.__call__"
TUNE = "tilelang.autotuner.tuner:AutoTuner.run"
COMPILER_ERROR = re.compile(r"(?m)^.*\berror\s*: .*$")
# The target lacks these functions, which C has under the same names.
_MATH = "exp exp2 log log2 log10 log1p sqrt pow erf tanh sinh cosh sin cos tan fabs floor ceil"


def install(session: Session) -> None:
    import torch
    from tilelang import tvm

    def unless_captured(call: Callable[..., Any], *args: Any) -> Any:
        if torch.cuda.is_current_stream_capturing():
            _give_up(session, "A CUDA graph cannot capture a TileLang kernel on a CPU.")
        return call(*args)

    wrap(CALL, lambda call: lambda *args: unless_captured(call, *args))
    wrap(TUNE, lambda _: lambda *_, **__: _give_up(session, "Autotuning needs a GPU."))
    wrap("tilelang.cache:_resolve_cache_dispatch", _for_host)
    wrap("tilelang.cache.kernel_cache:KernelCache.cached", partial(_compiling_for_host, session))
    wrap("tilelang.language.allocate:T.sblock_alloc_buffer", _in_local_memory)
    # These checks are for a GPU, where the kernel has passed them.
    wrap("tilelang.engine.lower:PreLowerSemanticCheck", lambda _: lambda _: None)
    for name in _MATH.split():
        tvm.ir.register_intrin_lowering(f"tirx.{name}", "c", f=partial(_in_c, name), level=99)


def _for_host(resolve: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *_: resolve("c", "c", "cython", False)


def _compiling_for_host(session: Session, compile_kernel: Callable[..., Any]) -> Callable[..., Any]:
    # The answer's own options are for a GPU.
    options = {"compile_flags": ["-O1"], "pass_configs": {"tirx.disable_vectorize": True}}

    def compile_for_host(cache: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        if any(str(parameter.dtype) == "float16" for parameter in function.params):
            _give_up(session, "TileLang passes a float16 scalar to a CPU wrongly.")
        try:
            return compile_kernel(cache, function, *args, **kwargs | options)
        except Exception as error:
            # The real compiler has accepted the kernel by now.
            first = COMPILER_ERROR.search(str(error))
            reason = first[0] if first else str(error).strip()
        _give_up(session, f"TileLang does not compile it for a CPU. {reason}")

    return compile_for_host


def _in_local_memory(allocate: Callable[..., Any]) -> Callable[..., Any]:
    def allocate_locally(*args: Any, scope: str = "global", **kwargs: Any) -> Any:
        is_tile = scope in ("shared", "shared.dyn", "local.fragment")
        return allocate(*args, scope="local" if is_tile else scope, **kwargs)

    return allocate_locally


def _in_c(name: str, call: Any) -> Any:
    from tilelang import tvm

    arguments = (argument.astype("float32") for argument in call.args)
    return tvm.tirx.call_pure_extern("float32", f"{name}f", *arguments).astype(call.dtype)


def _give_up(session: Session, reason: str) -> NoReturn:
    session.emulator_limit = BeyondEmulator(reason)
    raise BeyondEmulator(reason)
