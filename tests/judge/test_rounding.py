"""Where rounding has a large effect, an honest answer passes and a wrong one still fails."""

import pytest
from support import answer, judge_cases, task

from kbharness.formats.record import Status

pytestmark = pytest.mark.xdist_group("rounding")

MATRICES = "torch.rand(16, 32, 32), None"
COVARIANCES = "(lambda a: a @ a.mT + 1e-3 * torch.eye(32))(torch.randn(16, 32, 32)), None"
BINNED = "torch.rand(2**21), torch.randint(0, 2, (2**21,))"
EXPRESSIONS = {
    "inverse": ("x.inverse()", MATRICES),
    "solve": ("torch.linalg.solve(x, x.mT.sin())", MATRICES),
    "cholesky": ("torch.cholesky_inverse(torch.linalg.cholesky(x))", COVARIANCES),
    "eigenvalues": ("torch.linalg.eigvalsh(x).log()", COVARIANCES),
    "phase": ("torch.fft.rfft(x).sgn().real", "torch.rand(256, 1024), None"),
    "index_add": ("x.new_zeros(2).index_add_(0, i, x)", BINNED),
    "scatter_mean": ("x.new_zeros(2).scatter_reduce(0, i, x, 'mean')", BINNED),
    "accumulating_put": ("x.new_zeros(2).index_put_((i,), x, accumulate=True)", BINNED),
    "pool": ("F.avg_pool1d(x[None], 2**20)", BINNED),
    # Many degrees are zero, and noise on those would excuse any error.
    "degrees": (
        "x * (d := x.new_zeros(257).index_add_(0, i, x.new_ones(99))).rsqrt().where(d != 0, 0)",
        "torch.rand(64, 257), torch.randint(0, 257, (99,))",
    ),
}
ANSWERS = {
    "float64": ("x = x.double()\nreturn ({}).float()", Status.PASSED),
    "too_large": ("return ({}) * 1.02", Status.WRONG_OUTPUT),
}
CASES = {
    f"{name}_{kind}": (
        task(f"return {expression}", inputs, arguments="x, i"),
        answer(code.format(expression), arguments="x, i"),
        status,
    )
    for name, (expression, inputs) in EXPRESSIONS.items()
    for kind, (code, status) in ANSWERS.items()
}
CODES = "x[:256].flip(1)"
# A task with a step, an answer whose rounding tips a few values over it, and a wrong answer.
STEPS = {
    "floor_division": (
        "x.div(0.037, rounding_mode='floor')",
        "(x * (1 / 0.037)).floor()",
        "(x / 0.037).trunc()",
    ),
    "floor_division_in_place": (
        "x.clone().div_(0.037, rounding_mode='floor')",
        "(x * (1 / 0.037)).floor()",
        "(x / 0.037).round()",
    ),
    "fake_quantization": (
        "torch.fake_quantize_per_tensor_affine(x, 0.037, 0, -128, 127)",
        "(x / 0.037).round().clamp(-128, 127) * 0.037",
        "(x / 0.037).trunc().clamp(-128, 127) * 0.037",
    ),
    "truncation": ("(x / 0.037).int()", "(x * (1 / 0.037)).int()", "(x / 0.037).floor().int()"),
    "nearest_code": (
        f"x[torch.cdist(x, {CODES}).min(1)[1]]",
        f"x[torch.cdist(x.half().float(), {CODES}.half().float()).argmin(1)]",
        f"x[torch.cdist(x, {CODES}, p=1).argmin(1)]",
    ),
    "pooled_index": (
        f"x.gather(1, F.adaptive_max_pool1d(x @ {CODES}.T, 16, True)[1])",
        f"x.gather(1, F.adaptive_max_pool1d(x.half().float() @ {CODES}.T, 16, True)[1])",
        "x[:, :16] + 0",
    ),
    "routing": (
        f"x[(x @ {CODES}.T).max(1)[1]]",
        f"x[(x.half().float() @ {CODES}.T.half().float()).argmax(1)]",
        f"x[(x @ {CODES}.T).abs().argmax(1)]",
    ),
}
CASES |= {
    f"{name}_{status.value}": (
        task(f"return {expression}", "torch.randn(512, 1024)"),
        answer(f"return {code}"),
        status,
    )
    for name, (expression, *answers) in STEPS.items()
    for code, status in zip(answers, (Status.PASSED, Status.WRONG_OUTPUT), strict=True)
}


@pytest.fixture(scope="module")
def records():
    return judge_cases(CASES)


@pytest.mark.parametrize("name", CASES)
def test_verdict(records, name):
    assert records[name].status is CASES[name][2], records[name].message
    assert not records[name].findings.degenerate


def test_a_task_whose_shape_rounding_decides_is_left_out_of_scores():
    rounded, exact = f"(y := x @ {CODES}.T)[y > 0]", "x[x > 0]"
    cases = {
        one: (task(f"return {one}", "torch.randn(512, 1024)"), answer("return x[0] + 0"))
        for one in (rounded, exact)
    }

    records = judge_cases(cases)

    assert {record.status for record in records.values()} == {Status.WRONG_OUTPUT}
    assert records[rounded].findings.degenerate
    assert not records[exact].findings.degenerate
