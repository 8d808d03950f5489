"""How a time compares with what the device can do at best."""

from collections.abc import Callable
from functools import cache, partial

import torch

from kbharness.compat.tensors import float8_product
from kbharness.formats.findings import Roofline
from kbharness.formats.messages.judge import Peaks
from kbharness.formats.record import Timing
from kbharness.platforms import Device
from kbharness.problems.cost import Cost
from kbharness.problems.models import cold_call

# A kernel that only reads can beat a copy's bandwidth by a little.
_IMPOSSIBLE = 1.25
_PROBE_SECONDS = 2e-3
_REPEATS = 4


def usual_peaks(device: Device) -> dict[str, Peaks]:
    return {str(dtype): _peaks(device, dtype) for dtype in (torch.float16, torch.bfloat16)}


def _peaks(device: Device, narrowest: torch.dtype) -> Peaks:
    """A large copy, and a large product in the quickest precision that the rules allow."""
    dtypes = (torch.float32, *[torch.bfloat16] * (narrowest.itemsize == 1), narrowest)
    return Peaks(_bandwidth(device), max(_product_rate(device, dtype) for dtype in dtypes))


@cache
def _bandwidth(device: Device) -> float:
    source = torch.ones(16 * device.chunk, device=device.torch_device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / _best_seconds(lambda: target.copy_(source), device)


@cache
def _product_rate(device: Device, dtype: torch.dtype) -> float:
    """0 if the device has no product in this type."""
    best = 0.0
    for size in (2**exponent for exponent in range(7, 14)):
        matrix = torch.full((size, size), 0.0625, device=device.torch_device).to(dtype)
        try:
            seconds = _best_seconds(_product(matrix), device)
        except RuntimeError as error:
            if device.is_out_of_memory(error):
                raise
            break
        best = max(best, 2 * size**3 / seconds)
        if seconds > _PROBE_SECONDS:
            break
    return best


def _product(matrix: torch.Tensor) -> Callable[[], object]:
    if matrix.itemsize > 1:
        return partial(torch.mm, matrix, matrix)
    return partial(float8_product, matrix, matrix.T, torch.ones((), device=matrix.device))


def place_on_roofline(
    timing: Timing, cost: Cost, device: Device, narrowest: torch.dtype, known: dict[str, Peaks]
) -> Roofline:
    best = known.get(str(narrowest)) or _peaks(device, narrowest)
    seconds = timing.candidate_ms / 1000
    floor = max(cost.bytes / best.bytes_per_second, cost.flops / best.flops_per_second)
    # The count is too high wherever the baseline beats it, as when it reads part of a table.
    floor = min(floor, timing.baseline_ms / 1000)
    return Roofline(
        bandwidth_gbs=cost.bytes / seconds / 1e9,
        tflops=cost.flops / seconds / 1e12,
        peak_bandwidth_gbs=best.bytes_per_second / 1e9,
        peak_tflops=best.flops_per_second / 1e12,
        roofline_share=floor / seconds,
        below_roofline=floor > _IMPOSSIBLE * seconds,
    )


def _best_seconds(operation: Callable[[], object], device: Device) -> float:
    return min(cold_call(operation, [], device, flush=False)[1] for _ in range(_REPEATS))
