"""The measured facts in data/, and what the tests need to compare a task with them."""

import json
import math
from pathlib import Path
from types import ModuleType

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from kbharness.problems.readers import builtin_tasks

FACTS = {
    entry["name"]: entry | {"category": path.stem}
    for path in sorted((Path(__file__).parent / "data").glob("*.jsonl"))
    for entry in map(json.loads, path.read_text(encoding="utf-8").splitlines())
}


def load(name, size):
    """Run a task's source, as rendered for a size, in a fresh module."""
    task = builtin_tasks()[name]
    module = ModuleType(name)
    exec(compile(task.source(size), task.path, "exec"), vars(module))
    return module


def encode(value):
    """Turn a Python value into the data's JSON, which keeps tuples apart from lists."""
    if isinstance(value, tuple):
        return {"tuple": [encode(item) for item in value]}
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, type):
        return {"object": value.__name__}
    return value


def decode(value):
    if isinstance(value, dict):
        return tuple(decode(value["tuple"])) if "tuple" in value else float(value["float"])
    return [decode(item) for item in value] if isinstance(value, list) else value


def leaves(value):
    """The items of arbitrarily nested tuples and lists."""
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def tensors(value):
    return [leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def layout(tensor):
    return {"shape": list(tensor.shape), "dtype": str(tensor.dtype).removeprefix("torch.")}


def _add_identity_grid(offsets):
    size = [1, 1, *offsets.shape[1:3]]
    return offsets + F.affine_grid(torch.eye(2, 3)[None], size, align_corners=False)


_STRUCTURES = {
    "triu": torch.triu,
    "tril": torch.tril,
    "symmetric": lambda x: (x + x.mT) / 2,
    "softmax": lambda x: x.softmax(-1),
    "add_identity_grid": _add_identity_grid,
}


def draw(spec):
    """Make one input from its description, with the global generator."""
    match spec["draw"]:
        case "scalar":
            return decode(spec["value"])
        case "uniform":
            x = torch.rand(spec["shape"]) * (spec["high"] - spec["low"]) + spec["low"]
        case "integers":
            x = torch.randint(spec["low"], spec["high"], spec["shape"])
        case "distinct_integers":
            *rows, length = spec["shape"]
            x = torch.rand(*rows, spec["high"]).argsort()[..., :length].contiguous()
        case "constant":
            x = torch.tensor(spec["value"]).expand(spec["shape"]).clone()
        case unknown:
            raise ValueError(f"unknown draw {unknown!r}")
    x = x.to(getattr(torch, spec["dtype"]))
    if "times" in spec:
        x = x * spec["times"] + spec["plus"]
    if spec.get("random_scale"):
        x = x * torch.rand(())
    return _STRUCTURES[spec["then"]](x) if "then" in spec else x


class IntegerRanges(TorchFunctionMode):
    """Records the (low, high) of each call of torch.randint."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.randint:
            bounds = [arg for arg in args if isinstance(arg, int)]
            self.seen.append((0, *bounds)[-2:])
        return func(*args, **(kwargs or {}))
