"""The connection to a Ray cluster, and the places in it where a harness can run."""

import os
import signal
import threading
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from kbctl.scheduling.executors.base import Workload
from kbctl.scheduling.executors.placement import Placement
from kbctl.scheduling.executors.ray import node
from kbharness.errors import UserError
from kbharness.platforms import PLATFORMS

# Ray's options for the actor that is to hold one harness.
Options = dict[str, Any]

_ASKING_SECONDS = 120
_IMPORTED_BY = os.getpid()


class Cluster:
    """Uses this process's connection to Ray, or makes one. It never starts a cluster."""

    def __init__(self, placement: Placement) -> None:
        self.parallelism = placement.parallelism
        if ray.is_initialized():
            if os.getpid() != _IMPORTED_BY:
                raise UserError(
                    "Ray's connection does not survive a fork. Start workers with spawn, or run "
                    "`kbctl serve --executor ray` and use kbctl.Client."
                )
            return
        address = placement.ray_address or os.environ.get("RAY_ADDRESS") or "auto"
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            if address == "local":
                raise ValueError("kbctl starts none of its own.")
            ray.init(address, configure_logging=False, log_to_driver=False)
        except (ConnectionError, RayError, RuntimeError, ValueError) as error:
            raise UserError(
                f"Cannot join a Ray cluster at {address}: {error} Start one with `ray start`, and "
                "name it with --ray-address or RAY_ADDRESS."
            ) from None
        # Ray's own handler would end the process before its harnesses were stopped.
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)

    def nodes(self, resource: str) -> dict[str, int]:
        """How much of a resource each living node has, for those with any."""
        living = node.living_nodes()
        amounts = {one["NodeID"]: int(one["Resources"].get(resource, 0)) for one in living}
        return {name: amount for name, amount in sorted(amounts.items()) if amount}

    def slots(self, workload: Workload) -> dict[str, Options]:
        """The harnesses that the cluster should have now, under names that stay the same."""
        # Ray picks the places. An actor waits until one is free, which an autoscaler sees.
        if resource := node.resource_for(workload):
            asked = {"num_gpus": 1} if resource == "GPU" else {"resources": {resource: 1}}
            count = self.parallelism or sum(self.nodes(resource).values())
            return {f"device {index}": asked for index in range(count)}
        if self.parallelism:
            spread = {"scheduling_strategy": "SPREAD"}
            return {f"harness {index}": spread for index in range(self.parallelism)}
        return {f"node {name}": _on(name) for name in self.nodes("CPU")}

    def installed_languages(self, platform: str) -> list[str]:
        """Those of one node that has the platform. The others are taken to be like it."""
        if not (nodes := self.nodes(PLATFORMS[platform].ray_resource or "CPU")):
            raise UserError(
                f"No node of the Ray cluster has a {platform} device to ask for its languages."
            )
        asking = ray.remote(node.installed_languages).options(num_cpus=0, **_on(next(iter(nodes))))
        try:
            found: list[str] | str = ray.get(asking.remote(platform), timeout=_ASKING_SECONDS)
        except RayError as error:
            raise UserError(f"A Ray node cannot run kbctl. {node.last_line(error)}") from None
        if isinstance(found, str):
            raise UserError(found)
        return found


def _on(name: str) -> Options:
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(name, soft=False)}
