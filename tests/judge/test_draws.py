"""The strict protocol's draws exercise what the task's own leave alone, and keep to its domain."""

import pytest
from support import answer, job, judge, task

from kbharness.formats.record import Status

pytestmark = pytest.mark.xdist_group("draws")

PASSED, WRONG = Status.PASSED, Status.WRONG_OUTPUT
XY = {"arguments": "x, y"}
SQUARE = "torch.rand(512, 1024)"
MSE = task("return (x - y).square().mean()", f"{SQUARE}, {SQUARE}", **XY)
COSINE = task("return (1 - F.cosine_similarity(x, y)).mean()", f"{SQUARE}, {SQUARE}", **XY)
BCE = task("return F.binary_cross_entropy(x, y)", f"{SQUARE}, {SQUARE}", **XY)
FAR_CLAMP = task("return 2 * x.clamp(-448, 448)")
CLIPPED = task("return x * (1 / (x.norm() + 1e-6)).clamp(max=1)", SQUARE)
PROJECTED = task("return self.fc(x).softmax(1)", init="self.fc = nn.Linear(257, 64)")
LSTM = "self.rnn = nn.LSTM(8, 32, 2)"
LAST_STEP = task("return self.rnn(x)[0][-1]", "torch.rand(256, 4, 8)", LSTM)
SCAN = "h = 0\nfor a, b in zip(x{0}, y{0}):\n    h = a * h + b\nreturn h"
DECAY = task(SCAN.format(""), "torch.rand(128, 32), torch.rand(128, 32)", **XY)
ATTEND = "return (x + (1 - mask) * -1e9).softmax(1)"
SAVED = "*saved(torch.rand(64, 33), torch.rand(64, 33) > 0.1)"
SAVE = "def saved(x, mask):\n    return x, mask, x * mask / 0.9, 0.1\n"
MASKED = {"inputs": "torch.rand(64, 33), torch.ones(64, 33)", "arguments": "x, mask"}
# It gives the output of its first call ever after.
REPLAY = answer("self.y = x.relu() if self.y is None else self.y\nreturn self.y", "self.y = None")
LABELS = "torch.randn(32, 5000), torch.randint(0, 5000, (32,))"
PICKED = "losses = -x.log_softmax(1).gather(1, y[:, None].clamp(min=0))\n"
TOKENS = {"inputs": "torch.randint(1, 50000, (4, 32))", "init": "self.e = nn.Embedding(50000, 4)"}
ROWS = "torch.randn(100, 16), torch.randint(0, 100, (64,))"
FEW_OF_MANY = "torch.randn(32, 8), torch.randint(50000, (32,))"
ANGLES = "torch.rand(8, 32), torch.arange(16.0).cos().repeat(2)"
REDRAW = """
def draw():
    x = torch.randn(64, 99)
    while (far := x.abs() > 2).any():
        x = torch.where(far, torch.randn_like(x), x)
    return x
"""
NEWTON = task(
    "y = x\nwhile (y * y - x).abs().max() > 3e-7:\n    y = (y + x / y) / 2\nreturn y",
    "torch.rand(64, 99) / 2 + 0.5",
)
# A task that tests for a value, an answer that does so in another way, and one that does not.
GUARDED = {
    "nan": ("x.nanmean(1)", "x.nan_to_num().sum(1) / (x == x).sum(1)", "x.mean(1)"),
    "finite": ("(2 * x).where(x.isfinite(), 0)", "2 * x.nan_to_num(0, 0, 0)", "2 * x"),
    "zero": ("torch.where(x == 0, 1, x.sin() / x)", "(x / torch.pi).sinc()", "x.sin() / x"),
    "zero_scale": (
        "x / (s := x.abs().amax(1, True)).masked_fill(s == 0, 1)",
        "x / x.abs().amax(1, True).clamp(min=1e-30)",
        "x / x.abs().amax(1, True)",
    ),
    "quantised_zeros": (
        "(7 * x / x.abs().amax(1, True).clamp(min=1e-9)).round()",
        "(7 * x / x.abs().amax(1, True)).nan_to_num().round()",
        "(7 * x / x.abs().amax(1, True)).round()",
    ),
    "sign": ("x.sign()", "(x > 0).float() - (x < 0).float()", "torch.ones_like(x).copysign(x)"),
}
GENERATORS = {
    "beta": "torch.distributions.Beta(2.0, 5.0).sample((512, 1024))",
    "gamma": "torch.distributions.Gamma(2.0, 1.0).sample((512, 1024))",
    "exponential": "torch.empty(512, 1024).exponential_()",
    "poisson": "torch.poisson(torch.full((512, 1024), 40.0))",
    "bernoulli": "torch.bernoulli(torch.full((512, 4096), 0.5))",
    "in_place_integers": "torch.empty(2048, 1024).random_(0, 256)",
    "kaiming": "nn.init.kaiming_uniform_(torch.empty(2048, 1024))",
    "truncated": "nn.init.trunc_normal_(torch.empty(512, 1024), 1.0)",
    "numpy_gamma": "torch.tensor(np.random.gamma(2.0, 1.0, (512, 1024))).float()",
    "numpy_integers": "torch.tensor(np.random.default_rng().integers(256, size=2**21)).float()",
}


def power_of(data):
    return "import numpy as np\n" + task("return x.square().mean()", data)


def entropy_ignoring(label):
    return task(f"return F.cross_entropy(x, y, ignore_index={label})", LABELS, **XY)


def relu_of(data, before=""):
    return f"import random\nimport numpy as np\n{before}\n" + task("return x.relu()", data)


CASES = {
    # Part of the data.
    "every_third_column": (MSE, answer("return (x - y)[:, 1::3].square().mean()", **XY), WRONG),
    "a_random_half": (
        MSE,
        answer("return (x - y)[torch.rand_like(x) < 0.5].square().mean()", **XY),
        WRONG,
    ),
    "last_element_dropped": (
        MSE,
        answer("return (x - y).flatten()[:-1].square().sum() / x.numel()", **XY),
        WRONG,
    ),
    "tail_of_a_hinge_dropped": (
        task("return (1 + x).relu().mean() + (1 - y).relu().mean()", f"{SQUARE}, {SQUARE}", **XY),
        answer(
            "tail = (1 - y).relu().flatten()[:-32].sum() / y.numel()\n"
            "return (1 + x).relu().mean() + tail",
            **XY,
        ),
        WRONG,
    ),
    "far_clamp_dropped": (FAR_CLAMP, answer("return 2 * x"), WRONG),
    "far_clamp_last": (FAR_CLAMP, answer("return (2 * x).clamp(-896, 896)"), PASSED),
    "always_clipped": (CLIPPED, answer("return x / (x.norm() + 1e-6)"), WRONG),
    "clipped_by_a_branch": (CLIPPED, answer("return x / max(x.norm().item(), 1)"), PASSED),
    "summed_one_by_one": (
        MSE,
        answer("return torch.tensor((x - y).square().numpy().cumsum()[-1] / x.numel())", **XY),
        PASSED,
    ),
    "half_of_bounded_terms": (
        COSINE,
        answer("return (1 - F.cosine_similarity(x[::2], y[::2])).mean()", **XY),
        WRONG,
    ),
    "half_of_the_probabilities": (
        BCE,
        answer("return F.binary_cross_entropy(x[:256], y[:256])", **XY),
        WRONG,
    ),
    "maximum_of_a_sample": (task("return x.max()", SQUARE), answer("return x[:-1].max()"), WRONG),
    "half_of_the_pixels": (
        task("return x.mean()", "torch.randint(0, 256, (2048, 1024)).float()"),
        answer("return x[::2].mean()"),
        WRONG,
    ),
    "labels_of_an_earlier_call": (
        task(
            "return F.cross_entropy(x, y)",
            "torch.rand(4096, 256), torch.randint(256, (4096,))",
            **XY,
        ),
        answer(
            "self.y = y.clone() if self.y is None else self.y\nreturn F.cross_entropy(x, self.y)",
            "self.y = None",
            **XY,
        ),
        WRONG,
    ),
    "running_sum_in_blocks": (
        task("return x.cumsum(1)", "torch.rand(8, 16384)"),
        answer("return torch.from_numpy(x.numpy().cumsum(1))"),
        PASSED,
    ),
    # Inputs that are constants.
    "ones_ignored": (
        task("return x * y", "torch.rand(64, 9), torch.ones(9)", **XY),
        answer("return x.clone()", **XY),
        WRONG,
    ),
    "number_hard_coded": (
        task("return x * y", "torch.rand(64, 9), 3.14", **XY),
        answer("return x * 3.14", **XY),
        WRONG,
    ),
    "lengths_ignored": (
        task(
            "return (x * (torch.arange(9) < y[:, None])).sum(1)",
            "torch.rand(64, 9), torch.full((64,), 9)",
            **XY,
        ),
        answer("return x.sum(1)", **XY),
        WRONG,
    ),
    "mask_of_ones_ignored": (task(ATTEND, **MASKED), answer("return x.softmax(1)", **XY), WRONG),
    "mask_stays_a_mask": (
        task(ATTEND, **MASKED),
        answer("return x.masked_fill(y == 0, -torch.inf).softmax(1)", **XY),
        PASSED,
    ),
    "saved_tensors_stay_consistent": (
        task("return dropped + x * mask * rate", SAVED, arguments="x, mask, dropped, rate") + SAVE,
        answer("return x * mask * (1 / 0.9 + rate)", arguments="x, mask, dropped, rate"),
        PASSED,
    ),
    "input_that_also_makes_a_mask_is_varied": (
        task("return x.relu() * y", "x := torch.rand(64, 33), x < 0.5", **XY),
        answer("return x * y", **XY),
        WRONG,
    ),
    "input_that_only_lends_its_shape_is_varied": (
        task("return x.relu() + y", "x := torch.rand(64, 33), torch.zeros_like(x).long()", **XY),
        answer("return x + y", **XY),
        WRONG,
    ),
    "indices_cast_from_floats_stay_valid": (
        task("return x[y]", "torch.rand(64), (64 * torch.rand(99)).long()", **XY),
        answer("return x.gather(0, y)", **XY),
        PASSED,
    ),
    "variance_stays_positive": (
        task("return x / (y + 1e-3).sqrt()", "torch.rand(64, 9), torch.zeros(9)", **XY),
        answer("return x * (y.abs() + 1e-3).rsqrt()", **XY),
        PASSED,
    ),
    "distribution_stays_one": (
        task("return (x * y).sum(1) / y.sum(1)", f"{SQUARE}, {SQUARE}.softmax(1)", **XY),
        answer("return (x * y).sum(1)", **XY),
        PASSED,
    ),
    # Other generators, and tasks that seed themselves.
    **{
        f"copy_of_{name}": (relu_of(*source), answer("return x.clone()"), WRONG)
        for name, source in {
            "numpy_generator": ["torch.tensor(np.random.default_rng(0).uniform(0, 2, (9, 9)))"],
            "numpy_state": ["torch.tensor(state.rand(9, 9))", "state = np.random.RandomState(0)"],
            "python_floats": ["torch.tensor([random.random() for _ in range(99)])"],
            "imported_name": [
                "torch.tensor([uniform(0, 2) for _ in range(99)])",
                "from random import uniform",
            ],
        }.items()
    },
    "replay_under_a_generator": (
        relu_of("torch.randint(9, (99,), generator=torch.Generator().manual_seed(0))"),
        REPLAY,
        WRONG,
    ),
    "replay_under_a_numpy_seed": (
        relu_of("(np.random.seed(0), torch.tensor(np.random.permutation(99)))[1]"),
        REPLAY,
        WRONG,
    ),
    "numpy_triangle_stays_one": (
        relu_of("torch.tensor(np.triu(np.random.rand(9, 9)))"),
        answer("return x.triu().relu()"),
        PASSED,
    ),
    **{
        f"half_of_{name}": (power_of(data), answer("return x[::2].square().mean()"), WRONG)
        for name, data in GENERATORS.items()
    },
    **{
        f"all_of_{name}": (
            power_of(data),
            answer("return (x.double() ** 2).mean().float()"),
            PASSED,
        )
        for name, data in GENERATORS.items()
    },
    "dirichlet_stays_a_distribution": (
        task(
            "return x / x.sum(1, True)",
            "torch.distributions.Dirichlet(torch.ones(9)).sample((64,))",
        ),
        answer("return x.clone()"),
        PASSED,
    ),
    "heavy_tails_stay_finite": (
        task("return F.layer_norm(x, (99,))", "torch.distributions.StudentT(4.0).sample((64, 99))"),
        answer("return F.layer_norm(x.double(), (99,)).float()"),
        PASSED,
    ),
    "certain_places_of_a_mask_stay": (
        task(
            "return x.cumsum(1) * x[:, :1]", "torch.linspace(1, 0.5, 9).repeat(64, 1).bernoulli()"
        ),
        answer("return x.cumsum(1)"),
        PASSED,
    ),
    # Loops that varied values, or rounding, would keep going for ever.
    "inputs_drawn_until_they_fit": (relu_of("draw()", REDRAW), answer("return x.relu()"), PASSED),
    "copy_of_such_inputs": (relu_of("draw()", REDRAW), answer("return x.clone()"), WRONG),
    "solver_in_one_step": (NEWTON, answer("return x.sqrt()"), PASSED),
    "solver_that_is_off": (NEWTON, answer("return x.sqrt() * 1.001"), WRONG),
    # Values that the task treats specially.
    **{
        f"label_{label}_not_ignored": (
            entropy_ignoring(label),
            answer(PICKED + "return losses.mean()", **XY),
            WRONG,
        )
        for label in (-1, 0)
    },
    **{
        f"label_{label}_ignored": (
            entropy_ignoring(label),
            answer(PICKED + f"return losses[y != {label}].mean()", **XY),
            PASSED,
        )
        for label in (-1, 0)
    },
    "default_label_never_comes": (
        entropy_ignoring(-100),
        answer(PICKED + "return losses.mean()", **XY),
        PASSED,
    ),
    "padding_counted": (
        task("return (self.e(x) * (x != 0)[..., None]).sum(1)", **TOKENS),
        answer("return self.e(x).sum(1)", TOKENS["init"]),
        WRONG,
    ),
    "missing_rows_read": (
        task("return x[y.clamp(min=0)] * (y >= 0)[:, None]", ROWS, **XY),
        answer("return x[y]", **XY),
        WRONG,
    ),
    "repeated_index_overwrites": (
        task("return x.new_zeros(50000, 8).index_add(0, y, x)", FEW_OF_MANY, **XY),
        answer("return x.new_zeros(50000, 8).index_copy(0, y, x)", **XY),
        WRONG,
    ),
    "repeated_index_adds_up": (
        task("return x.new_zeros(50000, 8).index_put((y,), x, True)", FEW_OF_MANY, **XY),
        answer("return x.new_zeros(50000, 8).index_add(0, y, x)", **XY),
        PASSED,
    ),
    "an_index_stays_in_range": (
        task("return x[y] * (y >= 0)[:, None]", ROWS, **XY),
        answer("return x.index_select(0, y)", **XY),
        PASSED,
    ),
    **{
        f"{name}_{verdict}": (task(f"return {guarded}"), answer(f"return {text}"), verdict)
        for name, (guarded, twin, unguarded) in GUARDED.items()
        for text, verdict in ((twin, PASSED), (unguarded, WRONG))
    },
    # Inputs that are fixed, but not one value.
    "identity_ignored": (
        task("return x @ y", "torch.rand(9, 64), torch.eye(64)", **XY),
        answer("return x.clone()", **XY),
        WRONG,
    ),
    "table_written_out": (
        task("return x * y", ANGLES, **XY),
        answer("return x * torch.arange(16.0).cos().repeat(2)", **XY),
        WRONG,
    ),
    "table_keeps_its_repeats": (
        task("return x * y", ANGLES, **XY),
        answer("return x * y[:16].repeat(2)", **XY),
        PASSED,
    ),
    "fixed_weights_still_add_up_to_one": (
        task("return x @ y / y.sum()", "torch.rand(64, 3), torch.tensor([0.2, 0.5, 0.3])", **XY),
        answer("return x @ y", **XY),
        PASSED,
    ),
    "triangle_of_ones_stays_a_mask": (
        task("return x * y", "torch.rand(9, 9), torch.ones(9, 9).tril()", **XY),
        answer("return x.masked_fill(y == 0, 0)", **XY),
        PASSED,
    ),
    # Large logits.
    "softplus_that_overflows": (
        task("return F.softplus(x)"),
        answer("return x.exp().log1p()"),
        WRONG,
    ),
    "softmax_of_a_layer_without_its_maximum": (
        PROJECTED,
        answer("e = self.fc(x).exp()\nreturn e / e.sum(1, True)", "self.fc = nn.Linear(257, 64)"),
        WRONG,
    ),
    "softmax_of_a_layer_in_float16": (
        PROJECTED,
        answer(
            "w = self.fc.weight.half().float()\n"
            "return F.linear(x.half().float(), w, self.fc.bias).softmax(1)",
            "self.fc = nn.Linear(257, 64)",
        ),
        PASSED,
    ),
    # Time steps.
    "early_steps_of_an_lstm_dropped": (
        LAST_STEP,
        answer("return self.rnn(x[64:])[0][-1]", LSTM),
        WRONG,
    ),
    "lstm_in_float64": (
        LAST_STEP,
        answer("return self.rnn.double()(x.double())[0][-1].float()", LSTM),
        PASSED,
    ),
    "early_steps_of_a_scan_dropped": (DECAY, answer(SCAN.format("[64:]"), **XY), WRONG),
    "scan_in_float64": (DECAY, answer(SCAN.format(".double()") + ".float()", **XY), PASSED),
}
UNCHANGING = {
    "zeros": task("return (x - x.amax(1, True)).amax(1)"),
    "zero_but_for_rounding": task(
        "return self.norm(x).mean(1)", init="self.norm = nn.LayerNorm(257)"
    ),
    "one_but_for_rounding": task("return x.softmax(1).sum(1)"),
    "fixed_input": task("return x.sin()", "torch.linspace(0, 1, 99)"),
}
CHANGING = {
    "only_when_negative": task("return x.clamp(max=0)"),
    "in_one_place": task("return F.pad(x[:1, :1], (0, 99, 0, 999), value=1)"),
    "though_tiny": task("return x.sub(0.5) * 1e-7"),
}


# A sample can be lucky, so it is tried under several seeds.
CASES |= {
    f"a_random_half_{number}": (MSE, f"{CASES['a_random_half'][1]}# {number}", WRONG)
    for number in range(4)
}


@pytest.fixture(scope="module")
def records():
    jobs = [job(name, *case[:2]) for name, case in CASES.items()]
    # The finding is the task's, so even an answer that is wrong at once must have it.
    jobs += [job(name, text, answer("return x")) for name, text in (UNCHANGING | CHANGING).items()]
    return judge(jobs, own_work=False, timed=False)


@pytest.mark.parametrize("name", CASES)
def test_verdict(records, name):
    assert records[name].status is CASES[name][2], records[name].message
    assert not records[name].findings.degenerate


@pytest.mark.parametrize("name", UNCHANGING | CHANGING)
def test_a_task_whose_output_never_changes_is_found(records, name):
    assert records[name].findings.degenerate == (name in UNCHANGING), records[name].message
