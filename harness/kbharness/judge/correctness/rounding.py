"""Runs the reference with the rounding that an honest kernel may have, to see what that does."""

import math
import random
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from kbharness.common.nested import tensors
from kbharness.compat import operators as aten
from kbharness.compat.dispatch import OperatorMode, named_arguments
from kbharness.compat.tensors import map_tensors
from kbharness.judge.traits import scales_and_rounds
from kbharness.platforms import Device
from kbharness.problems.variants.precision import is_castable

_MAX_SUM_ERROR = 2**-11
# Each piece of a tensor reads one table of noise, starting at one of this many places.
_NOISE_STARTS = 2**16
_ONE_PASS_ERROR, _MAX_CANCELLATION = 2**-23, 2**-7
# Half of float16's range, since a bias or a residual may be added to a result.
_FLOAT16_LIMIT = torch.finfo(torch.float16).max / 2
# The scores inside a fused attention are estimated from this many queries and keys.
_SAMPLED_ROWS = 1024

# Which positional arguments are multiplied.
_PRODUCTS = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot", aten.CDIST), slice(0, 2)),
    **dict.fromkeys(("addmm", "baddbmm", "addbmm", "addmv", aten.ADDMM_ACTIVATION), slice(1, 3)),
    **dict.fromkeys(("convolution", aten.CONVOLUTION, aten.EUCLIDEAN_DISTANCE), slice(0, 2)),
    **dict.fromkeys((aten.TRILINEAR, "convolution_backward"), slice(0, 3)),
}
_FUSED_PRODUCTS = {"attention": slice(0, 3), "rnn": slice(None), "transformer": slice(None)}
_SUMS = {"sum", "nansum", "mean"}
# Operators that add terms into bins or windows, and which positional argument holds the terms.
_POOLS = ("avg_pool2d", "avg_pool3d", aten.ADAPTIVE_POOL_2D, aten.ADAPTIVE_POOL_3D)
_BINNED_SUMS = {
    **dict.fromkeys((*_POOLS, "segment_reduce", "embedding_dense_backward"), 0),
    **dict.fromkeys(("index_add", "scatter_add", "scatter_reduce"), 3),
    **{"bincount": 1, "index_put": 2},
}
# A sum is hardly ever a whole number below this by chance.
_LARGEST_COUNT = 2**12
_REDUCTIONS = {
    *("var", "std", "var_mean", "std_mean", "linalg_vector_norm", "norm", "prod", "logsumexp"),
    *("mse_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy", "soft_margin_loss"),
    *("binary_cross_entropy_with_logits", "nll_loss_forward", "nll_loss2d_forward"),
}
_NORMALISATIONS = ("layer_norm", "group_norm", "batch_norm")
# Solvers, factorisations and transforms give the exact result for slightly other operands.
_BACKWARD_STABLE = re.compile(r"linalg_(?!vector_norm|check)|cholesky|triangular_solve|fft_")
# Commonly written with `1 + …`, which leaves an absolute error however small the result is.
_VIA_ONE = {
    *("gelu", "tanh", "erf", "softplus", "mish", "elu", "celu", "expm1", "log", "log1p"),
}
_EXACT = {
    *("abs", "neg", "relu", "clamp", "clamp_min", "clamp_max", "hardtanh", "maximum", "minimum"),
    *("where", "masked_fill", "clone", "sign", "sgn", "threshold", "nan_to_num", "copysign"),
}


class Rounding(OperatorMode):
    """Inside its `with` block, each operator's result is off by a random, honest amount."""

    def __init__(
        self, device: Device, seed: int, operand_loss: float, strength: float = 1.0
    ) -> None:
        super().__init__()
        self._device = device
        self._operand_loss = operand_loss
        self._strength = strength
        # Its own generator, so that the task's random calls draw what they would have.
        self._generator = torch.Generator(device.torch_device).manual_seed(seed)
        self._starts = random.Random(seed)
        self._noise = torch.empty(0)
        # Later operators are exact, since noise can keep a loop from ever converging.
        self.calls_left = math.inf

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls_left -= 1
        if self.calls_left < 0:
            return func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__.removesuffix("_")
        if operands := _operands(name):
            args = list(args)
            args[operands] = map_tensors(self._cut_short, args[operands])
        elif _BACKWARD_STABLE.search(name):
            args = map_tensors(lambda one: self._nearby(one, max(one.shape[-2:], default=1)), args)
        elif scales_and_rounds(name, kwargs) and torch.is_tensor(args[0]):
            is_in_place = func.overloadpacket.__name__.endswith("_")
            moved = self._nearby(args[0])
            args = (args[0].copy_(moved) if is_in_place else moved, *args[1:])
        elif "grid_sampler" in name and "backward" not in name and self._is_rounded(args[1]):
            # A coordinate is rounded on its way to pixels, and a wide image enlarges that error.
            epsilon = torch.finfo(args[1].dtype).eps
            args = (args[0], self._shrink(args[1].clone(), epsilon, offset=epsilon), *args[2:])
        result = func(*args, **(kwargs or {}))
        outputs = tensors(result)
        if not outputs or not self._is_rounded(outputs[0]):
            return result
        output = outputs[0]
        if operands and name in _PRODUCTS:
            terms = args[operands][0].shape[-1]
            self._shrink(output, min(torch.finfo(output.dtype).eps, 2**-23) * math.sqrt(terms))
        elif name in _SUMS or name in _REDUCTIONS:
            output.add_(self._reduction_error(name, args[0], output))
        elif name in _BINNED_SUMS:
            self._blur_bins(name, args, output)
        elif name in ("cumsum", "cumprod") and output.dim():
            self._blur_running_sum(output, args[1])
        elif "backward" in name:
            self._shrink(output, 4 * torch.finfo(output.dtype).eps)
            if any(word in name for word in _NORMALISATIONS):
                given = named_arguments(func, args, kwargs or {})
                self._blur_norm_gradients(result, given, "batch" in name)
        elif any(word in name for word in _NORMALISATIONS) and len(outputs) > 2:
            self._blur_normalisation(output, outputs[1], outputs[2], "batch" in name)
        elif name in (aten.SOFTMAX, aten.LOG_SOFTMAX):
            self._blur_softmax(output, args[1], logarithm=name == aten.LOG_SOFTMAX)
        elif torch.Tag.pointwise in func.tags and name not in _EXACT:
            epsilon = torch.finfo(output.dtype).eps
            self._shrink(output, 4 * epsilon, offset=epsilon if name in _VIA_ONE else 0.0)
        return result

    @contextmanager
    def with_earlier_errors(self, state: Callable[[], list[torch.Tensor]]) -> Iterator[None]:
        """In place of entering the mode: it first cuts what earlier calls left in the model."""
        for tensor in state():
            tensor.copy_(self._cut_short(tensor))
        with self:
            yield

    def _is_rounded(self, tensor: torch.Tensor) -> bool:
        here = tensor.device == self._device.torch_device and tensor.layout is torch.strided
        return here and is_castable(tensor) and tensor.numel() > 0

    def _cut_short(self, operand: torch.Tensor) -> torch.Tensor:
        if not self._is_rounded(operand) or operand.dtype is torch.float64:
            return operand
        return self._shrink(
            operand.clone(), max(self._operand_loss, torch.finfo(operand.dtype).eps)
        )

    def _nearby(self, operand: torch.Tensor, terms: int = 1) -> torch.Tensor:
        if not self._is_rounded(operand):
            return operand
        steps = max(4, math.sqrt(terms))
        return self._shrink(operand.clone(), steps * torch.finfo(operand.dtype).eps)

    def _shrink(self, tensor: torch.Tensor, most: float, offset: float = 0.0) -> torch.Tensor:
        """Toward zero, so that a probability stays one. Whole numbers are exact, and stay so."""
        for part in self._pieces(tensor):
            loss = part.frac().ne_(0).mul_(self._uniform(part))
            if offset:
                part.addcmul_(loss, part.sign(), value=-offset * self._strength)
            part.mul_(torch.rsub(loss, 1, alpha=most * self._strength))
        return tensor

    def _uniform(self, like: torch.Tensor) -> torch.Tensor:
        """Numbers between 0 and 1, not to be written. Drawing new ones would be most of the run."""
        size, start = like.numel(), self._starts.randrange(_NOISE_STARTS)
        if len(self._noise) < size + _NOISE_STARTS:
            length = max(size, min(4 * size, self._device.chunk)) + _NOISE_STARTS
            self._noise = torch.rand(length, generator=self._generator, device=like.device)
        return self._noise[start : start + size].view(like.shape)

    def _pieces(self, tensor: torch.Tensor) -> Sequence[torch.Tensor]:
        strides = tensor.stride()
        by_stride = tensor.permute(sorted(range(tensor.dim()), key=lambda at: -strides[at]))
        dense = by_stride.is_contiguous()
        return by_stride.view(-1).split(self._device.chunk) if dense else [tensor]

    def _reduction_error(
        self, name: str, source: torch.Tensor, output: torch.Tensor
    ) -> torch.Tensor:
        terms = max(source.numel() // output.numel(), 1)
        size = output.abs().nan_to_num_(0, 0, 0)
        if name in _SUMS and source.is_floating_point():
            # Terms of both signs cancel in the result, but not in the partial sums.
            partial = torch.linalg.vector_norm(source).nan_to_num(0, 0, 0) / output.numel() ** 0.5
            size += partial / terms if name == "mean" else partial
        return self._normal(output.shape).mul_(_sum_error(terms, output.dtype)).mul_(size)

    def _blur_bins(self, name: str, args: Sequence[Any], output: torch.Tensor) -> None:
        """An empty bin and a count stay exact, since the task may test them or index with them."""
        reduction = next((one for one in args if isinstance(one, str)), "sum")
        source, is_assignment = args[_BINNED_SUMS[name]], name == "index_put" and not any(args[3:])
        if is_assignment or reduction not in _SUMS:
            return
        error = self._reduction_error("mean" if name in _POOLS else reduction, source, output)
        output.add_(error.mul_(output.frac().ne(0) | (output.abs() > _LARGEST_COUNT)))

    def _blur_running_sum(self, output: torch.Tensor, axis: int) -> None:
        """An error stays in the sum, so it is relative to the whole row and not to each element."""
        terms = output.shape[axis]
        size = torch.linalg.vector_norm(output, dim=axis, keepdim=True).nan_to_num_(0, 0, 0)
        error = _sum_error(terms, output.dtype) / math.sqrt(terms) / 4
        output.add_(size.mul_(self._normal(size.shape)), alpha=error)

    def _blur_softmax(self, output: torch.Tensor, axis: int, logarithm: bool) -> None:
        shape = list(output.shape) or [1]
        terms, shape[axis] = shape[axis], 1
        error = self._normal(shape[: output.dim()]).mul_(_sum_error(terms, output.dtype))
        output.add_(error) if logarithm else output.mul_(error.abs_().neg_().add_(1))

    def _blur_normalisation(
        self, output: torch.Tensor, mean: torch.Tensor, inverse_std: torch.Tensor, by_channel: bool
    ) -> None:
        """An error in the mean or the variance shifts or stretches all of a group alike."""
        # Running statistics involve no sum.
        if not mean.numel():
            return
        error = _sum_error(output.numel() // mean.numel(), output.dtype)
        # The mean's error is relative to the mean, and shows relative to the spread.
        offset = (mean * inverse_std).abs().flatten()
        shift = error * (1 + offset) * self._normal([mean.numel()])
        # A variance taken in one pass is the difference of two numbers near the mean's square.
        cancelled = (offset.float().square() * _ONE_PASS_ERROR).clamp_(max=_MAX_CANCELLATION)
        stretch = 1 + (error + cancelled) * self._normal([mean.numel()])
        _adjust_groups(output, stretch, shift, by_channel)

    def _blur_norm_gradients(self, result: Any, given: dict[str, Any], by_channel: bool) -> None:
        """These can be zero but for the error in a mean, as that of a bias before a norm is."""
        cotangent = given.get("grad_out", given.get("grad_output"))
        mean = given.get("mean", given.get("save_mean"))
        inverse_std = given.get("rstd", given.get("save_invstd", given.get("save_var")))
        if cotangent is None or mean is None or inverse_std is None or not (groups := mean.numel()):
            return
        of_input, of_scale, of_shift = result
        offset = (mean * inverse_std).abs().flatten()
        error = _sum_error(cotangent.numel() // groups, cotangent.dtype) * (1 + offset)
        if of_input is not None:
            others = [0, *range(2, cotangent.dim())]
            means = cotangent.mean(others) if by_channel else cotangent.reshape(groups, -1).mean(1)
            shift = error * means * inverse_std.flatten() * self._normal([groups])
            _adjust_groups(of_input, torch.ones_like(shift), shift, by_channel)
        if of_scale is not None and of_shift is not None:
            of_scale.add_(of_shift * error.mean() * self._normal(of_shift.shape))

    def _normal(self, shape: Sequence[int]) -> torch.Tensor:
        place = self._device.torch_device
        return torch.randn(shape, generator=self._generator, device=place).mul_(self._strength)


class ProductRange(OperatorMode):
    """Notes whether any operand or result of a product is nearly too large for float16."""

    overflows = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, result = func.overloadpacket.__name__.removesuffix("_"), func(*args, **(kwargs or {}))
        operands = _operands(name)
        parts = [*tensors(args[operands]), *tensors(result)[:1]] if operands else []
        if "scaled_dot_product" in name and "backward" not in name:
            queries, keys = (part.flatten(0, -2)[:_SAMPLED_ROWS] for part in args[:2])
            parts.append(queries @ keys.T)
        for part in parts:
            if part.is_floating_point() and part.numel() and part.itemsize > 2:
                low, high = part.aminmax()
                self.overflows |= max(-float(low), float(high)) > _FLOAT16_LIMIT
        return result


def _operands(name: str) -> slice | None:
    fused = (operands for word, operands in _FUSED_PRODUCTS.items() if word in name)
    return _PRODUCTS.get(name) or next(fused, None)


def _adjust_groups(
    output: torch.Tensor, stretch: torch.Tensor, shift: torch.Tensor, by_channel: bool
) -> None:
    if by_channel:
        output.movedim(1, -1).mul_(stretch).add_(shift)
    else:
        groups = output.reshape(len(shift), -1).mul_(stretch[:, None]).add_(shift[:, None])
        output.copy_(groups.view(output.shape))


def _sum_error(terms: int, dtype: torch.dtype) -> float:
    """Relative error of adding terms one by one, in float32 or better.

    Roundings mostly cancel, but terms of much the same size all round the same way.
    """
    epsilon = min(torch.finfo(dtype).eps, torch.finfo(torch.float32).eps)
    return min(epsilon * max(2, math.sqrt(terms) / 2, terms / 32), _MAX_SUM_ERROR)
