"""The policy for a process that runs or compiles a stranger's code."""

import itertools
import os
import resource
import shutil
import site
import stat
import struct
import sys
import sysconfig
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import kbharness
from kbharness.common.cache_location import cache_folder
from kbharness.errors import UserError
from kbharness.sandbox import limits
from kbharness.sandbox.compilers import compiler_paths
from kbharness.sandbox.host import checked, die_with_parent, libc, prctl
from kbharness.sandbox.means import choice, moves, namespaces, seccomp, users
from kbharness.sandbox.means.choice import Means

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
_SHARED_CACHE = "/var/cache/kbctl"
# These may be made after the others have been closed.
_PRIVATE_IN_CACHE = ("builds", "locks")
_AS_OTHERS = "This machine has neither Landlock nor user namespaces, so answers run as other users."


def require(allow_read: Iterable[str] = ()) -> list[str]:
    """What will be in force, for the record. Refuses a machine that cannot be made safe."""
    means = _means()
    if means.separate_user:
        _require_fit_modes(means, allow_read)
    return means.names()


def prepare_harness() -> None:
    """Call this first, while the harness has one thread. It may return in another process."""
    means = found if isinstance(found := choice.best(), Means) else Means()
    # A separate user must read the prebuilt headers, and CANN refuses files that a group may write.
    mask = os.umask(0o022)
    if not means.separate_user:
        os.umask(mask | 0o022)
    if means.namespaces:
        namespaces.hide_other_processes()
    elif means.separate_user:
        # The usual place is in root's home, where a compiler could not read the prebuilt headers.
        os.environ.setdefault("KBCTL_CACHE", _SHARED_CACHE)


def open_to_separate_users(scratch_root: Path, shared: Path) -> None:
    """Lets them pass to their scratch folders, and to `shared` alone of the cache's folders."""
    if _means().separate_user and not _means().namespaces:
        for name in {*_PRIVATE_IN_CACHE, *os.listdir(cache_folder())} - {shared.name}:
            with suppress(FileExistsError):
                (cache_folder() / name).mkdir()
            (cache_folder() / name).chmod(0o700)
        for folder in (scratch_root, cache_folder()):
            folder.chmod(0o711)
        _require_reachable([scratch_root, shared], "Choose another with TMPDIR or KBCTL_CACHE")


def software_paths() -> list[Path]:
    """Python, its packages and the compilers, without the folders that merely contain them."""
    tools = (shutil.which(os.environ.get("CXX", "c++")), shutil.which("ninja"))
    programs = [Path(tool).resolve() for tool in tools if tool] + compiler_paths()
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


def confine_files(
    scratch: Path,
    readable: Iterable[Path],
    devices: list[Path],
    makes_buffers: bool,
    means: Means | None = None,
) -> None:
    """The first half, applied right after the fork, before a driver starts any thread."""
    means = means or _means()
    Path("/proc/self/oom_score_adj").write_text("1000")
    for kind, limit in limits.resource_limits(makes_buffers).items():
        hard = resource.getrlimit(kind)[1]
        value = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(kind, (value, value))
    prctl(_PR_SET_NO_NEW_PRIVS, 1)
    readable = [*readable, *map(Path, _SYSTEM), Path("/proc/self")]
    writable = [scratch, *devices, *map(Path, _ALWAYS_WRITABLE)]
    if means.landlock:
        means.landlock.restrict(readable, writable)
        if not means.landlock.allows_moves:
            moves.copy_when_refused()
    if means.namespaces:
        own_process = namespaces.show_only(readable, writable, scratch)
        if means.separate_user:
            os.close(own_process)
        else:
            namespaces.enter_user_namespace(own_process)
    if means.separate_user:
        users.become_owner_of(scratch, devices)
        # A change of user has cancelled this.
        die_with_parent()
    checked(libc.capset(struct.pack("=Ii", _CAPABILITY_VERSION_3, 0), bytes(24)))


def confine_calls(means: Means | None = None) -> None:
    """The second half, applied once the device is open and before any untrusted code runs."""
    means = means or _means()
    seccomp.restrict(not means.guards_signals, not means.guards_truncation)


def _means() -> Means:
    if isinstance(found := choice.best(), Means):
        return found
    if not seccomp.supported():
        remedy = "Use an x86-64 or arm64 kernel that has them"
    else:
        remedy = (
            "Any one of these would do: `--executor docker`; user namespaces (`sysctl "
            "user.max_user_namespaces=10000`); Landlock (Linux 5.13 or later, with `landlock` in "
            "its `lsm=` list); running as root; or, for a pod, `separate_users: true` under "
            "`scheduling`"
        )
    raise UserError(
        f"Answers cannot be kept from your files: this kernel or container offers {found}. "
        f"{remedy}. Pass --no-sandbox only for code that you trust."
    )


def _require_fit_modes(means: Means, allow_read: Iterable[str]) -> None:
    """A separate user reads whatever a file's mode lets any user read, and nothing else."""
    allowed = [Path(path) for path in allow_read]
    if means.namespaces:
        # The folders above them are the namespace's own.
        if closed := [path for path in allowed if not path.stat().st_mode & stat.S_IROTH]:
            raise UserError(
                f"{_AS_OTHERS} They cannot read {closed[0]}. Run `chmod -R o+rX` on it."
            )
        return
    needed = [Path(os.__file__), Path(sys.prefix), Path(kbharness.__file__), *allowed]
    _require_reachable(needed, "Move it to a folder that every user can read, such as /opt")
    for own in {Path(os.path.expanduser("~")), Path.cwd()} - {Path("/")}:
        if users.can_reach(own):
            remedy = "Run kbctl from a private folder" if own == Path(tempfile.gettempdir()) else ""
            raise UserError(
                f"{_AS_OTHERS} They could read your files in {own}. "
                f"{remedy or f'Close it with `chmod o-rwx {own}`'}."
            )


def _require_reachable(paths: list[Path], remedy: str) -> None:
    if closed := [path for path in paths if not users.can_reach(path)]:
        raise UserError(f"{_AS_OTHERS} They cannot read {closed[0]}. {remedy}.")
