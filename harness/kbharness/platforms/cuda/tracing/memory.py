"""The most memory that a call takes from torch's allocator."""

from kbharness.platforms.timers import Timer


class PeakMemory(Timer):
    """The part of an NVIDIA GPU's timers that sets `peak_memory_bytes`."""

    _allocated_before = 0

    def reset(self) -> None:
        import torch

        torch.cuda.reset_peak_memory_stats()
        self._allocated_before = _allocated("current")

    def _read_peak_memory(self) -> None:
        self.peak_memory_bytes = _allocated("peak") - self._allocated_before


def _allocated(when: str) -> int:
    import torch

    # The flat form of these statistics takes ten times as long.
    return int(torch.cuda.memory_stats_as_nested_dict()["allocated_bytes"]["all"][when])
