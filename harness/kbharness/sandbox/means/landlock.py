"""Landlock: which files a process and its children may touch, and whom they may signal."""

import ctypes
import os
import stat
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from kbharness.sandbox.host import checked, libc

# The same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_QUERY_VERSION = 1
_RULE_PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK = 1 << 6, 1 << 11
_REFER, _TRUNCATE = 1 << 13, 1 << 14
_FIRST_RIGHTS = _REFER - 1
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_SCOPE_SOCKETS_AND_SIGNALS = 0b11


@dataclass(frozen=True)
class Landlock:
    """What this kernel's Landlock can do."""

    version: int
    # Whether a confined process can move a file to another folder at all.
    allows_moves: bool
    guards_truncation: bool
    guards_signals: bool

    def restrict(self, readable: Iterable[Path], writable: Iterable[Path]) -> None:
        """Applies to this thread and to those it starts, so call it while there is only one."""
        handled = _FIRST_RIGHTS | _REFER * self.allows_moves | _TRUNCATE * self.guards_truncation
        ruleset = _create_ruleset(handled, _SCOPE_SOCKETS_AND_SIGNALS * self.guards_signals)
        for path in readable:
            _allow(ruleset, path, _READ)
        for path in writable:
            _allow(ruleset, path, handled & ~(_MAKE_CHAR | _MAKE_BLOCK))
        checked(libc.syscall(_RESTRICT_SELF, ruleset, 0))
        os.close(ruleset)


def find() -> Landlock | None:
    """Tries each feature, since a vendor's kernel may lack one that its version promises."""
    if not _accepts(_FIRST_RIGHTS):
        return None
    return Landlock(
        _version(),
        allows_moves=_accepts(_REFER),
        guards_truncation=_accepts(_TRUNCATE),
        guards_signals=_accepts(_FIRST_RIGHTS, _SCOPE_SOCKETS_AND_SIGNALS),
    )


def _version() -> int:
    return checked(libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _QUERY_VERSION))


def _accepts(rights: int, scopes: int = 0) -> bool:
    try:
        os.close(_create_ruleset(rights, scopes))
    except OSError:
        return False
    return True


def _create_ruleset(rights: int, scopes: int) -> int:
    attributes = struct.pack("=QQQ", rights, 0, scopes)
    return checked(libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))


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
