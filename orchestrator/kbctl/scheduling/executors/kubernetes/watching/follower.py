"""Follows one Job: watches its pods, and streams the records out of their logs."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from kbctl.scheduling.executors.kubernetes.api import ApiRefusal, Cluster, Interrupted
from kbctl.scheduling.executors.kubernetes.jobs.manifests import Manifest
from kbctl.scheduling.executors.kubernetes.watching import diagnosis
from kbctl.scheduling.executors.kubernetes.watching.health import Health
from kbctl.scheduling.executors.kubernetes.wire import LogReader
from kbharness.errors import UserError
from kbharness.formats.record import Record

_TICK_SECONDS = 1.0
# Beyond one for each running pod: for the logs of pods that have ended.
_SPARE_READERS = 16
_TRIES_AFTER_THE_END = 3
_CLOSING_SECONDS = 5.0


class Follower:
    """Threads only read from the cluster. What they learn is applied by the caller's thread."""

    def __init__(self, cluster: Cluster, job: Manifest, health: Health) -> None:
        self._cluster, self._health = cluster, health
        self._name: str = job["metadata"]["name"]
        self._max_readers: int = job["spec"]["parallelism"] + _SPARE_READERS
        self._inbox: queue.SimpleQueue[Record | Callable[[], None] | BaseException]
        self._inbox = queue.SimpleQueue()
        self._closed = threading.Event()
        self._pods: dict[str, Manifest] = {}
        self._started: set[str] = set()
        self._reading: set[str] = set()
        self._threads: list[threading.Thread] = []

    def records(self) -> Iterator[Record]:
        """Until the Job is over or stuck, and every log is read. A record may come twice."""
        self._in_thread(self._watch)
        try:
            while not self._is_over():
                yield from self._receive(lambda: False)
            # The watch may be behind the Job.
            self._replace_pods(self._cluster.pods(self._name)[0])
            while self._reading:
                yield from self._receive(lambda: not self._reading)
        finally:
            self._end_threads()

    def _end_threads(self) -> None:
        """End the reader threads. One that is inside OpenSSL at exit can crash the process."""
        self._closed.set()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for thread in self._threads:
            while thread.is_alive() and time.monotonic() < deadline:
                self._cluster.hang_up(thread)
                thread.join(0.05)

    def _is_over(self) -> bool:
        if (job := self._cluster.job(self._name)) is None:
            raise UserError(f"The Job {self._name} was deleted.")
        if diagnosis.is_finished(job):
            return True
        if self._health.is_stuck(self._name, list(self._pods.values()), self._cluster.warnings):
            # Readers of a pod on a dead node would wait for ever.
            self._end_threads()
            return True
        return False

    def _receive(self, is_done: Callable[[], bool]) -> Iterator[Record]:
        deadline = time.monotonic() + _TICK_SECONDS
        with suppress(queue.Empty):
            while (seconds := deadline - time.monotonic()) > 0 and not is_done():
                item = self._inbox.get(timeout=seconds)
                if isinstance(item, Record):
                    self._health.has_worked = True
                    yield item
                elif isinstance(item, BaseException):
                    raise item
                else:
                    item()

    def _replace_pods(self, pods: list[Manifest]) -> None:
        for name in self._pods.keys() - {pod["metadata"]["name"] for pod in pods}:
            del self._pods[name]
        for pod in pods:
            self._change_pod("MODIFIED", pod)

    def _change_pod(self, kind: str, pod: Manifest) -> None:
        name = pod["metadata"]["name"]
        self._health.observe(pod)
        if kind == "DELETED":
            self._pods.pop(name, None)
        # A late event must not bring a pod back to life.
        elif not (name in self._pods and diagnosis.is_over(self._pods[name])):
            self._pods[name] = pod
            self._start_reader(name)

    def _start_reader(self, name: str) -> None:
        has_log = diagnosis.phase(self._pods[name]) != "Pending"
        if has_log and name not in self._started and len(self._reading) < self._max_readers:
            self._started.add(name)
            self._reading.add(name)
            self._in_thread(partial(self._read, name))

    def _finish_reader(self, name: str, log: LogReader) -> None:
        self._reading.remove(name)
        if log.total and not log.is_complete:
            self._health.say(f"{log.total - len(log.seen)} records are missing from a pod's log.")
        for waiting in self._pods.keys() - self._started:
            self._start_reader(waiting)

    def _watch(self) -> None:
        while not self._closed.is_set():
            pods, version = self._cluster.pods(self._name)
            self._inbox.put(partial(self._replace_pods, pods))
            with suppress(Interrupted, ApiRefusal):
                for change in self._cluster.pod_changes(self._name, version):
                    if self._closed.is_set():
                        return
                    self._inbox.put(partial(self._change_pod, *change))
            self._closed.wait(_TICK_SECONDS)

    def _read(self, name: str) -> None:
        log, tries = LogReader(), _TRIES_AFTER_THE_END
        while tries and not self._closed.is_set() and (pod := self._pods.get(name)):
            was_over = diagnosis.is_over(pod)
            try:
                for line in self._cluster.log(name, follow=not was_over):
                    if record := log.read(line):
                        self._inbox.put(record)
                    if log.is_complete:
                        break
                tries = 0 if was_over or log.is_complete else tries
            except (Interrupted, ApiRefusal) as error:
                if was_over and diagnosis.phase(pod) == "Succeeded":
                    self._health.blame(f"Cannot read a pod's log. {error}")
                tries -= was_over
                # Waits, if it is the API server that is down and not the pod's node.
                if not self._closed.is_set():
                    self._cluster.job(self._name)
            if tries:
                self._closed.wait(_TICK_SECONDS)
        self._inbox.put(partial(self._finish_reader, name, log))

    def _in_thread(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                self._inbox.put(error)

        self._threads.append(threading.Thread(target=guarded, daemon=True))
        self._threads[-1].start()
