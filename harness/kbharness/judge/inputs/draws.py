"""Inputs: the task's as it makes them, and variations made by intercepting its random calls."""

import inspect
from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import torch

from kbharness.common.nested import tensors
from kbharness.compat.tensors import leaves_of, map_leaves, map_tensors, named_leaves
from kbharness.judge.inputs import constants, positions, sentinels
from kbharness.judge.inputs.cotangents import Completion
from kbharness.judge.inputs.relations import Relations, is_float
from kbharness.judge.inputs.sources import intercepted
from kbharness.judge.inputs.variation import FEWEST_NUMBERS, TASK_INPUTS, Variation, Varying
from kbharness.platforms import Device
from kbharness.problems.models import seed_everything
from kbharness.problems.task import Variant
from kbharness.problems.variants.gradients import has_request
from kbharness.problems.variants.lineage import Lineage
from kbharness.sandbox.arguments import require_strided
from kbharness.sandbox.packing import fill

# A varied draw may make twice as many random calls as the first draw did, and this many more.
_SPARE_CALLS = 8


class Draws:
    """Makes the inputs of one variant of a task, from a seed."""

    def __init__(self, variant: Variant, device: Device, as_written: bool = False) -> None:
        """With `as_written`, nothing is intercepted, and a task that seeds itself may do so."""
        self._get_inputs = variant.get_inputs
        self._device = device
        self._as_written = as_written
        self._on_host = False
        self.random_calls = 0
        self.draws_integers = False
        self._numbers = self._tensor_calls = 0
        # Learned from the first draw.
        self._relations: Relations | None = None
        # For each input that is one constant, by its place among the leaves: that, and its name.
        self._constants: dict[int, tuple[float, str]] = {}
        # The places of other inputs that are the same on every draw, as a table of cosines is.
        self._tables = frozenset[int]()
        # By its place among the tensors, the range of each input that is a draw of integers.
        self.integer_ranges: dict[int, range] = {}
        # By the same places, the values that the task treats specially.
        self.sentinels: dict[int, list[float]] = {}
        # Set for tasks whose result would otherwise depend on the order of colliding writes.
        self.distinct_integers = False
        # Set for a backward pass, whose calls take cotangents as well.
        self.complete: Completion | None = None

    @property
    def constant_inputs(self) -> frozenset[int]:
        return frozenset(self._constants) | self._tables

    def find_constants(self, inputs: list[Any], model_class: Any, seed: int) -> None:
        """Learn from one draw which inputs are constants. Their names tell masks from numbers."""
        inputs = inputs[:-1] if has_request(inputs) else inputs
        names, found = [""] * len(inputs), list[tuple[Any, str]]()
        with suppress(AttributeError, TypeError, ValueError):
            names[:0] = list(inspect.signature(model_class.forward).parameters)[1:]
        for value, name in zip(inputs, names, strict=False):
            found += named_leaves(value, name)
        self._constants = {
            at: (constant, name)
            for at, (leaf, name) in enumerate(found)
            if (constant := self._constant_of(leaf, name)) is not None
        }
        self._tables = self._fixed_among(found, seed)

    def draw(self, variation: Variation, seed: int) -> list[Any]:
        inputs = self._varied(variation, seed)
        if variation.sentinels:
            sentinels.plant(inputs, self.sentinels, seed)
        return self.complete(inputs, seed, variation.uneven) if self.complete else inputs

    def _constant_of(self, leaf: Any, name: str) -> float | None:
        # Such a number, as a dropout rate, may have gone into the inputs that are computed.
        if isinstance(leaf, float) and self._relations and self._relations.are_derived:
            return None
        return constants.constant_of(leaf, name)

    def _fixed_among(self, leaves: list[tuple[Any, str]], seed: int) -> frozenset[int]:
        # Other inputs may have been computed from a table, and must still agree with it. And with
        # nothing drawn, every timed call would be the same, so such a task must stay degenerate.
        if not self._relations or self._relations.are_derived or not self._tensor_calls:
            return frozenset()
        if self._relations.undrawn <= sum(is_float(leaves[at][0]) for at in self._constants):
            return frozenset()
        again = leaves_of(self._draw(TASK_INPUTS, seed))
        return frozenset(
            at
            for at, ((leaf, name), other) in enumerate(zip(leaves, again, strict=False))
            if at not in self._constants and constants.is_table(leaf, other, name)
        )

    def _varied(self, variation: Variation, seed: int) -> list[Any]:
        inputs = self._draw(variation, seed)
        is_safe = self._relations and self._relations.are_known
        if variation.changes_draws and not (is_safe or all(map(is_float, tensors(inputs)))):
            # Indices and masks may be made from floats, and must stay valid.
            integers = replace(TASK_INPUTS, skewed=variation.skewed, has_ends=variation.has_ends)
            own = self._draw(integers, seed)
            inputs = list(map_leaves(lambda new, old: new if is_float(new) else old, inputs, own))
        return self._vary_constants(inputs, variation, seed) if variation.constants else inputs

    def _vary_constants(self, inputs: list[Any], variation: Variation, seed: int) -> list[Any]:
        places, seen = iter(range(2**31)), Counter[float]()

        def vary(leaf: Any) -> Any:
            if (place := next(places)) not in variation.constants:
                return leaf
            if place in self._tables:
                return constants.scaled(leaf, seed)
            name = self._constants[place][1]
            # A lone random number looks like a constant, but is another one on each draw.
            if (constant := constants.constant_of(leaf, name)) is None:
                return leaf
            seen[constant] += 1
            own_seed = seed + 1 + 2 * seen[constant] + (constant == 0)
            varied = constants.varied(leaf, constant, name, variation.scale, own_seed)
            if variation.padded and not constant and is_float(varied):
                positions.first_rows(varied).zero_()
            return varied

        return list(map_leaves(lambda leaf: _with_strides_of(leaf, vary(leaf)), inputs))

    def _draw(self, variation: Variation, seed: int) -> list[Any]:
        place = self._device.torch_device
        seed_everything(seed, self._device)
        varying = Varying(variation, seed, self._device, self.distinct_integers, self._numbers)
        if self._relations:
            varying.kept, varying.knows_relations = self._relations.kept, self._relations.are_known
            varying.most_tensor_calls = 2 * self._tensor_calls + _SPARE_CALLS
        elif not self._as_written:
            varying.lineage = Lineage()
        try:
            with (
                varying.lineage or nullcontext(),
                nullcontext() if self._on_host else torch.device(place),
                nullcontext() if self._as_written else intercepted(varying, seed),
            ):
                inputs = list(self._get_inputs())
        except (TypeError, RuntimeError) as error:
            # Code that mixes in numpy works only on the host.
            if self._on_host or self._device.is_out_of_memory(error):
                raise
            self._on_host = True
            return self._draw(variation, seed)
        for tensor in tensors(inputs):
            require_strided(tensor)
        if varying.lineage:
            varying.lineage.is_lost |= varying.numbers > 0
            self._relations = Relations.of(inputs, varying.lineage)
            self._tensor_calls = varying.tensor_calls
            self.integer_ranges = sentinels.ranges_of(inputs, varying.integers_drawn)
        if not variation.changes_draws:
            self._numbers, self.draws_integers = varying.numbers, varying.drew_integers
            self.random_calls = varying.calls + (varying.numbers >= FEWEST_NUMBERS)
        return list(map_tensors(self._placed, inputs))

    def _placed(self, tensor: torch.Tensor) -> torch.Tensor:
        # The published harness copies its inputs to the device, which closes the gaps in a slice.
        is_copied = self._as_written and not tensor.is_contiguous()
        return tensor.detach().to(self._device.torch_device, copy=is_copied)


def _with_strides_of(original: Any, varied: Any) -> Any:
    """An answer may count on a table being a slice, or on its rows being one row expanded."""
    if not isinstance(original, torch.Tensor) or original.stride() == varied.stride():
        return varied
    laid_out = varied.new_empty_strided(original.shape, original.stride())
    fill([(laid_out, varied)])
    return laid_out
