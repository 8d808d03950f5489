"""The few CUDA driver calls that torch does not offer."""

from __future__ import annotations

import ctypes
import uuid
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

PTX_HEADER = ".version 6.0\n.target sm_50\n.address_size 64\n"
_OUT_OF_MEMORY = 2
_IPC_LAZY_ENABLE_PEER_ACCESS = 1
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_COMPUTE_MODE, _EXCLUSIVE_PROCESS = 20, 3
_MPS_ENABLED = 133


class _IpcHandle(ctypes.Structure):
    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


@cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def call(function: str, *arguments: object) -> None:
    code = getattr(library(), function)(*arguments)
    if code == _OUT_OF_MEMORY:
        raise MemoryError(f"{function}: out of memory")
    if code:
        name = ctypes.c_char_p()
        library().cuGetErrorName(code, ctypes.byref(name))
        raise OSError(f"{function}: {(name.value or b'').decode()} ({code})")


def visible_devices() -> list[str]:
    """Names for CUDA_VISIBLE_DEVICES. Raises OSError without a driver or a device."""
    call("cuInit", 0)
    count = ctypes.c_int()
    call("cuDeviceGetCount", ctypes.byref(count))
    names = []
    for ordinal in range(count.value):
        own, whole = ctypes.create_string_buffer(16), ctypes.create_string_buffer(16)
        # The first names a MIG instance where there is one; the second always names the GPU.
        call("cuDeviceGetUuid_v2", own, ordinal)
        call("cuDeviceGetUuid", whole, ordinal)
        names.append(f"{'GPU' if own.raw == whole.raw else 'MIG'}-{uuid.UUID(bytes=own.raw)}")
    return names


def driver_version() -> str:
    version = ctypes.c_int()
    call("cuDriverGetVersion", ctypes.byref(version))
    return f"{version.value // 1000}.{version.value % 1000 // 10}"


def capability() -> int:
    """Of the first visible device, such as 90."""
    return 10 * attribute(_CAPABILITY_MAJOR) + attribute(_CAPABILITY_MINOR)


@cache
def kernel(ptx: str, name: str) -> ctypes.c_void_p:
    """A kernel of our own, which the driver compiles. The text comes without PTX's header."""
    function = ctypes.c_void_p()
    call("cuModuleGetFunction", ctypes.byref(function), _module(ptx), name.encode())
    return function


@cache
def _module(ptx: str) -> ctypes.c_void_p:
    module = ctypes.c_void_p()
    call("cuModuleLoadData", ctypes.byref(module), (PTX_HEADER + ptx).encode())
    return module


def launch(
    function: ctypes.c_void_p, blocks: int, threads: int, arguments: list[Any], stream: int = 0
) -> None:
    """The arguments are values of ctypes."""
    addresses = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    shape = (blocks, 1, 1, threads, 1, 1)
    call("cuLaunchKernel", function, *shape, 0, ctypes.c_void_p(stream), addresses, None)


def uses_mps() -> bool:
    """A driver from before CUDA 12.3 cannot say, so it is taken to."""
    try:
        return bool(attribute(_MPS_ENABLED))
    except OSError:
        return True


def attribute(number: int) -> int:
    """A CUdevice_attribute of the first visible device."""
    value = ctypes.c_int()
    call("cuDeviceGetAttribute", ctypes.byref(value), number, 0)
    return value.value


def is_capturing() -> bool:
    """While a graph is being captured, launches do nothing yet and nobody may synchronise."""
    import torch

    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def wrap(pointer: int, size: int) -> torch.Tensor:
    """The bytes at a device address."""
    import torch

    interface = {"shape": (size,), "typestr": "|u1", "data": (pointer, False), "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda:0")


def admits_one_process() -> bool:
    return attribute(_COMPUTE_MODE) == _EXCLUSIVE_PROCESS


def open_context() -> None:
    """For a process that does not use torch."""
    context = ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)


def allocate(size: int) -> int:
    pointer = ctypes.c_uint64()
    call("cuMemAlloc_v2", ctypes.byref(pointer), ctypes.c_size_t(size))
    return pointer.value


def free(pointer: int) -> None:
    call("cuMemFree_v2", ctypes.c_uint64(pointer))


def export(pointer: int) -> str:
    handle = _IpcHandle()
    call("cuIpcGetMemHandle", ctypes.byref(handle), ctypes.c_uint64(pointer))
    return bytes(handle).hex()


def attach(handle: str) -> int:
    pointer = ctypes.c_uint64()
    opaque = _IpcHandle.from_buffer_copy(bytes.fromhex(handle))
    call("cuIpcOpenMemHandle_v2", ctypes.byref(pointer), opaque, _IPC_LAZY_ENABLE_PEER_ACCESS)
    return pointer.value
