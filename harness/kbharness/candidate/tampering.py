"""Notices a candidate that replaces a clock or a part of the harness.

This only names the offence. What makes it pointless is that the judge has its own clock and
compares in its own process.
"""

import pkgutil
import sys
from collections.abc import Iterable, Iterator

from kbharness.candidate.failures import Tampering

_CLOCKS = ("perf_counter", "monotonic", "time", "process_time", "thread_time", "clock_gettime")
# What the hand-over of outputs relies on.
_TENSOR_PARTS = ("copy_", "shape", "stride", "dtype", "device", "layout", "detach", "view")


class Seal:
    """Remembers the clocks and the harness's functions, to check later that they are the same."""

    def __init__(self, platform_clocks: Iterable[str]) -> None:
        names = [f"time.{clock}{unit}" for clock in _CLOCKS for unit in ("", "_ns")]
        names += [f"torch.Tensor.{part}" for part in _TENSOR_PARTS]
        parts = (name.rpartition(".") for name in [*names, *platform_clocks])
        places = [(owner, pkgutil.resolve_name(owner), name) for owner, _, name in parts]
        self._sealed = [
            (f"{label}.{name}", owner, name, _identity(owner, name))
            for label, owner, name in [*places, *_harness_functions()]
        ]

    def check(self) -> None:
        for label, owner, name, original in self._sealed:
            if _identity(owner, name) != original:
                raise Tampering(f"The candidate replaced {label}.")


def _identity(owner: object, name: str) -> tuple[object, object]:
    value = getattr(owner, name, None)
    return value, getattr(value, "__code__", None)


def _harness_functions() -> Iterator[tuple[str, object, str]]:
    for label, module in list(sys.modules.items()):
        if label.startswith("kbharness."):
            for name, value in vars(module).items():
                if callable(value):
                    yield label, module, name
                if isinstance(value, type) and value.__module__ == label:
                    methods = (method for method, part in vars(value).items() if callable(part))
                    yield from ((f"{label}.{name}", value, method) for method in methods)
