"""Namespaces, which hide the machine from a process where there is no Landlock to forbid it.

The harness and all that it starts share one PID namespace, since CUDA's IPC handles work only
within one. Each confined process then gets a mount namespace, in which only its own paths exist.
"""

import ctypes
import os
import platform
import re
import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from kbharness.sandbox.host import checked, die_with_parent, libc

_NEW_MOUNTS, _NEW_USERS, _NEW_PIDS = 0x20000, 0x10000000, 0x20000000
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1 << 5, 1 << 12, 1 << 14, 1 << 18
_DETACH = 2
_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}
_OLD_ROOT = "/.old-root"
# Links that lead to allowed files. Landlock lets any link be followed, but here they must exist.
_LINKS = ("/etc/alternatives", "/sys/dev", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr")


def hide_other_processes() -> None:
    """Returns in a new process, whose /proc shows only itself and what it starts.

    Two processes stay above it, and pass on its exit status and requests to stop. The second is
    the namespace's first process, so it must outlive the rest, which the kernel would kill with it.
    """
    try:
        _unshare(_NEW_PIDS | _NEW_MOUNTS)
    except PermissionError:
        enter_user_namespace(os.open("/proc/self", os.O_RDONLY))
        _unshare(_NEW_PIDS | _NEW_MOUNTS)
    _mount(None, "/", _RECURSIVE | _PRIVATE)
    if first := os.fork():
        _stand_by(first)
    _mount("proc", "/proc", _NO_SUID | _NO_DEVICES | _NO_EXEC, "proc")
    if second := os.fork():
        signal.signal(signal.SIGHUP, lambda *_: os.kill(second, signal.SIGKILL))
        die_with_parent(signal.SIGHUP)
        _stand_by(second)


def show_only(readable: Iterable[Path], writable: Iterable[Path], scratch: Path) -> int:
    """Replaces the root folder. Returns a descriptor for `enter_user_namespace`."""
    _unshare(_NEW_MOUNTS)
    own_process = os.open("/proc/self", os.O_RDONLY)
    links: dict[str, str] = {}
    shown = _outermost(_follow([*readable, *_LINKS, "/proc"], links))
    opened = _outermost(_follow(writable, links))
    # Any folder would do as the mount point, since the pivot uncovers it again.
    _mount("tmpfs", str(scratch), _NO_SUID | _NO_DEVICES, "tmpfs")
    os.mkdir(f"{scratch}{_OLD_ROOT}")
    pivot = _PIVOT_ROOT[platform.machine()]
    checked(libc.syscall(pivot, bytes(scratch), os.fsencode(f"{scratch}{_OLD_ROOT}")))
    for path in shown:
        _bind(path)
    for link, target in links.items():
        if not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(target, link)
    for path in opened:
        _bind(path)
    checked(libc.umount2(_OLD_ROOT.encode(), _DETACH))
    os.rmdir(_OLD_ROOT)
    for point in _mount_points().difference(opened):
        _make_read_only(point)
    os.chdir(scratch)
    return own_process


def enter_user_namespace(own_process: int) -> None:
    """Keeps the user's IDs. A process in one cannot inspect a process outside it through /proc.

    `own_process` is an open /proc/self that may be written, and is closed here.
    """
    user, group = os.geteuid(), os.getegid()
    _unshare(_NEW_USERS)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        # gVisor has no `setgroups`.
        with suppress(FileNotFoundError):
            descriptor = os.open(name, os.O_WRONLY, dir_fd=own_process)
            os.write(descriptor, text.encode())
            os.close(descriptor)
    os.close(own_process)


def _stand_by(child: int) -> NoReturn:
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
    # Whoever reads the child's output must see it end when the child does.
    os.closerange(0, 2)
    code = 1
    with suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == child:
                code = os.waitstatus_to_exitcode(status)
                for number in (signal.SIGTERM, signal.SIGHUP):
                    signal.signal(number, signal.SIG_IGN)
    os._exit(code if code >= 0 else 128 - code)


def _follow(paths: Iterable[Path | str], links: dict[str, str]) -> set[str]:
    """The real places of those paths that exist. Adds to `links` every link on the way."""
    places = set()
    for path in filter(os.path.exists, paths):
        place, parts = "/", os.path.abspath(path).split("/")
        while parts:
            place = os.path.normpath(os.path.join(place, parts.pop(0)))
            if os.path.islink(place):
                links[place] = target = os.readlink(place)
                # What these lead to depends on who asks.
                if target.lstrip("/").startswith("proc/self/fd") or target.startswith("fd/"):
                    break
                place = "/" if target.startswith("/") else os.path.dirname(place)
                parts[:0] = target.split("/")
        else:
            places.add(place)
    if "/" in places:
        return places - {"/"} | _follow(Path("/").iterdir(), links)
    return places


def _outermost(places: set[str]) -> list[str]:
    kept: list[str] = []
    for place in sorted(places, key=lambda place: place.split("/")):
        if not (kept and place.startswith(f"{kept[-1]}/")):
            kept.append(place)
    return kept


def _bind(path: str) -> None:
    source = _OLD_ROOT + path
    if os.path.isdir(source):
        os.makedirs(path, exist_ok=True)
    elif not os.path.exists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.close(os.open(path, os.O_CREAT))
    _mount(source, path, _BIND | _RECURSIVE)


def _mount_points() -> set[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        points = [line.split(b" ")[4] for line in table]
    escape = re.compile(rb"\\([0-7]{3})")
    return {os.fsdecode(escape.sub(lambda m: bytes([int(m[1], 8)]), point)) for point in points}


def _make_read_only(point: str) -> None:
    try:
        flags = os.statvfs(point).f_flag
    except (FileNotFoundError, PermissionError):
        # Another mount covers it, or this user cannot reach it anyway.
        return
    if not flags & _READ_ONLY:
        # The kernel refuses to drop these flags, and keeps those for access times by itself.
        kept = flags & (_NO_SUID | _NO_DEVICES | _NO_EXEC)
        _mount(None, point, _REMOUNT | _BIND | _READ_ONLY | kept)


def _unshare(flags: int) -> None:
    checked(libc.unshare(flags))


def _mount(source: str | None, target: str, flags: int, kind: str | None = None) -> None:
    names = (name and os.fsencode(name) for name in (source, target, kind))
    if libc.mount(*names, ctypes.c_ulong(flags), None):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), target)
