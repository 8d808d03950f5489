"""Tasks that come with their answers, and deadlines."""

import pytest
from doubles.replay import Replay, evaluating
from support import ROOT, answer, eventually, task

from kbctl import Answer, Evaluator, Status, UserError
from kbharness.formats.key import Form
from kbharness.pipeline.sharing.turns import Turns
from kbharness.problems.task import Task

pytestmark = pytest.mark.xdist_group("sent-tasks")

RIGHT = (ROOT / "examples/responses/careful/cpp/relu/0.md").read_text()
WRONG = answer("return -x")
RELU = "import os, time\n" + task("return torch.relu(x)")
SAYS_WHERE = RELU + "raise ValueError(os.getpid())\n"
CASES = {
    "right": Answer(response=RIGHT, task_source="\ufeff" + RELU.replace("\n", "\r\n")),
    "named_class": Answer(
        response=RIGHT.replace("ModelNew", "RectifierNew"),
        task_source=RELU.replace("Model", "Rectifier"),
        entry_point="Rectifier",
    ),
    "kernelbook": Answer(
        response=WRONG.replace("ModelNew", "ScaleNew").replace("(self):", "(self, *, by):"),
        task_source=RELU.replace("Model", "Scale")
        .replace("(self):", "(self, *, by):")
        .replace("return []", "return [[], {'by': 2}]"),
        entry_point="Scale",
    ),
    "patches_torch": Answer(response=WRONG, task_source=RELU + "torch.relu = torch.neg\n"),
    "after_the_patch": Answer(response=WRONG, task_source=RELU + "# Another task.\n"),
    "not_python": Answer(response=RIGHT, task_source="class Model(:"),
    "lacks_inputs": Answer(response=RIGHT, task_source="class Model: pass"),
    "ignores_its_input": Answer(response=RIGHT, task_source=task("return torch.zeros_like(x)")),
    "too_large": Answer(response=RIGHT, task_source=RELU + "#" * 2**18),
    "raises": Answer(response=RIGHT, task_source=task("raise KeyError('gone')")),
    "aborts": Answer(response=RIGHT, task_source="import os\n" + task("os.abort()")),
    "hangs": Answer(response=WRONG, task_source=RELU.replace("return torch", "time.sleep(999); x")),
    "hangs_on_import": Answer(response=WRONG, task_source=RELU + "time.sleep(999)", deadline=1),
    "slow_task": Answer(
        response=WRONG, task_source=RELU.replace("return torch", "time.sleep(999); x"), deadline=3
    ),
    # No one call comes near the limit that --timeout sets.
    "slow_answer": Answer(
        response=answer("time.sleep(4)\nreturn x.relu()"), task_source=RELU, deadline=6
    ),
    "slow_import": Answer("relu", answer("return x", before="while True: pass"), deadline=2),
    "here": Answer(response=WRONG, task_source=SAYS_WHERE),
    "elsewhere": Answer(response=WRONG, task_source=SAYS_WHERE + "# Another task.\n"),
}


@pytest.fixture(scope="module")
def records():
    with Evaluator("cpu", languages=["cpp"], timeout=10) as evaluator:
        futures = evaluator.submit_many(CASES.values())
        return {name: future.result() for name, future in zip(CASES, futures, strict=True)}


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("right", Status.PASSED, ""),
        ("named_class", Status.PASSED, ""),
        ("kernelbook", Status.WRONG_OUTPUT, ""),
        ("after_the_patch", Status.WRONG_OUTPUT, ""),
        ("not_python", Status.UNJUDGED, "not valid Python"),
        ("lacks_inputs", Status.UNJUDGED, "lacks get_inputs, get_init_inputs"),
        ("ignores_its_input", Status.UNJUDGED, "output ignores its input"),
        ("too_large", Status.UNJUDGED, "limit of 256 KB"),
        ("raises", Status.UNJUDGED, "The task failed. KeyError"),
        ("aborts", Status.UNJUDGED, "runs the task failed"),
        ("hangs", Status.UNJUDGED, "ran for 10 s without returning"),
        ("hangs_on_import", Status.UNJUDGED, "the task took most"),
        ("slow_task", Status.UNJUDGED, "the task took most"),
        ("slow_answer", Status.TIMED_OUT, "deadline of 6 s"),
        ("slow_import", Status.TIMED_OUT, "deadline of 2 s"),
    ],
)
def test_verdicts(records, name, status, words):
    assert (records[name].status, words in records[name].message) == (status, True), records[name]


def test_a_task_that_hangs_is_tried_once(records):
    assert (records["hangs"].attempt, records["hangs"].findings.permanent) == (1, True)


def test_two_tasks_never_share_a_process(records):
    assert "ValueError" in records["here"].message != records["elsewhere"].message


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "Give either"),
        ({"task": "relu", "task_source": RELU}, "Give either"),
        ({"task_source": RELU, "entry_point": "a; b"}, "name of a class"),
        ({"task": "relu", "deadline": float("nan")}, "deadline must be"),
        ({"task": "relu", "deadline": "5"}, "deadline must be"),
        ({"task": "relu", "id": "x" * 201}, "id must be"),
    ],
)
def test_mistakes_are_named(fields, words):
    with evaluating(Replay()) as evaluator, pytest.raises(UserError, match=words):
        evaluator.submit(**fields)


def test_a_kernelbook_row_whose_class_is_called_model_gets_its_keywords():
    source = RELU.replace("return []", "return [[], {'by': 2}]")
    with evaluating(replay := Replay()) as evaluator:
        evaluator.evaluate(response="passed", task_source=source, entry_point="Model")

    assert Task.load(replay.jobs[0].task_source, Form()).get_init_keywords() == {"by": 2}


def test_an_id_is_judged_once_unless_it_got_no_verdict():
    replay = Replay(lambda job: None)
    with evaluating(replay) as evaluator:
        first, second = (evaluator.submit("relu", "text", id="a") for _ in range(2))
        first.cancel()
        replay.release(Status.PASSED)
        assert second.result() is evaluator.evaluate("relu", "text", id="a")
        assert len(replay.jobs) == 1
        with pytest.raises(UserError, match="different answer"):
            evaluator.submit("relu", "other text", id="a")

        replay.release(Status.UNJUDGED)
        assert evaluator.evaluate("relu", "text", id="b").status is Status.UNJUDGED
        replay.release(Status.PASSED)
        assert evaluator.evaluate("relu", "text", id="b").status is Status.PASSED


def test_waiting_samples_of_one_task_are_taken_together():
    def hold_the_line(job):
        eventually(lambda: len(futures) == 5)
        return Status.PASSED

    replay, futures = Replay(hold_the_line), []
    with evaluating(replay) as evaluator:
        futures.append(evaluator.submit("relu", "first"))
        eventually(lambda: replay.jobs)
        for mark in "abab":
            futures.append(evaluator.submit(response=mark, task_source=f"{RELU}# {mark}"))
        assert all(future.result() for future in futures)

    assert [job.response for job in replay.jobs] == ["first", *"aabb"]


def test_on_the_device_a_task_keeps_its_turn_but_not_for_ever():
    turns = Turns(lambda item: item)
    for item in "ab" + "a" * 20:
        turns.put(item)

    order = ""
    for _ in range(22):
        order += turns.get()
        turns.done(order[-1])

    assert order == "a" * 17 + "b" + "a" * 4
