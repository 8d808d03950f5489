"""A pool of harnesses that follows a cluster as its nodes join and leave."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError

from kbctl.common import terminal
from kbctl.scheduling.executors.base import Take, Workload
from kbctl.scheduling.executors.pool import Harness, Pool
from kbctl.scheduling.executors.ray.cluster import Cluster, Options
from kbctl.scheduling.executors.ray.node import HarnessActor, last_line
from kbharness.errors import UserError
from kbharness.formats.job import Job
from kbharness.formats.record import Record

_POLL_SECONDS = 2.0
# How long a place in which harnesses keep failing is left alone.
_REST_SECONDS = 60.0
_STOP_SECONDS = 15.0

_Actor: Any = ray.remote(HarnessActor)


class RemoteHarness:
    """A harness inside an actor. It ends when its node does, and Ray never restarts it."""

    def __init__(self, workload: Workload, parallelism: int | None, options: Options) -> None:
        self._actor = _Actor.options(num_cpus=1, **options).remote(workload, parallelism)
        self._has_replied = False
        self._ending = ""
        self._stopping: Any = None

    def send(self, line: str) -> None:
        self._actor.send.remote(line)

    def lines(self) -> Iterator[str]:
        try:
            while True:
                lines = ray.get(self._actor.read.remote())
                self._has_replied = True
                for line in lines:
                    if not line:
                        return
                    yield line
        except RayError as error:
            self._ending = f"Its Ray actor was lost. {last_line(error)}"

    def begin_to_stop(self) -> None:
        # An actor that is still waiting for a device would never reply.
        if self._stopping is None and self._has_replied and not self._ending:
            self._stopping = self._actor.stop.remote()

    def stop(self) -> str:
        self.begin_to_stop()
        ending = self._ending
        with suppress(RayError):
            ending = ray.get(self._stopping, timeout=_STOP_SECONDS) if self._stopping else ending
        ray.kill(self._actor)
        return ending


class ElasticPool(Pool):
    """Keeps a harness in each of a cluster's slots. While there is none, jobs wait."""

    def __init__(self, workload: Workload, cluster: Cluster) -> None:
        super().__init__(workload.settings, [])
        self._workload, self._cluster = workload, cluster
        self._slots: dict[str, Callable[[], Harness]] = {}
        self._resting_until: dict[str, float] = {}
        self._is_warm = self._has_been_ready = False
        self._alarm: threading.Timer | None = None
        self._next_look = 0.0

    def warm_up(self) -> None:
        self._is_warm = True

    def step(self, take: Take) -> Iterator[Record]:
        self._has_been_ready |= self.ready_devices > 0
        if time.monotonic() >= self._next_look:
            self._follow_cluster()
        yield from super().step(take)

    def close(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        for worker in self._workers:
            assert isinstance(worker.harness, RemoteHarness)
            worker.harness.begin_to_stop()
        super().close()
        self._slots, self._next_look = {}, 0.0

    def _follows_task(self, job: Job) -> bool:
        # Each node has a build cache of its own, so this helps trusted tasks too.
        return True

    def _follow_cluster(self) -> None:
        now, wanted = time.monotonic(), self._cluster.slots(self._workload)
        self._resting_until = {name: end for name, end in self._resting_until.items() if end > now}
        for name in wanted.keys() - self._slots.keys() - self._resting_until.keys():
            launch = partial(RemoteHarness, self._workload, self._cluster.parallelism, wanted[name])
            self._slots[name] = launch
            self._unstarted.append(launch)
        if self._is_warm:
            super().warm_up()
        self._next_look = now + _POLL_SECONDS
        self._alarm = threading.Timer(_POLL_SECONDS, self.wake)
        self._alarm.daemon = True
        self._alarm.start()

    def _give_up(self, launch: Callable[[], Harness], reason: str) -> None:
        """If none has ever started, the fault is in the set-up, and waiting would not mend it."""
        (name,) = (name for name, one in self._slots.items() if one is launch)
        del self._slots[name]
        if not (self._slots or self._has_been_ready):
            raise UserError(reason)
        if name in self._cluster.slots(self._workload):
            self._resting_until[name] = time.monotonic() + _REST_SECONDS
            terminal.note(f"Leaving {name} alone for {_REST_SECONDS:g} s: {reason}")
