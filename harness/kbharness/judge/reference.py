"""The task's own model: the baseline for time and the source of expected values."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch

from kbharness.common.nested import plain, tensors
from kbharness.compat.dispatch import OperatorMode
from kbharness.compat.operators import INDEX_PUT
from kbharness.compat.tensors import (
    buffer_table,
    has_running_statistics,
    map_tensors,
    module_attributes,
    write_count,
)
from kbharness.platforms import Device
from kbharness.problems import models
from kbharness.problems.cost import Counter
from kbharness.problems.task import Task

# Operators that let the last of several writes to one place win.
_OVERWRITING = {"index_copy", "scatter", "index_put", INDEX_PUT, "put"}
_DISCONTINUOUS = {
    *("gt", "ge", "lt", "le", "eq", "ne", "sign", "sgn", "floor", "ceil", "round", "trunc"),
    *("frac", "remainder", "fmod", "floor_divide", "threshold", "hardshrink", "heaviside"),
    *("argmax", "argmin", "topk", "sort", "bucketize", "searchsorted", "max_unpool2d"),
}
# Outside their domain, these do not give NaN: on a GPU they end the process's use of it.
_ASSERTING = {"binary_cross_entropy"}


@dataclass
class Result:
    """What a call leaves: its return value, and the inputs that the task writes in place."""

    output: Any
    written: dict[int, torch.Tensor]

    @classmethod
    def of(cls, output: Any, inputs: list[Any], written: list[int]) -> Self:
        given = tensors(inputs)
        return cls(output, {position: given[position] for position in written})

    def parts(self) -> dict[str, Any]:
        return {"output": self.output} | {f"input {at}": part for at, part in self.written.items()}


class Reference:
    """The task's model, constructed under a seed. Call `study` before anything else."""

    def __init__(self, task: Task, device: Device, seed: int, on_host: bool) -> None:
        start = time.monotonic()
        self.seed = seed
        self.model = models.construct(task.model_class, task, seed, device, on_host)
        self.drew_on_host = models.drew_on_host(seed)
        # The longest that it has taken to be constructed or called.
        self.slowest_step = time.monotonic() - start
        self._device = device
        self._operators: set[str] = set()
        self._changing_parameters: set[str] = set()
        self.written: list[int] = []
        self.is_random = self.has_memory = False
        self._last_seconds = math.inf
        self.rewind: Callable[[], None] = self._saved_state()

    @property
    def has_colliding_writes(self) -> bool:
        return bool(self._operators & _OVERWRITING)

    @property
    def is_discontinuous(self) -> bool:
        return bool(self._operators & _DISCONTINUOUS)

    def may_change(self, name: str, tensor: torch.Tensor) -> bool:
        return name in self._changing_parameters or not isinstance(tensor, torch.nn.Parameter)

    def checkpoint(self) -> None:
        """Mark the state that `rewind` and `repeat` go back to."""
        self.rewind = self._saved_state()

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Calls made inside leave no trace in the model."""
        restore, rewind = self._saved_state(), self.rewind
        try:
            yield
        finally:
            restore()
            self.rewind = rewind

    def study(self, inputs: list[Any]) -> None:
        """Learn what kind of task this is from one call, which is also the warm-up."""
        given, state = tensors(inputs), models.weights(self.model)
        versions = [write_count(tensor) for tensor in (*given, *state.values())]
        generators = (torch.default_generator, self._device.generator)
        randomness = [generator.get_state() for generator in generators]
        before = _stamp(self.model)
        with _OperatorLog(self._operators) as log:
            output = self.model(*inputs)
        self.cost, self.operator_calls = log.cost(self.model, inputs, output), log.calls
        floats = [part for part in tensors(output) if part.is_floating_point() and part.numel() > 1]
        # Whether the output is one value throughout.
        self.is_flat = bool(floats) and all(bool(part.min() == part.max()) for part in floats)
        self.has_memory = _stamp(self.model) != before
        names = [*range(len(given)), *state]
        after = [write_count(tensor) for tensor in (*given, *state.values())]
        changed = [
            name for name, old, new in zip(names, versions, after, strict=True) if old != new
        ]
        self.written = [name for name in changed if isinstance(name, int)]
        self._changing_parameters = {name for name in changed if isinstance(name, str)}
        self.is_random = not all(
            torch.equal(before, generator.get_state())
            for before, generator in zip(randomness, generators, strict=True)
        )
        self.rewind()

    def call(self, inputs: list[Any], seed: int, flush: bool) -> tuple[Result, float]:
        """The baseline's result and seconds. It moves the model's state on."""
        if self._operators & _ASSERTING:
            self._again(inputs, seed, _DomainCheck())
        if flush and models.is_short(self._last_seconds) and not self.has_memory:
            models.warm_up(self.model, self._protected(inputs), self._device)
        inputs = self._protected(inputs)
        models.seed_everything(seed, self._device)
        if flush:
            self._device.flush_cache()
        self._device.synchronize()
        output, seconds = models.timed_call(self.model, inputs, self._device.synchronize)
        self._last_seconds, self.slowest_step = seconds, max(seconds, self.slowest_step)
        return self._result(output, inputs), seconds

    def repeat(self, inputs: list[Any], seed: int, *modes: AbstractContextManager[Any]) -> Result:
        """The last call again with TF32 off, for the strict protocol. The model is unchanged."""
        self._device.allow_tf32(False)
        try:
            return self._again(inputs, seed, *modes)
        finally:
            self._device.allow_tf32(True)

    def _again(self, inputs: list[Any], seed: int, *modes: AbstractContextManager[Any]) -> Result:
        inputs = self._protected(inputs)
        with ExitStack() as stack:
            stack.enter_context(self.aside())
            self.rewind()
            models.seed_everything(seed, self._device)
            for mode in modes:
                stack.enter_context(mode)
            output = plain(self.model(*inputs))
        return self._result(output, inputs)

    def _result(self, output: Any, inputs: list[Any]) -> Result:
        place = self._device.torch_device
        state = {tensor.data_ptr() for _, tensor in models.named_state(self.model)}
        # An output that is the model's own state would change with the next call.
        kept = map_tensors(lambda part: part.to(place, copy=part.data_ptr() in state), output)
        return Result.of(kept, inputs, self.written)

    def _protected(self, inputs: list[Any]) -> list[Any]:
        return list(map_tensors(torch.clone, inputs)) if self.written else inputs

    def _saved_state(self) -> Callable[[], None]:
        """A function that puts back every attribute and changing tensor of the model."""
        modules = self.model.modules() if isinstance(self.model, torch.nn.Module) else ()
        tables = [(t, dict(t)) for module in modules for t in (vars(module), buffer_table(module))]
        values = [
            (tensor, tensor.clone())
            for name, tensor in models.named_state(self.model)
            if self.may_change(name, tensor)
        ]

        def restore() -> None:
            for table, saved in tables:
                table.clear()
                table.update(saved)
            for tensor, value in values:
                if all(tensor.stride()):
                    tensor.copy_(value)

        return restore


def _stamp(model: Any) -> list[object]:
    """Changes when a call leaves anything behind that a later call could depend on."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    return [
        (id(value), write_count(value), len(value) if type(value) is list else None)
        for module in modules
        # Their running statistics change only in training mode, which does not read them.
        if not has_running_statistics(module)
        for value in module_attributes(module).values()
    ]


class _OperatorLog(Counter):
    def __init__(self, operators: set[str]) -> None:
        super().__init__()
        self._operators = operators
        self.calls = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls += 1
        name = func.overloadpacket.__name__.removesuffix("_")
        accumulates = "index_put" in name and len(args) > 3 and args[3]
        if not accumulates:
            self._operators.add(name)
        return super().__torch_dispatch__(func, types, args, kwargs)


class _DomainCheck(OperatorMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        asserts = func.overloadpacket.__name__ in _ASSERTING
        if asserts and not all(((part >= 0) & (part <= 1)).all() for part in args[:2]):
            raise ValueError("a probability is outside [0, 1]")
        return func(*args, **(kwargs or {}))
