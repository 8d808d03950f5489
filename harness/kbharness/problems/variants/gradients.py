"""Makes a forward and backward pass look like one forward pass, whose outputs include gradients.

The judge appends a request to each call's inputs. It holds the cotangents, so they are drawn
outside the timed call and cross to the candidate like any other input.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import permutations
from typing import Any, TypedDict

import torch

from kbharness.common.nested import plain, tensors
from kbharness.compat.autograd import gradients
from kbharness.compat.tensors import map_tensors, write_count
from kbharness.problems.variants.precision import is_castable
from kbharness.sandbox.packing import Unpackable

FORWARD = "forward"
GRADIENT_OF = "gradient of "
# A weight with more axes than a 3D convolution's is looked for only in its own layout.
_MOST_AXES = 5


class Request(TypedDict):
    """Which gradients a call must return. Inputs are counted among the call's tensors."""

    # One for each tensor of the output, or None for one that has no gradient.
    cotangents: list[torch.Tensor | None]
    inputs: list[int]
    # Inputs that the task writes in place, which autograd allows only on a copy.
    written: list[int]
    # The shape of each weight, by name.
    weights: dict[str, list[int]]


class NoGradient(Unpackable):
    """A model's output cannot be differentiated."""


class Differentiated(torch.nn.Module):
    """Wraps a model. Given a request, it returns the gradients beside the model's output."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        # For each weight of the task, the name under which the model keeps it, and the order in
        # which it keeps its axes.
        self._aliases: dict[str, tuple[str, tuple[int, ...]]] = {}

    def forward(self, *inputs: Any) -> Any:
        if not has_request(inputs):
            return self.model(*inputs)
        forward = self.forward_pass(*inputs)
        return {FORWARD: forward.output, **forward.backward()}

    def forward_pass(self, *inputs: Any) -> "ForwardPass":
        """The first half of a call that has a request."""
        request: Request = inputs[-1]
        with torch.enable_grad():
            given, leaves = _tracked(inputs[:-1], request["inputs"], request["written"])
            output = plain(self.model(*given))
        orders = {name: order for name, (_, order) in self._aliases.items()}
        return ForwardPass(output, leaves | self._weights(request["weights"]), orders, request)

    def recognise(self, weights: dict[str, torch.Tensor]) -> None:
        """Learn by their values which parameters the task's weights have become."""
        own = self.trainable()
        for path, weight in weights.items():
            name = path.removeprefix("model.")
            twins = (
                (other, order)
                for other in sorted(own, key=lambda other: other != name)
                if (order := _order_of_axes(own[other], weight)) is not None
            )
            if twin := next(twins, None):
                self._aliases[name] = twin

    def trainable(self) -> dict[str, torch.Tensor]:
        named = self.model.named_parameters() if isinstance(self.model, torch.nn.Module) else ()
        return {name: weight for name, weight in named if weight.requires_grad}

    def _weights(self, wanted: dict[str, list[int]]) -> dict[str, torch.Tensor]:
        """A weight that is known neither by value nor by name is the next spare one of its size."""
        own, found = self.trainable(), {}
        known = {name: name for name in own} | {name: a[0] for name, a in self._aliases.items()}
        spare = [name for name in own if name not in map(known.get, wanted)]
        for name, shape in wanted.items():
            alike = (other for other in spare if own[other].numel() == torch.Size(shape).numel())
            if (match := known.get(name) or next(alike, None)) is None:
                raise NoGradient(f"The model has no parameter {name} that requires a gradient.")
            spare = [other for other in spare if other != match]
            found[name] = own[match]
        return found


@dataclass
class ForwardPass:
    """An output that is still attached to its graph, and the tensors to differentiate it by."""

    attached: Any
    leaves: dict[str, torch.Tensor]
    # For each leaf that is a weight of the task, the order in which it holds that weight's axes.
    orders: dict[str, tuple[int, ...]]
    request: Request

    @property
    def output(self) -> Any:
        return map_tensors(torch.Tensor.detach, self.attached)

    def backward(self) -> dict[str, torch.Tensor]:
        """A leaf that the output does not depend on has a gradient of zero."""
        pairs = [
            (part, _fitted(cotangent, part))
            for part, cotangent in zip(
                tensors(self.attached), self.request["cotangents"], strict=False
            )
            if cotangent is not None and part.requires_grad
        ]
        if not pairs:
            raise NoGradient(
                "The output has no backward pass. Wrap the kernels in a torch.autograd.Function."
            )
        outputs, cotangents = zip(*pairs, strict=True)
        found = gradients(outputs, cotangents, list(self.leaves.values()))
        return {
            GRADIENT_OF + name: self._shaped(name, torch.zeros_like(leaf) if part is None else part)
            for (name, leaf), part in zip(self.leaves.items(), found, strict=True)
        }

    def _shaped(self, name: str, gradient: torch.Tensor) -> torch.Tensor:
        shape = self.request["weights"].get(name, list(gradient.shape))
        gradient = gradient.to_dense() if gradient.is_sparse else gradient
        if gradient.numel() != torch.Size(shape).numel():
            return gradient
        order = self.orders.get(name, tuple(range(len(shape))))
        kept = gradient.reshape([shape[axis] for axis in order])
        return kept.permute([order.index(axis) for axis in range(len(shape))])


class Requests:
    """Makes the request for each call. The reference runs once for each new layout of inputs."""

    def __init__(self, model: Differentiated, marked: Collection[int]) -> None:
        """`marked` are the inputs that the task says require gradients. If none does, all do."""
        self._model = model
        self._marked = marked
        self._known: dict[str, Callable[[], Request]] = {}

    def for_layout(self, inputs: list[Any]) -> Callable[[], Request]:
        """A function that draws a request for such inputs, from torch's default generators."""
        layout = repr(map_tensors(lambda tensor: f"{tensor.dtype}{tensor.shape}", inputs))
        if layout not in self._known:
            self._known[layout] = self._study(inputs)
        return self._known[layout]

    def _study(self, inputs: list[Any]) -> Callable[[], Request]:
        floats = [at for at, tensor in enumerate(tensors(inputs)) if is_castable(tensor)]
        wanted = list(self._marked or floats)
        with torch.enable_grad():
            given, _ = _tracked(map_tensors(torch.clone, inputs), wanted, copied=wanted)
            before = list(map(write_count, tensors(given)))
            output = tensors(plain(self._model.model(*given)))
        written = [at for at in wanted if write_count(tensors(given)[at]) != before[at]]
        layouts = [(p.shape, p.dtype, p.device) if p.requires_grad else None for p in output]
        if not any(layouts):
            raise NoGradient("Its output has no gradient.")
        weights = {name: list(weight.shape) for name, weight in self._model.trainable().items()}
        return lambda: Request(
            cotangents=[layout and _normal(*layout) for layout in layouts],
            inputs=wanted,
            written=written,
            weights=weights,
        )


def has_request(inputs: tuple[Any, ...] | list[Any]) -> bool:
    return bool(inputs) and isinstance(inputs[-1], dict) and "cotangents" in inputs[-1]


def _order_of_axes(kept: torch.Tensor, weight: torch.Tensor) -> tuple[int, ...] | None:
    """The permutation of the weight that has the kept tensor's values in order, if there is one."""
    if (kept.numel(), kept.dtype) != (weight.numel(), weight.dtype):
        return None
    values = kept.flatten()
    # No permutation moves the first value.
    if not torch.equal(values[:1], weight.flatten()[:1]):
        return None
    axes = tuple(range(weight.dim()))
    orders = permutations(axes) if len(axes) <= _MOST_AXES else [axes]
    return next((one for one in orders if torch.equal(values, weight.permute(one).flatten())), None)


def _normal(shape: torch.Size, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.randn(shape, device=device).to(dtype)


def _tracked(
    inputs: Any, wanted: Collection[int], copied: Collection[int]
) -> tuple[Any, dict[str, torch.Tensor]]:
    """The inputs with the wanted tensors made to require gradients, and those tensors by name."""
    positions, leaves = iter(range(len(tensors(inputs)))), {}

    def track(tensor: torch.Tensor) -> torch.Tensor:
        if (position := next(positions)) not in wanted:
            return tensor
        leaf = leaves[f"input {position}"] = tensor.detach().requires_grad_()
        return leaf.clone() if position in copied else leaf

    return map_tensors(track, inputs), leaves


def _fitted(cotangent: torch.Tensor, output: torch.Tensor) -> torch.Tensor:
    """An output's shape may depend on values, or be wrong, which the comparison then reports."""
    if cotangent.shape != output.shape:
        flat = cotangent.flatten() if cotangent.numel() else cotangent.new_ones(1)
        cotangent = flat.repeat(-(-output.numel() // len(flat)))[: output.numel()]
        cotangent = cotangent.view(output.shape)
    alike = (cotangent.dtype, cotangent.device) == (output.dtype, output.device)
    return cotangent if alike else cotangent.to(output)
