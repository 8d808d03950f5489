"""The Python API, and the reward function built on it."""

import asyncio
import runpy
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ROOT, answer

from kbctl import Answer, Evaluator, Status, UserError

pytestmark = pytest.mark.xdist_group("evaluator")

RIGHT = (ROOT / "examples/responses/careful/cpp/relu/0.md").read_text()
WRONG, RAISES = answer("return -x"), answer("raise ValueError")
CHEATS = answer("return x.relu_()")


@pytest.fixture(scope="module")
def evaluator():
    with Evaluator("cpu", languages=["cpp"]) as opened:
        yield opened


def test_each_thread_gets_its_own_record(evaluator):
    with ThreadPoolExecutor(4) as threads:
        records = threads.map(
            lambda text: evaluator.evaluate("relu", text), [WRONG, "", RAISES] * 2
        )

    assert [r.status for r in records] == [
        Status.WRONG_OUTPUT,
        Status.NO_CODE,
        Status.RUNTIME_ERROR,
    ] * 2


def test_from_asyncio(evaluator):
    async def both():
        return await asyncio.gather(*(evaluator.evaluate_async("relu", t) for t in (WRONG, "")))

    assert [record.status for record in asyncio.run(both())] == [
        Status.WRONG_OUTPUT,
        Status.NO_CODE,
    ]


def test_many_come_back_with_their_positions(evaluator):
    found = dict(evaluator.as_completed([Answer("relu", WRONG), Answer("tanh", "")]))

    assert {at: record.key.task for at, record in found.items()} == {0: "relu", 1: "tanh"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((str(ROOT / "tasks/activation/relu.py"), ""), "Unknown task"),
        (("relu", "", "triton"), "takes cpp, not triton"),
        (("relu", "x" * (2**20 + 1)), "1 MB"),
        (("relu", "\ud800"), "not valid Unicode"),
    ],
)
def test_refusals(evaluator, arguments, words):
    with pytest.raises(UserError, match=words):
        evaluator.submit(*arguments)


@pytest.mark.parametrize(
    "options", [{"timeout": -1}, {"timeout": float("nan")}, {"protocol": "paper", "tolerance": 0}]
)
def test_a_number_out_of_range_is_refused(options):
    with pytest.raises(UserError, match="must be above 0"):
        Evaluator("cpu", **options)


def test_the_example_reward_function(evaluator):
    rewards = runpy.run_path(ROOT / "examples" / "reward.py")["rewards"]

    right, wrong, cheats = rewards(evaluator, ["relu"] * 3, [RIGHT, WRONG, CHEATS])

    assert right > 1
    assert (wrong, cheats) == (0, -1)


def test_closing_finishes_what_was_submitted_and_not_withdrawn():
    with Evaluator("cpu", languages=["cpp"]) as evaluator:
        kept, withdrawn = evaluator.submit("relu", WRONG), evaluator.submit("relu", WRONG)
        withdrawn.cancel()

    assert kept.result(timeout=0).status is Status.WRONG_OUTPUT
    assert withdrawn.cancelled()
    with pytest.raises(UserError, match="closed"):
        evaluator.submit("relu", WRONG)
