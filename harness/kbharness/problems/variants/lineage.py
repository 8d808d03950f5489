"""Follows which of a task's random calls go into each of its inputs."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kbharness.common.nested import tensors

# Values that leave through these could decide anything.
_READS = {"item", "tolist", "numpy", "__bool__", "__int__", "__float__", "__index__", "__array__"}
# The integers that these give are valid indices, whatever the values are.
_ORDERING = {"topk", "sort", "argsort", "argmax", "argmin", "max", "min", "multinomial"}


class Lineage(TorchFunctionMode):
    """Inside its `with` block, a result inherits the random calls of its operands."""

    def __init__(self) -> None:
        super().__init__()
        # Whether values have gone to Python or numpy, where they cannot be followed.
        self.is_lost = False
        # The calls whose values have been cast to integers.
        self.cast: set[int] = set()
        # By the address of a storage: each call, and whether it got there through floats alone.
        self._sources: dict[int, frozenset[tuple[int, bool]]] = {}

    def mark(self, drawn: torch.Tensor, call: int) -> None:
        self._sources[_address(drawn)] = self._of(drawn) | {(call, True)}

    def calls(self, value: Any, as_floats: bool = False) -> frozenset[int]:
        """With `as_floats`, not those that reach it only through a mask or an index."""
        return frozenset(call for call, is_float in self._of(value) if is_float or not as_floats)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        sources = self._of(_read(name, args, kwargs))
        self.is_lost |= bool(sources) and name in _READS
        for tensor in tensors(args[0] if name == "__setitem__" else result):
            is_float = tensor.is_floating_point() or tensor.is_complex()
            if not (is_float or tensor.dtype is torch.bool or name in _ORDERING):
                self.cast.update(call for call, was_float in sources if was_float)
            self._sources[_address(tensor)] = frozenset(
                (call, was_float and is_float) for call, was_float in sources
            )
        return result

    def _of(self, value: Any) -> frozenset[tuple[int, bool]]:
        found = (self._sources.get(_address(tensor), ()) for tensor in tensors(value))
        return frozenset[tuple[int, bool]]().union(*found)


def _read(name: str, args: Any, kwargs: Any) -> Any:
    """The arguments whose values a function reads, as opposed to their shapes or types."""
    if name.endswith("_like") or name.startswith("new_"):
        return [args[1:], kwargs]
    return args[:1] if name == "to" or name.endswith("_as") else [args, kwargs]


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout is torch.strided else id(tensor)
