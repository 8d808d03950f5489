"""Adds up the wall time of named stages."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """Use `with stopwatch("build"):` around a stage, and read `seconds` at the end."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self.seconds[stage] = round(self.seconds.get(stage, 0.0) + time.monotonic() - start, 4)
