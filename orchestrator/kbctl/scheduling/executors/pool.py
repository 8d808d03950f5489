"""Feeds jobs to harnesses as they have room, and replaces a harness that dies."""

import json
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from kbctl.scheduling.executors.base import Take
from kbharness.errors import UserError
from kbharness.formats.job import Job, Settings
from kbharness.formats.key import Key
from kbharness.formats.record import Record, Status

# Enough that builds never leave the device waiting, few enough that devices finish together.
_JOBS_PER_BUILDER, _SPARE_JOBS = 3, 4
_MAX_FRUITLESS_STARTS = 2
# The harness limits a candidate's time. This is for a reference or a driver that hangs.
MAX_SILENCE_SECONDS = 3600


class Harness(Protocol):
    """A running `python -m kbharness`, wherever that is."""

    def send(self, line: str) -> None: ...

    def lines(self) -> Iterator[str]: ...

    def stop(self) -> str:
        """End it and all it started, and say how it ended."""


@dataclass(eq=False)
class _Worker:
    launch: Callable[[], Harness]
    harness: Harness
    # Starts in a row, on this device, that ended without a record.
    fruitless: int
    room: int = 0
    jobs: dict[Key, Job] = field(default_factory=dict)
    on_trial: Key | None = None
    heard: float = field(default_factory=time.monotonic)


class Pool:
    """The `Workers` of an executor that has a harness for each device."""

    def __init__(self, settings: Settings, launchers: Sequence[Callable[[], Harness]]) -> None:
        self._settings = settings
        self._launchers = launchers
        self._unstarted = deque(launchers)
        self._workers: list[_Worker] = []
        self._events: queue.SimpleQueue[tuple[_Worker, str, Any] | None] = queue.SimpleQueue()
        # Jobs already taken from the queue for a harness that is still starting.
        self._waiting: deque[Job] = deque()

    @property
    def ready_devices(self) -> int:
        return sum(worker.room > 0 for worker in list(self._workers))

    def warm_up(self) -> None:
        while self._unstarted:
            self._start(self._unstarted.popleft(), fruitless=0)

    def step(self, take: Take) -> Iterator[Record]:
        self._feed(take)
        for worker in self._workers:
            if worker.jobs and time.monotonic() - worker.heard > MAX_SILENCE_SECONDS:
                yield from self._replace(worker)
                return
        try:
            event = self._events.get(timeout=MAX_SILENCE_SECONDS / 60)
        except queue.Empty:
            return
        if event and event[0] in self._workers:
            yield from self._handle(*event)

    def wake(self) -> None:
        self._events.put(None)

    interrupt = wake

    def close(self) -> None:
        self._unstarted = deque(self._launchers)
        while self._workers:
            self._workers.pop().harness.stop()

    def _start(self, launch: Callable[[], Harness], fruitless: int) -> None:
        worker = _Worker(launch, launch(), fruitless)
        self._workers.append(worker)
        worker.harness.send(self._settings.to_json())
        threading.Thread(target=self._listen, args=(worker,), daemon=True).start()

    def _listen(self, worker: _Worker) -> None:
        try:
            for line in worker.harness.lines():
                if line.endswith("\n"):
                    kind, value = json.loads(line).popitem()
                    self._events.put((worker, kind, value))
        finally:
            self._events.put((worker, "ended", None))

    def _feed(self, take: Take) -> None:
        while self._unstarted and (job := take()):
            self._waiting.append(job)
            self._start(self._unstarted.popleft(), fruitless=0)
        while free := [worker for worker in self._workers if len(worker.jobs) < worker.room]:
            if not (job := self._waiting.popleft() if self._waiting else take()):
                return
            worker = min(free, key=lambda worker: len(worker.jobs))
            if not worker.jobs:
                worker.heard = time.monotonic()
            worker.jobs[job.key] = job
            worker.harness.send(job.to_json())

    def _handle(self, worker: _Worker, kind: str, value: Any) -> Iterator[Record]:
        worker.heard = time.monotonic()
        if kind == "error":
            raise UserError(value)
        if kind == "ready":
            worker.room = _JOBS_PER_BUILDER * value["builders"] + _SPARE_JOBS
        elif kind == "trial":
            worker.on_trial = Key.of(value)
        elif kind == "record":
            record = Record.from_dict(value)
            del worker.jobs[record.key]
            worker.fruitless = 0
            yield record
        else:
            yield from self._replace(worker)

    def _replace(self, worker: _Worker) -> Iterator[Record]:
        self._workers.remove(worker)
        ending = worker.harness.stop()
        fruitless = worker.fruitless + 1
        if worker.on_trial in worker.jobs:
            job = worker.jobs.pop(worker.on_trial)
            fruitless = 0
            yield job.record(self._settings, Status.UNJUDGED, f"The harness died. {ending}")
        self._waiting.extendleft(reversed(worker.jobs.values()))
        if fruitless <= _MAX_FRUITLESS_STARTS:
            self._start(worker.launch, fruitless)
        elif not self._workers:
            raise UserError(f"The harness keeps failing to start. {ending}")
