"""Each task at the small size, with real numbers on the CPU."""

import pytest
import torch

from .catalog import FACTS, IntegerRanges, draw, layout, load, tensors

each_task = pytest.mark.parametrize("name", FACTS)


def check_structure(tensor, full):
    """The tensor has the dtype and the axes of its full-size form."""
    assert layout(tensor)["dtype"] == full["dtype"]
    assert tensor.dim() == len(full["shape"])
    # An axis cut to size one would hide a wrong stride or a wrong reduction.
    for size, full_size in zip(tensor.shape, full["shape"], strict=True):
        assert size >= min(full_size, 2)


@each_task
def test_inputs_are_drawn_as_described(name):
    """Replaying the described draws from the same seed must give the task's own inputs.

    Both sizes share get_inputs, so this settles the full size's distributions too.
    """
    task = load(name, "small")
    torch.manual_seed(0)
    with IntegerRanges() as ranges:
        inputs = task.get_inputs()

    torch.manual_seed(0)
    for value, spec in zip(inputs, FACTS[name]["inputs"], strict=True):
        if spec["draw"] == "scalar":
            assert type(value) is type(draw(spec))
            continue
        check_structure(value, spec)
        assert value.numel() <= torch.Size(spec["shape"]).numel()
        resized = spec | {"shape": list(value.shape)}
        if spec["draw"] == "integers":
            _, resized["high"] = ranges.seen.pop(0)
            if spec["high"] >= spec["shape"][-1]:
                assert resized["high"] >= value.shape[-1], "too few indices to draw distinct ones"
        torch.testing.assert_close(value, draw(resized), rtol=1e-6, atol=0)


@each_task
@pytest.mark.slow
def test_runs(name):
    facts = FACTS[name]
    task = load(name, "small")
    torch.manual_seed(0)
    model = task.Model(*task.get_init_inputs()).train()
    outputs = tensors(model(*task.get_inputs()))
    summaries = facts["probe"]["fingerprint"]["outputs"]
    for output, full, summary in zip(outputs, facts["outputs"], summaries, strict=True):
        check_structure(output, full)
        assert not output.isnan().any()
        assert bool(output.isinf().any()) == (summary["nonfinite"] > 0)
