"""Decides whether a variant has a backward pass, and draws the cotangents for it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from kbharness.common.nested import tensors
from kbharness.formats.verdict import LeftOut
from kbharness.judge.inputs import positions
from kbharness.platforms import Device
from kbharness.problems.models import seed_everything
from kbharness.problems.task import Task, Variant
from kbharness.problems.variants import gradients
from kbharness.problems.variants.marks import may_mark_inputs

# Takes a draw, its seed and whether it is uneven, and returns the inputs of the call.
Completion = Callable[[list[Any], int, bool], list[Any]]


def completion(
    task: Task, variant: Variant, device: Device, model: Any, aside: Callable[[], Any]
) -> Completion | None:
    """None for a forward pass alone. Calls of `model` inside `aside()` must leave no trace."""
    if not isinstance(model, gradients.Differentiated):
        return None
    marked = _marked_inputs(variant, device) if may_mark_inputs(task.source) else []
    if not (marked or task.form.backward):
        return None
    requests = gradients.Requests(model, marked)

    def complete(inputs: list[Any], seed: int, uneven: bool) -> list[Any]:
        try:
            with aside():
                draw = requests.for_layout(inputs)
        except gradients.NoGradient as error:
            # The task may have marked an input only to differentiate by it inside its model.
            if not task.form.backward:
                return inputs
            raise LeftOut(str(error)) from None
        # With the inputs' own seed, a cotangent would equal an input of its shape.
        seed_everything(seed + 1, device)
        request = draw()
        if uneven:
            _shift_by_position(tensors(request["cotangents"]), seed, device.chunk)
        return [*inputs, request]

    return complete


def _shift_by_position(cotangents: list[torch.Tensor], seed: int, chunk: int) -> None:
    """Centred noise cancels in a long sum, so a norm's backward pass could leave its sums out."""
    random = np.random.Generator(np.random.PCG64(seed + 1))
    for cotangent in filter(torch.numel, cotangents):
        for block, level in positions.levels(torch.atleast_1d(cotangent), random, chunk):
            block.add_(level - 0.25, alpha=2)


def _marked_inputs(variant: Variant, device: Device) -> list[int]:
    def marked() -> list[int]:
        with torch.enable_grad():
            inputs = tensors(list(variant.get_inputs()))
        return [position for position, tensor in enumerate(inputs) if tensor.requires_grad]

    # Drawing on the device is far quicker, but not every task's code allows it.
    with suppress(TypeError, RuntimeError), torch.device(device.torch_device):
        return marked()
    return marked()
