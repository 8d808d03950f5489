"""The private names through which kernel frameworks compile and launch. It imports none of them."""

import ctypes
from typing import Any

# Each is "module:name". A release that lacks one only has that time counted against its call.
TRITON_COMPILER = "triton.runtime.jit:JITFunction._do_compile"
NVRTC_COMPILER = "torch.cuda._utils:_nvrtc_compile"
DYNAMO_COMPILER = "torch._dynamo.convert_frame:_compile"
# Each takes a device or its kind. In torch 2.11 they have no answer for tensors without data.
INDUCTOR_PROPERTIES = "torch._inductor.runtime.hints:DeviceProperties.create"
INDUCTOR_SCHEDULING = "torch._inductor.codegen.common:get_scheduling_for_device"


def function_class(library: ctypes.CDLL) -> Any:
    """Each library has a class of its own for its functions."""
    return library._FuncPtr


def set_cute_target(architecture: str) -> None:
    """CuTe DSL reads its variable for this when it is imported, which may be before the fork."""
    from cutlass.cutlass_dsl import CuTeDSL

    CuTeDSL._get_dsl().envar.arch = architecture


def supply_what_helion_imports() -> None:
    """Helion imports this exception, which torch 2.11 lacks and only Intel's GPUs raise."""
    from torch._inductor.runtime import triton_compat

    vars(triton_compat).setdefault("IntelGPUError", type("IntelGPUError", (Exception,), {}))
