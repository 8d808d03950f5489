"""A suspended job costs no verdict, and an answer gains nothing by standing still."""

import glob
import os
import queue
import signal
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from pipeline.injection import Family
from support import SETTINGS, answer, eventually, job, task

from kbctl.scheduling.executors import EXECUTORS, Workload
from kbctl.scheduling.queue import JobEvaluator, Retry
from kbharness.common import countdown
from kbharness.common.countdown import Countdown
from kbharness.formats.record import Status

pytestmark = pytest.mark.xdist_group("suspension")

TIMEOUT = 6
TASK = task("return x + 1")
# Its tenth call, which the paper protocol times, waits until the test removes a file.
WAITS = answer(
    """
    self.calls += 1
    if self.calls == 10:
        open("waiting", "w").close()
        while os.path.exists("waiting"):
            time.sleep(0.01)
    return x + 1
    """,
    init="self.calls = 0",
    before="import os, time",
)


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    """A function that submits an answer, and the folder that holds the harness's files."""
    folder = tmp_path_factory.mktemp("suspension")
    settings = replace(SETTINGS, protocol="paper", timeout=TIMEOUT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(folder))
        workload = Workload("cpu", ["cpp"], settings)
        with JobEvaluator(EXECUTORS["local"], workload, Retry.NEVER) as evaluator:

            def submit(response):
                item, records = job("answer", TASK, response), queue.SimpleQueue()
                evaluator.submit_jobs([item.key], lambda _: item, records.put)
                return records

            yield submit, folder


def roles_of_processes(folder):
    """Those of the harness that uses this folder, which is a child of the test."""
    for process in Family(os.getpid()).processes():
        with suppress(OSError):
            if bytes(folder) in Path(f"/proc/{process.pid}/environ").read_bytes():
                is_waiting = Path(f"/proc/{process.pid}/cwd/waiting").exists()
                sandboxed = "candidate" if is_waiting else "judge"
                yield process, sandboxed if process.role == "sandboxed" else process.role


def waiting_call(folder):
    found = []
    eventually(lambda: found.extend(glob.glob(f"{folder}/*/*/waiting")) or found)
    return Path(found[0])


@pytest.mark.parametrize(
    "roles", [("harness", "zygote", "judge", "candidate"), ("judge",), ("candidate",)], ids="+".join
)
@pytest.mark.slow
def test_an_answer_that_is_suspended_while_it_is_timed_is_timed_again(harness, roles):
    submit, folder = harness
    records, first = submit(WAITS), waiting_call(folder)
    victims = [process for process, role in roles_of_processes(folder) if role in roles]
    try:
        assert [victim for victim in victims if victim.send(signal.SIGSTOP)]
        first.unlink()
        time.sleep(TIMEOUT + 1)
    finally:
        for victim in victims:
            victim.send(signal.SIGCONT)

    waiting_call(folder).unlink()

    # A machine under heavy load can look suspended once more.
    eventually(
        lambda: [*map(os.unlink, glob.glob(f"{folder}/*/*/waiting"))] == [] and records.qsize()
    )
    assert records.get().status is Status.PASSED


@pytest.mark.parametrize("forward", [f"os.kill(os.getpid(), {signal.SIGSTOP})", "time.sleep(1e6)"])
@pytest.mark.slow
def test_an_answer_that_stands_still_times_out(harness, forward):
    record = harness[0](answer(forward, before="import os, time")).get()

    assert record.status is Status.TIMED_OUT


def test_a_frozen_machine_uses_up_little_of_a_deadline_and_a_starved_one_all(monkeypatch):
    now, waits = [0.0], []
    monkeypatch.setattr(countdown, "time", type("Clock", (), {"monotonic": lambda: now[0]}))

    def attempt(seconds):
        now[0] += 3600
        waits.append(seconds)
        if len(waits) != 2:
            raise TimeoutError

    (limit := Countdown(30)).wait_for(attempt)

    assert (limit.spent, limit.suspended) == (0.5, 7200)
    with pytest.raises(TimeoutError):
        limit.wait_for(attempt)
