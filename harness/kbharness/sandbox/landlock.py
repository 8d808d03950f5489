"""Landlock: which files a process and its children may touch, and whom they may signal."""

import ctypes
import os
import stat
import struct
from collections.abc import Iterable
from pathlib import Path

from kbharness.sandbox.host import checked, libc

# The same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_QUERY_VERSION = 1
_RULE_PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK = 1 << 6, 1 << 11
_REFER, _TRUNCATE = 1 << 13, 1 << 14
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_SCOPE_SOCKETS_AND_SIGNALS = 0b11

TRUNCATE_VERSION = 3
SCOPE_VERSION = 6


def version() -> int:
    """0 where the kernel lacks Landlock or a container's profile hides it."""
    return max(int(libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _QUERY_VERSION)), 0)


def restrict(readable: Iterable[Path], writable: Iterable[Path]) -> None:
    """Applies to this thread and to those it starts, so call it while there is only one."""
    abi = version()
    handled = (_REFER - 1) | (_REFER if abi >= 2 else 0)
    handled |= _TRUNCATE if abi >= TRUNCATE_VERSION else 0
    scopes = _SCOPE_SOCKETS_AND_SIGNALS if abi >= SCOPE_VERSION else 0
    attributes = struct.pack("=QQQ", handled, 0, scopes)
    size = ctypes.c_size_t(len(attributes))
    ruleset = checked(libc.syscall(_CREATE_RULESET, attributes, size, 0))
    for path in readable:
        _allow(ruleset, path, _READ)
    for path in writable:
        _allow(ruleset, path, handled & ~(_MAKE_CHAR | _MAKE_BLOCK))
    checked(libc.syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


def _allow(ruleset: int, path: Path, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_CLOEXEC)
    except OSError:
        return
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= _FILE_RIGHTS
    rule = struct.pack("=Qi", rights, descriptor)
    checked(libc.syscall(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, rule, 0))
    # A rule names an inode, and procfs makes a new one for a path that nobody holds open.
    if path.parts[:2] != ("/", "proc"):
        os.close(descriptor)
