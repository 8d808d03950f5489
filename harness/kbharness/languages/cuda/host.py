"""The Python side of answers written for an NVIDIA GPU, with one and without."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

from kbharness.compat.devices import CUDA_PROPERTIES, LAZY_INIT
from kbharness.languages.base import Session
from kbharness.languages.base.redirection import redirect
from kbharness.platforms.cuda import DEFAULT_ARCHITECTURE

# What an absent GPU says of itself.
_H100 = {
    "multi_processor_count": 132,
    "max_threads_per_multi_processor": 2048,
    "regs_per_multiprocessor": 65536,
    "shared_memory_per_block": 49152,
    "shared_memory_per_block_optin": 232448,
    "total_memory": 80 * 2**30,
    "warp_size": 32,
}


def capability(architecture: str) -> tuple[int, int]:
    """The first entry of a TORCH_CUDA_ARCH_LIST such as "9.0a;10.0+PTX"."""
    major, _, rest = architecture.partition(".")
    if not major.isdigit():
        return capability(DEFAULT_ARCHITECTURE)
    return int(major), int(rest[0])


def pretend(stand_in: str, architecture: str) -> None:
    """Make this process take tensors on `stand_in` for CUDA ones. Answers often insist on it."""
    import torch

    major, minor = capability(architecture)
    properties = SimpleNamespace(name="none", major=major, minor=minor, **_H100)
    answers: dict[str, Any] = {
        "is_available": True,
        LAZY_INIT: None,
        "synchronize": None,
        "set_device": None,
        "current_device": 0,
        "device_count": 1,
        "is_current_stream_capturing": False,
        "get_device_capability": (major, minor),
        "get_device_properties": properties,
        CUDA_PROPERTIES: properties,
    }
    redirect("cuda", stand_in, answers)
    # torch asks whether values are instances of this.
    vars(torch.cuda)["device"] = _OnDevice


class _OnDevice(nullcontext[None]):
    def __init__(self, device: object) -> None:
        super().__init__()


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
