"""Scheduling, with the real pool and a double of the harness."""

import itertools
import json
import queue
import threading
from dataclasses import asdict, replace
from unittest.mock import Mock

import pytest
from support import SETTINGS, eventually, job

from kbctl.scheduling.dispatch import Dispatcher, workloads_of
from kbctl.scheduling.executors import Executor, Workload, pool
from kbctl.scheduling.executors.pool import Pool
from kbctl.scheduling.queue import JobEvaluator, Retry, judge_all
from kbharness.errors import UserError
from kbharness.formats.job import Job
from kbharness.formats.record import Status

WORKLOAD = Workload("cpu", ["cpp"], SETTINGS)
# What a pool gives a harness that has one build core.
ROOM = 7


class Harness:
    """Does what each response says: `hold`, `die`, `refuse`, or give the status of that name."""

    def __init__(self):
        self.jobs, self.is_stopped = [], False
        self._lines = queue.SimpleQueue()

    def send(self, line):
        if "schema" in json.loads(line):
            return self._say("ready", {"builders": 1})
        self.jobs.append(item := Job.from_json(line))
        if item.response == "die":
            self._say("trial", asdict(item.key))
            self._lines.put(None)
        elif item.response == "refuse":
            self._say("error", f"No {item.key.platform} today.")
        elif item.response != "hold":
            self.finish(item, Status(item.response))

    def finish(self, item, status=Status.BUILT):
        self._say("record", item.record(SETTINGS, status, "").to_dict())

    def lines(self):
        return iter(self._lines.get, None)

    def stop(self):
        self.is_stopped = True
        self._lines.put(None)
        return "It was a double."

    def _say(self, kind, value):
        self._lines.put(f"{json.dumps({kind: value})}\n")


class Doubles(Executor):
    def __init__(self, devices=1):
        super().__init__()
        self.devices, self.started, self.workloads = devices, [], []

    def check(self, workload):
        pass

    def workers(self, workload):
        self.workloads.append(workload)
        return Pool(workload.settings, [self._launch] * self.devices)

    def _launch(self):
        self.started.append(harness := Harness())
        return harness

    def held(self):
        return sum(len(harness.jobs) for harness in self.started)

    def attempts(self):
        return [[(one.key.model, one.attempt) for one in harness.jobs] for harness in self.started]


def jobs(*responses, platform="cpu"):
    made = (job(str(at), "", text, platform=platform) for at, text in enumerate(responses))
    return {item.key: item for item in made}


def test_jobs_are_loaded_only_as_there_is_room_and_a_withdrawn_one_never():
    executor, todo, outcomes = Doubles(), jobs(*["hold"] * 100), []
    unread = dict(todo)
    with JobEvaluator(executor, WORKLOAD) as evaluator:
        evaluator.submit_jobs(todo, unread.pop, outcomes.append)
        eventually(lambda: executor.held() == ROOM)
        evaluator.withdraw(withdrawn := list(todo)[ROOM])
        (harness,) = executor.started
        harness.finish(harness.jobs[0])
        eventually(lambda: executor.held() == ROOM + 1)
        evaluator.close(wait=False)

    assert (len(unread), withdrawn in unread) == (100 - ROOM - 1, True)
    record, error = outcomes
    assert (record.key.model, str(error)) == ("0", "The evaluator is closed.")
    assert harness.is_stopped


@pytest.mark.parametrize(
    ("retry", "attempts"),
    [
        (Retry.LAST, [[("0", 1), ("1", 1)], [("0", 2)]]),
        (Retry.AT_ONCE, [[("0", 1), ("1", 1), ("0", 2)]]),
        (Retry.NEVER, [[("0", 1), ("1", 1)]]),
    ],
)
def test_where_an_unjudged_job_is_tried_again(retry, attempts):
    executor = Doubles()

    records = list(judge_all(executor, WORKLOAD, jobs("unjudged", "built").values(), retry))

    assert sorted(record.status for record in records) == [Status.BUILT, Status.UNJUDGED]
    assert executor.attempts() == attempts
    assert all(harness.is_stopped for harness in executor.started)


def test_a_harness_that_dies_costs_only_the_job_on_trial():
    todo = jobs("die", "built", "built").values()

    records = {one.key.model: one for one in judge_all(Doubles(), WORKLOAD, todo)}

    assert [(records[name].status, records[name].attempt) for name in "012"] == [
        (Status.UNJUDGED, 2),
        (Status.BUILT, 1),
        (Status.BUILT, 1),
    ]


def test_no_more_harnesses_start_than_there_are_jobs():
    executor = Doubles(devices=8)

    assert len(list(judge_all(executor, WORKLOAD, jobs("built", "built").values()))) == 2
    assert len(executor.started) == 2


def test_samples_of_a_sent_task_go_to_one_harness_until_it_is_far_behind():
    executor, samples = Doubles(devices=2), jobs(*["hold"] * 17).values()
    todo = {one.key: replace(one, trusted=False) for one in samples}
    with JobEvaluator(executor, WORKLOAD, warm_up=True) as evaluator:
        eventually(lambda: evaluator.ready_devices == 2)
        evaluator.submit_jobs(todo, todo.__getitem__, lambda _: None)
        eventually(lambda: executor.held() == 17)
        evaluator.close(wait=False)

    assert sorted(len(harness.jobs) for harness in executor.started) == [1, 16]


def dispatcher(executor, todo):
    return Dispatcher(executor, workloads_of(todo, SETTINGS), {}, todo, todo.__getitem__)


def test_a_platform_that_fails_answers_later_jobs_too_and_spares_the_other(capsys):
    todo = jobs("built") | jobs("refuse", "built", platform="cuda")
    *first, later = todo

    with dispatcher(Doubles(), todo) as platforms:
        platforms.submit(first)
        records = []
        while platforms.is_busy:
            records += platforms.poll()
        platforms.submit([later])
        records += platforms.finish()

    assert sorted((one.key.platform, one.status, one.message) for one in records) == [
        ("cpu", Status.BUILT, ""),
        *[("cuda", Status.UNJUDGED, "No cuda today.")] * 2,
    ]
    assert capsys.readouterr().err == "cuda stopped: No cuda today.\n"


def test_when_every_platform_fails_each_job_has_its_record_before_the_error():
    todo, records = jobs("refuse", "hold") | jobs("refuse", platform="cuda"), []

    with pytest.raises(UserError) as raised, dispatcher(Doubles(), todo) as platforms:
        platforms.submit(list(todo))
        records.extend(platforms.finish())

    assert {record.key for record in records} == set(todo)
    assert "No cpu today." in str(raised.value) and "No cuda today." in str(raised.value)


def test_platforms_divide_the_cores_and_one_that_is_done_frees_its_devices():
    executor, todo = Doubles(), jobs("built") | jobs("hold", platform="cuda")

    def release_cuda_once_cpu_is_gone():
        eventually(lambda: executor.held() == 2 and any(h.is_stopped for h in executor.started))
        (harness,) = (one for one in executor.started if not one.is_stopped)
        harness.finish(harness.jobs[0])

    threading.Thread(target=release_cuda_once_cpu_is_gone, daemon=True).start()
    with dispatcher(executor, todo) as platforms:
        platforms.submit(list(todo))
        assert [record.key.platform for record in platforms.finish()] == ["cpu", "cuda"]

    shares = [workload.cores_by_device(list(range(8)), 2) for workload in executor.workloads]
    assert shares == [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]


class Unopenable(Harness):
    def send(self, line):
        self._say("error", "Cannot open the GPU.")


class Mixed(Doubles):
    def __init__(self, *launchers):
        super().__init__()
        self._launchers = launchers

    def workers(self, workload):
        return Pool(workload.settings, self._launchers)


def refused_by_the_engine():
    raise UserError("Cannot open the GPU.")


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize("broken", [Unopenable, refused_by_the_engine])
def test_a_device_that_cannot_be_opened_leaves_the_work_to_the_others(broken, count, capsys):
    records = judge_all(Mixed(broken, Harness), WORKLOAD, jobs(*["built"] * count).values())

    assert [record.status for record in records] == [Status.BUILT] * count
    assert capsys.readouterr().err == "Going on without device 0: Cannot open the GPU.\n"


def test_the_next_device_starts_at_once_when_the_first_is_refused():
    todo, started = [*jobs("built").values()], Mock(wraps=Harness)
    workers = Pool(SETTINGS, [refused_by_the_engine, started])
    workers.wake()

    list(workers.step(lambda: todo.pop() if todo else None))

    assert started.call_count == 1
    workers.close()


def test_it_is_an_error_if_no_device_can_be_opened():
    with pytest.raises(UserError, match="Cannot open the GPU"):
        list(judge_all(Mixed(Unopenable, Unopenable), WORKLOAD, jobs("built").values()))


def test_a_day_of_suspension_is_not_a_silent_harness(monkeypatch):
    executor, todo = Doubles(), [*jobs("hold").values()]
    workers = executor.workers(WORKLOAD)
    list(workers.step(lambda: todo.pop() if todo else None))
    days = itertools.count(step=86400)
    monkeypatch.setattr(pool, "time", Mock(monotonic=lambda: next(days)))

    workers.wake()
    list(workers.step(lambda: None))

    assert [(len(one.jobs), one.is_stopped) for one in executor.started] == [(1, False)]
    workers.close()
