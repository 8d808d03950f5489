"""What this machine has, and the environment that the harness runs in."""

import ctypes
import os
import re
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_INHERITED = (
    *("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONUSERBASE"),
    *("CC", "CXX", "CPATH", "LIBRARY_PATH", "KBCTL_CACHE", "XDG_CACHE_HOME"),
    *("HF_HOME", "HF_HUB_CACHE", "TORCH_HOME"),
)
_FIXED = {
    "LC_ALL": "C.UTF-8",
    "USER": "kbctl",
    "PYTHONHASHSEED": "0",
    # The sandbox has no network, so a model can come only from a cache opened with --allow-read.
    "HF_HUB_OFFLINE": "1",
    # No thread pools: they would not survive a fork, and timing has one core.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    # Without it, importing torch.utils.cpp_extension starts CUDA and spoils every later fork.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
}

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    """The result of a libc call, or its error."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def prctl(option: int, value: int) -> None:
    checked(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def die_with_parent() -> None:
    prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def clean_environment(inherited: Iterable[str], fixed: Mapping[str, str]) -> dict[str, str]:
    """Only the variables we name, since any other could hold a secret."""
    kept = {name: os.environ[name] for name in (*_INHERITED, *inherited) if name in os.environ}
    # ninja is installed beside the interpreter, which need not be on the user's PATH.
    folders = [str(Path(sys.executable).parent), *kept.get("PATH", os.defpath).split(os.pathsep)]
    return {**kept, "PATH": os.pathsep.join(dict.fromkeys(folders)), **_FIXED, **fixed}


def processes() -> Iterator[int]:
    return (int(name) for name in os.listdir("/proc") if name.isdigit())


def children(parent: int) -> Iterator[int]:
    return (pid for pid in processes() if _state_and_parent(pid)[1] == parent)


def is_running(pid: int) -> bool:
    """Neither stopped nor dead."""
    return _state_and_parent(pid)[0] not in "TtZX"


def _state_and_parent(pid: int) -> tuple[str, int]:
    try:
        # The command's name comes first and may hold anything.
        state, parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:2]
    except OSError:
        return "X", -1
    return state.decode(), int(parent)


def signal_all(pid: int, number: int) -> None:
    """The process as well as its group, in case it has not made one yet."""
    for kill in (os.killpg, os.kill):
        with suppress(ProcessLookupError):
            kill(pid, number)


def total_memory() -> int:
    """Bytes of the machine, or of the container if that has fewer."""
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return min(_meminfo("MemTotal"), int(text) if text.isdigit() else sys.maxsize)


def available_memory() -> int:
    return min(_meminfo("MemAvailable"), total_memory())


def _meminfo(name: str) -> int:
    return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/meminfo").read_text())[0]) * 1024
