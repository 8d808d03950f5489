"""`kbctl serve`, on a loopback port of its own."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle

import httpx
import pytest
from doubles.samples import AWKWARD
from support import ROOT, answer, command, eventually, kbctl

pytestmark = pytest.mark.xdist_group("serve")

WRONG = {"task": "relu", "response": answer("return -x"), "language": "cpp"}
SLOW = WRONG | {"response": answer("time.sleep(1.5)\nreturn -x", before="import time")}
JSON = {"content-type": "application/json"}
NO_TOKEN = {name: value for name, value in os.environ.items() if name != "KBCTL_TOKEN"}


@contextmanager
def serving(**variables):
    arguments = command(
        "serve", "--port", 0, "--platform", "cpu", "--languages", "cpp", "--queue", 2
    )
    with subprocess.Popen(
        arguments, stderr=subprocess.PIPE, text=True, env=NO_TOKEN | variables
    ) as server:
        try:
            address = server.stderr.readline().split()[-1]
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                yield server, client
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def client():
    with serving() as (_, opened):
        yield opened


def admitted(client):
    return client.get("/healthz").json()["admitted"]


def verdict_counts(client):
    return [line for line in client.get("/metrics").text.splitlines() if "verdicts_total" in line]


def test_one_answer_and_a_batch(client):
    record = client.post("/v1/evaluate", json=WRONG).json()
    batch = client.post(
        "/v1/evaluate/batch", json={"answers": [WRONG, {"task": "tanh", "response": ""}]}
    )

    assert record["status"] == "wrong_output"
    assert record["feedback"].startswith("The answer is wrong: output[")
    assert [item["status"] for item in batch.json()["records"]] == ["wrong_output", "no_code"]
    assert (
        'kbctl_verdicts_total{language="cpp",status="no_code"} 1.0' in client.get("/metrics").text
    )
    assert "/v1/evaluate/batch" in client.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize(
    ("request_parts", "status"),
    [
        ({"json": WRONG | {"task": str(ROOT / "tasks/activation/relu.py")}}, 422),
        ({"json": WRONG | {"task": "../activation/relu"}}, 422),
        ({"json": WRONG | {"language": "rust"}}, 422),
        ({"json": WRONG | {"task_source": "code"}}, 422),
        ({"content": b"{", "headers": {"content-type": "application/json"}}, 422),
        ({"content": b"[" * 2**20, "headers": JSON}, 413),
        ({"content": json.dumps(WRONG | {"\ud800": 1}), "headers": JSON}, 422),
        ({"content": json.dumps(WRONG | {"task": "\ud800"}), "headers": JSON}, 422),
        (
            {"content": iter([bytes(2**20)] * 17), "headers": {"content-type": "application/json"}},
            413,
        ),
        ({"json": WRONG, "headers": {"origin": "https://example.com"}}, 403),
        ({"json": WRONG, "headers": {"sec-fetch-site": "cross-site"}}, 403),
        ({"json": WRONG, "headers": {"host": "rebound.example.com"}}, 403),
        ({"json": WRONG, "headers": {"content-type": "text/plain"}}, 415),
    ],
)
def test_refusals(client, request_parts, status):
    assert client.post("/v1/evaluate", **request_parts).status_code == status


def test_whatever_a_model_writes_gets_a_verdict_and_a_bad_row_spares_its_batch(client):
    def beside(row, text):
        body = json.dumps({"answers": [row, {"task": "relu", "response": text}]})
        reply = client.post("/v1/evaluate/batch", content=body, headers=JSON)
        return [record["status"] for record in reply.json()["records"]]

    bad_rows = cycle([{}, 7, WRONG | {"task": "nothing"}, WRONG | {"response": None}])

    assert list(map(beside, bad_rows, AWKWARD)) == [["unjudged", s] for s in AWKWARD.values()]


def test_a_batch_of_countless_values_is_refused_unparsed(client):
    reply = client.post("/v1/evaluate/batch", json={"answers": [{}] * 300_000})

    assert (reply.status_code, "The body holds more" in reply.text) == (413, True)


def test_a_full_queue_answers_429_and_a_dropped_client_frees_its_slots(client):
    with closing(HTTPConnection(client.base_url.host, client.base_url.port)) as dropped:
        batch = json.dumps({"answers": [SLOW, SLOW]})
        dropped.request("POST", "/v1/evaluate/batch", batch, {"content-type": "application/json"})
        eventually(lambda: admitted(client) == 2)
        refused = client.post("/v1/evaluate", json=WRONG)
        before = verdict_counts(client)
    eventually(lambda: admitted(client) == 0)

    assert (refused.status_code, refused.headers["retry-after"]) == (429, "2")
    # Had it waited for the verdicts, it would have counted them.
    assert verdict_counts(client) == before
    assert client.post("/v1/evaluate/batch", json={"answers": [WRONG] * 3}).status_code == 413


def test_a_token_is_required_once_set_and_sigterm_drains_in_spite_of_a_stalled_upload():
    with serving(KBCTL_TOKEN="s3cret") as (server, client), ThreadPoolExecutor(1) as thread:
        for headers in ({}, {"authorization": "Bearer guess"}):
            assert client.post("/v1/evaluate", json=WRONG, headers=headers).status_code == 401
        token = {"authorization": "Bearer s3cret"}
        stalled = HTTPConnection(client.base_url.host, client.base_url.port)
        stalled.request("POST", "/v1/evaluate", "{", JSON | token | {"content-length": "99"})
        reply = thread.submit(client.post, "/v1/evaluate", json=SLOW, headers=token)
        eventually(lambda: admitted(client) == 1)

        server.send_signal(signal.SIGTERM)

        assert reply.result().json()["status"] == "wrong_output"
        assert (server.wait(60), server.stderr.read()) == (0, "")
        stalled.close()


def test_another_address_needs_a_token():
    result = kbctl("serve", "--host", "0.0.0.0", "--port", 0, env=NO_TOKEN, timeout=60)

    assert result.returncode == 2
    assert "Set KBCTL_TOKEN" in result.stderr
