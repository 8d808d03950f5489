"""`Client` and `kbctl eval --server`, against real servers that replay verdicts."""

import json
import multiprocessing
import pickle
import socket

import httpx
import pytest
from doubles.replay import Replay, serving
from doubles.samples import TASK
from support import eventually, kbctl

from kbctl import Answer, Client, Status, UserError


@pytest.fixture
def nowhere():
    """The URL of a port that is ours, and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def test_it_waits_for_a_full_server_and_a_bad_row_spares_its_batch(nowhere):
    replay = Replay(lambda job: None)
    rows = [*[Answer("relu", "")] * 5, Answer("rellu", ""), Answer("relu", "\ud800" * 2**23)]
    with serving(replay, capacity=2) as url, Client([nowhere, url]) as client:
        futures = client.submit_many(rows)
        eventually(lambda: len(replay.jobs) == 2)
        replay.release(Status.PASSED)

    assert [one.result().status for one in futures] == [*["passed"] * 5, "unjudged", "no_code"]
    assert len(replay.jobs) == 5


def test_answers_move_when_their_server_dies():
    doomed, survivor = Replay(lambda job: None), Replay()
    with serving(survivor) as second:
        with serving(doomed) as first:
            client = Client(f"{first}, {second}")
            futures = [client.submit("relu", "passed", id=str(at)) for at in range(40)]
            eventually(lambda: doomed.jobs and len(doomed.jobs + survivor.jobs) == 40)
        client.close()

    assert {future.result().status for future in futures} == {Status.PASSED}
    assert len(survivor.jobs) == 40


def test_an_id_is_judged_once_whichever_client_sends_it_and_however_often(monkeypatch):
    monkeypatch.setattr("kbctl.api.client._READ_SECONDS", 0.05)
    replays = Replay(lambda job: None), Replay(lambda job: None)
    with serving(replays[0], capacity=1) as one, serving(replays[1], capacity=1) as other:
        clients = Client([one, other]), Client([other, one])
        futures = [client.submit(response="", task_source=TASK, id="a") for client in clients]
        eventually(lambda: replays[0].jobs or replays[1].jobs)
        with pytest.raises(UserError, match="different answer"):
            Client([one, other]).evaluate(response="other", task_source=TASK, id="a")
        for replay in replays:
            replay.release(Status.PASSED)

        assert futures[0].result() == futures[1].result()
    assert len(replays[0].jobs + replays[1].jobs) == 1


def test_an_unjudged_record_that_comes_between_two_requests_is_not_lost(monkeypatch):
    def finish_meanwhile(client, server):
        eventually(lambda: replay.jobs)
        replay.release(Status.UNJUDGED)
        eventually(lambda: not httpx.get(f"{url}/healthz", trust_env=False).json()["admitted"])
        return True

    monkeypatch.setattr("kbctl.api.client._READ_SECONDS", 0.2)
    monkeypatch.setattr(Client, "_is_healthy", finish_meanwhile)
    with serving(replay := Replay(lambda job: None)) as url, Client(url) as client:
        assert client.evaluate("relu", "text").status is Status.UNJUDGED

    assert [job.attempt for job in replay.jobs if job.response == "text"] == [1, 2]


def test_a_wrong_url_or_token_raises_and_an_outage_is_unjudged(nowhere):
    with pytest.raises(UserError, match="No server can be used"):
        Client(nowhere, patience=0).evaluate("relu", "")
    with pytest.raises(UserError, match="not a server's URL"):
        Client("localhost:port")
    with serving(Replay(), token="s3cret") as url:
        with pytest.raises(UserError, match="KBCTL_TOKEN"):
            Client(url, token="guess").evaluate("relu", "passed")
        client = Client(url, token="s3cret", patience=0)
        assert client.evaluate("relu", "passed").status is Status.PASSED

    assert client.evaluate("relu", "passed").status is Status.UNJUDGED


def test_it_survives_pickling_and_a_fork():
    with serving(Replay()) as url, Client(url) as client:
        client.evaluate("relu", "passed")
        child = multiprocessing.get_context("fork").Process(
            target=client.evaluate, args=("relu", "passed"), daemon=True
        )
        child.start()
        child.join(120)

        assert child.exitcode == 0
        assert pickle.loads(pickle.dumps(client)).evaluate("relu", "built").status == "built"


def test_eval_sends_a_task_file_to_a_server(tmp_path):
    (tmp_path / "mine.py").write_text(TASK)
    (tmp_path / "answer.md").write_text("wrong_output")
    with serving(replay := Replay()) as url:
        words = ("eval", "mine.py", "answer.md", "--server", url, "--deadline", 9, "--json")
        judged = kbctl(*words, cwd=tmp_path)
        refused = kbctl(*words, "--protocol", "paper", cwd=tmp_path)

    assert (judged.returncode, json.loads(judged.stdout)["model"]) == (1, "answer")
    assert [(one.task_source, one.trusted, one.deadline) for one in replay.jobs] == [
        (TASK, False, 9)
    ]
    assert (refused.returncode, "--protocol is for the server" in refused.stderr) == (2, True)
