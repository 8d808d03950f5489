"""Indices of tied values: any index that points at the right value is right."""

from dataclasses import dataclass
from typing import Any

import torch

from kbharness.common.nested import tensors
from kbharness.compat.dispatch import OperatorMode, named_arguments, overload_name

_ALONG_AN_AXIS = {
    *("argmax", "argmin", "max", "min", "topk", "sort", "kthvalue", "median", "nanmedian"),
    *("mode", "cummax", "cummin"),
}
_WITHOUT_REPEATS = {"topk", "sort"}


@dataclass(frozen=True)
class Indices:
    """One operator's indices into the last axis of `source`."""

    source: torch.Tensor
    # As the operator returned them, and how to give them the axes of `source`.
    indices: torch.Tensor
    shape: tuple[int, ...]
    axis: int
    distinct: bool

    def produced(self, output: torch.Tensor) -> bool:
        same = output.data_ptr() == self.indices.data_ptr()
        return same and output.numel() == self.indices.numel() and output.is_contiguous()

    def forgive(self, actual: torch.Tensor, slack: float) -> torch.Tensor:
        """`actual`, with each index of a value within `slack` of the right one put right."""
        given, right = actual.reshape(self.shape), self.indices.reshape(self.shape)
        inside = given.clamp(0, self.source.shape[self.axis] - 1)
        pointed, wanted = (self.source.gather(self.axis, at).double() for at in (inside, right))
        tied = (inside == given) & ((pointed == wanted) | ((pointed - wanted).abs() <= slack))
        if self.distinct:
            repeats = given.sort(self.axis).values.diff(dim=self.axis) == 0
            tied &= ~repeats.any(self.axis, keepdim=True)
        return right.where(tied, given).reshape(actual.shape)


class Selections(OperatorMode):
    """Collects the operators of a call that return indices."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[Indices] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        name = func.overloadpacket.__name__
        pools = "max_pool" in name
        if not (pools or name in _ALONG_AN_AXIS) or overload_name(func) in ("other", "out"):
            return result
        *values, indices = tensors(result)
        if indices.dtype is not torch.int64 or not (values or name.startswith("arg")):
            return result
        source = args[0]
        if pools:
            axis = source.dim() - (3 if "3d" in name else 2)
            source, shape = source.flatten(axis), list(indices.flatten(axis).shape)
        else:
            given = named_arguments(func, args, kwargs)
            source, axis = (source.flatten(), 0) if given["dim"] is None else (source, given["dim"])
            shape = list(source.shape)
            shape[axis] = -1
        self.found.append(Indices(source, indices, tuple(shape), axis, name in _WITHOUT_REPEATS))
        return result
