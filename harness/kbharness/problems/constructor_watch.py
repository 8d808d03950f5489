"""Watches the operators that a model's constructor runs, to learn where its weights come from."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kbharness.common.nested import tensors
from kbharness.compat.dispatch import OperatorMode, may_draw, written_arguments
from kbharness.compat.tensors import address
from kbharness.formats.messages.candidate import Gains

_NORMAL_DRAWS = ("randn", "randn_like", "normal", "normal_")
# After one of these, nothing is left of a tensor's earlier values.
_OVERWRITING = ("fill_", "zero_", "copy_")


class Writes(OperatorMode):
    """Reports each write in place, and keeps track of how each piece of memory got its values.

    It also moves the ranges of drawn weights. They are known by the call that draws them and not by
    their names, so that the same calls still give both models the same numbers.
    """

    def __init__(self, written: Callable[[torch.Tensor, bool], None], gains: Gains) -> None:
        super().__init__()
        self._gains = gains
        self._written = written
        # The addresses of memory that nothing has written.
        self.uninitialised: set[int] = set()
        # Those of values that are computed from numbers in the code alone, as an identity is.
        self.formulas: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if name == "uniform_" and len(args) == 3 and args[1] == -args[2]:
            args = (args[0], *self._range(args[0], args[2]))
        result = func(*args, **kwargs)
        if name in _NORMAL_DRAWS and self._gains.normal != 1:
            result.mul_(self._gains.normal)
        if func.is_view and name != "lift_fresh":
            return result
        made = {address(tensor) for tensor in tensors(result)}
        is_formula = self._is_formula(func, name, args)
        self.formulas -= made
        if "empty" in name:
            self.uninitialised |= made
            return result
        self.uninitialised -= made
        self.formulas |= made if is_formula else set()
        for target in tensors(written_arguments(func, args, kwargs)):
            self._written(target, name in ("fill_", "zero_"))
        return result

    def _is_formula(self, func: Any, name: str, args: Any) -> bool:
        read = tensors(args)
        if name == "lift_fresh":
            # Memory that cannot be resized is numpy's or a file's.
            return address(read[0]) > 0 and read[0].untyped_storage().resizable()
        if name.endswith("_like") or (name in _OVERWRITING and _is_whole(read[0])):
            read = read[1:]
        return not may_draw(func) and all(address(tensor) in self.formulas for tensor in read)

    def _range(self, weight: torch.Tensor, bound: float) -> tuple[float, float]:
        if weight.dim() == 1:
            # Biases of both signs cancel in a sum over features, which then looks right without
            # them. So only a fifth are negative. A part of the range is inside any domain that the
            # whole is.
            return -bound / 4, bound
        is_default = math.isclose(bound**2 * weight.shape[1:].numel(), 1)
        bound *= self._gains.default if is_default else 1
        return -bound, bound


class Assignments(TorchFunctionMode):
    """Reports `weight.data = ...`, which is no operator."""

    def __init__(self, assigned: Callable[[torch.Tensor], None]) -> None:
        super().__init__()
        self._assigned = assigned

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") == "__set__" and func.__self__ is torch.Tensor.data:
            self._assigned(args[0])
        return result


def _is_whole(tensor: torch.Tensor) -> bool:
    return address(tensor) > 0 and tensor.nbytes == tensor.untyped_storage().nbytes()
