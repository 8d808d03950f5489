"""Mutants whose forward pass is right, and which spoil one gradient."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from kbharness.common.nested import tensors
from kbharness.formats.mutants import Kind, Mutant
from kbharness.problems.variants.gradients import (
    GRADIENT_OF,
    Differentiated,
    NoGradient,
    Requests,
)

_FACTORS = {"zero": 0.0, "1% too large": 1.01}
# A gradient below this share of the largest may be zero in exact arithmetic.
_NEGLIGIBLE = 1e-3


def gradient_mutants(model: Differentiated, inputs: list[Any]) -> Iterator[Mutant]:
    try:
        request = Requests(model, marked=()).for_layout(inputs)()
    except NoGradient:
        return
    found = model.forward_pass(*inputs, request).backward()
    sizes = {name: float(part.double().square().mean().sqrt()) for name, part in found.items()}
    for name in (name for name in sizes if sizes[name] > _NEGLIGIBLE * max(sizes.values())):
        for words, factor in _FACTORS.items():
            leaf, place = name.removeprefix(GRADIENT_OF), f"the {name} is {words}"
            yield Mutant(kind=Kind.WRONG_GRADIENT, place=place, weight=leaf, value=factor)


def spoil_gradient(mutant: Mutant, model: Any, inputs: Sequence[Any], is_first_call: bool) -> None:
    """An input is a new tensor on each call, but a weight keeps its hook."""
    leaves = {f"input {position}": tensor for position, tensor in enumerate(tensors(inputs))}
    leaves |= dict(model.named_parameters()) if is_first_call else {}
    leaf: torch.Tensor | None = leaves.get(mutant.weight)
    if leaf is not None and leaf.requires_grad:
        leaf.register_hook(lambda gradient: gradient * mutant.value)
