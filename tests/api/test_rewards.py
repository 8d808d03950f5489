"""The reward functions, called as verl and TRL call them."""

import asyncio
import inspect
import os
import pickle
import subprocess
import sys

import pandas as pd
import pytest
from doubles.replay import Replay, serving
from doubles.samples import TASK
from support import SETTINGS, job, kbctl

from kbctl import Status, UserError, rewards
from kbharness.formats.record import Timing


@pytest.fixture
def replay(monkeypatch):
    with serving(replay := Replay()) as url:
        monkeypatch.setenv("KBCTL_SERVERS", url)
        yield replay


def grade(status, low=None):
    times = {"candidate_ms": 1, "baseline_ms": 1, "speedup_high": 1e9, "timed_calls": 9}
    timing = low and Timing(speedup=low + 0.2, speedup_low=low, **times)
    return rewards.graded(job("", "", "").record(SETTINGS, Status(status), "", timing=timing))


def test_each_step_towards_a_fast_kernel_earns_more():
    steps = ["rule_broken", "no_code", "build_failed", "runtime_error", "wrong_output", "passed"]
    grades = [*map(grade, steps), grade("passed", 1.1), grade("passed", 2)]

    assert grades == sorted(set(grades))
    assert grade("no_kernel") < grade("build_failed")
    assert (grade("passed", 0.9), grade("passed", 1e6)) == (1, 5)
    assert [status for status in Status if grade(status) is None] == [Status.UNJUDGED]


def test_verl(replay):
    def call(function, text, task, **extra_info):
        return function(data_source="", solution_str=text, ground_truth=task, extra_info=extra_info)

    passed = call(rewards.compute_score, "passed", "relu", id=7, deadline=9)
    wrong = asyncio.run(call(rewards.compute_score_async, "wrong_output", TASK))
    broken = call(rewards.compute_score, "passed", "not\na task")

    assert [one["score"] for one in (passed, wrong, broken)] == [1, -0.2, 0]
    assert [one["unjudged"] for one in (passed, wrong, broken)] == [False, False, True]
    assert "not valid Python" in broken["message"]
    assert [(one.trusted, one.deadline) for one in replay.jobs] == [(True, 9), (False, None)]


def test_trl(replay):
    chat = [{"role": "assistant", "content": "passed"}, {"role": "tool", "content": "no_code"}]
    parts = [{"role": "assistant", "content": [{"type": "text", "text": "build_failed"}]}]
    arguments = {
        "prompts": [""] * 4,
        "completions": ["no_code", chat, parts, "passed"],
        "task": ["relu", None, "", "rellu"],
        "task_source": [float("nan"), TASK, TASK, None],
        "id": [1] * 4,
        "trainer_state": object(),
    }

    assert rewards.trl_reward(**arguments) == [-0.8, 1, -0.6, None]
    assert asyncio.run(rewards.trl_reward_async(**arguments)) == [-0.8, 1, -0.6, None]
    assert inspect.iscoroutinefunction(rewards.trl_reward_async)
    with pytest.raises(UserError, match="needs a column"):
        rewards.trl_reward(prompts=[""], completions=[""])


def test_an_odd_cell_spoils_only_its_own_row(replay):
    tasks = pd.array([TASK, None, TASK], dtype="string")
    deadlines = [pd.NA, 5, pd.Series([1, 2]).to_numpy()]

    scores = rewards.trl_reward(
        completions=["passed"] * 3, task_source=tasks, task=["relu"] * 3, deadline=deadlines
    )

    assert scores == [1, 1, None]


def test_a_worker_whose_gpus_are_hidden_does_not_judge_on_the_cpu_unasked(monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "KBCTL_SERVERS", "KBCTL_PLATFORM"):
        monkeypatch.setenv(name, "")

    with pytest.raises(UserError, match="CUDA_VISIBLE_DEVICES is empty"):
        rewards.compute_score(solution_str="", ground_truth="relu")


def test_a_prompt_for_each_kind_of_row():
    named = rewards.prompt(TASK.replace("Model", "Mine"), "triton", entry_point="Mine")

    assert all(words in named for words in ("class Mine", "Model = Mine", "ModelNew", "triton.jit"))
    assert rewards.prompt("relu", "cuda") == kbctl("prompt", "relu", "--language", "cuda").stdout
    with pytest.raises(UserError, match="lacks get_inputs"):
        rewards.prompt("class Model:\n    pass", "cuda")


def length_of_status(record):
    return len(record.status)


def test_a_score_of_ones_own_survives_pickling_and_never_sees_unjudged(replay):
    reward = rewards.Reward(length_of_status).trl_reward
    reward(completions=["passed"], task=["relu"])

    copy = pickle.loads(pickle.dumps(reward))

    assert copy(completions=["passed", "unjudged"], task=["relu"] * 2) == [6, None]


IN_WORKERS = """
import multiprocessing
from kbctl.rewards import compute_score
print(compute_score("", "No idea.", "relu")["status"], flush=True)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(compute_score, ("", "No idea.", "relu"))["status"])
"""


def test_a_local_evaluator_serves_a_trainer_and_its_forked_workers():
    variables = os.environ | {"KBCTL_SERVERS": "", "KBCTL_PLATFORM": "cpu"}

    printed = subprocess.check_output(
        [sys.executable, "-c", IN_WORKERS], env=variables, timeout=600
    )

    assert printed.split() == [b"no_code"] * 2
