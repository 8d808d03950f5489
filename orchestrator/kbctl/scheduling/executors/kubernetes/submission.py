"""The Jobs of one platform: submitted or found again, followed, and removed."""

import math
import secrets
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from kbctl.common import terminal
from kbctl.scheduling.executors.base import Take
from kbctl.scheduling.executors.kubernetes import wire
from kbctl.scheduling.executors.kubernetes.api import Cluster
from kbctl.scheduling.executors.kubernetes.jobs import manifests
from kbctl.scheduling.executors.kubernetes.jobs.blueprint import Blueprint
from kbctl.scheduling.executors.kubernetes.jobs.manifests import Manifest
from kbctl.scheduling.executors.kubernetes.store import Store
from kbctl.scheduling.executors.kubernetes.watching.follower import Follower
from kbctl.scheduling.executors.kubernetes.watching.health import Health
from kbharness.errors import UserError
from kbharness.formats.job import Job
from kbharness.formats.key import Key
from kbharness.formats.record import Record, Status, text_hash

# What is left goes into at least this many shards, so that a candidate that kills its pod
# soon takes no other with it.
_SHARDS_OF_A_RERUN = 16


@dataclass(eq=False)
class JobRounds:
    """`Workers` that judge in rounds, each of whatever came during the one before."""

    blueprint: Blueprint
    cluster: Cluster
    store: Store | None
    health: Health
    _pending: dict[Key, Job] = field(default_factory=dict)
    _live_job: str | None = None
    _woken: threading.Event = field(default_factory=threading.Event)
    _is_interrupted: bool = False
    ready_devices = 0

    def warm_up(self) -> None:
        """A pod cannot start before its shard exists."""

    def step(self, take: Take) -> Iterator[Record]:
        self._pending = {job.key: job for job in iter(take, None)}
        if self._pending:
            yield from self._round()
        else:
            self._woken.wait()
            self._woken.clear()

    def wake(self) -> None:
        self._woken.set()

    def interrupt(self) -> None:
        # Deleting the Job makes its pods fail, and that need not be reported.
        self._is_interrupted = self.health.is_muted = True
        # The step ends when it finds its Job gone.
        self._delete(self._live_job)
        self.wake()

    def close(self) -> None:
        self._delete(self._live_job)
        self._live_job = None

    def _round(self) -> Iterator[Record]:
        for earlier in self.cluster.jobs(manifests.labels(self.blueprint.workload)):
            self._live_job = earlier["metadata"]["name"]
            if self._pending and self._is_usable(earlier):
                self.health.say(f"Re-attaching to the Job {self._live_job}.")
                yield from self._collect(earlier)
            self.close()
        yield from self._submit_all(fewest_shards=1)
        self.health.require_no_refusal()
        before = math.inf
        while 0 < len(self._pending) < before:
            before = len(self._pending)
            self.health.say(f"Running again the {before} candidates that have no record.")
            yield from self._submit_all(_SHARDS_OF_A_RERUN)
        for job in self._pending.values():
            yield job.record(self.blueprint.workload.settings, Status.UNJUDGED, self.health.cause)

    def _require_no_interruption(self) -> None:
        if self._is_interrupted:
            raise UserError("The sweep was stopped.")

    def _is_usable(self, job: Manifest) -> bool:
        """Whether an earlier Job was fully submitted, and with the settings that we have now."""
        setup = manifests.setup_hash(self.blueprint.workload, self.blueprint.scheduling)
        is_same = job["metadata"].get("annotations", {}).get(manifests.SETUP_ANNOTATION) == setup
        return is_same and bool(self.cluster.config_map(manifests.last_map_name(job)))

    def _submit_all(self, fewest_shards: int) -> Iterator[Record]:
        for shards in self.blueprint.waves(list(self._pending.values()), fewest_shards):
            yield from self._collect(self._submit(shards))
            self.close()

    def _submit(self, shards: list[bytes]) -> Manifest:
        self._require_no_interruption()
        self._live_job = manifests.job_name(self.blueprint.workload, secrets.token_hex(3))
        wanted, *owned = self.blueprint.manifests(self._live_job, shards)
        self._require_no_interruption()
        # The Job comes first, so that whatever happens nothing is left without an owner.
        job = self.cluster.create(wanted)
        owner = {"apiVersion": "batch/v1", "kind": "Job"}
        owner |= {key: job["metadata"][key] for key in ("name", "uid")}
        for item in owned:
            self.cluster.create(
                item | {"metadata": item["metadata"] | {"ownerReferences": [owner]}}
            )
        return job

    def _collect(self, job: Manifest) -> Iterator[Record]:
        """The first record of each candidate that still lacks one, however often a shard ran."""
        # An interruption that came before the Job existed had nothing to delete.
        self._require_no_interruption()
        with closing(self._all_records(job)) as records:
            for record in records:
                wanted = self._pending.get(record.key)
                # A Job from before a kill may hold an answer that has since been asked for again.
                if wanted and text_hash(wanted.response) == record.candidate_hash:
                    del self._pending[record.key]
                    yield record
                if not self._pending:
                    return

    def _all_records(self, job: Manifest) -> Generator[Record, None, None]:
        yield from Follower(self.cluster, job, self.health).records()
        for lines in self.store.logs(job["metadata"]["name"]) if self.store else ():
            self.health.has_worked = True
            yield from filter(None, map(wire.LogReader().read, lines))

    def _delete(self, name: str | None) -> None:
        if name:
            try:
                self.cluster.delete_job(name)
                if self.store:
                    self.store.remove(name)
            except UserError as error:
                terminal.note(f"The Job {name} is left behind. {error}")
