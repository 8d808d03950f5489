"""What one call of a task costs in operations and bytes."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kbharness.common.nested import tensors
from kbharness.compat.dispatch import OperatorMode
from kbharness.compat.operators import UNSAFE_VIEW
from kbharness.problems import models
from kbharness.problems.task import Task

_FREE = ("empty", "zeros", "ones", "full", "clone", "copy", "cat", "stack", UNSAFE_VIEW)
_LOOKUPS = ("embedding", "gather", "index_select", "index")


@dataclass(frozen=True)
class Cost:
    """The arithmetic and the memory traffic of one call."""

    flops: int
    input_bytes: int
    weight_bytes: int
    output_bytes: int
    largest_result_bytes: int

    @property
    def bytes(self) -> int:
        """Inputs and weights read once, and outputs written once."""
        return self.input_bytes + self.weight_bytes + self.output_bytes


def cost_of(task_source: str) -> Cost:
    """Counted on tensors without data."""
    counter = Counter()
    with torch.no_grad(), torch.device("meta"):
        task = Task.load(task_source)
        model = task.model_class(*task.get_init_inputs(), **task.get_init_keywords())
        inputs = list(task.variants[0].get_inputs())
        with Shortcuts(counter), counter:
            return counter.cost(model, inputs, model(*inputs))


class Counter(OperatorMode):
    """Two for each multiply-add of a product, and one for each element of any other operator."""

    flops = 0
    largest = 0

    def cost(self, model: Any, inputs: list[Any], output: Any) -> Cost:
        given, weights, produced = (
            sum(part.nbytes for part in tensors(value))
            for value in (inputs, dict(models.named_state(model)), output)
        )
        return Cost(self.flops, given, weights, produced, self.largest)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not func.is_view and (outputs := tensors(result)):
            self.largest = max(self.largest, *(part.numel() * part.itemsize for part in outputs))
            self.flops += _operations(func.overloadpacket.__name__, args, outputs[0])
        return result


def _operations(name: str, args: Any, output: torch.Tensor) -> int:
    given = tensors(args)
    if name in ("mm", "bmm", "mv", "dot", "addmm", "baddbmm", "addmv"):
        return 2 * output.numel() * given[-2].shape[-1]
    if name.endswith("scaled_mm"):
        return 2 * output.numel() * given[0].shape[-1]
    if name == "convolution_backward":
        spread = given[1] if args[7] else given[0]
        return 2 * int(sum(args[10][:2])) * spread.numel() * given[2].shape[1:].numel()
    if name == "convolution":
        transposed = args[6]
        return 2 * (given[0] if transposed else output).numel() * given[1].shape[1:].numel()
    if "scaled_dot_product" in name:
        query, key, value = given[:3]
        return 2 * query.shape[:-1].numel() * key.shape[-2] * (key.shape[-1] + value.shape[-1])
    if "rnn" in name:
        matrices = sum(part.numel() for part in tensors(args[1:3]) if part.dim() == 2)
        return 2 * given[0].shape[:-1].numel() * matrices
    if name in _LOOKUPS or any(word in name for word in _FREE):
        return 0
    return max(part.numel() for part in (*given, output))


class Shortcuts(TorchFunctionMode):
    """Stands in for calls that need data, or that take a Python loop over time steps without it."""

    def __init__(self, counter: Counter) -> None:
        super().__init__()
        self._counter = counter

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.item:
            return 0
        if func in (torch.lstm, torch.gru) and isinstance(args[3], bool):
            sequence, states, parameters, bidirectional = (
                args[0],
                tensors(args[1]),
                args[2],
                args[7],
            )
            steps = sequence.shape[:2]
            self._counter.flops += 2 * steps.numel() * sum(part.numel() for part in parameters)
            output = sequence.new_empty(*steps, states[0].shape[-1] * (1 + bidirectional))
            return output, *map(torch.empty_like, states)
        return func(*args, **(kwargs or {}))
