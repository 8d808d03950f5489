"""The private names through which kernel frameworks compile and launch. It imports none of them."""

import ctypes
from typing import Any

# Each is "module:name". A release that lacks one only has that time counted against its call.
TRITON_COMPILER = "triton.runtime.jit:JITFunction._do_compile"
NVRTC_COMPILER = "torch.cuda._utils:_nvrtc_compile"
DYNAMO_COMPILER = "torch._dynamo.convert_frame:_compile"


def function_class(library: ctypes.CDLL) -> Any:
    """Each library has a class of its own for its functions."""
    return library._FuncPtr


def set_cute_target(architecture: str) -> None:
    """CuTe DSL reads its variable for this when it is imported, which may be before the fork."""
    from cutlass.cutlass_dsl import CuTeDSL

    CuTeDSL._get_dsl().envar.arch = architecture
