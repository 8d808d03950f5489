"""Where a call's time goes: the kernels of each side, made fit for a record."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from kbharness.candidate.attribution.watch import Subject, Watch
from kbharness.formats.findings import Attribution, Breakdown, Kernel
from kbharness.formats.messages import Garbled
from kbharness.formats.messages.candidate import ListKernels
from kbharness.formats.record import well_formed
from kbharness.judge.reference import Reference
from kbharness.judge.trial import Trial

_MAX_KERNELS, _MAX_OPERATORS, _MAX_NAME = 24, 100, 160
# A C++ function's result and parameters, which say little and take much room.
_SIGNATURE = re.compile(r"^void |\(anonymous namespace\)::|(?<=[\w>])\([^{}]*\)$")


def of_last_calls(trial: Trial) -> tuple[Attribution, Breakdown]:
    """For the call of each side whose time was last read. Lists are None without a trace."""
    assert trial.exchange.timer is not None
    listed, timer = trial.exchange.ask(ListKernels()), trial.device.timer
    found = attribution(listed.kernels)
    return replace(found, kernels=found.kernels or []) if timer.traces else found, Breakdown(
        timer=trial.exchange.timer.method,
        baseline_kernels=_slowest_first(timer.kernels()),
        peak_memory_bytes=listed.peak_memory_bytes,
        baseline_peak_memory_bytes=timer.peak_memory_bytes,
    )


def baseline_operators(
    trial: Trial, reference: Reference, inputs: list[Any]
) -> list[Kernel] | None:
    """Where the device is not traced, torch's operators stand for the baseline's kernels."""
    watch = Watch(Subject(device=trial.device))
    with reference.aside():
        reference.repeat(inputs, 0, watch)
    return _slowest_first(watch.report(own_work=False).kernels)


def attribution(kernels: list[Kernel], operators: list[str] | None = None) -> Attribution:
    """The candidate's process has reported both lists, so they may hold anything."""
    if not all(
        0 <= value < math.inf for item in kernels for value in (item.ms, item.occupancy or 0)
    ):
        raise Garbled
    total, own = (sum(item.ms for item in kernels if item.own >= only) for only in (False, True))
    return Attribution(
        library_ops=operators and [name[:_MAX_NAME] for name in operators[:_MAX_OPERATORS]],
        own_time_share=round(own / total, 4) if 0 < total < math.inf else None,
        kernels=_slowest_first(kernels),
    )


def _slowest_first(kernels: Iterable[Kernel]) -> list[Kernel] | None:
    """Past the first few, own kernels and libraries' are each summed into one entry."""
    ordered = sorted(kernels, key=lambda item: -item.ms)
    listed = [
        replace(
            item,
            name=well_formed(_SIGNATURE.sub("", item.name[:4096])[:_MAX_NAME]),
            grid=item.grid and item.grid[:3],
            block=item.block and item.block[:3],
            occupancy_limit=item.occupancy_limit and well_formed(item.occupancy_limit[:20]),
        )
        for item in ordered[:_MAX_KERNELS]
    ]
    for own in (True, False):
        if rest := [item for item in ordered[_MAX_KERNELS:] if item.own == own]:
            calls, ms = sum(item.calls for item in rest), sum(item.ms for item in rest)
            listed.append(Kernel(name=f"({len(rest)} others)", own=own, calls=calls, ms=ms))
    return listed or None
