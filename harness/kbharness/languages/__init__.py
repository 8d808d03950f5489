"""Ways to write kernels. Importing this package does not import torch."""

from kbharness.languages import ascendc, cpp, cuda, frameworks, pallas, sycl, triton
from kbharness.languages.base import (
    LANGUAGES,
    Language,
    Runtime,
    Session,
    Syntax,
    Toolchain,
    Watcher,
)

__all__ = [
    "LANGUAGES",
    "Language",
    "Runtime",
    "Session",
    "Syntax",
    "Toolchain",
    "Watcher",
    "ascendc",
    "cpp",
    "cuda",
    "frameworks",
    "pallas",
    "sycl",
    "triton",
]
