"""torch's autograd engine, called directly."""

from collections.abc import Sequence

import torch


def gradients(
    outputs: Sequence[torch.Tensor],
    cotangents: Sequence[torch.Tensor],
    leaves: Sequence[torch.Tensor],
) -> tuple[torch.Tensor | None, ...]:
    """As `torch.autograd.grad` with `allow_unused`, and on the calling thread.

    That function imports sympy to compare shapes, which takes longer than most verdicts.
    """
    engine = torch.autograd.Variable._execution_engine
    with torch.autograd.set_multithreading_enabled(False):
        found: tuple[torch.Tensor | None, ...] = engine.run_backward(
            tuple(outputs), tuple(cotangents), False, False, tuple(leaves), True, False
        )
    return found
