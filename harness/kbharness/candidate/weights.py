"""Gives the candidate the reference's weights."""

from typing import Any

import torch

from kbharness.formats.messages.candidate import WeightsCopied
from kbharness.problems import models


def copy_weights(given: dict[str, torch.Tensor], model: Any) -> WeightsCopied:
    """Copy those whose name and shape match, and say what may have gone wrong."""
    own = models.weights(model)
    matched = {name for name in own if name in given and given[name].shape == own[name].shape}
    differing = [name for name in matched if not _same(own[name], given[name])]
    for name in differing:
        own[name].copy_(given[name])
    # Weights under other names may have come out right from the shared seed.
    strays = [
        own[name].flatten()
        for name in own.keys() - matched
        if not any(_same(own[name], weight) for weight in given.values())
    ]
    drawn = [len(stray) for stray in strays if (stray != stray[:1]).any()]
    return WeightsCopied(
        overwritten=bool(differing),
        unmatched=bool(strays),
        unmatched_drawn=bool(drawn),
        regrouped=not set(drawn) <= {weight.numel() for weight in given.values()},
    )


def _same(one: torch.Tensor, other: torch.Tensor) -> bool:
    alike = (one.numel(), one.dtype, one.device) == (other.numel(), other.dtype, other.device)
    return alike and torch.equal(one.flatten(), other.flatten())
