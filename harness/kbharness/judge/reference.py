"""The task's own model: the baseline for time and the source of expected values."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import torch

from kbharness.common.nested import plain, tensors
from kbharness.compat.dispatch import OperatorMode
from kbharness.compat.tensors import address, map_tensors
from kbharness.formats.messages.candidate import ChangedWeights, Gains
from kbharness.judge.traits import Traits
from kbharness.platforms import Device
from kbharness.problems import models, state
from kbharness.problems.changed_inputs import finding_changes, with_changed
from kbharness.problems.initial_weights import WeightChanges
from kbharness.problems.task import Task
from kbharness.problems.tolerance import Tolerance
from kbharness.problems.variants.precision import computable
from kbharness.sandbox.arguments import UnfitInput
from kbharness.sandbox.packing import unfit_part

# Outside their domain, these do not give NaN: on a GPU they end the process's use of it.
# Each has the number of its leading arguments that must be at least 0, and their upper limit.
_ASSERTING = {
    "binary_cross_entropy": (2, 1.0),
    "bernoulli": (1, 1.0),
    "multinomial": (1, math.inf),
    "poisson": (1, math.inf),
}
# An output is lopsided if the median size of its values is less than this share of their mean.
_LOPSIDED = 1e-2
_SAMPLE_SIZE = 4093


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

    def __init__(
        self,
        task: Task,
        device: Device,
        seed: int,
        on_host: bool,
        gains: Gains | None = None,
    ) -> None:
        """Without `gains`, the weights are the task's own and none is changed."""
        start = time.monotonic()
        self.seed = seed
        self._changes = changes = WeightChanges(seed, gains=gains)
        self.model = models.construct(
            task.model_class, task, seed, device, on_host, changes if gains else None
        )
        # What the candidate's constructor must change to match.
        self.changed_weights = ChangedWeights(changes.made, gains) if gains else None
        # The task's own rule for outputs that have several right values, if it has one.
        self.compare_outputs: Callable[..., Any] | None = task.names.get("compare_outputs")
        self.tolerance = Tolerance.stated(task.names)
        self.drew_on_host = models.drew_on_host(seed)
        # The longest that it has taken to be constructed or called.
        self.slowest_step = time.monotonic() - start
        self._device = device
        self.traits = Traits()
        self._changing_parameters: set[str] = set()
        # The tensors that it writes in place, and the inputs that it changes by assignment.
        self.written: list[int] = []
        self.changed: list[int] = []
        # The tensors of both, since an answer may make an assignment's change in place.
        self.writable: set[int] = set()
        # Until it has been studied, it may remember anything.
        self.is_random, self.has_memory = False, True
        # On the host's clock.
        self.last_call_seconds = math.inf
        self.rewind: Callable[[], None] = self._saved_state()

    @property
    def weights(self) -> dict[str, torch.Tensor]:
        """Each parameter, buffer and other tensor that it holds, in the order of their creation."""
        return self._changes.in_order(models.all_weights(self.model))

    @property
    def constants(self) -> dict[str, float]:
        """For each weight that was changed, the constant that the task gives it."""
        found = {name: self._changes.constant_of(part) for name, part in self.weights.items()}
        return {name: constant for name, constant in found.items() if constant is not None}

    @property
    def learned(self) -> list[str]:
        """The names of the parameters, and of changed buffers that the model only reads."""
        constants = self.constants.keys() - self._changing_parameters
        modules = self.model.named_modules() if isinstance(self.model, torch.nn.Module) else ()
        training = {name for name, module in modules if module.training}
        # In training, a norm updates its running statistics without reading them.
        constants -= {n for n in constants if "running_" in n and n.rpartition(".")[0] in training}
        return [
            name
            for name, part in self.weights.items()
            if isinstance(part, torch.nn.Parameter) or name in constants
        ]

    @contextmanager
    def initial_weights(self) -> Iterator[None]:
        """Inside it, those weights are the task's constants again."""
        weights, constants = self.weights, self.constants
        saved = {name: weights[name].detach().clone() for name in constants}
        for name, constant in constants.items():
            weights[name].detach().fill_(constant)
        try:
            yield
        finally:
            for name, values in saved.items():
                weights[name].detach().copy_(values)

    def may_change(self, name: str, tensor: torch.Tensor) -> bool:
        return name in self._changing_parameters or not isinstance(tensor, torch.nn.Parameter)

    def remembered(self) -> list[torch.Tensor]:
        """The tensors in which earlier calls may have left something."""
        named = models.named_state(self.model)
        fixed = {address(tensor) for name, tensor in named if not self.may_change(name, tensor)}
        held = {address(one): one for one in state.held_tensors(self.model) if address(one)}
        return [one.detach() for at, one in held.items() if at not in fixed and all(one.stride())]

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
        self._initialise_lazy_layers(inputs)
        given = list(map(state.Marked, tensors(inputs)))
        weights = {name: state.Marked(part) for name, part in models.named_state(self.model)}
        randomness, before = models.randomness(self._device), state.stamp(self.model)
        # The same tensors in new containers, since the caller has further use for its own.
        passed = map_tensors(lambda tensor: tensor, inputs)
        with finding_changes(passed) as self.changed, self.traits as traits:
            output = plain(self.model(*passed))
        if part := unfit_part(output):
            raise UnfitInput(f"Its output holds {part}, which cannot be compared.")
        if self.changed and self.compare_outputs:
            raise UnfitInput("A task with compare_outputs may not assign to a part of an input.")
        self.cost, self.operator_calls = traits.cost(self.model, inputs, output), traits.calls
        self.returns_integers = any(map(_holds_integers, tensors(output)))
        self.is_finite = not nonfinite_values(output)
        parts = map(computable, tensors(output))
        floats = [part for part in parts if part.is_floating_point() and part.numel() > 1]
        # Whether the output is one value throughout.
        self.is_flat = bool(floats) and all(bool(part.min() == part.max()) for part in floats)
        self.is_lopsided = traits.has_exponentials and any(map(_is_lopsided, floats))
        has_new_data = any(one.has_new_data(traits.written) for one in weights.values())
        self.has_memory = has_new_data or state.stamp(self.model) != before
        owners = [at for at, one in enumerate(inputs) for _ in tensors(one)]
        returned = {at for at, owner in enumerate(owners) if owner in self.changed}
        written = {at for at, one in enumerate(given) if one.is_written(traits.written)}
        self.written, self.writable = sorted(written - returned), written | returned
        self._changing_parameters = {
            name for name, one in weights.items() if one.is_written(traits.written)
        }
        self.is_random = models.randomness(self._device) != randomness
        self.rewind()

    def _initialise_lazy_layers(self, inputs: list[Any]) -> None:
        """Their weights are made by the first call, and are changed then as any others are."""
        if not models.lazy_state(self.model):
            return
        with self._changes.applied() if self.changed_weights else nullcontext():
            self.model(*map_tensors(torch.clone, inputs))
        self.checkpoint()

    def require_end(self, inputs: list[Any], seed: int) -> None:
        """Raises ValueError if the task loops on these inputs, as a solver may on huge values."""
        if self.traits.branches:
            limit = _CallLimit(self.traits.most_calls)
            self._again(self._protected(inputs), seed, _DomainCheck(), limit)

    def call(self, inputs: list[Any], seed: int, flush: bool) -> tuple[Result, float]:
        """The baseline's result and seconds. It moves the model's state on."""
        if self.traits.operators & _ASSERTING.keys():
            self._again(self._protected(inputs), seed, _DomainCheck())
        needs_warm_up = models.needs_warm_up(self.last_call_seconds, self._device)
        if flush and needs_warm_up and not (self.has_memory or self.changed):
            models.warm_up(self.model, self._protected(inputs), self._device)
        inputs = self._protected(inputs)
        result_of = self._results_on(inputs)
        models.seed_everything(seed, self._device)
        output, seconds, on_host = models.cold_call(self.model, inputs, self._device, flush)
        self.last_call_seconds, self.slowest_step = on_host, max(on_host, self.slowest_step)
        return result_of(output), seconds

    def repeat(
        self,
        inputs: list[Any],
        seed: int,
        *modes: AbstractContextManager[Any],
        cast: Callable[[torch.Tensor], Any] = lambda tensor: tensor,
    ) -> Result:
        """The last call again with TF32 off, for the strict protocol. The model is unchanged."""
        inputs = list(map_tensors(cast, self._protected(inputs)))
        self._device.allow_tf32(False)
        try:
            return self._again(inputs, seed, *modes)
        finally:
            self._device.allow_tf32(True)

    def _again(self, inputs: list[Any], seed: int, *modes: AbstractContextManager[Any]) -> Result:
        result_of = self._results_on(inputs)
        with ExitStack() as stack:
            stack.enter_context(self.aside())
            self.rewind()
            models.seed_everything(seed, self._device)
            for mode in modes:
                stack.enter_context(mode)
            output = plain(self.model(*inputs))
        return result_of(output)

    def _results_on(self, inputs: list[Any]) -> Callable[[Any], Result]:
        """Call this first, as the model may move a tensor in its container, or transpose it."""
        given = [part.detach() for part in tensors(inputs)] if self.written else []
        return lambda output: self._result(with_changed(output, inputs, self.changed), given)

    def _result(self, output: Any, given: list[torch.Tensor]) -> Result:
        place = self._device.torch_device
        weights = (tensor for _, tensor in models.named_state(self.model))
        held = set(map(address, state.held_tensors(self.model) if self.has_memory else weights))
        # An output that is the model's own state would change with the next call.
        kept = map_tensors(lambda part: part.to(place, copy=address(part) in held), output)
        return Result.of(kept, given, self.written)

    def _protected(self, inputs: list[Any]) -> list[Any]:
        return map_tensors(torch.clone, inputs) if self.written or self.changed else inputs

    def _saved_state(self) -> Callable[[], None]:
        """A function that puts back every attribute and changing tensor of the model."""
        named = models.named_state(self.model)
        changing = [tensor for name, tensor in named if self.may_change(name, tensor)]
        return state.saved(self.model, changing, deeply=self.has_memory)


def nonfinite_values(nested: Any) -> set[str]:
    """Which of "nan", "inf" and "-inf" its tensors hold."""
    parts = map(computable, tensors(nested))
    floats = (part for part in parts if part.is_floating_point() and part.numel())
    extremes = [float(value) for part in floats for value in part.aminmax()]
    return {str(value) for value in extremes if not math.isfinite(value)}


def sample_of(tensor: torch.Tensor) -> torch.Tensor:
    """A few thousand of its values, evenly spaced."""
    step = tensor.numel() // _SAMPLE_SIZE | 1
    return tensor.take(torch.arange(0, tensor.numel(), step, device=tensor.device))


def _holds_integers(output: torch.Tensor) -> bool:
    """In any type, since a task may cast its indices to floats."""
    return not (output.is_floating_point() and sample_of(computable(output)).frac().any())


def _is_lopsided(output: torch.Tensor) -> bool:
    """Whether a few huge values make up its size, so that errors in the rest would not show."""
    sizes = sample_of(output).cpu().double().abs()
    return bool(0 < sizes.median() < _LOPSIDED * sizes.mean())


class _DomainCheck(OperatorMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        count, limit = _ASSERTING.get(func.overloadpacket.__name__, (0, 0.0))
        # A number after the tensor is the probability, and the tensor then gives only a shape.
        checked = () if len(args) > 1 and isinstance(args[1], float) else args[:count]
        if not all(part.min() >= 0 and part.max() <= limit for part in checked if part.numel()):
            raise ValueError("a probability is outside its range")
        return func(*args, **(kwargs or {}))


class _CallLimit(OperatorMode):
    def __init__(self, most: float) -> None:
        super().__init__()
        self._left = most

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._left -= 1
        if self._left < 0:
            raise ValueError("the task does not come to an end on these inputs")
        return func(*args, **(kwargs or {}))
