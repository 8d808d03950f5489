"""Turns jobs into manifests. A dry run prints what a real one submits."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from kbctl.images.facts import Scheduling
from kbctl.scheduling.executors.base import Workload
from kbctl.scheduling.executors.kubernetes import wire
from kbctl.scheduling.executors.kubernetes.jobs import manifests, sharding
from kbctl.scheduling.executors.kubernetes.jobs.manifests import Manifest
from kbharness.formats.job import Job


@dataclass(frozen=True)
class Blueprint:
    """Turns a workload's jobs into the manifests of Kubernetes Jobs and their ConfigMaps."""

    workload: Workload
    scheduling: Scheduling
    namespace: str
    # Puts a shard of a Job in an object store, and gives its ticket.
    put_shard: Callable[[str, int, bytes], bytes] | None

    def waves(self, jobs: Collection[Job], fewest: int = 1) -> Iterator[list[bytes]]:
        settings, workers = self.workload.settings, max(fewest, self.scheduling.parallelism or 1)
        shards = sharding.balance(jobs, workers, self.scheduling.shard_size, settings.build_only)
        packed = (wire.pack_shard(settings, shard) for shard in shards)
        return manifests.waves(packed, math.inf if self.put_shard else manifests.MAX_JOB_BYTES)

    def manifests(self, name: str, shards: list[bytes]) -> list[Manifest]:
        """The Job, then its Secret, then its ConfigMaps."""
        if self.put_shard:
            files = {
                wire.ticket_name(index): self.put_shard(name, index, shard)
                for index, shard in enumerate(shards)
            }
        else:
            files = manifests.shard_files(shards)
        labels = manifests.labels(self.workload)
        metadata = {"name": name, "namespace": self.namespace, "labels": labels}
        maps = manifests.config_maps(metadata, files)
        job = manifests.job(metadata, self.workload, self.scheduling, len(shards), maps)
        return [job, manifests.secret(metadata, self.workload), *maps]
