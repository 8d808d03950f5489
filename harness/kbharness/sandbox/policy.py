"""The policy for a process that runs or compiles a stranger's code."""

import itertools
import os
import resource
import shutil
import site
import struct
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import kbharness
from kbharness.errors import UserError
from kbharness.sandbox import landlock, limits, seccomp
from kbharness.sandbox.host import checked, libc, prctl

_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522

_PREFIX_PARTS = ("bin", "sbin", "lib", "lib64", "lib32", "libexec", "include")
_SYSTEM = (
    *("/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/localtime"),
    *("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/devices", "/proc/modules"),
    *("/proc/filesystems", "/proc/sys/vm", "/proc/sys/kernel", "/usr/share/zoneinfo"),
    *("/sys/devices", "/sys/bus", "/sys/class", "/sys/module", "/sys/kernel/mm", "/sys/fs/cgroup"),
    *("/dev/random", "/dev/urandom"),
)
# The CUDA driver names its threads through /proc/self/task, and will not start otherwise.
_ALWAYS_WRITABLE = ("/dev/null", "/dev/zero", "/proc/self/task")


def require() -> list[str]:
    """What will be in force, for the record. Refuses a kernel that cannot provide it."""
    version = landlock.version()
    if version < landlock.TRUNCATE_VERSION:
        lack = f"only Landlock version {version}" if version else "no Landlock"
    elif not seccomp.supported():
        lack = "no seccomp filters"
    else:
        return [f"landlock-{version}", "seccomp", "no-capabilities", "limits"]
    raise UserError(
        f"Candidates cannot be sandboxed: this kernel or container offers {lack} (Linux 6.2 or "
        "later is needed). Pass --no-sandbox only for code that you trust."
    )


def software_paths() -> list[Path]:
    """Python, its packages and the compilers, without the folders that merely contain them."""
    tools = (shutil.which(os.environ.get("CXX", "c++")), shutil.which("ninja"))
    programs = [Path(tool).resolve() for tool in tools if tool]
    prefixes = {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}
    prefixes |= {str(path.parent.parent) for path in programs if path.parent.name == "bin"}
    paths = [Path(prefix, part) for prefix in prefixes for part in _PREFIX_PARTS]
    paths += [*programs, Path(sys.prefix, "pyvenv.cfg"), Path(kbharness.__file__).parent]
    paths += map(Path, [*site.getsitepackages(), site.getusersitepackages()])
    paths += map(Path, [sysconfig.get_path("stdlib"), sysconfig.get_path("include")])
    paths += [Path(entry) for entry in sys.path if entry.endswith("-packages")]
    for name in ("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH"):
        paths += [Path(entry) for entry in os.environ.get(name, "").split(":") if entry[:1] == "/"]
    private = (Path(os.path.expanduser("~")), Path.cwd())
    return [path for path in paths if not any(own.is_relative_to(path) for own in private)]


def link_allowed_paths(allowed: Iterable[Path], bases: Iterable[Path], scratch: Path) -> None:
    """Keep paths such as `~/.cache/huggingface` and `weights.pt` working in a confined process.

    `bases` are the user's home and working folder, for both of which it has its scratch folder.
    """
    for base, path in itertools.product(bases, sorted(allowed)):
        for target in path.glob("[!.]*") if path == base else [path]:
            with suppress(OSError, ValueError):
                link = scratch / target.relative_to(base)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(target)


def confine_files(readable: Iterable[Path], writable: Iterable[Path], makes_buffers: bool) -> None:
    """The first half, applied right after the fork, before a driver starts any thread."""
    Path("/proc/self/oom_score_adj").write_text("1000")
    for kind, limit in limits.resource_limits(makes_buffers).items():
        hard = resource.getrlimit(kind)[1]
        value = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(kind, (value, value))
    prctl(_PR_SET_NO_NEW_PRIVS, 1)
    landlock.restrict(
        [*readable, *map(Path, _SYSTEM), Path("/proc/self")],
        [*writable, *map(Path, _ALWAYS_WRITABLE)],
    )
    checked(libc.capset(struct.pack("=Ii", _CAPABILITY_VERSION_3, 0), bytes(24)))


def confine_calls() -> None:
    """The second half, applied once the device is open and before any untrusted code runs."""
    seccomp.restrict(signals_are_scoped=landlock.version() >= landlock.SCOPE_VERSION)
