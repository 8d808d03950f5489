"""The few CUDA driver calls that torch does not offer."""

import ctypes
import uuid
from functools import cache

_OUT_OF_MEMORY = 2
_IPC_LAZY_ENABLE_PEER_ACCESS = 1
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_COMPUTE_MODE, _EXCLUSIVE_PROCESS = 20, 3


class _IpcHandle(ctypes.Structure):
    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(function: str, *arguments: object) -> None:
    code = getattr(_driver(), function)(*arguments)
    if code == _OUT_OF_MEMORY:
        raise MemoryError(f"{function}: out of memory")
    if code:
        name = ctypes.c_char_p()
        _driver().cuGetErrorName(code, ctypes.byref(name))
        raise OSError(f"{function}: {(name.value or b'').decode()} ({code})")


def visible_devices() -> list[str]:
    """Names for CUDA_VISIBLE_DEVICES. Raises OSError without a driver or a device."""
    _call("cuInit", 0)
    count = ctypes.c_int()
    _call("cuDeviceGetCount", ctypes.byref(count))
    names = []
    for ordinal in range(count.value):
        own, whole = ctypes.create_string_buffer(16), ctypes.create_string_buffer(16)
        # The first names a MIG instance where there is one; the second always names the GPU.
        _call("cuDeviceGetUuid_v2", own, ordinal)
        _call("cuDeviceGetUuid", whole, ordinal)
        names.append(f"{'GPU' if own.raw == whole.raw else 'MIG'}-{uuid.UUID(bytes=own.raw)}")
    return names


def driver_version() -> str:
    version = ctypes.c_int()
    _call("cuDriverGetVersion", ctypes.byref(version))
    return f"{version.value // 1000}.{version.value % 1000 // 10}"


def capability() -> int:
    """Of the first visible device, such as 90."""
    major, minor = ctypes.c_int(), ctypes.c_int()
    _call("cuDeviceGetAttribute", ctypes.byref(major), _CAPABILITY_MAJOR, 0)
    _call("cuDeviceGetAttribute", ctypes.byref(minor), _CAPABILITY_MINOR, 0)
    return 10 * major.value + minor.value


def admits_one_process() -> bool:
    mode = ctypes.c_int()
    _call("cuDeviceGetAttribute", ctypes.byref(mode), _COMPUTE_MODE, 0)
    return mode.value == _EXCLUSIVE_PROCESS


def open_context() -> None:
    """For a process that does not use torch."""
    context = ctypes.c_void_p()
    _call("cuInit", 0)
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    _call("cuCtxSetCurrent", context)


def allocate(size: int) -> int:
    pointer = ctypes.c_uint64()
    _call("cuMemAlloc_v2", ctypes.byref(pointer), ctypes.c_size_t(size))
    return pointer.value


def free(pointer: int) -> None:
    _call("cuMemFree_v2", ctypes.c_uint64(pointer))


def export(pointer: int) -> str:
    handle = _IpcHandle()
    _call("cuIpcGetMemHandle", ctypes.byref(handle), ctypes.c_uint64(pointer))
    return bytes(handle).hex()


def attach(handle: str) -> int:
    pointer = ctypes.c_uint64()
    opaque = _IpcHandle.from_buffer_copy(bytes.fromhex(handle))
    _call("cuIpcOpenMemHandle_v2", ctypes.byref(pointer), opaque, _IPC_LAZY_ENABLE_PEER_ACCESS)
    return pointer.value
