"""The Python that draws an input whose origin is `random`, with its suite's distribution."""

import re

from kbharness.problems.suites.definition import Argument

_NORMAL = "torch.randn({size}, dtype={dtype})"
_PROBABILITIES = "torch.randn({size}).softmax(-1).to({dtype})"
_ANGLES = "torch.randn({size}).clamp(-torch.pi, torch.pi)"
_BINARY = "torch.randint(0, 2, {size}).to({dtype})"
_UNIFORM = "torch.empty({size}, dtype={dtype}).uniform_"
_CAUSAL = "torch.full({size}, torch.finfo({dtype}).min, dtype={dtype}).triu(1)"
_BINARY_WORDS = ("binary", "{0, 1}", "0 or 1", "1.0 for valid", "0.0 for masked")
_NORM = r"(norm_|.*(_norm|layernorm)_|.*norm\d*_)"
# SOL-ExecBench chooses a floating input's distribution by its name. The first match wins.
_BY_NAME = {
    _NORM + "weight": "torch.ones({size}, dtype={dtype})",
    _NORM + "bias": "torch.zeros({size}, dtype={dtype})",
    "(x|text|aspect_ratio|drop|attention)_mask": _BINARY,
    "cos|cos_cached|rope_cos": _ANGLES + ".cos().to({dtype})",
    "sin|sin_cached|rope_sin": _ANGLES + ".sin().to({dtype})",
    r"(.*_)?(rstd|std|var)\d*|(.*_)?variance|variance\d+": _NORMAL + ".abs() + 0.1",
    "A_cumsum": _UNIFORM + "(-0.1, 0).cumsum(-1)",
    "A_log": _UNIFORM + "(-5, -1)",
    "A": _UNIFORM + "(-1, -0.001)",
    "g": _UNIFORM + "(-5, 0)",
    "(attn|attention|routing)_weights": _PROBABILITIES,
}
_MATRIX = re.compile(r"(weight|.*_(weights?|projs?|weight_matrix))\d*")


def random_input(name: str, argument: Argument, by_name: bool, is_sampling: bool) -> str:
    """`by_name` is for SOL-ExecBench. flashinfer-bench draws every floating input alike."""
    template = _by_type(argument)
    if template == _NORMAL and argument.shape is not None:
        if is_sampling and name == "probs":
            template = _PROBABILITIES
        elif by_name:
            template = _by_role(name, argument)
    drawn = template.format(size=argument.size, dtype=argument.torch_dtype)
    return drawn if argument.shape is not None else f"{drawn}.item()"


def _by_type(argument: Argument) -> str:
    if argument.dtype.startswith("float8"):
        return "torch.randn({size}).clamp(-2, 2).to({dtype})"
    if argument.dtype.startswith("float4"):
        # Two values share a byte.
        return "torch.randint(0, 256, {size}).byte()[..., ::2].contiguous().view({dtype})"
    if "float" in argument.dtype:
        return _NORMAL
    bounds = {"bool": "0, 2", "int8": "-128, 128", "uint8": "0, 256"}
    return f"torch.randint({bounds.get(argument.dtype, '-1024, 1024')}, {{size}}, dtype={{dtype}})"


def _by_role(name: str, argument: Argument) -> str:
    shape, words = argument.shape or [], (argument.description or "").lower()
    is_causal = name in ("attention_mask", "causal_mask")
    is_causal |= "attention mask" in words and "causal" in words
    if is_causal and len(shape) > 1 and shape[-1] == shape[-2]:
        return _CAUSAL
    if name.endswith("_mask") and any(word in words for word in _BINARY_WORDS):
        return _BINARY
    for pattern, template in _BY_NAME.items():
        if re.fullmatch(pattern, name):
            return template
    if "softmax" in words and "output" in words:
        return _PROBABILITIES
    if len(shape) > 1 and _MATRIX.fullmatch(name):
        return f"{_NORMAL} / {shape[-1]} ** 0.5"
    return _NORMAL
