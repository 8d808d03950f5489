"""Gradients, and several shapes, through a real harness."""

from dataclasses import replace

import msgspec
import pytest
import torch
from support import answer, job, judge, task

from kbharness.formats.key import Form
from kbharness.mutants.answer import mutate
from kbharness.mutants.gradients import gradient_mutants
from kbharness.problems.task import Task
from kbharness.problems.variants.gradients import Requests

LINEAR = task("return F.silu(self.fc(x))", init="self.fc = nn.Linear(257, 33)")
NORM_LAYERS = "self.fc, self.norm = nn.Linear(257, 33), nn.BatchNorm1d(33)"
NORMED = task("return self.norm(self.fc(x))", "torch.rand(2048, 257)", NORM_LAYERS)
BY_HAND = """
    y = self.fc(x)
    return (y - y.mean(0)) * (y.var(0, False) + 1e-5).rsqrt() * self.norm.weight + self.norm.bias
"""
FUNCTION = """
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.clone()

        @staticmethod
        def backward(context, gradient):
            return {}
"""
APART = (
    "return self.gate(x).sigmoid() * self.up(x)",
    "self.gate, self.up = nn.Linear(257, 33), nn.Linear(257, 33)",
)
TOGETHER = (
    "gate, up = self.both(x).chunk(2, 1)\nreturn gate.sigmoid() * up",
    "self.both = nn.Linear(257, 66)",
)
STACKED = (
    "gate, up = x @ self.w + self.b[:, None]\nreturn gate.sigmoid() * up",
    "self.w, self.b = nn.Parameter(torch.randn(2, 257, 33)), nn.Parameter(torch.zeros(2, 33))",
)
# Each channel's mean is its shift, so the convolution's gradients are zero but for rounding.
POOLED_LAYERS = "self.conv, self.norm = nn.Conv2d(8, 16, 3), nn.GroupNorm(16, 16)"
POOLED = "return self.norm(self.conv(x)).mean((2, 3)) + x[:, :1, 0, 0]"
IN_FLOAT64 = """
    y = F.group_norm(self.conv(x).double(), 16, self.norm.weight.double(), self.norm.bias.double())
    return y.mean((2, 3)).float() + x[:, :1, 0, 0]
"""
CUT_FORWARD = """
    def cut(t):
        return (t.detach().view(torch.int32) & -2**13).view(torch.float32)

    y = self.conv(x)
    return self.norm(y + (F.conv2d(cut(x), cut(self.conv.weight), self.conv.bias) - y).detach())
"""
LONG_NORM = task("return F.layer_norm(x, x.shape[1:])", "torch.rand(2, 2**19)")
NORM_FUNCTION = """
    class Norm(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.scale = (x.float().var(1, False, True) + 1e-5).rsqrt()
            context.y = (x.float() - x.float().mean(1, True)) * context.scale
            return context.y.to(x.dtype)

        @staticmethod
        def backward(context, gradient):
            g, y = gradient.float(), context.y
            return (({}) * context.scale).to(gradient.dtype)
"""
NORM_GRADIENTS = {
    "both sums": "g - g.mean(1, True) - y * (g * y).mean(1, True)",
    "no mean": "g - y * (g * y).mean(1, True)",
    "no projection": "g - g.mean(1, True)",
}
GROUPS = task("return x.relu()") + (
    "def get_input_groups():\n    return [[torch.randn(4, n)] for n in (64, 33, 128)]\n"
)


def linear(forward, backward="gradient", name="fc"):
    init = f"self.{name} = nn.Linear(257, 33)"
    return answer(forward, init, before=FUNCTION.format(backward))


def in_form(name, source, response, **form):
    made = job(name, source, response)
    return replace(made, key=replace(made.key, **form))


pytestmark = pytest.mark.xdist_group("backward")


@pytest.fixture(scope="module")
def records():
    through_input = "return F.silu(self.fc(Scale.apply(x)))"
    through_weight = "return F.silu(F.linear(x, Scale.apply(self.fc.weight), self.fc.bias))"
    backward = {
        "right": linear("y = self.fc(x)\nreturn y * y.sigmoid()"),
        "renamed": linear("return F.silu(self.layer(x))", name="layer"),
        "transposed": answer(
            "return F.silu(x @ self.w + self.b)",
            "fc = nn.Linear(257, 33)\n"
            "self.b, self.w = fc.bias, nn.Parameter(fc.weight.T.contiguous())",
        ),
        "input": linear(through_input, "gradient * 1.01"),
        "weight": linear(through_weight, "torch.zeros_like(gradient)"),
        "detached": linear("return F.silu(self.fc(x)).detach()"),
    }
    jobs = [in_form(name, LINEAR, text, backward=True) for name, text in backward.items()]
    marked = task("return x * 2", "torch.randn(8, 9, requires_grad=True) * 3")
    ones = answer("return Scale.apply(x) * 2", before=FUNCTION.format("gradient * 0 + 2"))
    cached = "self.out = self.out if self.out is not None else torch.empty_like(x)\n"
    conv = "self.conv = nn.Conv2d(3, 3, 3)"
    convolution = task("return self.conv(x)", "torch.rand(2, 3, 8, 8)", conv)
    channels_last = answer(
        "return F.conv2d(x, self.w.view(3, 3, 3, 3).permute(0, 3, 1, 2), self.b)",
        "conv = nn.Conv2d(3, 3, 3)\n"
        "self.b, self.w = conv.bias, nn.Parameter(conv.weight.permute(0, 2, 3, 1).flatten(1))",
    )
    apart, together = (task(forward, init=init) for forward, init in (APART, TOGETHER))
    frozen = "F.linear(x, self.up.weight.detach(), self.up.bias)"
    detached = "(x @ self.both.weight.detach().T + self.both.bias)"
    regrouped = {
        "fused": (apart, answer(*TOGETHER)),
        "stacked": (apart, answer(*STACKED)),
        "split": (together, answer(*APART)),
        "fused wrongly": (
            apart,
            answer(TOGETHER[0].replace("self.both(x)", detached), TOGETHER[1]),
        ),
        "split wrongly": (together, answer(APART[0].replace("self.up(x)", frozen), APART[1])),
    }
    jobs += [in_form(name, *sources, backward=True) for name, sources in regrouped.items()]
    pooled = task(POOLED, "torch.rand(16, 8, 32, 32)", POOLED_LAYERS)
    normed = task("return self.norm(self.conv(x))", "torch.rand(4, 8, 64, 64)", POOLED_LAYERS)
    jobs.append(in_form("TF32 forward", normed, answer(CUT_FORWARD, POOLED_LAYERS), backward=True))
    for name, gradient in NORM_GRADIENTS.items():
        text = answer("return Norm.apply(x)", before=NORM_FUNCTION.format(gradient))
        jobs.append(in_form(name, LONG_NORM, text, backward=True, precision="bf16"))
    jobs += [
        in_form("channels last", convolution, channels_last, backward=True),
        in_form("vanishing", pooled, answer(IN_FLOAT64, POOLED_LAYERS), backward=True),
        job("ignores cotangent", marked, ones),
        in_form("argmax", task("return x.argmax(1)"), answer("return x.argmax(1)"), backward=True),
        in_form("bias before a norm", NORMED, answer(BY_HAND, NORM_LAYERS), backward=True),
        job("groups", GROUPS, answer("return x.clamp(min=0)")),
        job("even only", GROUPS, answer("return x.relu() * (x.shape[1] % 2 == 0)")),
        job(
            "keeps a buffer",
            GROUPS,
            answer(cached + "return self.out.copy_(x.relu())", "self.out = None"),
        ),
    ]
    return judge(jobs, own_work=False, timed=False)


@pytest.mark.parametrize("name", ["no mean", "no projection"])
def test_a_long_norm_needs_both_sums_of_its_backward_pass(records, name):
    assert records[name].status == "wrong_output"
    assert "gradient of input 0" in records[name].message


@pytest.mark.parametrize(
    "name",
    [
        "right",
        "both sums",
        "TF32 forward",
        "vanishing",
        "renamed",
        "transposed",
        "channels last",
        "bias before a norm",
        "fused",
        "stacked",
        "split",
    ],
)
def test_right_gradients_pass(records, name):
    assert records[name].status == "passed", records[name].message


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("input", "gradient of input 0"),
        ("weight", "gradient of fc.weight"),
        ("fused wrongly", "gradient of gate.weight"),
        ("split wrongly", "gradient of both.weight"),
        ("detached", "torch.autograd.Function"),
        ("ignores cotangent", "gradient of input 0"),
    ],
)
def test_wrong_gradients_are_named(records, name, words):
    assert records[name].status == "wrong_output" and words in records[name].message


def test_a_task_without_a_gradient_is_left_out_and_not_retried(records):
    record = records["argmax"]
    assert (record.status, record.findings.left_out, record.attempt) == ("unjudged", True, 1)


def test_every_group_is_checked_and_the_failing_one_named(records):
    assert [result.status for result in records["groups"].findings.variants] == ["passed"] * 3
    assert records["even only"].status == "wrong_output"
    assert records["even only"].message.startswith("On group 1")


def test_one_model_serves_every_group(records):
    assert records["keeps a buffer"].status == "runtime_error"
    assert records["keeps a buffer"].message.startswith("On group 1 (float32[4, 33])")


def test_the_audits_gradient_mutants_spoil_the_gradient_that_they_name():
    loaded = Task.load(LINEAR, Form(backward=True))
    model, inputs = loaded.adapt(loaded.model_class()), [torch.randn(4, 257)]
    request = Requests(model, ()).for_layout(inputs)()
    right, mutants = model(*inputs, request), list(gradient_mutants(model, inputs))

    assert len(mutants) == 6
    for mutant in mutants:
        wrong = loaded.adapt(mutate(loaded.model_class, msgspec.json.encode(mutant))())
        wrong.load_state_dict(model.state_dict())
        for _ in range(2):
            for name, part in wrong(*inputs, request).items():
                factor = mutant.value if name.endswith(mutant.weight) else 1
                assert torch.equal(part, right[name] * factor)
