"""The Python side of answers written for an NVIDIA GPU, with one and without."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

from kbharness.compat.devices import LAZY_INIT
from kbharness.languages.base import Session
from kbharness.languages.base.redirection import redirect
from kbharness.platforms.cuda import DEFAULT_ARCHITECTURE

# Those of an H100.
MULTIPROCESSORS = 132


def capability(architecture: str) -> tuple[int, int]:
    """The first entry of a TORCH_CUDA_ARCH_LIST such as "9.0a;10.0+PTX"."""
    major, _, rest = architecture.partition(".")
    if not major.isdigit():
        return capability(DEFAULT_ARCHITECTURE)
    return int(major), int(rest[0])


def pretend(stand_in: str, architecture: str) -> None:
    """Make this process take tensors on `stand_in` for CUDA ones. Answers often insist on it."""
    major, minor = capability(architecture)
    properties = SimpleNamespace(
        name="none", major=major, minor=minor, multi_processor_count=MULTIPROCESSORS
    )
    answers: dict[str, Any] = {
        "is_available": True,
        LAZY_INIT: None,
        "synchronize": None,
        "set_device": None,
        "current_device": 0,
        "device": nullcontext(),
        "device_count": 1,
        "is_current_stream_capturing": False,
        "get_device_capability": (major, minor),
        "get_device_properties": properties,
    }
    redirect("cuda", stand_in, answers)


@contextmanager
def gpu_assumed() -> Iterator[None]:
    """For an import before a fork. Asking the driver would start it, and no fork could use it."""
    import torch

    asks, torch.cuda.is_available = torch.cuda.is_available, lambda: True
    try:
        yield
    finally:
        torch.cuda.is_available = asks


@contextmanager
def graph_replays_reported(session: Session) -> Iterator[None]:
    """A replay hides its launches, so it counts as own code if any own kernel ever ran."""
    import torch

    replay = torch.cuda.CUDAGraph.replay

    def reported(graph: torch.cuda.CUDAGraph) -> None:
        with session.own_code():
            if not (session.watcher and session.watcher.knock_out):
                replay(graph)

    if session.has_launched:
        torch.cuda.CUDAGraph.replay = reported  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.cuda.CUDAGraph.replay = replay  # type: ignore[method-assign]
