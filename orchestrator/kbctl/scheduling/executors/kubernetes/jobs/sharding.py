"""Divides jobs into shards that should take equally long."""

import heapq
import math
from collections.abc import Collection
from functools import cache

from kbctl.planning import catalog
from kbharness.formats.job import Job
from kbharness.problems.readers import builtin_tasks

# Rough seconds on a datacentre GPU. Only their proportions matter.
_NO_CODE, _FIXED = 0.01, 0.5
_BYTES_PER_SECOND, _FLOPS_PER_SECOND = 2e10, 1e12


def expected_cost(job: Job, build_only: bool = False) -> float:
    if "ModelNew" not in job.response:
        return _NO_CODE
    return _FIXED + (0.0 if build_only else _task_cost(job.key.task, job.key.size))


def balance(
    jobs: Collection[Job], workers: int, shard_size: int, build_only: bool = False
) -> list[list[Job]]:
    """Shards of at most `shard_size` jobs, in a number that keeps all workers busy."""
    count = min(len(jobs), workers * math.ceil(len(jobs) / shard_size / workers))
    shards: list[list[Job]] = [[] for _ in range(count)]
    loads = [(0.0, index) for index in range(count)]
    costed = ((expected_cost(job, build_only), job) for job in jobs)
    for cost, job in sorted(costed, key=lambda pair: -pair[0]):
        load, lightest = heapq.heappop(loads)
        shards[lightest].append(job)
        # A full shard's log might be rotated before it is read.
        if len(shards[lightest]) < shard_size:
            heapq.heappush(loads, (load + cost, lightest))
    return shards


@cache
def _task_cost(name: str, size: str) -> float:
    task = builtin_tasks().get(name)
    if facts := task and catalog.facts(task, size):
        return facts.bytes / _BYTES_PER_SECOND + facts.flops / _FLOPS_PER_SECOND
    return _FIXED
