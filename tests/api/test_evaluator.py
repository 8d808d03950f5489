"""The Python API."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from doubles.samples import AWKWARD
from support import ROOT, answer

from kbctl import Answer, Evaluator, Status, UserError

pytestmark = pytest.mark.xdist_group("evaluator")

WRONG, RAISES = answer("return -x"), answer("raise ValueError")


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
        (("relu", None), "must be text"),
    ],
)
def test_refusals(evaluator, arguments, words):
    with pytest.raises(UserError, match=words):
        evaluator.submit(*arguments)


@pytest.mark.slow
def test_whatever_a_model_writes_gets_a_verdict_and_a_bad_row_spares_its_batch():
    rows = [*(Answer("relu", text) for text in AWKWARD), Answer("rellu", WRONG)]

    with Evaluator("cpu", languages=["triton", "cpp"]) as evaluator:
        *records, misnamed = (future.result() for future in evaluator.submit_many(rows))

    assert [record.status for record in records] == list(AWKWARD.values())
    assert all((record.feedback + record.findings.log).encode() for record in records)
    assert (misnamed.status, "Did you mean relu" in misnamed.message) == (Status.UNJUDGED, True)


def test_a_task_may_be_a_path(evaluator):
    record = evaluator.evaluate(ROOT / "tests/corpus/tasks/relu.py", "")

    assert (record.key.task, record.category, record.status) == ("relu", "tasks", Status.NO_CODE)


FORKS = """
import os, kbctl
with kbctl.Evaluator("cpu", languages=["cpp"]) as evaluator:
    earlier = evaluator.submit("relu", "")
    if child := os.fork():
        os.waitpid(child, 0)
    try:
        print(earlier.result().status)
    except kbctl.UserError as error:
        print("before a fork" in str(error))
    print(evaluator.evaluate("relu", "").status, flush=True)
"""


def test_it_works_on_both_sides_of_a_fork():
    printed = subprocess.check_output([sys.executable, "-c", FORKS], text=True, timeout=300)

    assert printed.split() == ["True", "no_code", "no_code", "no_code"]


@pytest.mark.parametrize(
    "options", [{"timeout": -1}, {"timeout": float("nan")}, {"protocol": "paper", "tolerance": 0}]
)
def test_a_number_out_of_range_is_refused(options):
    with pytest.raises(UserError, match="must be above 0"):
        Evaluator("cpu", **options)


def test_closing_finishes_what_was_submitted_and_not_withdrawn():
    with Evaluator("cpu", languages=["cpp"]) as evaluator:
        kept, withdrawn = evaluator.submit("relu", WRONG), evaluator.submit("relu", WRONG)
        withdrawn.cancel()

    assert kept.result(timeout=0).status is Status.WRONG_OUTPUT
    assert withdrawn.cancelled()
    with pytest.raises(UserError, match="closed"):
        evaluator.submit("relu", WRONG)
