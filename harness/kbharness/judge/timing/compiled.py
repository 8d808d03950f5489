"""A second baseline: the reference under torch.compile."""

import os
import statistics
from typing import Any

import torch

from kbharness.common.cache_location import cache_folder
from kbharness.platforms import Device
from kbharness.problems.models import timed_call

_CALLS = 15


def compile_baseline(model: Any, inputs: list[Any], device: Device) -> Any | None:
    """None where torch cannot compile the task."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache_folder() / "inductor")
    torch.compiler.reset()
    compiled = torch.compile(model)
    try:
        compiled(*inputs)
    except RuntimeError:
        # Raises in turn if it has left the device unusable.
        device.synchronize()
        return None
    return compiled


def median_seconds(compiled: Any, inputs: list[Any], device: Device) -> float:
    times = []
    for _ in range(_CALLS):
        device.flush_cache()
        device.synchronize()
        times.append(timed_call(compiled, inputs, device.synchronize)[1])
    return statistics.median(times)
