"""Changes the weights that start as constants, at the moment when they are initialised.

A norm's scale starts as ones, so an answer could leave it out. Changing it after the constructor
would wrong an answer that folds it into another weight there. So the reference and the candidate
are both constructed inside `WeightChanges`, which gives the same values to each. Weights that
start as an identity, by another formula or as next to nothing are changed there too.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch
from weakref import WeakValueDictionary

import torch
from torch import nn
from torch.nn.modules import module as hooks

from kbharness.compat.dispatch import function_overrides_off, operator_modes_off
from kbharness.compat.tensors import address, module_attributes
from kbharness.formats.messages.candidate import Constant, Gains
from kbharness.problems.constructor_watch import Assignments, Writes

# Values are drawn on the host, so that they are the same on any device, and repeat after this many.
_PERIOD = 65521
_RUNNING_STATISTIC = re.compile(r"running_(mean|var)")
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
_GATED = (nn.LSTM, nn.GRU, nn.LSTMCell, nn.GRUCell)
# A vector of ones or zeros with such a name is a weight even as a buffer, as in a frozen norm.
_AFFINE = {"weight", "bias", "gamma", "beta", "scale"}
# The gain of `weight_norm`, in torch's two versions. It starts as the norm that it multiplies back.
_NORM_GAINS = {"weight_g", "original0"}
# Drawn values that are all this close together do no more than a constant would.
_NEARLY_EQUAL = 1e-3
_GLANCE = 4096
# A layer scale starts below this, and so hides the whole branch that it multiplies.
_NEGLIGIBLE = 0.01
# One of this many of a norm's scales is negative, so that they cannot be moved past a maximum.
_NEGATIVE_SCALE_STEP = 8
# A forget gate with a bias of b keeps its state for about e**b steps.
_FORGET_BIASES = 8


@dataclass
class _Weight:
    """What is known of one tensor that a module has registered."""

    order: int
    is_statistic: bool
    is_of_batch_norm: bool
    is_norm_scale: bool
    is_frozen: bool
    is_mask: bool
    # False for most buffers, which are part of the task's definition.
    is_weight: bool
    # Set once it has been a constant: which, and how many of that kind came before it.
    constant: Constant | None = None
    ordinal: int = 0
    # Whether it still holds the values that it was given here.
    is_changed: bool = False


class WeightChanges:
    """Watches one constructor. Afterwards it can say what it changed."""

    def __init__(
        self, seed: int, only: Sequence[Constant] | None = None, gains: Gains | None = None
    ) -> None:
        """`only` limits an answer's changes to the constants that the reference has."""
        self._gains = gains or Gains()
        self._seed = seed
        self._only = only
        self.made: list[Constant] = []
        self._order = itertools.count()
        # Both by the tensor's id. The first keeps the second honest when an id is used again.
        self._tensors: WeakValueDictionary[int, torch.Tensor] = WeakValueDictionary()
        self._weights: dict[int, _Weight] = {}
        self._by_address: WeakValueDictionary[int, torch.Tensor] = WeakValueDictionary()
        self._writes = Writes(self._written, self._gains)

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(hooks.register_module_parameter_registration_hook(self._registered))
            stack.enter_context(hooks.register_module_buffer_registration_hook(self._registered))
            for base in (nn.RNNBase, nn.RNNCellBase):
                reset = self._with_long_memory(base.reset_parameters)
                stack.enter_context(patch.object(base, "reset_parameters", reset))
            to_empty = self._then_registering(nn.Module.to_empty)
            stack.enter_context(patch.object(nn.Module, "to_empty", to_empty))
            stack.enter_context(Assignments(self._follow))
            stack.enter_context(self._writes)
            yield

    def constant_of(self, tensor: torch.Tensor) -> float | None:
        """The constant that this weight would have been, if it was changed."""
        weight = self._known(tensor)
        constant = weight.constant if weight and weight.is_changed else None
        return constant.value if constant and not constant.is_pattern else None

    def in_order(self, named: Iterator[tuple[str, torch.Tensor]]) -> dict[str, torch.Tensor]:
        """A model's tensors in the order in which they were created, and then any others."""

        def order(item: tuple[str, torch.Tensor]) -> float:
            return weight.order if (weight := self._known(item[1])) else float("inf")

        return dict(sorted(named, key=order))

    def _known(self, tensor: torch.Tensor) -> _Weight | None:
        return self._weights[id(tensor)] if id(tensor) in self._tensors else None

    def _stored_at(self, place: int) -> torch.Tensor | None:
        """A weight can move, as a recurrent layer's do on a GPU, and another take its place."""
        tensor = self._by_address.get(place)
        return tensor if tensor is not None and address(tensor) == place else None

    def _registered(self, module: nn.Module, name: str, tensor: torch.Tensor | None) -> None:
        if tensor is None or self._known(tensor):
            return
        is_statistic = bool(_RUNNING_STATISTIC.search(name))
        is_learned = is_statistic or (isinstance(tensor, nn.Parameter) and tensor.requires_grad)
        self._tensors[id(tensor)] = tensor
        self._weights[id(tensor)] = _Weight(
            next(self._order),
            is_statistic,
            is_of_batch_norm=not is_statistic and isinstance(module, _BATCH_NORMS),
            is_norm_scale="Norm" in type(module).__name__ and name in ("weight", "gamma"),
            is_frozen=not is_learned,
            is_mask="mask" in name,
            is_weight=is_learned or isinstance(tensor, nn.Parameter) or name in _AFFINE,
        )
        if name in _NORM_GAINS:
            self._writes.formulas.add(address(tensor))
        self._follow(tensor, is_new=True)

    def _follow(self, tensor: torch.Tensor, is_new: bool = False) -> None:
        """If this is a weight, take a write to its present memory for a write to it."""
        weight, place = self._known(tensor), address(tensor)
        if not (weight and weight.is_weight and place and tensor.is_floating_point()):
            return
        if self._stored_at(place) is not None:
            return
        self._by_address[place] = tensor
        if place not in self._writes.uninitialised:
            with operator_modes_off(), function_overrides_off():
                self._change(tensor, is_new)

    def _written(self, target: torch.Tensor, fills: bool) -> None:
        if (tensor := self._stored_at(address(target))) is not None:
            self._weights[id(tensor)].is_changed = False
            self._change(tensor, fills)
        else:
            # A lazy layer's weight has only now got its memory.
            self._follow(target)

    def _change(self, tensor: torch.Tensor, is_fresh: bool) -> None:
        """A lone number looks like a constant even after a change, so it must be a fresh one."""
        weight, data = self._weights[id(tensor)], tensor.detach()
        if not (is_fresh or data.numel() > 1) or not (constant := self._constant(weight, data)):
            return
        kind = _kind(constant)
        if weight.constant is None or kind != _kind(weight.constant):
            ordinal = sum(_kind(other) == kind for other in self.made)
            if self._only is not None:
                theirs = [other for other in self._only if _kind(other) == kind]
                if ordinal >= len(theirs):
                    return
                constant = theirs[ordinal]
            self.made.append(constant)
            weight.constant, weight.ordinal = constant, ordinal
        # The hash of a tuple of numbers is the same in every process.
        constant, key = weight.constant, (*kind[:-1], weight.ordinal)
        draw = torch.rand(min(constant.size, _PERIOD), generator=self._generator(key), device="cpu")
        if constant.is_pattern:
            _disturb(data, _repeated(draw, torch.empty_like(data)))
        else:
            _repeated(self._in_place_of(constant, draw), data)
        self._writes.formulas.discard(address(tensor))
        weight.is_changed = True

    def _constant(self, weight: _Weight, data: torch.Tensor) -> Constant | None:
        """What the weight now is, if it is of a kind that an answer could leave out unnoticed."""
        if not data.is_contiguous() or data.itemsize < 2:
            return None
        is_formula = address(data) in self._writes.formulas and not weight.is_mask
        # A glance at a few values settles it for most weights, however large they are.
        for part in (data.view(-1)[:_GLANCE], data):
            low, high = torch.stack(part.aminmax()).tolist()
            if not math.isfinite(high - low) or (high - low > _NEARLY_EQUAL and not is_formula):
                return None
        # Any other frozen tensor may be a fixed filter, which an answer is free to write out.
        is_neutral_vector = low == high and low in (0, 1) and _axes(data) == [data.numel()]
        if weight.is_frozen and (weight.is_mask or not is_neutral_vector):
            return None
        value = low if low == high else round(float(data.mean(dtype=torch.float32)), 2) + 0.0
        return Constant(
            value=value,
            size=data.numel(),
            is_statistic=weight.is_statistic,
            is_of_batch_norm=weight.is_of_batch_norm,
            is_pattern=low != high,
            is_norm_scale=weight.is_norm_scale,
        )

    def _in_place_of(self, constant: Constant, draw: torch.Tensor) -> torch.Tensor:
        if 0 < constant.value < _NEGLIGIBLE:
            values = 0.05 + 0.2 * draw
        elif constant.value:
            # Smaller but of the same sign, so that a variance or a probability stays one.
            values = constant.value * (0.5 + 0.45 * draw)
            if constant.is_norm_scale:
                values[1::_NEGATIVE_SCALE_STEP].neg_()
        elif constant.is_of_batch_norm:
            # With shifts near zero, each batch norm and ReLU enlarges rounding errors by a fifth,
            # and a deep network's output is mostly rounding. Positive shifts prevent that.
            values = 0.3 + draw
        else:
            values = _near_zero(draw)
        return values * self._gains.batch_norm if constant.is_of_batch_norm else values

    def _generator(self, key: tuple[float, ...]) -> torch.Generator:
        return torch.Generator().manual_seed(hash((self._seed, *key)) % 2**63)

    def _then_registering(self, to_empty: Callable[..., Any]) -> Callable[..., Any]:
        """A layer that leaves the meta device gets new tensors, and no hook hears of them."""

        def move(model: nn.Module, **options: Any) -> Any:
            to_empty(model, **options)
            for module in model.modules():
                for name, value in module_attributes(module).items():
                    if isinstance(value, torch.Tensor) and name not in vars(module):
                        self._registered(module, name, value)
            return model

        return move

    def _with_long_memory(self, reset: Callable[[Any], None]) -> Callable[[Any], None]:
        """A fresh LSTM or GRU forgets within twenty steps. A trained one does not, nor do ours."""

        def reset_parameters(module: Any) -> None:
            reset(module)
            if not isinstance(module, _GATED):
                return
            size = module.hidden_size
            # Whole numbers, which are exact in every precision.
            order = torch.randperm(size, generator=self._generator((size,)), device="cpu")
            forget = (_FORGET_BIASES - 1) - order % _FORGET_BIASES
            for name, bias in module.named_parameters(recurse=False):
                if name.startswith("bias_ih"):
                    bias.detach()[size : 2 * size].copy_(forget)
                    if isinstance(module, nn.LSTM | nn.LSTMCell):
                        # The input gate closes as far, so that the cell's state stays bounded.
                        bias.detach()[:size].copy_(-forget)

        return reset_parameters


def _kind(constant: Constant) -> tuple[float, int, bool, bool]:
    """What both models can tell of a constant weight, whatever they call it."""
    return constant.value, constant.size, constant.is_statistic, constant.is_pattern


def _axes(tensor: torch.Tensor) -> list[int]:
    return [length for length in tensor.shape if length > 1]


def _near_zero(draw: torch.Tensor) -> torch.Tensor:
    return (0.05 + 0.4 * (draw - 0.5).abs()).copysign(draw - 0.5)


def _repeated(values: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    values, flat = values.to(target.device), target.view(-1)
    whole = len(flat) - len(flat) % len(values)
    flat[:whole].view(-1, len(values)).copy_(values)
    flat[whole:].copy_(values[: len(flat) - whole])
    return target


def _disturb(pattern: torch.Tensor, draw: torch.Tensor) -> None:
    """Shrink each value by a factor of its own, and make those near zero large enough to show."""
    # Divided as a layer's weights are, so that an identity still keeps the size of a signal.
    noise = _near_zero(draw) / math.sqrt(pattern.shape[1:].numel())
    noise = noise.where(pattern == 0, noise.copysign(pattern))
    values = noise.where(pattern.abs() < _NEARLY_EQUAL, pattern * (0.5 + 0.45 * draw))
    # Rising values may be the edges of bins, which must stay in order.
    rises = pattern.dim() == 1 and bool((pattern.diff() > 0).all())
    pattern.copy_(values.sort().values if rises else values)
