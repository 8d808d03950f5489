"""What this machine has, and the environment that the harness runs in."""

import ctypes
import fcntl
import os
import platform
import re
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")

_PR_SET_PDEATHSIG = 1
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS, _F_SEAL_SHRINK, _F_SEAL_GROW = 1033, 2, 4
# The numbers of setresgid and setresuid.
_SET_IDS = {"x86_64": (119, 117), "aarch64": (149, 147)}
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
    # transformers would otherwise fetch kernels for it, and the baseline is plain PyTorch.
    "USE_HUB_KERNELS": "0",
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


def memory_file(name: str, fixed_size: int | None = None) -> int:
    """A descriptor of a new file in memory. If it is given a size, nobody can change that.

    conda builds Python for an old C library, and so leaves out its own names for these calls.
    """
    descriptor = checked(libc.memfd_create(name.encode(), _MFD_CLOEXEC | _MFD_ALLOW_SEALING))
    if fixed_size is not None:
        os.ftruncate(descriptor, fixed_size)
        fcntl.fcntl(descriptor, _F_ADD_SEALS, _F_SEAL_SHRINK | _F_SEAL_GROW)
    return descriptor


def die_with_parent(number: int = signal.SIGKILL) -> None:
    prctl(_PR_SET_PDEATHSIG, number)


def as_user_of(pid: int, action: Callable[[], Result]) -> Result:
    """Root in a container may not pin or inspect another user's process, but may be that user."""
    owner = os.stat(f"/proc/{pid}")
    if os.geteuid() or not owner.st_uid:
        return action()

    def act() -> Result:
        # Unlike libc's functions, the system calls change this thread alone.
        set_group, set_user = _SET_IDS[platform.machine()]
        checked(libc.syscall(set_group, -1, owner.st_gid, -1))
        checked(libc.syscall(set_user, -1, owner.st_uid, -1))
        return action()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(act).result()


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


def is_stopped(leader: int, alone: bool = False) -> bool:
    """Whether a signal has stopped this process, or one in its session that it may be awaiting."""
    if (state := _state_and_parent(leader)[0]) != "S" or alone:
        return state in "Tt"
    return any(_state_and_parent(pid)[0] in "Tt" for pid in _session(leader))


def kill_session(leader: int) -> None:
    """Kill all that a session's leader has started, even in process groups of their own."""
    killed = {leader}
    while alive := [pid for pid in _session(leader) if pid not in killed]:
        killed.update(alive)
        for pid in alive:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def _session(leader: int) -> Iterator[int]:
    for pid in processes():
        with suppress(OSError):
            if os.getsid(pid) == leader:
                yield pid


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


@cache
def total_memory() -> int:
    """Bytes of the machine, or fewer if a container or a batch job is limited to fewer."""
    return min([_meminfo("MemTotal"), *cgroup_memory_limits(Path("/proc/self"))])


def cgroup_memory_limits(process: Path) -> Iterator[int]:
    """The limit of a process's cgroup, v1 or v2, and of each above it: Slurm limits the job's."""
    with suppress(FileNotFoundError):
        lines = (process / "cgroup").read_text().splitlines()
        groups = {name: path for _, names, path in (line.split(":", 2) for line in lines)
                  for name in names.split(",")}  # fmt: skip
        for mount in (process / "mountinfo").read_text(errors="replace").splitlines():
            place, _, filesystem = (part.split(" ") for part in mount.partition(" - "))
            if filesystem[0] == "cgroup2":
                group, file = groups.get(""), "memory.max"
            elif filesystem[0] == "cgroup" and "memory" in filesystem[-1].split(","):
                group, file = groups.get("memory"), "memory.limit_in_bytes"
            else:
                continue
            # A container may have only its own part of the hierarchy mounted.
            root, point, own = place[3], place[4], Path(group or "/")
            inside = own.relative_to(root) if own.is_relative_to(root) else Path()
            for folder in (inside, *inside.parents):
                with suppress(OSError, ValueError):
                    yield int(Path(point, folder, file).read_text())


def available_memory() -> int:
    return min(_meminfo("MemAvailable"), total_memory())


def kills_for_memory() -> int:
    """How many processes the kernel has killed for want of memory. 0 if it does not say."""
    with suppress(OSError, IndexError):
        return int(re.findall(r"oom_kill (\d+)", Path("/proc/vmstat").read_text())[0])
    return 0


def _meminfo(name: str) -> int:
    return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/meminfo").read_text())[0]) * 1024
