"""Notices files that were changed, cut short or removed after we wrote them."""

import json
import os
import threading
import zlib
from contextlib import suppress
from pathlib import Path

from kbharness.common.files import write_atomically

CHECKSUMS = "checksums.json"

# For each file: its inode, its size and when it last changed.
Stamp = dict[str, tuple[int, int, int]]

_verified: dict[Path, Stamp] = {}
_verifying = threading.Lock()


class InputsChanged(Exception):
    """Something else changed a build's files while it ran, so its outcome means nothing."""


def stamp(path: Path) -> Stamp:
    """Differs once a file, or any file under a folder, has been touched. It reads none of them."""
    inside = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    found = {}
    for file in inside if path.is_dir() else [str(path)]:
        with suppress(OSError):
            status = os.stat(file)
            found[file] = (status.st_ino, status.st_size, status.st_ctime_ns)
    return found


def seal(folder: Path) -> None:
    """Record a checksum of each file that is in the folder now."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != CHECKSUMS)
    checksums = {str(path.relative_to(folder)): _checksum(path) for path in files}
    write_atomically(folder / CHECKSUMS, json.dumps(checksums).encode())


def is_intact(folder: Path) -> bool:
    """Whether the folder is as it was sealed. Files are read again only if one was touched."""
    with _verifying:
        if _verified.get(folder) == (current := stamp(folder)):
            return True
        try:
            checksums = dict(json.loads((folder / CHECKSUMS).read_bytes()))
            if not checksums or any(_checksum(folder / n) != sum_ for n, sum_ in checksums.items()):
                return False
        except (OSError, ValueError, TypeError):
            return False
        _verified[folder] = current
        return True


def _checksum(path: Path) -> int:
    """A CRC, since a precompiled header has over 100 MB and damage is no adversary."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum
