"""Tells the kernels that a library generates at run time from those that an answer wrote.

Both are compiled by the same JIT and launched by the same code, so only the Python stack at a
kernel's first launch tells them apart. Their names are no guide: an answer can use any.
"""

import site
import sys
import sysconfig
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from types import FrameType
from typing import Any


def is_own_kernel(name: str, native_callers: str, seems_own: bool) -> bool:
    """Call this inside a launch. `seems_own` is False if a library's compiled code makes it."""
    frame: FrameType | None = sys._getframe(2)
    in_compiled_graph = False
    while frame and _is_installed(frame.f_code.co_filename):
        module = frame.f_globals.get("__name__", "")
        if module == "torch.cuda.jiterator":
            return True
        if not seems_own or module.startswith("cupyx.scipy"):
            return False
        launcher = frame.f_locals.get("self")
        if module.startswith("torch._inductor") and hasattr(launcher, "inductor_meta"):
            return bool(getattr(launcher, "custom_kernel", False))
        if module == "triton.runtime.jit" and (function := getattr(launcher, "fn", None)):
            return not _is_installed(function.__code__.co_filename)
        in_compiled_graph |= module.startswith("torch._inductor")
        frame = frame.f_back
    # Inductor's C++ wrapper launches from a module that it writes, and keeps no note of whose.
    if in_compiled_graph or (frame and "torch._inductor" in frame.f_globals.get("__name__", "")):
        return seems_own and not name.startswith("triton_")
    # CuPy names its own kernels, and launches those of a RawKernel through another module.
    is_cupys = "/cupy/" in native_callers and "/raw." not in native_callers
    return seems_own and not (is_cupys and name.startswith(("cupy_", "cupyx_")))


def run_compiled_code_eagerly() -> AbstractContextManager[object]:
    """Turns torch.compile off from now on, or to the end of a `with` block, if it may be in use."""
    import torch

    is_in_use = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if is_in_use else nullcontext()


def hidden_from_dynamo(function: Callable[..., Any]) -> Callable[..., Any]:
    """Or torch.compile would compile a hook of ours that the answer's code calls."""
    import torch

    hidden: Callable[..., Any] = torch.compiler.disable(function)
    return hidden


def never_compile(function: Callable[..., Any]) -> None:
    """For a callback from native code, whose frames Dynamo would take for the answer's."""
    import torch

    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def _is_installed(file: str) -> bool:
    # Generated launchers have such names as "<string>".
    return file.startswith(("<", *_package_folders()))


@cache
def _package_folders() -> tuple[str, ...]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return (*folders, *(entry for entry in sys.path if entry.endswith("-packages")))
