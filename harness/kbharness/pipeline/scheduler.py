"""Keeps the device busy: builds run ahead on other cores, and the next process is already open."""

import gc
import os
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from kbharness.formats.job import Job
from kbharness.formats.key import Key
from kbharness.formats.record import Record
from kbharness.languages import LANGUAGES
from kbharness.pipeline.bench import Bench
from kbharness.pipeline.candidates import Candidates
from kbharness.pipeline.case import Case
from kbharness.pipeline.duplicates import Duplicates
from kbharness.pipeline.judges import tenant_of
from kbharness.pipeline.sharing.slots import Slots
from kbharness.pipeline.sharing.turns import Turns
from kbharness.sandbox.limits import GIB

# Each process that waits its turn holds a context on the device, of about 0.7 GB.
_MEMORY_PER_WAITING_PROCESS = 16 * GIB
_FEWEST_WAITING, _MOST_WAITING = 1, 6
# How many answers that are built compete for a slot, each on a thread.
_MOST_BUILT = 64


class Scheduler:
    """Takes each job through its stages, with different jobs in different stages at once."""

    def __init__(
        self, bench: Bench, on_trial: Callable[[Key], None], on_record: Callable[[Record], None]
    ) -> None:
        self._bench = bench
        self._on_trial = on_trial
        self._on_record = on_record
        self._ready: Turns[Case] = Turns(lambda case: tenant_of(case.job))
        # Each lane puts None here when there are no more jobs.
        self._endings: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        self._unfinished: set[Key] = set()
        self._finishing = threading.Condition()
        self._duplicates = Duplicates(remembers=bench.settings.is_one_run)
        self._spares: dict[str, Candidates] = {}
        self._has_delivered = False
        room = bench.device.memory_bytes // _MEMORY_PER_WAITING_PROCESS if bench.device else 0
        processes = bench.lanes.count + max(_FEWEST_WAITING, min(room, _MOST_WAITING))
        self._open_slots = Slots(processes)
        bench.judges.awaited = lambda: self._open_slots.groups
        # One slot is kept for answers that are built, so that slow builds cannot hold them all.
        self._early_slots = threading.Semaphore(processes - 1 if bench.device else 0)
        self._builders = ThreadPoolExecutor(len(bench.spawner.cores))
        self._openers = ThreadPoolExecutor(_MOST_BUILT)

    def run(self, jobs: Iterable[Job]) -> None:
        """Judge jobs as they arrive, until there are no more."""
        gc.freeze()
        # Every thread inherits this, which keeps it off the timing core.
        os.sched_setaffinity(0, self._bench.spawner.cores)
        for work in [partial(self._feed, jobs), *[self._judge] * self._bench.lanes.count]:
            threading.Thread(target=self._reporting, args=(work,), daemon=True).start()
        for _ in range(self._bench.lanes.count):
            if error := self._endings.get():
                raise error

    def _reporting(self, work: Callable[..., object], *arguments: object) -> None:
        """Whatever fails on another thread ends `run`."""
        try:
            work(*arguments)
        except BaseException as error:
            self._endings.put(error)

    def _feed(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self._unfinished.add(job.key)
            if self._bench.device:
                self._bench.judges.expect(min(len(self._unfinished), self._bench.lanes.count))
            self._builders.submit(self._reporting, self._prepare, job)
        with self._finishing:
            self._finishing.wait_for(lambda: not self._unfinished)
        self._ready.close()

    def _prepare(self, job: Job) -> None:
        case = Case(job, self._bench)
        case.extract()
        if not case.record and self._is_duplicate(case):
            return case.close()
        if not case.record and len(self._unfinished) == 1:
            self._swap_spare(case)
        opening = None if case.record else self._precompile_and_open(case)
        if case.record:
            self._deliver(case.record)
        if opening:
            opening.add_done_callback(partial(self._reporting, self._queue, case))
        else:
            case.close()

    def _swap_spare(self, case: Case) -> None:
        """Where jobs come one at a time, each finds the device opened during the one before."""
        bench, language = self._bench, case.job.key.language
        if spare := self._spares.pop(language, None):
            case.adopt(spare)
        is_slow_to_open = bench.device and not (bench.platform.is_host or bench.platform.exclusive)
        if is_slow_to_open and self._has_delivered:
            spare = Candidates(bench, LANGUAGES[language])
            with suppress(OSError):
                spare.new_scratch()
                self._spares[language] = spare
                self._openers.submit(self._reporting, spare.open_ahead)

    def _is_duplicate(self, case: Case) -> bool:
        # Files that --allow-read opens can change, and the verdict with them.
        claim = bool(self._bench.settings.allow_read) or self._duplicates.claim(case.job, case.code)
        if isinstance(claim, Record):
            self._deliver(claim)
        return claim is not True

    def _precompile_and_open(self, case: Case) -> Future[None] | None:
        # Opening early is wasted if the build fails, but that costs nothing on an idle device.
        if self._ready.is_idle and self._early_slots.acquire(blocking=False):
            opening = self._openers.submit(self._open, case)
            case.precompile()
            self._early_slots.release()
            return opening
        case.precompile()
        return None if case.record else self._openers.submit(self._open, case)

    def _open(self, case: Case) -> None:
        self._open_slots.acquire(tenant_of(case.job))
        if not case.record:
            case.open()

    def _queue(self, case: Case, opening: Future[None]) -> None:
        opening.result()
        if case.record:
            self._close(case)
        else:
            self._ready.put(case)

    def _judge(self) -> None:
        while case := self._ready.get():
            self._on_trial(case.job.key)
            case.judge()
            assert case.record is not None
            self._deliver(case.record)
            self._close(case)
            self._ready.done(case)
        self._endings.put(None)

    def _deliver(self, record: Record) -> None:
        self._has_delivered = True
        copies, jobs = self._duplicates.settle(record)
        for job in jobs:
            self._builders.submit(self._reporting, self._prepare, job)
        for finished in (record, *copies):
            with self._finishing:
                self._unfinished.discard(finished.key)
                self._on_record(finished)
                self._finishing.notify()

    def _close(self, case: Case) -> None:
        case.close()
        self._open_slots.release(tenant_of(case.job))
