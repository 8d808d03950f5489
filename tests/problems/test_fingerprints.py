"""Each task computes what was measured: seeded weights and outputs on a tiny case."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from .catalog import FACTS, decode, draw, layout, load, tensors

WEIGHT_SEED, INPUT_SEED, FORWARD_SEED = 0, 1, 2
SAMPLES = 8
GOLDEN = (math.sqrt(5) - 1) / 2


class PortableDropout(TorchFunctionMode):
    """Draws dropout masks with torch.rand, whose stream does not depend on the CPU."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is F.dropout and kwargs["training"] and 0 < kwargs["p"] < 1:
            return args[0] * (torch.rand(args[0].shape) >= kwargs["p"]) / (1 - kwargs["p"])
        return func(*args, **kwargs)


def check_weights(model, expected):
    assert sum(p.numel() for p in model.parameters()) == expected["count"]
    total = total_abs = 0.0
    for parameter in model.parameters():
        for chunk in parameter.flatten().split(2**18):
            values = chunk.double()
            total += values.sum().item()
            total_abs += values.abs().sum().item()
    slack = 1e-6 * math.sqrt(expected["sum_abs"]) + 1e-7 * expected["sum_abs"]
    assert total == pytest.approx(expected["sum"], abs=slack)
    assert total_abs == pytest.approx(expected["sum_abs"], abs=slack)


def check_output(output, expected, tolerance):
    assert layout(output) == {"shape": expected["shape"], "dtype": expected["dtype"]}
    flat = output.flatten().double()
    finite = flat.isfinite()
    assert int((~finite).sum()) == expected["nonfinite"]
    flat = flat.where(finite, 0.0)
    n = flat.numel()
    # Projecting on a fixed wave exposes a reordering, which the moments would not.
    wave = torch.arange(n, dtype=torch.float64).square().mul(GOLDEN).frac() - 0.5
    rows = [
        ("mean", flat.mean(), expected["mean"]),
        ("mean_abs", flat.abs().mean(), expected["mean_abs"]),
        ("std", flat.std(correction=0), expected["std"]),
        ("projection", (flat - flat.mean()) @ wave / math.sqrt(n), expected["projection"]),
    ]
    for k in range(SAMPLES):
        rows.append((f"sample {k}", flat[int(k * GOLDEN % 1 * n)], expected["samples"][k]))
    for label, got, want in rows:
        assert got.item() == pytest.approx(want, abs=tolerance + 1e-5 * abs(want)), label


@pytest.mark.parametrize("name", FACTS)
def test_fingerprint(name):
    probe = FACTS[name]["probe"]
    expected = probe["fingerprint"]
    task = load(name, "full")

    torch.manual_seed(WEIGHT_SEED)
    model = task.Model(*decode(probe["init"])).train()
    next_random = int(torch.randint(2**24, ()))
    assert next_random == expected["weights"]["next_random"], "a draw is missing or extra"
    check_weights(model, expected["weights"])

    torch.manual_seed(INPUT_SEED)
    inputs = [draw(spec) for spec in probe["inputs"]]
    torch.manual_seed(FORWARD_SEED)
    with PortableDropout():
        outputs = tensors(model(*inputs))
    for output, summary in zip(outputs, expected["outputs"], strict=True):
        check_output(output, summary, expected["tolerance"])
