"""The host itself. Baseline and candidate each get one core."""

from __future__ import annotations

import mmap
import os
import platform
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kbharness.platforms.base import PLATFORMS, Device, Memory, Platform, SharedBuffer
from kbharness.platforms.timers import CpuTimer, Timer
from kbharness.sandbox.host import available_memory, memory_file, total_memory

if TYPE_CHECKING:
    import torch

_FLUSH_BYTES = 16 * 2**20


class CpuDevice(Device):
    """The host's CPU. Processes share tensors through a sealed file in memory."""

    chunk = 2**17
    can_overlap = True

    def __init__(self) -> None:
        import torch

        self.torch_device = torch.device("cpu")
        self.generator = torch.default_generator
        model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        self.name = model[1] if model else platform.machine()
        self.synchronize = lambda: None
        self.timer = CpuTimer() if CpuTimer.is_precise() else Timer()
        self._eviction = torch.empty(_FLUSH_BYTES // 4)

    def flush_cache(self) -> None:
        self._eviction.fill_(1)

    def memory(self) -> Memory:
        return Memory(total_memory(), available_memory())

    def share(self, size: int) -> SharedBuffer:
        # Were a candidate to shrink it, the judge would die of SIGBUS.
        descriptor = memory_file("kbctl", size)
        tensor = self.attach(size, "", descriptor)
        return SharedBuffer(tensor, partial(os.close, descriptor), descriptor=descriptor)

    def attach(self, size: int, handle: str, descriptor: int | None) -> torch.Tensor:
        import torch

        assert descriptor is not None
        return torch.frombuffer(mmap.mmap(descriptor, size), dtype=torch.uint8)

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError) or "can't allocate memory" in str(error)


@PLATFORMS.register
class Cpu(Platform):
    """The platform that every machine has. It also emulates some languages of other devices."""

    name = "cpu"
    default_size = "small"
    is_host = True

    def variables(self) -> dict[str, str]:
        # Keep freed tensors in the heap, as a device's allocator does. Page faults would
        # otherwise be most of an elementwise kernel's time, and most of its noise.
        return {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}

    def devices(self) -> list[dict[str, str]]:
        return [{}]

    def open(self) -> Device:
        return CpuDevice()

    def check_driver(self) -> str:
        return "none needed"
