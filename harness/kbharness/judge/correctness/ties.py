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
    # Whether the operator may return them in any order, and whether the largest come first.
    is_unordered: bool = False
    descending: bool = True

    def produced(self, output: torch.Tensor) -> bool:
        """Whether this output holds the indices, in any shape and any type."""
        if output.numel() != self.indices.numel() or output.dtype is torch.bool:
            return False
        return torch.equal(output.reshape(-1), self.indices.reshape(-1).to(output.dtype))

    def order_of(self, actual: torch.Tensor) -> torch.Tensor:
        """The permutation that sorts these indices by the values that they point at."""
        inside = actual.reshape(self.shape).long().clamp(0, self.source.shape[self.axis] - 1)
        pointed = self.source.gather(self.axis, inside)
        return pointed.argsort(dim=self.axis, descending=self.descending, stable=True)

    def reorder(self, actual: torch.Tensor, order: torch.Tensor) -> torch.Tensor:
        """An output with one entry for each index, in another order. Any other stays as it is."""
        if actual.numel() == order.numel():
            return actual.reshape(order.shape).gather(self.axis, order).reshape(actual.shape)
        if actual.shape[: order.dim()] == order.shape:
            order = order.view(*order.shape, *[1] * (actual.dim() - order.dim()))
            return actual.gather(self.axis, order.expand_as(actual))
        return actual

    def forgive(self, actual: torch.Tensor, slack: float) -> torch.Tensor:
        """`actual`, with each index of a value within `slack` of the right one put right."""
        given, right = actual.reshape(self.shape), self.indices.reshape(self.shape)
        inside = given.long().clamp(0, self.source.shape[self.axis] - 1)
        pointed, wanted = (self.source.gather(self.axis, at).double() for at in (inside, right))
        tied = (inside == given) & ((pointed == wanted) | ((pointed - wanted).abs() <= slack))
        if self.distinct:
            repeats = given.sort(self.axis).values.diff(dim=self.axis) == 0
            tied &= ~repeats.any(self.axis, keepdim=True)
        return right.to(given.dtype).where(tied, given).reshape(actual.shape)


class Selections(OperatorMode):
    """Collects the operators of a call that return indices.

    A `topk` that may return any order is made to sort its results, or with `reverse` to do the
    opposite, which shows which outputs depend on that order.
    """

    def __init__(self, reverse: bool = False) -> None:
        super().__init__()
        self._reverse = reverse
        self.found: list[Indices] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        given = named_arguments(func, args, kwargs) if name in _ALONG_AN_AXIS else {}
        if is_unordered := name == "topk" and not given["sorted"]:
            result = func(args[0], given["k"], given["dim"], given["largest"], True)
            result = tuple(part.flip(given["dim"]) if self._reverse else part for part in result)
        else:
            result = func(*args, **kwargs)
        # A stable sort has one right order.
        if given.get("stable"):
            return result
        pools = "max_pool" in name
        if not (pools or name in _ALONG_AN_AXIS) or overload_name(func) in ("other", "out"):
            return result
        *values, indices = tensors(result)
        if indices.dtype is not torch.int64 or not (values or name.startswith("arg")):
            return result
        source = torch.atleast_1d(args[0])
        if pools:
            axis = source.dim() - (3 if "3d" in name else 2)
            source, shape = source.flatten(axis), list(indices.flatten(axis).shape)
        else:
            source, axis = (source.flatten(), 0) if given["dim"] is None else (source, given["dim"])
            shape = list(source.shape)
            shape[axis] = -1
        distinct, descending = name in _WITHOUT_REPEATS, given.get("largest", True)
        axis %= source.dim()
        self.found.append(
            Indices(source, indices, tuple(shape), axis, distinct, is_unordered, descending)
        )
        return result
