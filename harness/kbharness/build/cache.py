"""Finished builds, by content. Only the judge's process reads or writes here."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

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
        try:
            header, _, library = (self._folder / key).read_bytes().partition(b"\n")
            log, route, digest = json.loads(header)
            os.utime(self._folder / key)
        except (OSError, ValueError):
            return None
        # After a power cut, a renamed file can still be short.
        intact = digest == hashlib.sha256(library).hexdigest()
        return Outcome(library, log, route) if intact else None

    def put(self, key: str, outcome: Outcome) -> None:
        header = [outcome.log, outcome.route, hashlib.sha256(outcome.library).hexdigest()]
        content = json.dumps(header).encode() + b"\n" + outcome.library
        write_atomically(self._folder / key, content)
        self._written_since_trim += len(content)
        if self._written_since_trim > self._max_bytes // 16:
            self._written_since_trim = 0
            self._trim()

    def remove(self, key: str) -> None:
        (self._folder / key).unlink(missing_ok=True)

    def _trim(self) -> None:
        """Drop the least recently used. Another sweep may be doing the same."""
        entries = []
        for path in self._folder.glob("[0-9a-f]*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        kept = 0
        for _, size, path in sorted(entries, reverse=True):
            kept += size
            if kept > self._max_bytes:
                path.unlink(missing_ok=True)
