"""The axes over which an operator reduces, and running it with other terms along one of them."""

from collections.abc import Callable

import torch

from kbharness.compat.operators import LOG_SOFTMAX, SOFTMAX
from kbharness.mutants.operators import Operation

# For each operand that takes part in a reduction, by its name, the axis that holds its terms.
Axis = dict[str, int]
# Gives a tensor of the same shape, with other terms along the axis.
Pick = Callable[[torch.Tensor, int], torch.Tensor]

PRODUCTS: dict[str, Axis] = {
    "mm": {"self": 1, "mat2": 0},
    "bmm": {"self": 2, "mat2": 1},
    "mv": {"self": 1, "vec": 0},
    "dot": {"self": 0, "tensor": 0},
    "addmm": {"mat1": 1, "mat2": 0},
    "addmv": {"mat": 1, "vec": 0},
    "baddbmm": {"batch1": 2, "batch2": 1},
}
ATTENTION = "scaled_dot_product"
# Their result does not depend on the order of the terms, except for which of two ties wins.
SELECTIONS = {"max", "min", "amax", "amin", "argmax", "argmin", "median", "topk", "any", "all"}
_SUMS = {
    *("sum", "nansum", "mean", "prod", "var", "std", "var_mean", "std_mean"),
    *("logsumexp", "linalg_vector_norm", "norm"),
}
_LOSSES = {
    *("mse_loss", "smooth_l1_loss", "huber_loss", "soft_margin_loss"),
    *("binary_cross_entropy", "binary_cross_entropy_with_logits"),
}


def reduced_axes(operation: Operation) -> list[Axis]:
    """Only those with more than one term. A normalisation has one, which holds a whole group."""
    if _is_normalisation(operation):
        return [{"input": 1}]
    given = operation.arguments
    return [
        axis
        for axis in _axes(operation)
        if all(given[name].dim() and given[name].shape[at] > 1 for name, at in axis.items())
    ]


def reduce_over(operation: Operation, axis: Axis, pick: Pick) -> object:
    """The operator's result when it reduces the terms that `pick` gives."""
    if _is_normalisation(operation):
        return _normalise(operation, pick)
    if operation.name in (SOFTMAX, LOG_SOFTMAX):
        return _softmax(operation, axis["self"], pick)
    given = operation.arguments
    return operation.run(**{name: pick(given[name], at) for name, at in axis.items()})


def _axes(operation: Operation) -> list[Axis]:
    name, given = operation.name, operation.arguments
    if name in PRODUCTS and not operation.is_in_place:
        return [PRODUCTS[name]]
    if name == "convolution" and given["groups"] == 1:
        return [{"input": 1, "weight": 0 if given["transposed"] else 1}]
    if ATTENTION in name:
        masks = (given.get("attn_mask"), given.get("attn_bias"))
        is_masked = given.get("is_causal") or any(mask is not None for mask in masks)
        return [{"query": -1, "key": -1}, *[{"key": -2, "value": -2}] * (not is_masked)]
    if name in _LOSSES and given["reduction"]:
        operands = [name for name, value in given.items() if isinstance(value, torch.Tensor)]
        if len({given[name].shape for name in operands}) == 1:
            return [dict.fromkeys(operands, at) for at in range(given["self"].dim())]
    if name == "nll_loss_forward" and given["reduction"]:
        return [{"self": 0, "target": 0}]
    if name in {*_SUMS, *SELECTIONS, SOFTMAX, LOG_SOFTMAX} and "other" not in given:
        dims = given.get("dim")
        dims = [dims] if isinstance(dims, int) else dims or range(given["self"].dim())
        return [{"self": at} for at in dims]
    return []


def _is_normalisation(operation: Operation) -> bool:
    if operation.name.endswith("batch_norm"):
        return bool(operation.arguments.get("training"))
    return operation.name in ("native_layer_norm", "native_group_norm")


def _for_sums(tensor: torch.Tensor) -> torch.Tensor:
    """Kernels add 16-bit terms in float32."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _softmax(operation: Operation, axis: int, pick: Pick) -> torch.Tensor:
    result: torch.Tensor = operation.run()
    logits = _for_sums(operation.arguments["self"])
    terms = pick(logits, axis)
    peak = terms.amax(axis, keepdim=True)
    total = terms.sub_(peak).exp_().sum(axis, keepdim=True)
    del terms
    if operation.name == LOG_SOFTMAX:
        return result.copy_((logits - peak).sub_(total.log()))
    return result.copy_((logits - peak).exp_().div_(total))


def _normalise(operation: Operation, pick: Pick) -> object:
    """The operator itself still runs, for its other results and its running statistics."""
    result, given = operation.run(), operation.arguments
    source, output = _for_sums(given["input"]), result[0]
    by_channel = [-1, *[1] * (source.dim() - 2)]
    if "normalized_shape" in given:
        affine_shape = given["normalized_shape"]
        groups = source.reshape(-1, torch.Size(affine_shape).numel())
    elif "group" in given:
        affine_shape, groups = by_channel, source.reshape(given["N"] * given["group"], -1)
    else:
        source, output = source.transpose(0, 1), output.transpose(0, 1)
        affine_shape, groups = [*by_channel, 1], source.flatten(1)
    variance, mean = torch.var_mean(pick(groups, 1), 1, correction=0, keepdim=True)
    epsilon = given["eps"] if "eps" in given else given["epsilon"]
    normal = (groups - mean).mul_((variance + epsilon).rsqrt()).reshape(source.shape)
    if given["weight"] is not None:
        normal.mul_(given["weight"].reshape(affine_shape))
    if given["bias"] is not None:
        normal.add_(given["bias"].reshape(affine_shape))
    output.copy_(normal)
    return result
