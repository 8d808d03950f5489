"""Triton. Without a GPU it is really compiled for one, then interpreted for its values."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any

from kbharness.common.files import cache_folder
from kbharness.common.versions import release
from kbharness.errors import UserError
from kbharness.languages.base import LANGUAGES, BeyondEmulator, Language, Session
from kbharness.languages.cuda import host

_COMPILER_FRAMES = ("/triton/compiler/compiler.py", "compile")


@LANGUAGES.register
class Triton(Language):
    name = "triton"
    platforms = ("cuda",)
    emulated_on = ("cpu",)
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
        if emulated:
            # Triton chooses between compiler and interpreter on import, and a rehearsal and a
            # run choose differently, so nothing may import it yet.
            sys.modules["triton"] = None  # type: ignore[assignment]
        # Most operators on tensors without data import this, which takes a second.
        importlib.import_module("torch._dynamo")
        if emulated:
            del sys.modules["triton"]
        else:
            # Hashes all of Triton's own code, for every cache key.
            importlib.import_module("triton.runtime.cache").triton_key()
            # The first launch imports this.
            with suppress(ImportError):
                importlib.import_module("triton.experimental.gluon")
            # A machine that only builds may lack libcuda.
            with suppress(Exception):
                _load_driver_module()

    def install(self, session: Session) -> None:
        interpreted = session.emulated and not session.rehearsal
        os.environ["TRITON_HOME"] = os.environ["HOME"]
        if interpreted:
            os.environ["TRITON_INTERPRET"] = "1"
        import triton
        from triton.runtime.jit import JITFunction

        if session.rehearsal:
            host.pretend("meta", session.architecture)
            triton.runtime.driver.set_active(_AbsentGpu(session.architecture, tunes=True))
            JITFunction.run = _compile_only(session, JITFunction.run)
        elif interpreted:
            from triton.runtime.interpreter import InterpretedFunction

            host.pretend("cpu", session.architecture)
            if release(triton.__version__) < (3, 7):
                _mend_loop_bounds()
            triton.runtime.driver.set_active(_AbsentGpu(session.architecture, tunes=False))
            InterpretedFunction.run = _reported(session, _guarded(InterpretedFunction.run))
        else:
            JITFunction.run = _reported(session, JITFunction.run)
        JITFunction._do_compile = _off_the_clock(session, JITFunction._do_compile)

    def watching(self, session: Session) -> AbstractContextManager[None]:
        return host.graph_replays_reported(session)

    def is_build_error(self, error: BaseException) -> bool:
        from triton.compiler.errors import CompilationError
        from triton.runtime.errors import OutOfResources, PTXASError

        in_compiler = any(
            file.endswith(_COMPILER_FRAMES[0]) and function == _COMPILER_FRAMES[1]
            for file, function in _frames(error)
        )
        return in_compiler or isinstance(error, CompilationError | OutOfResources | PTXASError)

    def is_beyond_emulator(self, error: BaseException) -> bool:
        from triton.runtime.errors import InterpreterError

        # The real compiler has accepted the kernel by now, so the interpreter is what failed.
        return isinstance(error, BeyondEmulator | InterpreterError)


class _AbsentGpu:
    """As much of Triton's driver as compiling and autotuning ask for."""

    def __init__(self, architecture: str, tunes: bool) -> None:
        self._capability = host.capability(architecture)
        self._tunes = tunes

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("meta" if self._tunes else "cpu")

    def get_current_target(self) -> Any:
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", 10 * self._capability[0] + self._capability[1], 32)

    def get_benchmarker(self) -> Callable[..., list[float]]:
        def tie(launch: Callable[[], None], **_: Any) -> list[float]:
            if self._tunes:
                launch()
            return [1.0, 1.0, 1.0]

        return tie


def _load_driver_module() -> None:
    """Once for all candidates: Triton compiles it from C for each new cache folder."""
    from triton import knobs
    from triton.backends.nvidia.driver import CudaUtils

    with knobs.cache.scope():
        knobs.cache.dir = str(cache_folder() / "triton")
        CudaUtils()
    CudaUtils.__init__ = lambda _: None


def _mend_loop_bounds() -> None:
    """This interpreter calls `int` on an array of one element, which newer numpy refuses."""
    from triton.runtime import interpreter

    patch = interpreter._patch_lang_tensor

    def patch_and_mend(tensor: Any, scope: Any) -> None:
        patch(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda bound: int(bound.handle.data.item()))

    interpreter._patch_lang_tensor = patch_and_mend


def _compile_only(session: Session, run: Callable[..., Any]) -> Callable[..., Any]:
    def compile_kernel(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        compiled = run(kernel, *args, grid=grid, warmup=True, **kwargs)
        if not session.emulated:
            # The launcher is C that Triton compiles at the first launch. It needs libcuda, which
            # a machine that only builds may lack.
            with session.compiling(), suppress(Exception):
                from triton.backends.nvidia.driver import CudaLauncher, CudaUtils

                CudaUtils()
                CudaLauncher(compiled.src, compiled.metadata)
        return compiled

    return compile_kernel


def _off_the_clock(session: Session, compile_kernel: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with session.compiling():
            return compile_kernel(*args, **kwargs)

    return call


def _reported(session: Session, run: Callable[..., Any]) -> Callable[..., Any]:
    def launch(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        # torch.compile writes Triton too, but those kernels are torch's.
        if kwargs.get("warmup") or kernel.fn.__module__.startswith("torch."):
            return run(kernel, *args, **kwargs)
        session.has_launched = True
        if session.watcher is None or host.is_capturing():
            return run(kernel, *args, **kwargs)
        from torch.utils._python_dispatch import _disable_current_modes

        # The interpreter moves data with torch operations that are not the candidate's.
        with session.own_code(), _disable_current_modes():
            return None if session.watcher.knock_out else run(kernel, *args, **kwargs)

    return launch


def _guarded(run: Callable[..., Any]) -> Callable[..., Any]:
    def interpret(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        import torch

        given = (*args, *kwargs.values())
        if any(getattr(value, "dtype", None) is torch.bfloat16 for value in given):
            raise BeyondEmulator("Triton's interpreter computes bfloat16 wrongly")
        return run(kernel, *args, **kwargs)

    return interpret


def _frames(error: BaseException) -> Iterator[tuple[str, str]]:
    trace = error.__traceback__
    while trace:
        yield trace.tb_frame.f_code.co_filename, trace.tb_frame.f_code.co_name
        trace = trace.tb_next
