"""Private names in torch's support for each kind of device. Imports torch only when called."""

import ctypes
import sys
from collections.abc import Callable

# The builtins behind each public `synchronize`, which a candidate must leave alone.
CUDA_SYNCHRONIZE = "torch._C._cuda_synchronize"
XPU_SYNCHRONIZE = "torch._C._xpu_synchronize"
NPU_SYNCHRONIZE = "torch_npu._C._npu_synchronize"
XLA_SYNCHRONIZE = "torch_xla._XLAC._xla_step_marker"
# The function of `torch.cuda` or `torch.xpu` that opens the device at its first use.
LAZY_INIT = "_lazy_init"
# What `torch.cuda.get_device_properties` calls. It exists only once the device is open.
CUDA_PROPERTIES = "_get_device_properties"


def cuda_synchronizer() -> Callable[[], None]:
    """The builtin that waits for every stream. Unlike a Python function, it cannot be patched."""
    import torch

    return torch._C._cuda_synchronize


def handle_of(library: ctypes.CDLL) -> ctypes.c_void_p:
    """What `dlsym` takes."""
    return ctypes.c_void_p(library._handle)


def is_built_with_xpu() -> bool:
    import torch

    return torch.xpu._is_compiled()


def preload_meta_device() -> None:
    """Import what most operators on tensors without data import, which takes a second.

    That would import Triton too, which chooses between its compiler and its interpreter on import.
    Precompiling needs the first and emulating the second, so it stays out unless it is in already.
    """
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    try:
        import torch._dynamo  # noqa: F401
    finally:
        if sys.modules["triton"] is None:
            del sys.modules["triton"]
