"""/healthz says whether answers can be judged."""

import httpx
from doubles.replay import Replay, serving
from support import eventually

from kbctl import Status


def test_it_fails_while_a_right_answer_is_unjudged_and_not_for_one_bad_task(monkeypatch):
    monkeypatch.setattr("kbctl.server.health._SECONDS_BETWEEN_PROBES", 0)
    replay = Replay(lambda job: Status.PASSED if job.key.sample < 0 else Status.UNJUDGED)
    with serving(replay) as url, httpx.Client(base_url=url, trust_env=False) as client:
        client.post("/v1/evaluate", json={"task": "relu", "response": ""})
        assert len(replay.jobs) == 2
        assert client.get("/healthz").status_code == 200
        eventually(lambda: len(replay.jobs) == 3)

        replay.release(Status.UNJUDGED)
        client.post("/v1/evaluate", json={"task": "relu", "response": ""})
        eventually(lambda: client.get("/healthz").status_code == 503)
        assert "A right answer in cpp" in client.get("/healthz").json()["problem"]

        replay.release(Status.PASSED)
        eventually(lambda: client.get("/healthz").status_code == 200)
