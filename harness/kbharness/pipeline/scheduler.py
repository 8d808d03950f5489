"""Keeps the device busy: builds run ahead on other cores, and the next process is already open."""

import gc
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

from kbharness.common.cache_location import cache_folder
from kbharness.common.files import locked
from kbharness.formats.job import Job
from kbharness.formats.key import Key
from kbharness.formats.record import Record
from kbharness.pipeline.bench import Bench
from kbharness.pipeline.case import Case
from kbharness.pipeline.judges import tenant_of
from kbharness.pipeline.turns import Turns
from kbharness.sandbox.limits import GIB

# Each process that waits its turn holds a context on the device, of about 0.7 GB.
_MEMORY_PER_WAITING_PROCESS = 9 * GIB
_FEWEST_WAITING, _MOST_WAITING = 2, 8


def _tenant(item: Case | BaseException | None) -> str | None:
    """Cases that can share a judging process take their turns together."""
    return tenant_of(item.job) if isinstance(item, Case) else None


class Scheduler:
    """Takes each job through its stages, with different jobs in different stages at once."""

    def __init__(
        self, bench: Bench, on_trial: Callable[[Key], None], on_record: Callable[[Record], None]
    ) -> None:
        self._bench = bench
        self._on_trial = on_trial
        self._on_record = on_record
        # None follows the last case.
        self._ready: Turns[Case | BaseException | None] = Turns(_tenant)
        room = bench.device.memory_bytes // _MEMORY_PER_WAITING_PROCESS if bench.device else 0
        waiting = max(_FEWEST_WAITING, min(room, _MOST_WAITING))
        self._open_slots = threading.Semaphore(waiting)
        # One slot is kept for answers that are built, so that slow builds cannot hold them all.
        self._early_slots = threading.Semaphore(waiting - 1)
        self._is_idle = bench.device is not None
        off_timing_core = partial(os.sched_setaffinity, 0, bench.spawner.cores)
        self._builders = ThreadPoolExecutor(len(bench.spawner.cores), initializer=off_timing_core)
        self._openers = ThreadPoolExecutor(waiting, initializer=off_timing_core)

    def run(self, jobs: Iterable[Job]) -> None:
        """Judge jobs as they arrive, on this thread, until there are no more."""
        threading.Thread(target=self._feed, args=(jobs,), daemon=True).start()
        os.sched_setaffinity(0, {self._bench.timing_core})
        gc.freeze()
        while (item := self._ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            self._is_idle = False
            self._judge(item)
            self._is_idle = self._ready.empty()

    def _feed(self, jobs: Iterable[Job]) -> None:
        os.sched_setaffinity(0, self._bench.spawner.cores)
        try:
            for job in jobs:
                self._builders.submit(self._prepare, job).add_done_callback(self._raise_failure)
            self._builders.shutdown()
            self._openers.shutdown()
            self._ready.put(None)
        except BaseException as error:
            self._ready.put(error)

    def _prepare(self, job: Job) -> None:
        case = Case(job, self._bench)
        case.extract()
        opening = None if case.record else self._precompile_and_open(case)
        if case.record:
            self._on_record(case.record)
        if opening:
            opening.add_done_callback(partial(self._queue, case))
        else:
            case.close()

    def _precompile_and_open(self, case: Case) -> Future[None] | None:
        # Opening early is wasted if the build fails, but that costs nothing on an idle device.
        if self._is_idle and self._early_slots.acquire(blocking=False):
            opening = self._openers.submit(self._open, case)
            case.precompile()
            self._early_slots.release()
            return opening
        case.precompile()
        return None if case.record else self._openers.submit(self._open, case)

    def _open(self, case: Case) -> None:
        self._open_slots.acquire()
        if not case.record:
            case.open()

    def _queue(self, case: Case, opening: Future[None]) -> None:
        try:
            opening.result()
            if case.record:
                self._close(case)
            else:
                self._ready.put(case)
        except BaseException as error:
            self._ready.put(error)

    def _judge(self, case: Case) -> None:
        device = self._bench.device
        assert device is not None
        self._on_trial(case.job.key)
        # Another sweep on this machine may be using the same device.
        lock = cache_folder() / "locks" / f"device-{device.identity}"
        with locked(lock) if device.identity else nullcontext():
            case.judge()
        assert case.record is not None
        self._on_record(case.record)
        self._close(case)

    def _close(self, case: Case) -> None:
        case.close()
        self._open_slots.release()

    def _raise_failure(self, future: Future[None]) -> None:
        if error := future.exception():
            self._ready.put(error)
