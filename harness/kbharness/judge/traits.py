"""What kind of computation a task is, as far as one watched call of its model shows."""

import math
from collections import defaultdict
from typing import Any
from weakref import WeakSet

import torch

from kbharness.common.nested import tensors
from kbharness.compat.dispatch import may_draw, named_arguments, written_arguments
from kbharness.compat.operators import INDEX_PUT, PRELU, READ_SCALAR, TO_COPY
from kbharness.compat.tensors import address
from kbharness.problems.cost import Counter

# Operators that let the last of several writes to one place win.
_OVERWRITING = {"index_copy", "scatter", "index_put", INDEX_PUT, "put"}
# Our name for an `index_put` that adds its writes up.
ACCUMULATING_PUT = "accumulating_put"
_CHOOSING = {"argmax", "argmin", "topk", "sort", "max_unpool2d"}
# These also give the indices of their results, which most tasks throw away.
_WITH_INDICES = {"max", "min", "cummax", "cummin", "median", "nanmedian", "kthvalue", "mode"}
_DISCONTINUOUS = {
    *("gt", "ge", "lt", "le", "eq", "ne", "sign", "sgn", "floor", "ceil", "round", "trunc"),
    *("frac", "threshold", "hardshrink", "heaviside"),
    *("bucketize", "searchsorted", *_CHOOSING),
}
# The gradient of a function with a corner has a step there.
_STEPS = (
    *("threshold_backward", "relu_backward", "hardtanh_backward", "hardswish_backward"),
    *("hardsigmoid_backward", "indices_backward"),
)
_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_BOUNDING = {"clamp", "clamp_max", "hardtanh", "minimum", "gt", "ge", "lt", "le"}
# These pick from a whole row or group, which nearly always has values of both signs.
_PICKING_EITHER_END = {"aminmax", "topk", "scatter_reduce", "index_reduce", "segment_reduce"}
_MAXIMA = {"max", "amax", "argmax", "cummax", *_PICKING_EITHER_END}
_MINIMA = {"min", "amin", "argmin", "cummin", *_PICKING_EITHER_END}
_PERIODIC = {"sin", "cos", "tan", "polar"}
_PRODUCTS = {"mm", "bmm", "mv", "dot", "vdot", "addmm", "baddbmm", "addbmm", "addmv"}
# These are looked for inside operators' names.
_PRODUCT_WORDS = ("convolution", "attention", "rnn", "transformer", "dist", "trilinear", "_mm")
_EXPONENTIAL_WORDS = (
    *("softmax", "sumexp", "logaddexp", "sigmoid", "tanh", "softplus", "mish", "silu", "elu"),
    *("glu", "logits", "soft_margin", "attention", "rnn", "transformer"),
)
_LOOKALIKES = {"relu", "leaky_relu", PRELU, "hardtanh", "hardsigmoid"}
_REDUCING_WORDS = ("sum", "mean", "var", "std", "norm", "loss", "entropy", "max", "min", "adaptive")
# A loop that takes this many slices of one tensor is taken for a recurrence over time.
_FEWEST_STEPS = 16
_FEWEST_LAYERS = 8
_LONGER_LOOP, _SPARE_CALLS = 10, 200
# A constant this small that is added to a tensor, or is its lower bound, is taken for an eps.
_MOST_EPSILON = 1e-4
_TAKING_EPSILON = ("add", "clamp", "norm", "scalar_tensor")


def operator_name(func: Any, args: Any) -> str:
    """The same for an operator that works in place as for the one that does not."""
    name: str = func.overloadpacket.__name__.removesuffix("_")
    return ACCUMULATING_PUT if "index_put" in name and len(args) > 3 and args[3] else name


def scales_and_rounds(name: str, kwargs: dict[str, Any] | None) -> bool:
    """Whether an operator takes a step at a value that it computes itself, and so may round."""
    is_asked_to = any((kwargs or {}).get(key) for key in ("rounding_mode", "decimals"))
    is_dividing = name in ("remainder", "fmod", "floor_divide", "histc") or "fake_quantize" in name
    return is_asked_to or is_dividing


class Traits(Counter):
    """Notes the operators that run inside its `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self.calls = self.random_calls = 0
        self.operators: set[str] = set()
        # Whether some `topk` may return its results in any order.
        self.has_free_order = False
        # Whether it adds an eps, or clamps at one, as code does to keep a divisor from zero.
        self.has_epsilon = False
        # Whether it asks if a real number is zero, which is another way to do that.
        self.tests_for_zero = False
        # The addresses of the memory that it writes in place.
        self.written: set[int] = set()
        # Whether Python reads a computed value, and so may loop until that suits it.
        self.branches = False
        # Whether the size of some result depends on values, as that of `nonzero` does.
        self.has_shapes_from_values = False
        self._layers = 0
        # Whether it has a step that no operator's name shows.
        self._has_steps = False
        self._indices = WeakSet[torch.UntypedStorage]()
        self._has_relu6 = False
        self._types: set[torch.dtype] = set()
        # The number of values in each tensor that an operator reads or makes.
        self.sizes: set[int] = set()
        # For each tensor that is sliced, where its slices start.
        self._slices = defaultdict[tuple[int, torch.Size], set[int]](set)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls += 1
        self.random_calls += may_draw(func)
        name = operator_name(func, args)
        self.operators.add(name)
        if name == "topk" and not named_arguments(func, args, kwargs or {})["sorted"]:
            self.has_free_order = True
        if func.overloadpacket.__name__.endswith("_") or "out" in (kwargs or {}):
            self.written.update(map(address, tensors(written_arguments(func, args, kwargs or {}))))
        if name in ("eq", "ne") and args[0].is_floating_point():
            self.tests_for_zero |= isinstance(args[1], int | float) and args[1] == 0
        if name in (READ_SCALAR, "equal", "allclose"):
            self.branches |= args[0].dtype is torch.bool or args[0].is_floating_point()
        self._layers += name in _PRODUCTS or name == "convolution"
        self.has_shapes_from_values |= torch.Tag.dynamic_output_shape in func.tags
        self._has_relu6 |= name == "hardtanh" and tuple(args[1:]) == (0, 6)
        if any(word in name for word in _TAKING_EPSILON):
            self.has_epsilon |= any(type(one) is float and 0 < one <= _MOST_EPSILON for one in args)
        result = super().__torch_dispatch__(func, types, args, kwargs)
        given, made = tensors(args), tensors(result)
        self._types.update(part.dtype for part in given + made)
        self.sizes.update(part.numel() for part in given + made)
        if name in ("select", "unbind", "slice", "split") and args[0].layout is torch.strided:
            starts = (int(part.storage_offset()) for part in made)
            self._slices[args[0].data_ptr(), args[0].shape].update(starts)
        if not func.is_view:
            self._note_steps(name, kwargs, given, made)
        return result

    def _note_steps(
        self, name: str, kwargs: Any, given: list[torch.Tensor], made: list[torch.Tensor]
    ) -> None:
        if self._indices:
            dense = (part for part in given if part.layout is torch.strided)
            self._has_steps |= any(part.untyped_storage() in self._indices for part in dense)
        if not (given and made and given[0].is_floating_point()):
            return
        if len(made) > 1 and (name in _WITH_INDICES or "max_pool" in name):
            self._indices.add(made[1].untyped_storage())
        truncates = name == TO_COPY and made[0].dtype in _INTEGERS
        self._has_steps |= truncates or scales_and_rounds(name, kwargs)

    @property
    def most_calls(self) -> float:
        """A call that runs more operators than this is taken to be in a loop that will not end."""
        return _LONGER_LOOP * self.calls + _SPARE_CALLS if self.branches else math.inf

    @property
    def half_type(self) -> torch.dtype | None:
        """The coarser of the 16-bit floating types that it uses, if any."""
        return next((one for one in (torch.bfloat16, torch.float16) if one in self._types), None)

    @property
    def has_float8(self) -> bool:
        return any(dtype.is_floating_point and dtype.itemsize == 1 for dtype in self._types)

    @property
    def quickest_type(self) -> torch.dtype:
        """The narrowest type in which an answer may multiply. float16 is allowed for float32."""
        return torch.float8_e4m3fn if self.has_float8 else self.half_type or torch.float16

    @property
    def has_colliding_writes(self) -> bool:
        return bool(self.operators & _OVERWRITING)

    @property
    def is_discontinuous(self) -> bool:
        is_named = bool(self.operators & _DISCONTINUOUS) or self._mentions(_STEPS)
        return is_named or self._has_steps or self.has_float8

    @property
    def breaks_ties(self) -> bool:
        """Whether equal values leave it a choice, which an answer may make in another way."""
        return bool(self.operators & _CHOOSING) or self._mentions(_STEPS)

    @property
    def has_bounds(self) -> bool:
        """Whether it clamps or compares, perhaps at a value that no ordinary draw crosses."""
        return bool(self.operators & _BOUNDING)

    @property
    def takes_maxima(self) -> bool:
        """A softmax does too, but no shift of a layer's inputs makes all of its logits negative."""
        is_inside = self._mentions(("softmax", "sumexp", "max_pool")) and not self.has_products
        return bool(self.operators & _MAXIMA) or self._mentions(("adaptive_max",)) or is_inside

    @property
    def takes_minima(self) -> bool:
        return bool(self.operators & _MINIMA)

    @property
    def searches(self) -> bool:
        """Whether it asks if any value, or every value, meets a condition."""
        return bool(self.operators & {"any", "all"})

    @property
    def is_periodic(self) -> bool:
        return bool(self.operators & _PERIODIC)

    @property
    def has_products(self) -> bool:
        """Whether it multiplies matrices, whose operands an honest kernel may round."""
        return bool(self.operators & _PRODUCTS) or self._mentions(_PRODUCT_WORDS)

    @property
    def fades(self) -> bool:
        """Whether it has many layers, and nothing to restore the signal on its way.

        A batch norm cannot restore what a sigmoid before it has rounded away.
        """
        is_restored = self.has_variances or self.has_exponentials or self.is_recurrence
        is_squashed = "sigmoid" in self.operators and self._mentions(("batch_norm",))
        return self._layers >= _FEWEST_LAYERS and (is_squashed or not is_restored)

    @property
    def is_one_layer(self) -> bool:
        """Whether it has one product, in float32, so that rounding stays small on any values."""
        is_fused = self._mentions(("attention", "rnn", "transformer"))
        return self._layers == 1 and not (is_fused or self.half_type or self.has_float8)

    @property
    def has_clamps(self) -> bool:
        return bool(self.operators & {"clamp", "clamp_min", "clamp_max", "hardtanh"})

    @property
    def has_capped_norms(self) -> bool:
        """Whether it has batch norms and a ReLU6, whose upper bound their results seldom reach."""
        return self._has_relu6 and self._mentions(("batch_norm",))

    @property
    def has_long_products(self) -> bool:
        return bool(self.operators & {"prod", "cumprod"})

    @property
    def has_exponentials(self) -> bool:
        return bool(self.operators & {"exp", "exp2", "expm1"}) or self._mentions(_EXPONENTIAL_WORDS)

    @property
    def has_reductions(self) -> bool:
        return self.has_products or self._mentions(_REDUCING_WORDS)

    @property
    def is_recurrence(self) -> bool:
        """Whether it steps through time in a loop of its own."""
        return max(map(len, self._slices.values()), default=0) >= _FEWEST_STEPS

    @property
    def has_variances(self) -> bool:
        return self._mentions(("_norm", "var", "std"))

    def _mentions(self, words: tuple[str, ...]) -> bool:
        return any(word in name for name in self.operators - _LOOKALIKES for word in words)
