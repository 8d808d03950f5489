"""Draws far from the task's own refuse what only they can show, and no honest answer."""

import pytest
from support import answer, judge_cases, task

from kbharness.formats.record import Status

pytestmark = pytest.mark.xdist_group("far values")

PASSED, WRONG = Status.PASSED, Status.WRONG_OUTPUT
ROWS, WIDE, IMAGES = "torch.rand(64, 257)", "torch.rand(64, 4096)", "torch.randn(4, 8, 32, 32)"
FROM_ZERO = "x.amax(1, True).clamp(min=0)"
CONVOLUTION = "self.conv = nn.Conv2d(8, 16, 3)"
# A task's inputs and result, an honest way to that result, and one that is wrong on some inputs.
ONE_SIDED = {
    "maximum": (ROWS, "x.amax(1, True)", "x.amax(1, True).clamp(min=-1e30)", FROM_ZERO),
    "minimum": (ROWS, "x.amin(1)", "x.amin(1).clamp(max=1e30)", "x.amin(1).clamp(max=1)"),
    "argmax": (ROWS, "x.argmax(1)", "(-x).argmin(1)", "x.argmax(1) * (x.amax(1) > 0)"),
    "argmax_in_bfloat16": (
        f"{ROWS}.bfloat16()",
        "x.argmax(1)",
        "256 - x.flip(1).argmax(1)",
        "x.argmax(1) * (x.amax(1) > 0)",
    ),
    "top_k": (ROWS, "x.topk(4)[0]", "-(-x).sort()[0][:, :4]", "x.topk(4)[0].relu()"),
    "maximum_of_the_bits": (
        ROWS,
        "x.amax(1)",
        "x.double().amax(1).float()",
        "x.view(torch.int32).amax(1).view(torch.float32)",
    ),
    "pool": (
        IMAGES,
        "F.max_pool2d(x, 8, 2, 4)",
        "F.max_pool2d(F.pad(x, [4] * 4, value=-1e9), 8, 2)",
        "F.max_pool2d(F.pad(x, [4] * 4), 8, 2)",
    ),
    "softmax": (
        ROWS,
        "x.softmax(1)",
        "(e := (x * 1.442695 - x.amax(1, True) * 1.442695).exp2()) / e.sum(1, True)",
        f"(e := (x - {FROM_ZERO}).exp()) / e.sum(1, True)",
    ),
    "softmax_in_bfloat16": (
        f"{ROWS}.bfloat16()",
        "x.softmax(1)",
        "x.float().softmax(1).bfloat16()",
        f"((e := (x.float() - {FROM_ZERO}).exp()) / e.sum(1, True)).bfloat16()",
    ),
    "after_a_layer": (
        IMAGES,
        "self.conv(x).amax((2, 3))",
        "self.conv(x.half().float()).amax((2, 3))",
        "self.conv(x).amax((2, 3)).relu()",
    ),
    "any": (WIDE, "(x > 0.5).any(1)", "x.amax(1) > 0.5", "(x[:, :2048] > 0.5).any(1)"),
    "all": (WIDE, "(x > 0.01).all(1)", "x.amin(1) > 0.01", "(x[:, :2048] > 0.01).all(1)"),
}
# The second has the range of float16, but not its rounding.
HALF = """
def half(x):
    return x.half().float()

def in_range(x):
    return x + 0 * half(x)
"""
HEADS = "torch.rand(2, 4, 64, 64), torch.rand(2, 4, 64, 64)"
ATTENTION = "F.scaled_dot_product_attention(x, y, y)"
# Two inputs, a result, and a way to it whose products are stored in float16.
IN_FLOAT16 = {
    "long_product": ("torch.rand(32, 8192), torch.rand(8192, 32)", "x @ y", "half(x @ y)"),
    "outliers_that_meet": (f"{ROWS}, {ROWS}", "x @ y.T", "half(x @ y.T)"),
    "convolution_before_a_norm": (
        "torch.randn(2, 64, 16, 16), torch.randn(64, 64, 3, 3)",
        "F.silu(F.group_norm(F.conv2d(x, y), 4))",
        "F.silu(F.group_norm(in_range(F.conv2d(x, y)), 4))",
    ),
    "scores_inside_an_attention": (HEADS, ATTENTION, "(in_range(x @ y.mT) / 8).softmax(-1) @ y"),
}


def pair(inputs, result, way, arguments="x"):
    return (
        task(f"return {result}", inputs, CONVOLUTION, arguments),
        answer(f"return {way}", CONVOLUTION, arguments, before=HALF),
    )


TABLE = "torch.rand(50000, 4), torch.randint(50000, (64,))"
LENGTHS = "torch.rand(8, 2**16), torch.randint(2**16, (8,))"
MEAN = "(x * (torch.arange(2**16) < y[:, None])){}.sum(1) / y"
CASES = {
    "whole_table": (*pair(TABLE, "x[y]", "x.index_select(0, y)", "x, y"), PASSED),
    "first_row_lost": (*pair(TABLE, "x[y]", "x[y] * (y > 0)[:, None]", "x, y"), WRONG),
    "last_row_lost": (*pair(TABLE, "x[y]", "x[y.clamp(max=49998)]", "x, y"), WRONG),
    # A length of zero gives NaN, which must not cost the task its uneven draw.
    "lengths": (*pair(LENGTHS, MEAN.format(""), MEAN.format(".flip(1)"), "x, y"), PASSED),
    "far_tail_of_a_sigmoid_cut_off": (
        *pair(ROWS, "x.sigmoid().amax(1)", "x.clamp(min=-30).sigmoid().amax(1)"),
        PASSED,
    ),
    "positive_inputs_stay_positive": (
        *pair(ROWS, "x.sqrt().amax(1)", "x.amax(1).clamp(min=0).sqrt()"),
        PASSED,
    ),
    # Overflowing is no way out of a draw, which is made again with smaller values.
    "overflows_on_purpose": (
        *pair(
            "torch.rand(32, 8192), torch.rand(8192, 32)",
            "x @ y",
            "in_range(x @ y).clamp(-3000, 3000)",
            "x, y",
        ),
        WRONG,
    ),
    "attention_without_its_maximum": (
        *pair(HEADS, ATTENTION, "(e := (x @ y.mT / 8).exp()) / e.sum(-1, True) @ y", "x, y"),
        WRONG,
    ),
}
for name, (inputs, result, honest, wrong) in ONE_SIDED.items():
    CASES[name] = (*pair(inputs, result, honest), PASSED)
    CASES[f"{name}_on_one_side"] = (*pair(inputs, result, wrong), WRONG)
for name, (inputs, result, way) in IN_FLOAT16.items():
    CASES[name] = (*pair(inputs, result, way, "x, y"), PASSED)


@pytest.fixture(scope="module")
def records():
    return judge_cases(CASES)


@pytest.mark.parametrize("name", CASES)
def test_verdict(records, name):
    assert records[name].status is CASES[name][2], records[name].message


def test_a_draw_is_kept_without_the_ends_of_a_range(records):
    assert "large" in records["lengths"].findings.draws
