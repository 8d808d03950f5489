"""From prompt to table, through the real judge."""

import json
import time
from unittest.mock import Mock

import pytest
from doubles.model_server import fails, says

from kbctl.generation.prompts import examples
from kbctl.scheduling.executors import local
from kbharness.errors import UserError

RIGHT = examples.example("cpp", "add").answer
TASK = ("--task-dir", examples.FOLDER / "tasks", "--tasks", "add")


def records(run):
    path = run / "records.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def scores(cli, run, *words):
    return json.loads(cli("report", run, "--format", "json", *words).stdout)


@pytest.mark.slow
def test_judging_starts_while_generation_continues(cli, server, out):
    def answer(request):
        deadline = time.monotonic() + 300
        while request["model"] == "slow" and not records(out):
            if time.monotonic() > deadline:
                return fails(400)
            time.sleep(0.1)
        return says(RIGHT) if request["model"] == "slow" else says("Let me th", "length")

    server.answer = answer

    result = cli("sweep", "--models", "quick,slow", *TASK, "--out", out)

    assert result.exit_code == 0
    assert [(row["model"], row["pass@1"]) for row in scores(cli, out)] == [
        ("quick", 0),
        ("slow", 1),
    ]
    assert records(out)[0]["message"].startswith("The answer was truncated")
    assert "100.0%" in result.stdout
    assert "slow" in (out / "report.html").read_text()


def test_a_later_turn_sees_the_feedback_and_resumes_after_a_failed_request(
    cli, server, out, monkeypatch
):
    words = ("sweep", "--models", "m", "--turns", 3, *TASK, "--out", out)
    server.answer = lambda request: fails(400) if request["messages"][1:] else says("No idea.")

    assert cli(*words).exit_code == 3
    assert [row["pass@1"] for row in scores(cli, out, "--by", "turn")] == [0, None, None]
    assert len(server.requests) == 2

    replies = iter([says(RIGHT), says("I give up.")])
    server.answer = lambda request: next(replies)
    monkeypatch.setattr(local, "HarnessProcess", starts := Mock(wraps=local.HarnessProcess))
    assert cli(*words).exit_code == 0
    assert starts.call_count == 1, "both turns are judged by one harness"

    second, third = ([one["content"] for one in sent["messages"]] for sent in server.requests[2:])
    assert (second[1], third[1]) == ("No idea.", RIGHT)
    assert records(out)[0]["feedback"] in second[2]
    assert "a speedup of" in third[2]
    assert [row["pass@1"] for row in scores(cli, out, "--by", "turn")] == [0, 1, 1]
    assert [row["pass@1"] for row in scores(cli, out)] == [0]
    assert (cli(*words).exit_code, len(server.requests), len(records(out))) == (0, 4, 3)


@pytest.mark.slow
def test_a_sweep_gains_samples_turns_tasks_and_models(cli, server, out):
    def sweep(models, tasks, samples, turns):
        counts = ("--samples", samples, "--turns", turns)
        return cli("sweep", "--models", models, "--tasks", tasks, *counts, "--out", out)

    sweep("a", "relu", 1, 1)
    first = records(out)
    sweep("a", "relu,tanh", 2, 2)
    sweep("b", "tanh", 1, 1)

    assert records(out)[:1] == first
    assert len(records(out)) == len(server.requests) == 9
    assert [
        (row["model"], row["turn"], row["tasks"], row["missing"], row["unjudged"])
        for row in scores(cli, out, "--by", "turn")
    ] == [("a", 1, 2, 0, 0), ("a", 2, 2, 0, 0), ("b", 1, 1, 0, 0)]
    with pytest.raises(UserError, match="a would have 2 samples for tanh and 3 for other"):
        sweep("a", "relu", 3, 1)


def test_a_request_that_failed_in_generate_is_not_scored_by_a_later_sweep(
    generate, cli, server, out, tmp_path
):
    server.answer = lambda request: fails(500) if server.requests[1:] else says("No idea.")
    generate("--samples", 2, "--retries", 0, "--concurrency", 1)

    assert cli("sweep", "--responses", out, "--out", tmp_path / "run").exit_code == 3

    (row,) = scores(cli, tmp_path / "run")
    assert (row["unjudged"], row["missing"], row["prompt"]) == (1, 0, "add_shot")
    assert "The request failed" in records(tmp_path / "run")[0]["message"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "either --responses"),
        (("--responses", ".", "--turns", 2), "--turns is for asking models"),
        (("--models", "m", "--languages", "cuda"), "cuda does not run on cpu"),
        (("--models", "m", "--baseline", "fast"), "Unknown baseline"),
    ],
)
def test_a_wrong_call_costs_nothing(cli, server, out, words, message):
    with pytest.raises(UserError, match=message):
        cli("sweep", *words, "--out", out)

    assert not (server.requests or out.exists())
