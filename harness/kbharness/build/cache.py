"""Finished builds, by content. Only the harness's process reads or writes here."""

import glob
import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from kbharness.build import jit_cache
from kbharness.build.integrity import stamp
from kbharness.common.files import write_atomically

MAX_BYTES = 4 * 2**30


@dataclass(frozen=True)
class Outcome:
    """A cached build: the library's bytes, empty if it failed, with the compiler's output."""

    library: bytes
    log: str
    route: str


class BuildCache:
    """A folder with one file for each build. The least recently used go when it is full."""

    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        self._folder = folder
        self._max_bytes = max_bytes
        self._written_since_trim = max_bytes

    @staticmethod
    def key(*content: object) -> str:
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def get(self, key: str) -> Outcome | None:
        """None for an entry that is missing or damaged."""
        try:
            digest, _, content = (self._folder / key).read_bytes().partition(b"\n")
            os.utime(self._folder / key)
        except OSError:
            return None
        if digest != _digest(key, content):
            return None
        header, _, library = content.partition(b"\n")
        return Outcome(library, *json.loads(header))

    def put(self, key: str, outcome: Outcome) -> None:
        content = json.dumps([outcome.log, outcome.route]).encode() + b"\n" + outcome.library
        # Someone may be removing the cache at this moment.
        with suppress(FileNotFoundError):
            self._folder.parent.mkdir(parents=True, exist_ok=True)
            # Answers may run as other users, who must not read it.
            self._folder.mkdir(0o700, exist_ok=True)
            write_atomically(self._folder / key, _digest(key, content) + b"\n" + content)
        self._written_since_trim += len(content)
        if self._written_since_trim > self._max_bytes // 16:
            self._written_since_trim = 0
            self._trim()

    def remove(self, key: str) -> None:
        (self._folder / key).unlink(missing_ok=True)

    @contextmanager
    def folder(self, key: str) -> Iterator[Path]:
        """A private copy of a folder of builds. Whatever is added to it is kept for next time."""
        with tempfile.TemporaryDirectory(prefix="kbctl-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            if earlier := self.get(key):
                jit_cache.unpack(earlier.library, folder)
            before = stamp(folder)
            yield folder
            if stamp(folder) != before:
                self.put(key, Outcome(jit_cache.pack(folder), "", "jit"))

    def _trim(self) -> None:
        """Drop the least recently used. Another sweep may be doing the same."""
        entries = []
        for path in map(Path, glob.glob(f"{glob.escape(str(self._folder))}/*")):
            with suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        kept = 0
        for _, size, path in sorted(entries, reverse=True):
            kept += size
            if kept > self._max_bytes:
                path.unlink(missing_ok=True)


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).hexdigest().encode()
