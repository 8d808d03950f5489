"""Casts a model and its inputs to another floating type. Integers and float8 stay as they are."""

from collections.abc import Callable, Container, Iterator
from typing import Any

import torch

from kbharness.compat.tensors import map_tensors, module_attributes

# The default, fp32, casts nothing: a task that is written in bfloat16 stays in it.
DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
HALF_TYPES = tuple(DTYPES.values())


def is_castable(tensor: torch.Tensor) -> bool:
    """Types of one byte hold quantised values, whose type is part of the task."""
    return tensor.is_floating_point() and tensor.itemsize > 1


def cast(nested: Any, dtype: torch.dtype) -> Any:
    return map_tensors(lambda tensor: tensor.to(dtype) if is_castable(tensor) else tensor, nested)


def cast_model(model: Any, dtype: torch.dtype, attributes: Container[str]) -> None:
    """Cast its parameters and buffers, and those plain tensor attributes that are named.

    Any other attribute is an answer's own, such as the float32 scratch space of a reduction.
    """
    for module, name, tensor in held_tensors(model):
        if is_castable(tensor) and (name in attributes or name not in vars(module)):
            replace_tensor(module, name, tensor, tensor.to(dtype))
    for module in model.modules() if isinstance(model, torch.nn.Module) else ():
        if isinstance(module, torch.nn.RNNBase):
            module.flatten_parameters()


def held_tensors(model: Any) -> Iterator[tuple[torch.nn.Module, str, torch.Tensor]]:
    for module in model.modules() if isinstance(model, torch.nn.Module) else ():
        for name, value in module_attributes(module).items():
            if isinstance(value, torch.Tensor):
                yield module, name, value


def replace_tensor(
    module: torch.nn.Module, name: str, old: torch.Tensor, new: torch.Tensor
) -> Callable[[], None]:
    """Returns a function that undoes it. A parameter keeps its identity, as it may be shared."""
    if isinstance(old, torch.nn.Parameter):
        before, old.data = old.data, new.data
        return lambda: setattr(old, "data", before)
    setattr(module, name, new)
    return lambda: setattr(module, name, old)
