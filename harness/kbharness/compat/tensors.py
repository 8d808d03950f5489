"""Tensors inside containers and modules, and whether they have been written."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils import _pytree

from kbharness.compat.objects import fields_of, has_fields, with_fields

# The functions by which `torch.distributions` draws from these two distributions.
DRAW_DIRICHLET, draw_gamma = torch._sample_dirichlet, torch._standard_gamma


def map_tensors(function: Callable[[torch.Tensor], Any], nested: Any) -> Any:
    """A copy of nested lists, tuples, dicts and objects, with `function` applied to each tensor."""
    return map_leaves(lambda leaf: function(leaf) if torch.is_tensor(leaf) else leaf, nested)


def map_leaves(function: Callable[..., Any], nested: Any, *others: Any) -> Any:
    """Applies `function` to each leaf, and to the leaves at the same place in `others`."""

    def apply(*leaves: Any) -> Any:
        if not has_fields(leaves[0]):
            return function(*leaves)
        return with_fields(leaves[0], map_leaves(function, *map(fields_of, leaves)))

    return _pytree.tree_map(apply, nested, *others)


def named_leaves(nested: Any, name: str = "") -> Iterator[tuple[Any, str]]:
    """In the order in which `map_leaves` visits them. Each name ends in the keys on its way."""
    for keys, leaf in _pytree.tree_leaves_with_path(nested):
        path = name + _pytree.keystr(keys)
        yield from named_leaves(fields_of(leaf), path) if has_fields(leaf) else [(leaf, path)]


def leaves_of(nested: Any) -> list[Any]:
    return [leaf for leaf, _ in named_leaves(nested)]


def address(tensor: torch.Tensor) -> int:
    """Where the tensor's storage starts, or 0 if it has no plain one."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout is torch.strided
    return tensor.untyped_storage().data_ptr() if is_plain and tensor.numel() else 0


def write_count(value: object) -> int | None:
    """A number that grows with each in-place write to a tensor. None for anything else."""
    return getattr(value, "_version", None)


def module_attributes(module: torch.nn.Module) -> dict[str, Any]:
    """The module's own parameters, buffers and plain attributes, by name."""
    return {**module._parameters, **module._buffers, **vars(module)}


def attribute_tables(module: torch.nn.Module) -> list[dict[str, Any]]:
    """The dicts that hold those three. Changing one changes the module."""
    return [module._parameters, module._buffers, vars(module)]


def buffer_table(module: torch.nn.Module) -> dict[str, Any]:
    """The dict in which the module keeps its buffers. Changing it changes the module."""
    return module._buffers


def has_running_statistics(module: torch.nn.Module) -> bool:
    """Whether it is a batch or instance norm."""
    return isinstance(module, torch.nn.modules.batchnorm._NormBase)


def float8_product(left: torch.Tensor, right: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    """`right` must be column-major. Raises RuntimeError on a device without such a product."""
    return torch._scaled_mm(left, right, scale, scale, out_dtype=torch.bfloat16)
