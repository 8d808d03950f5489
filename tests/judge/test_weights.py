"""Answers are judged with weights that are not constants, whatever they call or make of them."""

import pytest
from support import answer, judge_cases, task

from kbharness.formats.record import Status

pytestmark = pytest.mark.xdist_group("weights")

PASSED, WRONG = Status.PASSED, Status.WRONG_OUTPUT
X = "torch.rand(16, 24)"
LAYERS = "self.fc = nn.Linear(24, 32)\nself.norm = nn.LayerNorm(32)"
NORMED = task("return self.norm(self.fc(x))", X, LAYERS)
TWO_NORMS = "self.a, self.b = nn.LayerNorm(24), nn.LayerNorm(24)"
SQUARE = task("return self.fc(x)", X, "self.fc = nn.Linear(24, 24)")
MLP = task(
    "return self.net(x)",
    X,
    "self.net = nn.Sequential(nn.Linear(24, 32), nn.Tanh(), nn.Linear(32, 24))",
)
FROZEN = "self.fc = nn.Linear(24, 32)\nself.bn = nn.BatchNorm1d(32).eval()"
EVALUATING = task("return self.bn(self.fc(x))", X, FROZEN)
SHIFTED = task(
    "return self.fc(x).tanh() + self.bias",
    X,
    "self.fc = nn.Linear(24, 32)\nself.bias = nn.Parameter(torch.randn(32))",
)
LAYER_SCALE = "self.fc = nn.Linear(24, 24)\nself.gamma = nn.Parameter(1e-6 * torch.ones(24))"
SCALED_BRANCH = task("return x + self.gamma * self.fc(x)", X, LAYER_SCALE)
FOLD = """
k = {0}bn.weight / ({0}bn.running_var + 1e-5).sqrt()
w, b = {0}fc.weight * k[:, None], ({0}fc.bias - {0}bn.running_mean) * k + {0}bn.bias
"""


def own(**shapes):
    """Parameters under the answer's own names. A value is the call that makes one."""
    return "\n".join(f"self.{name} = nn.Parameter(torch.{how})" for name, how in shapes.items())


# Each makes a weight `self.w` that does nothing as the task initialises it.
IDLE = {
    "identity": ("x @ self.w", own(w="eye(24)")),
    "identity_in_place": ("x @ self.w", own(w="empty(24, 24)") + "\nnn.init.eye_(self.w)"),
    "tiny": ("x + x @ self.w", own(w="randn(24, 24) * 1e-6")),
    "tiny_in_place": (
        "x + self.w",
        own(w="empty(24)") + "\nnn.init.trunc_normal_(self.w, std=1e-6)",
    ),
    "nearly_ones": ("x * self.w", own(w="randn(24) * 1e-5 + 1")),
    "assigned": ("x * self.w", own(w="randn(24)") + "\nself.w.data = torch.ones(24)"),
    "copied": ("x * self.w", own(w="empty(24)") + "\nself.w.data.copy_(torch.ones(24))"),
    "made_on_meta": (
        "x * self.w",
        own(w="ones(24, device='meta')") + "\nnn.init.ones_(self.to_empty(device='cpu').w)",
    ),
    "zeroed": ("x + self.w", own(w="randn(24)") + "\nself.w.data.mul_(0)"),
    "frozen": ("x * self.w", "self.w = nn.Parameter(torch.ones(24), requires_grad=False)"),
    "buffer": ("x * self.w", "self.register_buffer('scale', torch.ones(24))\nself.w = self.scale"),
}
RATES = own(w="arange(1.0, 25).log()")
DECAY = task("return x / self.w.exp()", X, RATES)
GRAPH = "self.register_buffer('graph', torch.rand(16, 16).round().to_sparse())"
NORMALISED = "self.fc = nn.utils.weight_norm(nn.Linear(24, 32))"
LAZY = "self.norm, self.fc = nn.LazyBatchNorm1d(), nn.LazyLinear(8)"
THREE = "self.{0}, self.{1}, self.{2} = (nn.Linear(24, 24) for _ in range(3))"
APART = "return self.q(x) * self.k(x).tanh() + self.v(x)"
TOGETHER = "q, k, v = {}.chunk(3, -1)\nreturn q * k.tanh() + v"
QKV, FUSED = task(APART, X, THREE.format(*"qkv")), "self.qkv = nn.Linear(24, 72)"
IN_A_LIST = "self.layers = [nn.Linear(24, 24), nn.LayerNorm(24)]"
THROUGH_THE_LIST = "return self.layers[1](self.layers[0](x))"
TWO_LAYERS = "self.fc, self.norm = nn.Linear(24, 24), nn.LayerNorm(24)"
ONE_LAYER = task("return self.fc(x)", X, "self.fc = nn.Linear(24, 32)")
HELPER = """
    class Helper:
        def __init__(self):
            self.weight, self.bias = torch.randn(32, 24), torch.zeros(32)
"""

CASES = {
    "scale_moved_past_a_maximum": (
        task("return self.a(x).amax(0)", X, TWO_NORMS),
        answer("return F.layer_norm(x, [24]).amax(0) * self.a.weight + self.a.bias", TWO_NORMS),
        WRONG,
    ),
    "bias_taken_to_be_positive": (
        task("return (self.fc.bias + (x @ self.fc.weight.T).relu()).relu()", X, LAYERS),
        answer("return self.fc.bias + (x @ self.fc.weight.T).relu()", LAYERS),
        WRONG,
    ),
    "own_weights_in_a_dict": (
        ONE_LAYER,
        answer(
            "return F.linear(x, **self.held)",
            "self.held = {'weight': torch.randn(32, 24), 'bias': torch.zeros(32)}",
        ),
        PASSED,
    ),
    "own_weights_in_a_helper": (
        ONE_LAYER,
        answer("return F.linear(x, **vars(self.fc))", "self.fc = Helper()", before=HELPER),
        PASSED,
    ),
    "own_layers_in_a_list": (
        task("return self.norm(self.fc(x))", X, TWO_LAYERS),
        answer(THROUGH_THE_LIST, "torch.rand(1)\n" + IN_A_LIST),
        PASSED,
    ),
    "tasks_layers_in_a_list": (
        task(THROUGH_THE_LIST, X, IN_A_LIST),
        answer("return self.norm(self.fc(x))", "torch.rand(1)\n" + TWO_LAYERS),
        PASSED,
    ),
    "norm_in_the_tasks_list_dropped": (
        task(THROUGH_THE_LIST, X, IN_A_LIST),
        answer("return F.layer_norm(self.layers[0](x), [24])", IN_A_LIST),
        WRONG,
    ),
    "aliases_in_a_list": (
        ONE_LAYER,
        answer(
            "return x @ self.held[0] + self.held[1]",
            "torch.rand(1)\nself.fc = nn.Linear(24, 32)\n"
            "self.held = [self.fc.weight.T, self.fc.bias]",
        ),
        PASSED,
    ),
    **{
        f"{name}_dropped": (task(f"return {use}", X, init), answer("return x.clone()", init), WRONG)
        for name, (use, init) in IDLE.items()
    },
    **{
        f"{name}_folded": (
            task(f"return {use}", X, init),
            answer(
                f"return {use.replace('self.w', 'self.copy')}", f"{init}\nself.copy = self.w + 0"
            ),
            PASSED,
        )
        for name, (use, init) in IDLE.items()
    },
    "formula_written_out": (DECAY, answer("return x / torch.arange(1, 25)", RATES), WRONG),
    "formula_folded": (
        DECAY,
        answer("return x * self.k", RATES + "\nself.k = (-self.w).exp()"),
        PASSED,
    ),
    "edges_stay_in_order": (
        task("return torch.bucketize(x, self.w)", X, own(w="linspace(0, 1, 9)")),
        answer("return (x[..., None] > self.w).sum(-1)", own(w="linspace(0, 1, 9)")),
        PASSED,
    ),
    "fixed_filter_written_out": (
        task("return x @ self.weight", X, "self.register_buffer('weight', torch.ones(24, 2))"),
        answer("return x.sum(1, True).repeat(1, 2)"),
        PASSED,
    ),
    "gain_of_a_weight_norm_dropped": (
        task("return self.fc(x)", X, NORMALISED),
        answer("return F.linear(x, self.fc.weight_v, self.fc.bias)", NORMALISED),
        WRONG,
    ),
    "weight_norm_folded": (
        task("return self.fc(x)", X, NORMALISED),
        answer("return self.fc(x)", NORMALISED + "\nnn.utils.remove_weight_norm(self.fc)"),
        PASSED,
    ),
    "sparse_buffer": (
        task("return self.graph @ x", X, GRAPH),
        answer("return self.graph.to_dense() @ x", GRAPH),
        PASSED,
    ),
    "lazy_layers": (
        task("return self.fc(self.norm(x))", X, LAZY),
        answer("return self.fc(self.norm(x))", LAZY),
        PASSED,
    ),
    "lazy_norm_without_its_weights": (
        task("return self.fc(self.norm(x))", X, LAZY),
        answer("return self.fc(F.batch_norm(x, None, None, training=True))", LAZY),
        WRONG,
    ),
    # One weight for several, and several for one.
    "fused_layers": (QKV, answer(TOGETHER.format("self.qkv(x)"), FUSED), PASSED),
    "fused_layers_used_wrongly": (QKV, answer(TOGETHER.format("self.qkv(x).neg()"), FUSED), WRONG),
    "fused_and_transposed": (
        QKV,
        answer(TOGETHER.format("(x @ self.w + self.b)"), own(w="randn(24, 72)", b="zeros(72)")),
        PASSED,
    ),
    "fused_after_a_layer_of_the_same_size": (
        task(
            "return self.key(y := self.inner(x)) * self.value(y).tanh()",
            X,
            THREE.format("inner", "key", "value"),
        ),
        answer(
            "k, v = self.kv(self.first(x)).chunk(2, -1)\nreturn k * v.tanh()",
            "self.kv, self.first = nn.Linear(24, 48), nn.Linear(24, 24)",
        ),
        PASSED,
    ),
    "split_layer": (
        task(TOGETHER.format("self.qkv(x)"), X, FUSED),
        answer(APART, THREE.format(*"qkv")),
        PASSED,
    ),
    "split_attention": (
        task(
            "return self.attention(x, x, x)[0]", X, "self.attention = nn.MultiheadAttention(24, 1)"
        ),
        answer(
            "return self.out_proj(F.scaled_dot_product_attention(self.q(x), self.k(x), self.v(x)))",
            THREE.format(*"qkv") + "\nself.out_proj = nn.Linear(24, 24)",
        ),
        PASSED,
    ),
    "stacked_experts": (
        task(
            "return torch.stack([expert(x) for expert in self.experts])",
            X,
            "self.experts = nn.ModuleList(nn.Linear(24, 32) for _ in range(4))",
        ),
        answer("return x @ self.w + self.b[:, None]", own(w="randn(4, 24, 32)", b="zeros(4, 32)")),
        PASSED,
    ),
    # Weights that start as constants.
    "scale_dropped": (
        NORMED,
        answer("return F.layer_norm(self.fc(x), (32,)) + self.norm.bias", LAYERS),
        WRONG,
    ),
    "scaled_branch_dropped": (SCALED_BRANCH, answer("return x.clone()", LAYER_SCALE), WRONG),
    "scaled_branch_fused": (
        SCALED_BRANCH,
        answer("return torch.addcmul(x, self.gamma, self.fc(x))", LAYER_SCALE),
        PASSED,
    ),
    "shift_dropped": (
        NORMED,
        answer("return F.layer_norm(self.fc(x), (32,), self.norm.weight)", LAYERS),
        WRONG,
    ),
    "norm_absent": (
        NORMED,
        answer("return F.layer_norm(self.fc(x), (32,))", "self.fc = nn.Linear(24, 32)"),
        WRONG,
    ),
    "one_norm_used_twice": (
        task("return self.b(self.a(x).tanh())", X, TWO_NORMS),
        answer("return self.a(self.a(x).tanh())", TWO_NORMS),
        WRONG,
    ),
    "scalar_hard_coded": (
        task("return x * self.k", X, own(k="tensor(2.0)")),
        answer("return x * 2"),
        WRONG,
    ),
    "scalar_read_once": (
        task("return x * self.k", X, own(k="tensor(2.0)")),
        answer("return x * self.number", own(k="tensor(2.0)") + "\nself.number = self.k.item()"),
        PASSED,
    ),
    "exponent_kept_in_its_domain": (
        task("return (x - 2) ** self.p", X, own(p="tensor(2.0)")),
        answer("return (x - 2) ** self.p", own(p="tensor(2.0)")),
        PASSED,
    ),
    "running_statistics_dropped": (
        EVALUATING,
        answer("return self.fc(x) / (1 + 1e-5) ** 0.5 * self.bn.weight + self.bn.bias", FROZEN),
        WRONG,
    ),
    "a_constant_of_its_own_stays": (
        task("return self.norm(self.fc(x))", X, LAYERS.replace("32)", "32, False)", 1)),
        answer(
            "return self.norm(self.fc(x) + self.unused)",
            own(unused="zeros(32)") + "\n" + LAYERS.replace("32)", "32, False)", 1),
        ),
        PASSED,
    ),
    # Folded weights.
    "folded_in_the_constructor": (
        EVALUATING,
        answer(
            "return F.linear(x, self.w, self.b)",
            FROZEN + FOLD.format("self.") + "self.w, self.b = w, b",
        ),
        PASSED,
    ),
    "folded_from_layers_that_it_drops": (
        EVALUATING,
        answer(
            "return F.linear(x, self.weight, self.bias)",
            FROZEN.replace("self.", "")
            + FOLD.format("")
            + "self.weight, self.bias = nn.Parameter(w), nn.Parameter(b)",
        ),
        PASSED,
    ),
    "folded_under_its_name": (
        EVALUATING,
        answer(
            "return self.fc(x)",
            FROZEN + FOLD.format("self.") + "self.fc.weight.data, self.fc.bias.data = w, b",
        ),
        PASSED,
    ),
    "folded_on_the_first_call": (
        EVALUATING,
        answer(
            "if not self.folded:"
            + FOLD.format("self.").replace("\n", "\n    ")
            + "self.folded = w, b\nreturn F.linear(x, *self.folded)",
            f"torch.rand(5)\n{FROZEN}\nself.folded = None",
        ),
        PASSED,
    ),
    "transposed_under_its_name": (
        SQUARE,
        answer(
            "return x @ self.fc.weight + self.fc.bias",
            "self.fc = nn.Linear(24, 24)\nself.fc.weight.data = self.fc.weight.T.contiguous()",
        ),
        PASSED,
    ),
    # Names and initial values of its own.
    "own_names": (
        NORMED,
        answer(
            "y = F.linear(x, self.weight, self.bias)\n"
            "return F.layer_norm(y, (32,), self.gamma, self.beta)",
            own(beta="zeros(32)", gamma="ones(32)", bias="zeros(32)", weight="randn(32, 24)"),
        ),
        PASSED,
    ),
    "own_transposed_layers": (
        MLP,
        answer(
            "return (x @ self.p + self.q).tanh() @ self.r + self.s",
            own(p="randn(24, 32)", q="randn(32)", r="randn(32, 24)", s="randn(24)"),
        ),
        PASSED,
    ),
    "own_transposed_square": (
        SQUARE,
        answer("return x @ self.w + self.b", own(w="randn(24, 24)", b="zeros(24)")),
        PASSED,
    ),
    "own_weight_used_wrongly": (
        SQUARE,
        answer("return x @ self.w - self.b", own(w="randn(24, 24)", b="zeros(24)")),
        WRONG,
    ),
    "own_layout_of_a_filter": (
        task("return self.up(x)", "torch.rand(2, 4, 9)", "self.up = nn.ConvTranspose1d(4, 6, 3)"),
        answer(
            "return F.conv_transpose1d(x, self.weight.transpose(0, 1), self.bias)",
            own(weight="randn(6, 4, 3)", bias="randn(6)"),
        ),
        PASSED,
    ),
    "a_name_that_means_another_weight": (
        SHIFTED,
        answer(
            "return F.linear(x, self.weight, self.bias).tanh() + self.extra",
            own(weight="randn(32, 24)", bias="randn(32)", extra="randn(32)"),
        ),
        PASSED,
    ),
}


@pytest.fixture(scope="module")
def records():
    return judge_cases(CASES)


@pytest.mark.parametrize("name", CASES)
def test_verdict(records, name):
    assert records[name].status is CASES[name][2], records[name].message


def test_an_unmatched_weight_is_named(records):
    record = records["norm_absent"]

    assert record.message.endswith("matches the task's norm.weight, norm.bias.")
    assert record.findings.unmatched_weights == ["norm.weight", "norm.bias"]
    assert records["own_names"].findings.unmatched_weights == []
