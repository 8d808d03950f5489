"""Inputs: the task's as it makes them, and variations made by intercepting its random calls."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kbharness.common.nested import tensors
from kbharness.compat.tensors import map_leaves, map_tensors
from kbharness.judge.inputs.cotangents import Completion
from kbharness.platforms import Device
from kbharness.problems.models import seed_everything
from kbharness.problems.task import Variant

_UNIFORM = (torch.rand, torch.rand_like)
_NORMAL = (torch.randn, torch.randn_like, torch.normal, torch.Tensor.normal_)
# A normal draw has tails, so it is scaled up less to reach the same extremes.
_NORMAL_REACH = 0.5


@dataclass(frozen=True)
class Variation:
    """A change to the random numbers from which a task makes its inputs."""

    name: str
    # Which of the task's random calls, counted from 0, are centred on zero.
    signed: frozenset[int] = frozenset()
    scale: float = 1.0
    offset: float = 0.0


# The task's inputs as it makes them. Records call this draw "own".
TASK_INPUTS = Variation("own")


class Draws:
    """Makes the inputs of one variant of a task, from a seed."""

    def __init__(self, variant: Variant, device: Device) -> None:
        self._get_inputs = variant.get_inputs
        self._device = device
        self._on_host = False
        self.random_calls = 0
        # Set for tasks whose result would otherwise depend on the order of colliding writes.
        self.distinct_integers = False
        # Set for a backward pass, whose calls take cotangents as well.
        self.complete: Completion | None = None

    def draw(self, variation: Variation, seed: int) -> list[Any]:
        inputs = self._varied(variation, seed)
        return self.complete(inputs, seed) if self.complete else inputs

    def _varied(self, variation: Variation, seed: int) -> list[Any]:
        inputs = self._draw(variation, seed)
        is_varied = variation.signed or variation.scale != 1
        if not is_varied or all(tensor.is_floating_point() for tensor in tensors(inputs)):
            return inputs
        # Indices and masks may be made from floats, and must stay valid.
        own = self._draw(TASK_INPUTS, seed)
        return list(map_leaves(lambda new, old: new if _is_float(new) else old, inputs, own))

    def _draw(self, variation: Variation, seed: int) -> list[Any]:
        place = self._device.torch_device
        seed_everything(seed, self._device)
        varying = _Varying(variation, self.distinct_integers)
        try:
            with nullcontext() if self._on_host else torch.device(place), varying:
                inputs = list(self._get_inputs())
        except (TypeError, RuntimeError) as error:
            # Code that mixes in numpy or a generator of its own works only on the host.
            if self._on_host or self._device.is_out_of_memory(error):
                raise
            self._on_host = True
            return self._draw(variation, seed)
        self.random_calls = varying.calls
        return list(map_tensors(lambda tensor: tensor.detach().to(place), inputs))


class _Varying(TorchFunctionMode):
    """Changes draws as they are made, so that what the task does to them next still holds."""

    def __init__(self, variation: Variation, distinct_integers: bool) -> None:
        super().__init__()
        self._variation = variation
        self._distinct_integers = distinct_integers
        self.calls = 0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        drawn = func(*args, **kwargs)
        if func is torch.randint and self._distinct_integers:
            return _without_repeats(drawn, args, kwargs)
        # A lone number is a parameter, such as a scale, and not data.
        if func not in (*_UNIFORM, *_NORMAL, torch.Tensor.uniform_) or not drawn.dim():
            return drawn
        scale = self._variation.scale
        if func in _NORMAL:
            scale = scale * _NORMAL_REACH if scale > 1 else scale
        elif self.calls in self._variation.signed:
            bounds = dict(zip(("from", "to"), () if func in _UNIFORM else args[1:], strict=False))
            bounds = {"from": 0, "to": 1} | bounds | kwargs
            drawn.sub_((bounds["from"] + bounds["to"]) / 2)
            scale *= 2
        self.calls += 1
        drawn = drawn if scale == 1 else drawn.mul_(scale)
        return drawn.add_(self._variation.offset) if self._variation.offset else drawn


def _without_repeats(drawn: torch.Tensor, args: Any, kwargs: Any) -> torch.Tensor:
    """Redraw with no repeats along the last axis, where the range allows."""
    bounds = [value for value in args if isinstance(value, int)]
    high = kwargs["high"] if "high" in kwargs else bounds.pop()
    low = kwargs.get("low", bounds[0] if bounds else 0)
    if not drawn.dim() or drawn.shape[-1] > high - low:
        return drawn
    order = torch.rand(*drawn.shape[:-1], high - low, device=drawn.device).argsort()
    return drawn.copy_(order[..., : drawn.shape[-1]] + low)


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()
