"""The Python side of a C++ hook that counts, and can drop, the launches of an extension.

The hook defines `long kbctl_launches`, `int kbctl_watching` and `int kbctl_dropping`.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kbharness.languages.base.session import Session

if TYPE_CHECKING:
    import torch


class CountingHooks:
    """The hooks of all loaded extensions. Their launches are reported after a watched call."""

    def __init__(self) -> None:
        self._libraries: list[ctypes.CDLL] = []

    def add(self, session: Session, library: ctypes.CDLL) -> None:
        self._libraries.append(library)
        self._follow(session)

    @contextmanager
    def watching(self, session: Session) -> Iterator[None]:
        self._follow(session)
        try:
            yield
        finally:
            self.switch("watching", False)
        for library in self._libraries:
            count = ctypes.c_long.in_dll(library, "kbctl_launches")
            if count.value:
                with session.own_code():
                    count.value = 0

    def switch(self, name: str, on: bool) -> None:
        for library in self._libraries:
            ctypes.c_int.in_dll(library, f"kbctl_{name}").value = on

    def _follow(self, session: Session) -> None:
        if session.watcher:
            self.switch("watching", True)
            self.switch("dropping", session.watcher.knock_out)


def poisoned(tensor: torch.Tensor) -> torch.Tensor:
    """Overwrite memory that no kernel wrote: it may hold the last call's answer, or a lucky 0."""
    return tensor.fill_(float("nan") if tensor.is_floating_point() else 1)
