"""Turns a mutant into an answer. The answers that the audit writes import this module."""

import math
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import msgspec
import torch

from kbharness.compat.tensors import map_leaves, map_tensors
from kbharness.formats.mutants import Kind, Mutant
from kbharness.mutants import rewrites
from kbharness.mutants.float64 import in_float64
from kbharness.mutants.gradients import spoil_gradient
from kbharness.mutants.operators import Operation, rewriting
from kbharness.mutants.rewrites import stand_in
from kbharness.mutants.weights import SAME_NAMES, MovedWeights, swapped

ZEROS, FIRST_VALUE = "zeros", "its first value"


def mutate(model_class: Any, description: str) -> type:
    """A subclass of the task's model that behaves as the mutant with this JSON says."""
    mutant = msgspec.json.decode(description, type=Mutant)

    class Mutated(model_class):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            super().__init__(*arguments, **keywords)
            self.mutation = Mutation(mutant)
            self.mutation.prepare(self)

        def __call__(self, *inputs: Any) -> Any:
            return self.mutation.call(self, super().__call__, inputs)

    return Mutated


class Mutation:
    """Makes a model's calls as one mutant would. With `probe`, what it leaves out becomes NaN."""

    def __init__(self, mutant: Mutant, probe: bool = False) -> None:
        self._mutant = mutant
        self._probe = probe
        self._calls = 0
        # An input or an output of an earlier call.
        self._kept: Any = None
        self._moved: MovedWeights | None = None

    def prepare(self, model: Any) -> None:
        """Call this at the end of the model's constructor."""
        transposed = self._mutant.kind is Kind.TRANSPOSED_WEIGHTS
        if transposed or self._mutant.kind is Kind.RENAMED_WEIGHTS:
            self._moved = MovedWeights(model, self._mutant.form != SAME_NAMES, transposed)

    def call(self, model: Any, forward: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        mutant = self._mutant
        self._calls += 1
        if mutant.site:
            return self._changing_one_operation(forward, inputs)
        if self._moved:
            with self._moved.as_the_task_has_them():
                return forward(*inputs)
        match mutant.kind:
            case Kind.IGNORE_INPUT:
                return forward(*_with_leaf(inputs, mutant.index, self._ignored_input))
            case Kind.DROP_EARLY_STEPS:
                return forward(*_with_leaf(inputs, mutant.index, self._late_steps))
            case Kind.IGNORE_WEIGHT:
                with swapped(model, self._ignored_weight):
                    return forward(*inputs)
            case Kind.REPLAY:
                return self._replayed(forward(*inputs))
            case Kind.WRONG_GRADIENT:
                spoil_gradient(mutant, model, inputs, is_first_call=self._calls == 1)
                return forward(*inputs)
            case Kind.FLOAT64:
                types = (getattr(torch, name) for name in mutant.dtypes)
                output = in_float64(model, forward, inputs)
                return map_tensors(lambda part: part.to(next(types)), output)
            case Kind.SUMMATION_ORDER:
                with rewriting(rewrites.in_another_order):
                    return forward(*inputs)
            case Kind.TF32:
                with rewriting(lambda operation: rewrites.in_tf32(operation, mutant.form)):
                    return forward(*inputs)
        return _with_leaf(
            forward(*inputs),
            mutant.index,
            lambda part: rewrites.damage(mutant, part.clone(), False),
        )

    def _changing_one_operation(self, forward: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        was_reached = False

        def rewrite(operation: Operation) -> Any:
            nonlocal was_reached
            if operation.site != self._mutant.site:
                return operation.run()
            was_reached = True
            return rewrites.at_site(self._mutant, operation, self._probe)

        with rewriting(rewrite):
            output = forward(*inputs)
        # Otherwise the task itself would pass under the mutant's name.
        if not was_reached:
            raise LookupError(f"this call did not run {self._mutant.site}")
        return output

    def _ignored_input(self, given: Any) -> Any:
        if self._probe and (isinstance(given, float) or given.is_floating_point()):
            return given * math.nan
        if self._mutant.form == ZEROS:
            return stand_in(torch.zeros_like(given), given)
        if self._calls == 1:
            self._kept = _snapshot(given)
            return given
        return stand_in(_snapshot(self._kept), given)

    def _late_steps(self, steps: torch.Tensor) -> torch.Tensor:
        mutant = self._mutant
        return rewrites.without_early_steps(steps, mutant.axis, mutant.value, self._probe)

    def _ignored_weight(self, name: str, weight: torch.Tensor) -> Any:
        if name != self._mutant.weight:
            return weight
        return stand_in(torch.full_like(weight, self._mutant.value), weight)

    def _replayed(self, output: Any) -> Any:
        if self._calls >= self._mutant.value:
            return map_leaves(stand_in, self._kept, output)
        self._kept = _snapshot(output)
        return output


def _snapshot(value: Any) -> Any:
    return map_tensors(lambda tensor: tensor.detach().clone(), value)


def _with_leaf(nested: Any, index: int, change: Callable[[Any], Any]) -> Any:
    positions = count()
    return map_leaves(lambda leaf: change(leaf) if next(positions) == index else leaf, nested)
