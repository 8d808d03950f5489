"""KernelGYM's routes, called as its client calls them."""

import httpx
import pytest
from doubles.replay import Replay, serving
from doubles.samples import TASK


@pytest.fixture
def gym():
    with serving(replay := Replay(), token="s3cret") as url:
        with_password = url.replace("//", "//kbctl:s3cret@")
        with httpx.Client(base_url=with_password, trust_env=False, timeout=120) as client:
            yield client, replay


def request(code, task_id="a/1", **more):
    ignored = {"backend": "triton", "is_valid": None, "detect_decoy_kernel": True}
    return {"task_id": task_id, "reference_code": TASK, "kernel_code": code, **ignored, **more}


def test_submit_poll_and_fetch(gym):
    client, replay = gym

    first, again = (client.post("/evaluate", json=request("passed", timeout=20)) for _ in range(2))

    assert client.get("/status/a/1").json()["status"] == "completed"
    assert client.get("/results/a/1").json() == first.json() == again.json()
    assert [(job.deadline, job.trusted) for job in replay.jobs] == [(20, False)]
    assert client.get("/status/other").status_code == 404
    assert client.get("/health", auth=("kbctl", "guess")).status_code == 401


def test_a_reused_task_id_never_gets_another_answers_result(gym):
    client, _ = gym

    results = [client.post("/evaluate", json=request(code)) for code in ("passed", "wrong_output")]

    assert [result.json()["correctness"] for result in results] == [True, False]


def test_each_verdict_in_its_words(gym):
    expected = {
        "passed": ("completed", True, True, False),
        "build_failed": ("completed", False, False, False),
        "no_kernel": ("completed", True, False, True),
        "timed_out": ("timeout", True, False, False),
        "unjudged": ("failed", False, False, False),
    }
    tasks = [*(request(code, code) for code in expected), {}]

    batch = gym[0].post("/evaluate/batch", json={"batch_id": "b", "tasks": tasks}).json()

    fields = ("status", "compiled", "correctness", "decoy_kernel")
    found = [tuple(result[name] for name in fields) for result in batch["results"]]
    assert found == [*expected.values(), expected["unjudged"]]
    assert {result["speedup"] for result in batch["results"]} == {0}
