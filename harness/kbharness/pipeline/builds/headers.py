"""Keeps the prebuilt headers of one harness whole."""

import math
import threading
import time
from contextlib import suppress
from pathlib import Path

from kbharness.build.fast.prebuilt import ensure_prebuilt
from kbharness.build.integrity import is_intact
from kbharness.formats.verdict import MissingToolchain

# After a failure, answers do not each wait for another. A repaired machine is noticed this late.
_RETRY_SECONDS = 30


class PrebuiltHeaders:
    """Gives the folder of prebuilt headers, which it makes whenever that is missing or damaged."""

    def __init__(self, cache_folder: Path) -> None:
        self._cache_folder = cache_folder
        # Each of these is by whether the headers are for CUDA.
        self._locks = {True: threading.Lock(), False: threading.Lock()}
        self._folders: dict[bool, Path] = {}
        self._failures: dict[bool, tuple[float, str]] = {}

    def folder(self, with_cuda: bool) -> Path:
        """Raises MissingToolchain if they cannot be made."""
        with self._locks[with_cuda]:
            if with_cuda in self._folders and is_intact(self._folders[with_cuda]):
                return self._folders[with_cuda]
            failed_at, failure = self._failures.get(with_cuda, (-math.inf, ""))
            if time.monotonic() - failed_at > _RETRY_SECONDS:
                try:
                    self._folders[with_cuda] = self._make(with_cuda)
                    return self._folders[with_cuda]
                except (RuntimeError, OSError) as error:
                    failure = str(error)
                    self._failures[with_cuda] = time.monotonic(), failure
        summary, _, log = failure.partition(":\n")
        raise MissingToolchain(f"No build is possible: {summary}.", log)

    def _make(self, with_cuda: bool) -> Path:
        # A compiler may be killed once, or the cache removed from under it.
        with suppress(RuntimeError, OSError):
            return ensure_prebuilt(self._cache_folder, with_cuda)
        return ensure_prebuilt(self._cache_folder, with_cuda)
