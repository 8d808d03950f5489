"""What runs on a node: an actor that passes lines to and from a harness of its own."""

import asyncio
import itertools
import json
import math
import os
import threading
from contextlib import ExitStack, suppress
from typing import Any

import ray

from kbctl.common.settings import readable_paths
from kbctl.scheduling.executors.base import Workload
from kbctl.scheduling.executors.local import Local
from kbctl.scheduling.executors.process import HarnessProcess
from kbharness.common.cache_location import cache_folder
from kbharness.common.files import locked
from kbharness.errors import UserError
from kbharness.platforms import PLATFORMS


def resource_for(workload: Workload) -> str | None:
    """Ray's name for the device that each harness needs, or None if it needs only a node."""
    return None if workload.settings.build_only else PLATFORMS[workload.platform].ray_resource


def living_nodes() -> list[dict[str, Any]]:
    return [one for one in ray.nodes() if one["Alive"]]  # type: ignore[no-untyped-call]


def installed_languages(platform: str) -> list[str] | str:
    """The languages, or why there are none."""
    try:
        return Local().installed_languages(platform)
    except UserError as error:
        return str(error)


def last_line(error: Exception) -> str:
    """Ray's errors quote a traceback from the node, whose end names the cause."""
    return str(error).strip().rpartition("\n")[2]


class HarnessActor:
    """Its methods are coroutines, so that it takes jobs while a read is waiting."""

    def __init__(self, workload: Workload, parallelism: int | None) -> None:
        self._workload, self._parallelism = workload, parallelism
        self._harness: HarnessProcess | None = None
        # An empty line follows the last.
        self._lines: asyncio.Queue[str] = asyncio.Queue()
        self._locks = ExitStack()
        self._is_new = True

    async def send(self, line: str) -> None:
        if self._is_new:
            self._start()
        if self._harness:
            self._harness.send(line)

    async def read(self) -> list[str]:
        lines = [await self._lines.get()]
        return lines + [self._lines.get_nowait() for _ in range(self._lines.qsize())]

    async def stop(self) -> str:
        harness, self._harness = self._harness, None
        with self._locks:
            return harness.stop() if harness else ""

    def _start(self) -> None:
        workload, self._is_new = self._workload, False
        try:
            readable_paths(workload.settings.allow_read)
            Local().check(workload)
            # Ray has hidden every device but the one that it gave this actor.
            variables = PLATFORMS[workload.platform].devices()[0] if resource_for(workload) else {}
            self._harness = harness = HarnessProcess(workload, variables, self._cores())
        except (UserError, OSError) as error:
            self._lines.put_nowait(json.dumps({"error": str(error)}) + "\n")
            return
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._listen, args=(harness, loop), daemon=True).start()

    def _listen(self, harness: HarnessProcess, loop: asyncio.AbstractEventLoop) -> None:
        try:
            for line in harness.lines():
                loop.call_soon_threadsafe(self._lines.put_nowait, line)
        finally:
            loop.call_soon_threadsafe(self._lines.put_nowait, "")

    def _cores(self) -> list[int]:
        """Ray only counts cores, so the harnesses of a node divide them among themselves."""
        name, resource = ray.get_runtime_context().get_node_id(), resource_for(self._workload)
        amounts = {one["NodeID"]: one["Resources"].get(resource or "CPU") for one in living_nodes()}
        count = int(amounts[name])
        if not resource:
            nodes = sum(map(bool, amounts.values()))
            count = min(count, math.ceil((self._parallelism or 1) / nodes))
        cores = sorted(os.sched_getaffinity(0))
        shares = self._workload.cores_by_device(cores, min(count, len(cores)))
        for index, share in zip(range(count), itertools.cycle(shares)):
            with suppress(BlockingIOError):
                # Several nodes may have one cache, as they do with a shared home folder.
                lock = cache_folder() / "locks" / f"share-{name[:12]}-{resource}-{index}"
                self._locks.enter_context(locked(lock, wait=False))
                return share
        return self._workload.cores_by_device(cores, 1)[0]
