"""Outputs that have several right values: random, tied, chaotic, or left to the task's own rule."""

import pytest
from support import answer, judge_cases, task

from kbharness.formats.record import Status

pytestmark = pytest.mark.xdist_group("outputs")

PASSED, WRONG = Status.PASSED, Status.WRONG_OUTPUT
DROPOUT = task("return F.dropout(x, 0.25)")
TWO_DROPOUTS = task("return F.dropout(F.dropout(x).tanh(), 0.1)")
# A dropout on numpy's generator, which leaves torch's where it was.
OWN = "(lambda y, p: y * torch.from_numpy(__import__('numpy').random.rand(64, 257) > p) / (1 - p))"
SAMPLER = task("return torch.multinomial(x.softmax(1), 1)", "torch.randn(256, 64)")
GUMBEL = "return ({} - torch.rand_like(x.double()).log().neg().log()).argmax(1, True)"
TIES = "torch.randint(0, 9, (64, 257)).float()"
ROUTER = task("v, i = x.topk(8, sorted=False)\nreturn v.softmax(1), i.int()")
CHAOS = task("return (x @ x.T * 1e4).sin(), x.relu()")
ANY_SIGN = task("return x / x.norm(dim=1, keepdim=True)") + (
    "\ndef compare_outputs(actual, expected, inputs):\n"
    "    torch.testing.assert_close((actual * expected).sum(1).abs(), torch.ones(len(inputs[0])))\n"
)


def masked(mask, init="pass"):
    return answer(f"return x * ({mask} > 0.25) / 0.75", init)


def dropped(shape, after=""):
    """An answer whose own mask has this shape, and is repeated to fill the input."""
    mask = f"torch.from_numpy(__import__('numpy').random.rand{shape} > 0.25)"
    return answer(
        f"return x * {mask}.repeat(*(x.shape[at] // {shape}[at] for at in (0, 1))) / 0.75{after}"
    )


SIGNED = task("return F.dropout(x, 0.25)", "torch.randn(64, 512)")
RESIDUAL = task("return F.dropout(x, 0.25) + x.flip(1)", "torch.randn(64, 512)")
ONE_MASK = task("m = F.dropout(torch.ones_like(x), 0.25)\nreturn x * m, x.cos() * m")
WHOLE_ROWS = task("return F.dropout1d(x, 0.25)", "torch.randn(64, 512)")
ON_NUMPY = task(f"return {OWN}(x, 0.25)")
ON_PYTHON = task("import random\nreturn x * torch.tensor([random.random() for _ in range(257)])")

CASES = {
    "torch_in_place_of_numpy": (ON_NUMPY, answer("return F.dropout(x, 0.25)"), PASSED),
    "another_rate_in_place_of_numpy": (ON_NUMPY, answer("return F.dropout(x, 0.35)"), WRONG),
    "torch_in_place_of_python": (ON_PYTHON, answer("return x * torch.rand(257)"), PASSED),
    "the_mean_in_place_of_python": (ON_PYTHON, answer("return x * 0.5"), WRONG),
    "own_mask_on_both_signs": (SIGNED, dropped((64, 512)), PASSED),
    "shared_mask_on_both_signs": (SIGNED, dropped((1, 512)), WRONG),
    "mask_repeated_in_each_block": (SIGNED, dropped((2, 512)), WRONG),
    "own_mask_before_a_residual": (RESIDUAL, dropped((64, 512), " + x.flip(1)"), PASSED),
    "shared_mask_before_a_residual": (RESIDUAL, dropped((1, 512), " + x.flip(1)"), WRONG),
    "own_mask_of_whole_rows": (WHOLE_ROWS, dropped((64, 1)), PASSED),
    "elements_in_place_of_rows": (WHOLE_ROWS, dropped((64, 512)), WRONG),
    "one_mask_for_two_outputs": (
        ONE_MASK,
        answer(f"m = {OWN}(1, 0.25)\nreturn x * m, x.cos() * m"),
        PASSED,
    ),
    "a_mask_for_each_output": (
        ONE_MASK,
        answer(f"return {OWN}(x, 0.25), {OWN}(x.cos(), 0.25)"),
        WRONG,
    ),
    "tied_index_as_a_float": (
        task("return x.argmax(1).float()", TIES),
        answer("return (256 - x.flip(1).argmax(1)).float()"),
        PASSED,
    ),
    "dropout_of_its_own": (DROPOUT, masked("torch.rand(257, 64).T"), PASSED),
    "own_second_dropout": (TWO_DROPOUTS, answer(f"return {OWN}(F.dropout(x).tanh(), 0.1)"), PASSED),
    "own_first_dropout": (
        TWO_DROPOUTS,
        answer(f"return F.dropout({OWN}(x, 0.5).tanh(), 0.1)"),
        PASSED,
    ),
    "own_second_at_another_rate": (
        TWO_DROPOUTS,
        answer(f"return {OWN}(F.dropout(x).tanh(), 0.2)"),
        WRONG,
    ),
    "second_dropout_left_out": (TWO_DROPOUTS, answer("return F.dropout(x).tanh()"), WRONG),
    "wrong_between_two_dropouts": (
        TWO_DROPOUTS,
        answer("return F.dropout(F.dropout(x).clamp(-1, 1), 0.1)"),
        WRONG,
    ),
    "mask_drawn_once": (DROPOUT, masked("self.u", "self.u = torch.rand(64, 257)"), WRONG),
    "mask_hashed_from_the_input": (DROPOUT, masked("(x.abs().double() * 1e5).frac()"), WRONG),
    "mask_shared_by_pairs_of_rows": (
        DROPOUT,
        masked("torch.rand(32, 257).repeat_interleave(2, 0)"),
        WRONG,
    ),
    "sampler_of_its_own": (SAMPLER, answer(GUMBEL.format("x")), PASSED),
    "sampler_too_hot": (SAMPLER, answer(GUMBEL.format("x / 2")), WRONG),
    "sampler_that_is_greedy": (SAMPLER, answer("return x.argmax(1, True)"), WRONG),
    "tied_indices_as_int16": (
        task("return x.argmax(1).short()", TIES),
        answer("return (256 - x.flip(1).argmax(1)).short()"),
        PASSED,
    ),
    "stable_sort_made_unstable": (
        task("return x.sort(stable=True).indices", TIES),
        answer("return 256 - x.flip(1).sort(stable=True).indices"),
        WRONG,
    ),
    "unsorted_topk_in_another_order": (
        ROUTER,
        answer("v, i = x.topk(8)\nreturn v.softmax(1).roll(3, 1), i.roll(3, 1).int()"),
        PASSED,
    ),
    "unsorted_topk_with_values_and_indices_apart": (
        ROUTER,
        answer("v, i = x.topk(8)\nreturn v.softmax(1), i.roll(3, 1).int()"),
        WRONG,
    ),
    "unsorted_topk_of_other_values": (
        ROUTER,
        answer("v, i = x.topk(9)\nreturn v[:, 1:].softmax(1), i[:, 1:].int()"),
        WRONG,
    ),
    "unsorted_values_alone": (
        task("return x.topk(8, largest=False, sorted=False).values"),
        answer("return x.sort().values[:, :8].flip(1)"),
        PASSED,
    ),
    "wrong_beside_chaos": (CHAOS, answer("return (x @ x.T * 1e4).sin(), x.clone()"), WRONG),
    "rounded_otherwise_in_chaos": (
        CHAOS,
        answer("return (x.half().float() @ x.half().float().T * 1e4).sin(), x.relu()"),
        WRONG,
    ),
    "right_by_the_tasks_rule": (ANY_SIGN, answer("return -F.normalize(x)"), PASSED),
    "wrong_by_the_tasks_rule": (ANY_SIGN, answer("return F.normalize(x + 1)"), WRONG),
    "a_rule_that_refuses_the_reference": (
        task("return x + 1") + "\ndef compare_outputs(actual, expected, inputs): return False\n",
        answer("return x + 1"),
        Status.UNJUDGED,
    ),
}


@pytest.fixture(scope="module")
def records():
    return judge_cases(CASES)


@pytest.mark.parametrize("name", CASES)
def test_verdict(records, name):
    assert records[name].status is CASES[name][2], records[name].message


def test_a_task_that_rounding_decides_is_left_out_of_scores(records):
    assert records["rounded_otherwise_in_chaos"].findings.degenerate
    assert not records["wrong_beside_chaos"].findings.degenerate


def test_the_message_says_what_is_wrong_with_a_random_output(records):
    assert "does not change from call to call" in records["mask_drawn_once"].message
    assert "a pattern along axis 0" in records["mask_shared_by_pairs_of_rows"].message
