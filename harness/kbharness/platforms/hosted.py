"""Platforms whose memory two processes cannot share.

The judge works on the host, and tensors cross in the host's memory. Only a candidate process opens
the accelerator, and it times the baseline there before it loads the candidate.
"""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kbharness.errors import UserError
from kbharness.platforms.base import Device, Platform
from kbharness.platforms.cpu import CpuDevice
from kbharness.platforms.timers import Timer

if TYPE_CHECKING:
    import torch

_PCI = Path("/sys/bus/pci/devices")
_OUT_OF_MEMORY = ("out of memory", "out_of_device_memory", "in memory space hbm", "allocate buffer")


class Host(CpuDevice):
    """The device that the judge opens: the CPU. It times nothing, so it may use every core."""

    hosted = True
    chunk = 2**20

    def __init__(self, identity: str) -> None:
        super().__init__()
        self.identity = identity

    def warm_up(self) -> None:
        import torch

        torch.set_num_threads(len(os.sched_getaffinity(0)))
        # Threads that start now keep every core when the judge's own is pinned to one.
        self._eviction.fill_(1)

    def flush_cache(self) -> None:
        pass


class Accelerator(CpuDevice):
    """The device that a candidate process opens. Tensors are copied to it from the host.

    `cache_bytes` is the size of the cache to flush before a timed call, if any. Without a
    `timer`, calls are timed on the host's clock.
    """

    hosted = True

    def __init__(
        self,
        place: torch.device,
        name: str,
        generator: Any,
        synchronize: Callable[[], None],
        cache_bytes: int = 0,
        timer: Timer | None = None,
    ) -> None:
        import torch

        self.torch_device = place
        self.name = name
        self.generator = generator
        self.synchronize = synchronize
        self.timer = timer or Timer()
        self._eviction = torch.zeros(cache_bytes // 2, device=place if cache_bytes else "cpu")

    def flush_cache(self) -> None:
        self._eviction.sum()

    def upload(self, shared: Any) -> Any:
        return _moved(shared, self.torch_device)

    def download(self, value: Any) -> Any:
        return _moved(value, "cpu")

    def is_out_of_memory(self, error: BaseException) -> bool:
        text = str(error).lower()
        return super().is_out_of_memory(error) or any(words in text for words in _OUT_OF_MEMORY)


class HostedPlatform(Platform):
    """A platform whose device only candidate processes open. The simplest base for a plug-in."""

    caveats: tuple[str, ...] = (
        "timing: the baseline is timed before the candidate is loaded, not in pairs with it",
        "timing: work on other host threads, or during transfers to and from the device, "
        "is not counted",
    )

    @abstractmethod
    def open_for_candidate(self) -> Accelerator: ...

    def open(self) -> Device:
        chosen = os.environ.get(self.visibility_variable or "", "")
        return Host(f"{self.name}-{chosen}")

    def variables(self) -> dict[str, str]:
        # The judge's threads would otherwise spin while the candidate is timed.
        return {"OMP_WAIT_POLICY": "passive"}

    def numbered(self, count: int) -> list[dict[str, str]]:
        """`devices`, for a variable that takes numbers: those the user chose, or else all."""
        variable = self.visibility_variable
        assert variable is not None
        chosen = os.environ.get(variable, ",".join(map(str, range(count)))) if count else ""
        return [{variable: number.strip()} for number in chosen.split(",") if number.strip()]


def pci_devices(vendor: str, class_prefix: str = "") -> list[Path]:
    """A container sees these even when it was not given the device."""
    cards = (path.parent for path in _PCI.glob("*/vendor") if path.read_text().strip() == vendor)
    return [
        card
        for card in cards
        if not class_prefix or (card / "class").read_text().startswith(class_prefix)
    ]


def require_nodes(kind: str, attached: bool, nodes: list[Path], docker_flags: str) -> None:
    """Tell a machine without the hardware from a container or a user without access to it."""
    if not nodes and not attached:
        raise UserError(f"This machine has no {kind}.")
    if not nodes:
        raise UserError(
            f"This machine's {kind} has no device file. Install its driver or, in a "
            f"container, pass {docker_flags}."
        )
    require_access(nodes)


def require_access(nodes: list[Path]) -> None:
    if closed := [node for node in nodes if not os.access(node, os.R_OK | os.W_OK)]:
        raise UserError(
            f"You may not open {closed[0]}. Join its group, {closed[0].stat().st_gid}, or for a "
            "pod add that number to `groups` under `scheduling`."
        )


def _moved(value: Any, place: torch.device | str) -> Any:
    import torch

    from kbharness.compat.tensors import map_tensors

    def move(tensor: torch.Tensor) -> torch.Tensor:
        # A subclass stays as it is, to be refused: it could put off its work until now.
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
        return tensor.to(place, copy=True) if is_plain else tensor

    return map_tensors(move, value)
