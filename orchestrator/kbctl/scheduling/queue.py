"""The core of the evaluator: every command's jobs wait, are retried and are answered here."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

from kbctl.common.forking import after_fork
from kbctl.scheduling.executors.base import Executor, Workers, Workload
from kbharness.errors import UserError
from kbharness.formats.job import Job
from kbharness.formats.key import Key
from kbharness.formats.record import Record

MAX_ATTEMPTS = 2
# Workers that cannot be interrupted, as when a cluster is down, must not hold up Ctrl-C.
_INTERRUPT_SECONDS = 12.0

Load = Callable[[Key], Job]
# A job's record, or what stopped the evaluator before it had one.
Outcome = Record | Exception


class Retry(Enum):
    """When a job that was left unjudged gets its next attempt."""

    # On fresh workers, once there is nothing else to do.
    LAST = auto()
    # For a caller who is waiting, on an evaluator that may never be idle.
    AT_ONCE = auto()
    NEVER = auto()


@dataclass(frozen=True, eq=False)
class _Request:
    load: Load
    deliver: Callable[[Outcome], None]
    attempt: int | None = None


class _Line:
    """The keys that wait, in order of arrival but for those that join a group."""

    def __init__(self) -> None:
        self._parts: deque[tuple[str | None, deque[Key]]] = deque()
        self._open_groups: dict[str | None, deque[Key]] = {}

    def __bool__(self) -> bool:
        return bool(self._parts)

    def add(self, keys: Iterable[Key], group: str | None = None) -> None:
        if group in self._open_groups:
            self._open_groups[group] += keys
        elif part := deque(keys):
            self._parts.append((group, part))
            if group is not None:
                self._open_groups[group] = part

    def add_first(self, key: Key) -> None:
        self._parts.appendleft((None, deque([key])))

    def take(self) -> Key:
        group, part = self._parts[0]
        # Otherwise a task with endless samples would keep the others waiting.
        if self._open_groups.get(group) is part:
            del self._open_groups[group]
        if len(part) == 1:
            self._parts.popleft()
        return part.popleft()


class JobEvaluator:
    """Judges one workload on one executor. Any thread may call it.

    In a forked process it starts workers of its own when it is next given a job.
    """

    def __init__(
        self,
        executor: Executor,
        workload: Workload,
        retry: Retry = Retry.LAST,
        warm_up: bool = False,
    ) -> None:
        """Without `warm_up`, workers start when there are jobs for them."""
        # Why it takes no more jobs, once it does not.
        self.stopped: Exception | None = None
        self._executor, self._workload, self._retry = executor, workload, retry
        self._is_interrupted = False
        self._reset()
        self._start_workers(warm_up)
        self._inherited: list[Workers | None] = []
        after_fork(self, JobEvaluator._leave_workers_to_parent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(wait=kind is None)

    @property
    def ready_devices(self) -> int:
        return self._workers.ready_devices if self._workers else 0

    def submit_jobs(
        self,
        keys: Iterable[Key],
        load: Load,
        deliver: Callable[[Outcome], None],
        group: str | None = None,
    ) -> None:
        """Returns at once. A job is loaded only when a worker has room for it.

        On the evaluator's own thread, `deliver` gets each record, or one error for all the rest.
        Jobs wait beside the earlier jobs of their `group`, if those have not begun to be taken.
        """
        requests = dict.fromkeys(keys, _Request(load, deliver))
        with self._lock:
            if self.stopped:
                raise UserError(str(self.stopped))
            if not self._workers:
                self._start_workers(warm_up=False)
            self._unanswered |= requests
            self._waiting.add(requests, group)
        self._wake()

    def withdraw(self, key: Key) -> None:
        """Nothing is delivered for it, though a worker that has it already goes on."""
        with self._lock:
            self._unanswered.pop(key, None)
            self._put_off.discard(key)
        self._wake()

    def seal(self) -> None:
        """Take no more jobs, and let the workers go once these are judged."""
        with self._lock:
            self.stopped = self.stopped or UserError("The evaluator is closed.")
        self._wake()

    def close(self, wait: bool = True) -> None:
        """Stop every worker: once what was submitted is judged, or without `wait` at once."""
        self.seal()
        try:
            if wait and self._thread:
                self._thread.join()
        finally:
            self._is_interrupted = True
            if self._workers and self._thread:
                self._workers.interrupt()
                self._thread.join(_INTERRUPT_SECONDS)

    def _reset(self) -> None:
        self._workers: Workers | None = None
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._unanswered: dict[Key, _Request] = {}
        self._waiting = _Line()
        self._put_off: set[Key] = set()

    def _leave_workers_to_parent(self) -> None:
        # Were they collected, their pipes would be flushed into the parent's harnesses.
        self._inherited.append(self._workers)
        self._reset()

    def _start_workers(self, warm_up: bool) -> None:
        self._workers = workers = self._executor.workers(self._workload)
        self._thread = threading.Thread(target=self._work, args=(workers, warm_up), daemon=True)
        self._thread.start()

    def _wake(self) -> None:
        if self._workers:
            self._workers.wake()

    def _work(self, workers: Workers, warm_up: bool) -> None:
        failure = None
        try:
            with closing(workers):
                if warm_up:
                    workers.warm_up()
                while not (self._is_interrupted or (self.stopped and not self._unanswered)):
                    if self._resume_put_off():
                        workers.close()
                    for record in workers.step(self._take):
                        self._settle(record)
        except Exception as error:
            failure = error
        with self._lock:
            self.stopped = reason = failure or self.stopped
            left, self._unanswered = self._unanswered, {}
        assert reason is not None
        for deliver in {request.deliver for request in left.values()}:
            deliver(reason)

    def _take(self) -> Job | None:
        while self._waiting and not self._is_interrupted:
            with self._lock:
                request = self._unanswered.get(key := self._waiting.take())
            if request:
                job = request.load(key)
                return replace(job, attempt=request.attempt) if request.attempt else job
        return None

    def _settle(self, record: Record) -> None:
        key = record.key
        may_retry = self._retry is not Retry.NEVER and record.attempt < MAX_ATTEMPTS
        with self._lock:
            if not (request := self._unanswered.pop(key, None)):
                return
            if record.may_be_retried and may_retry:
                self._unanswered[key] = replace(request, attempt=record.attempt + 1)
                if self._retry is Retry.LAST:
                    self._put_off.add(key)
                else:
                    self._waiting.add_first(key)
                return
        request.deliver(record)

    def _resume_put_off(self) -> bool:
        """Queue the retries, if nothing else is left. Returns whether it did."""
        with self._lock:
            if is_due := 0 < len(self._put_off) == len(self._unanswered):
                self._waiting.add(self._unanswered)
                self._put_off.clear()
        return is_due


def judge_all(
    executor: Executor, workload: Workload, jobs: Iterable[Job], retry: Retry = Retry.LAST
) -> Generator[Record, None, None]:
    """One record for each job, as they finish. Closing the iterator stops all that it started."""
    by_key = {job.key: job for job in jobs}
    outcomes: queue.SimpleQueue[Outcome] = queue.SimpleQueue()
    with JobEvaluator(executor, workload, retry) as evaluator:
        evaluator.submit_jobs(by_key, by_key.__getitem__, outcomes.put)
        for _ in by_key:
            if isinstance(outcome := outcomes.get(), Exception):
                raise outcome
            yield outcome
