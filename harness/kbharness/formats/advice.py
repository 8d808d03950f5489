"""A few sentences on where a right answer's time goes, and what bounds it."""

import math

from kbharness.formats.findings import Attribution, Kernel, Profile, Roofline

# A call this close to the device's peak has little left to gain.
_NEAR_PEAK = 0.85
_LOW_OCCUPANCY = 0.4
# A launch keeps a GPU busy for about this long, however little it does.
_LAUNCH_MS = 0.004
_MANY_GAPS = 0.3
_FEW_THREADS = 64
_NAME_CHARACTERS = 60
_MORE_OCCUPANCY = {
    "grid size": "its grid is too small to fill the device. Split the work among more blocks",
    "block size": "of the size of its blocks. Use 128 to 512 threads a block",
    "registers": "of its registers. Keep fewer values in each thread",
    "shared memory": "of its shared memory. Use smaller tiles",
}


def on_speed(milliseconds: float, found: Attribution, roofline: Roofline) -> list[str]:
    sentences, kernels = [], found.kernels or []
    if (share := roofline.roofline_share) and share < 1:
        sentences.append(f"That is {share:.1%} of the best speed that the device allows.")
    if not (total := sum(kernel.ms for kernel in kernels)):
        return sentences
    slowest = kernels[0]
    sentences.append(_described(slowest, total))
    launches, idle = sum(kernel.calls for kernel in kernels), 1 - total / milliseconds
    if (roofline.roofline_share or 0) >= _NEAR_PEAK:
        sentences.append(f"The call is bound by {_resource(roofline)}, so little is left to gain.")
    elif slowest.grid and launches > 1 and idle > _MANY_GAPS:
        sentences.append(
            f"The device is idle for {idle:.0%} of the call, between {launches} launches. "
            "Fuse them into fewer."
        )
    elif slowest.own:
        sentences.append(_bound_of(slowest, roofline))
    else:
        sentences.append("Replace it, or fuse it into a kernel of its own.")
    return sentences


def on_profile(profile: Profile) -> list[str]:
    measured = [
        f"The profiler gives `{name[:_NAME_CHARACTERS]}` these percentages: {_listed(counters)}."
        for name, counters in list((profile.counters or {}).items())[:3]
    ]
    return [profile.sanitizer] if profile.sanitizer else measured


def _listed(counters: dict[str, float]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value:.0f}" for name, value in counters.items())


def _described(kernel: Kernel, total: float) -> str:
    whose = "its own" if kernel.own else "a library's"
    text = (
        f"The slowest kernel is {whose} `{kernel.name[:_NAME_CHARACTERS]}`, with "
        f"{kernel.ms / total:.0%} of the kernels' time"
    )
    if kernel.calls > 1:
        text += f" in {kernel.calls} calls"
    if kernel.own and kernel.grid and kernel.block:
        grid, block = (shape_text(part) for part in (kernel.grid, kernel.block))
        text += f" (grid {grid}, block {block}, {kernel.registers} registers)"
    return f"{text}."


def _bound_of(kernel: Kernel, roofline: Roofline) -> str:
    if kernel.grid and kernel.ms < _LAUNCH_MS * kernel.calls:
        return "It is bound by the cost of a launch, so only fewer launches would help."
    limit = _MORE_OCCUPANCY.get(kernel.occupancy_limit or "")
    if limit and (occupancy := kernel.occupancy or 0) < _LOW_OCCUPANCY:
        return f"It can keep only {occupancy:.0%} of the device's threads busy, because {limit}."
    if kernel.spill_bytes:
        return (
            f"Each thread keeps {kernel.spill_bytes} bytes in slow local memory. Use fewer "
            "registers, and index no local array by a variable."
        )
    if kernel.block and math.prod(kernel.block) < _FEW_THREADS:
        return "Its blocks are very small. Give each more threads and more work."
    if roofline.roofline_share is None:
        return ""
    if _resource(roofline) == "arithmetic":
        return "The task is bound by arithmetic: reuse operands in tiles, and use matrix units."
    return (
        "The task is bound by memory bandwidth: touch each value once, with wide and contiguous "
        "loads and several values to a thread."
    )


def _resource(roofline: Roofline) -> str:
    """The one of whose peak the task needs the larger share."""
    memory = (roofline.bandwidth_gbs or 0) / (roofline.peak_bandwidth_gbs or 1)
    arithmetic = (roofline.tflops or 0) / (roofline.peak_tflops or 1)
    return "arithmetic" if arithmetic > memory else "memory bandwidth"


def shape_text(shape: list[int]) -> str:
    """As "64x4" for a grid or block of [64, 4, 1]."""
    return "x".join(map(str, shape)).removesuffix("x1").removesuffix("x1")
