"""Own work in a call with gradients: the forward and the backward pass each need some."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kbharness.formats.messages.candidate import Pass
from kbharness.judge.correctness.own_work import Evidence, OwnWork
from kbharness.judge.link.exchange import Exchange
from kbharness.judge.reference import Reference
from kbharness.judge.timing import breakdown
from kbharness.problems.cost import Counter

_PASSES: tuple[Pass, Pass] = ("forward", "backward")


def has_work(reference: Reference, inputs: list[Any]) -> bool:
    """Whether the task's backward pass computes anything. That of a sum only repeats a value."""
    with reference.aside():
        forward = reference.model.forward_pass(*inputs)
        with Counter() as counter:
            gradients = forward.backward().values()
    varied = (part.numel() == 1 or part.min() != part.max() for part in gradients if part.numel())
    return counter.flops > 0 and any(varied)


def in_each_pass(
    search: Callable[[Evidence], OwnWork], evidence: Evidence, exchange: Exchange, backward: bool
) -> OwnWork:
    """Search while only one pass is watched, and then the other if it has any work to do."""
    found = list[OwnWork]()
    try:
        for name in _PASSES[: 1 + backward]:
            exchange.watched_pass = name
            found.append(work := search(evidence))
            if work.lack:
                found[-1] = replace(work, lack=f"in the {name} pass {work.lack}")
                break
    finally:
        exchange.watched_pass = None
    operators = sorted({name for work in found for name in work.attribution.library_ops or ()})
    attribution = replace(found[0].attribution, library_ops=operators)
    if not evidence.traced:
        kernels = [kernel for work in found for kernel in work.attribution.kernels or ()]
        attribution = breakdown.attribution(kernels, operators)
    return OwnWork(found[-1].lack, attribution)
