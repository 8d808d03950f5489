"""A task's variants, without a harness."""

import pytest
import torch
from support import task

from kbharness.errors import UserError
from kbharness.formats.key import Form
from kbharness.problems.task import Task
from kbharness.problems.variants.gradients import Differentiated, Requests
from kbharness.problems.variants.shapes import varied_sizes


def built(source, **form):
    loaded = Task.load(source, Form(**form), shape_seed=1)
    return loaded, loaded.adapt(loaded.model_class(*loaded.get_init_inputs()))


def with_groups(body):
    return task("return x") + f"\ndef get_input_groups():\n{body}\n"


def test_a_precision_casts_floats_and_leaves_integers_and_float8():
    init = """
        self.fc, self.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.shift = torch.ones(4)
    """
    inputs = "torch.rand(2, 4), torch.arange(2), torch.ones(2).to(torch.float8_e4m3fn), 0.5"
    loaded, model = built(task("return x", inputs, init), precision="bf16")

    x, index, quantised, number = loaded.variants[0].get_inputs()
    assert (x.dtype, index.dtype) == (torch.bfloat16, torch.int64)
    assert (quantised.dtype, number) == (torch.float8_e4m3fn, 0.5)
    held = (model.fc.weight, model.norm.running_var, model.shift)
    assert {tensor.dtype for tensor in held} == {torch.bfloat16}
    assert model.norm.num_batches_tracked.dtype is torch.int64


def test_an_answers_own_scratch_space_is_not_cast():
    loaded, _ = built(task("return x"), precision="fp16")
    answer = torch.nn.Module()
    answer.partial_sums = torch.zeros(8)
    assert loaded.adapt(answer).partial_sums.dtype is torch.float32


@pytest.mark.parametrize(
    "body",
    [
        "    return [[torch.rand(n) + 1] for n in (300, 500, 700)]",
        # One tensor is shared, and another is filled through a view.
        "    w = torch.rand(700)\n    o = torch.ones(700)\n    o[:600] = torch.rand(600) + 1\n"
        "    return [[torch.rand(300) + 1], [w[:500] + 1], [o]]",
        "    s = [int(torch.rand(()) < 2) * n for n in (300, 500, 700)]\n"
        "    return [[torch.rand(n) + 1] for n in s]",
        "    return [lambda n=n: [torch.rand(n) + 1] for n in (300, 500, 700)]",
    ],
)
def test_every_group_is_drawn_anew_with_real_values(body):
    for variant, size in zip(Task.load(with_groups(body)).variants, (300, 500, 700), strict=True):
        [one], [other] = variant.get_inputs(), variant.get_inputs()
        assert one.shape == (size,) and not torch.equal(one, other)
        assert 1 <= one.min() <= one.max() <= 2 and 1.35 < one.mean() < 1.65


def test_drawing_one_group_draws_no_other():
    source = with_groups("    return [[torch.rand(n)] for n in (3, 5, 7)]")
    variant = Task.load(source).variants[2]
    torch.manual_seed(0)
    expected = torch.rand(7)
    torch.manual_seed(0)
    assert torch.equal(variant.get_inputs()[0], expected)


@pytest.mark.parametrize("seed", range(20))
def test_varied_sizes_are_awkward_and_within_their_ranges(seed):
    ranges = {"batch": range(1, 257), "width": range(500, 2001)}
    shapes = dict(varied_sizes(ranges, {"batch": 128, "width": 1000}, seed))

    assert all(sizes[name] in ranges[name] for sizes in shapes.values() for name in ranges)
    assert all(size % 2 == 1 for size in shapes["odd"].values())
    assert all(size % 4 == 2 for size in shapes["ragged"].values())
    assert shapes["smallest batch"]["batch"] == 1
    assert shapes["large"]["batch"] > 200 or shapes["large"]["width"] > 1590


def test_varied_sizes_reach_derived_names_and_never_the_answer():
    source = task("return x", "torch.rand(shape)") + (
        "rows, width = 8, 64\nshape = (rows, width)\n"
        "VARIED_SIZES = {'rows': range(1, 17), 'width': range(32, 129)}\n"
    )
    loaded, _ = built(source, shapes="varied")

    shapes = [variant.get_inputs()[0].shape for variant in loaded.variants]
    assert shapes[0] == (8, 64) and shapes[3][0] == 1 and len(set(shapes)) == 5
    assert f"width={shapes[1][1]}" in loaded.variants[1].name
    assert loaded.names["shape"] == (8, 64)
    assert len(Task.load(source, Form(shapes="varied")).variants) == 1


@torch.enable_grad()
def test_gradients_are_autograds_even_if_the_task_writes_its_input():
    source = task("return self.fc(x.relu_()), x.argmax()", init="self.fc = nn.Linear(257, 3)")
    loaded, model = built(source, backward=True)
    x = torch.randn(4, 257)

    with torch.no_grad():
        request = Requests(model, ()).for_layout([x])()
        found = model(x, request)

    leaf, layer = x.clone().requires_grad_(), model.model.fc
    cotangent, none = request["cotangents"]
    expected = torch.autograd.grad(layer(leaf.relu()), [leaf, layer.weight, layer.bias], cotangent)
    names = [f"gradient of {name}" for name in ("input 0", "fc.weight", "fc.bias")]
    assert none is None and list(found) == ["forward", *names] and loaded.form.backward
    assert all(map(torch.equal, (found[name] for name in names), expected))


def test_only_a_task_that_may_have_gradients_is_wrapped():
    assert not isinstance(
        built(task("return x", init="self.w = nn.Parameter(torch.ones(1))"))[1], Differentiated
    )
    assert isinstance(
        built(task("return x", "torch.rand(3, requires_grad=True)"))[1], Differentiated
    )


@pytest.mark.parametrize("field", [{"precision": "fp8"}, {"shapes": "all"}, {"backward": "no"}])
def test_an_unknown_form_is_refused(field):
    with pytest.raises(UserError):
        Form(**field)
