"""Runs the harness in containers on a Docker host, one for each device."""

import os
import re
from functools import partial
from glob import glob
from typing import Any

from kbctl.common import terminal
from kbctl.images import engine
from kbctl.images.facts import DockerNeeds
from kbctl.images.reference import LOCAL_REGISTRY, ImageReference, require_our_format
from kbctl.scheduling.executors.base import EXECUTORS, Executor, Workload
from kbctl.scheduling.executors.container import HarnessContainer
from kbctl.scheduling.executors.pool import Pool
from kbharness.errors import UserError

_GIB = 2**30
_SHARE_OF_HOST_MEMORY = 0.9
# Threads count, and the sandbox allows a thousand to each of several candidates.
_MAX_PIDS = 16384


@EXECUTORS.register
class Docker(Executor):
    """The executor that runs one confined container for each device of a Docker host."""

    name = "docker"

    def check(self, workload: Workload) -> None:
        for path in workload.settings.allow_read:
            if ":" in path:
                raise UserError(f"--allow-read {path}: Docker cannot mount a path with a colon.")
        engine.connect().close()
        _devices(workload.platform, needs := self._needs(workload))
        for name in needs.host_variables:
            if name not in os.environ and name not in needs.environment:
                terminal.note(
                    f"{name} is not set, and a {workload.platform} container may need it."
                )

    def image_for(self, platform: str) -> str:
        return self.placement.image(platform) or str(ImageReference.of(LOCAL_REGISTRY, platform))

    def pin(self, image: str) -> str:
        with engine.connect() as client, engine.explained(f"get the image {image}"):
            found = _inspect(client, image) or _pull(client, image)
        require_our_format(image, found["Config"].get("Labels"))
        if "sha256:" in image:
            return image
        asked = ImageReference.parse(image)
        for known in map(ImageReference.parse, found.get("RepoDigests") or []):
            if known.digest and known.repository == asked.repository:
                return str(asked.pinned(known.digest))
        # It was never pushed, and its ID is the only digest that it has.
        return str(found["Id"])

    def workers(self, workload: Workload) -> Pool:
        needs = self._needs(workload)
        devices = _devices(workload.platform, needs)
        with engine.connect() as client, engine.explained("describe its host"):
            host = client.info()
        shares = workload.cores_by_device(_cores(host["NCPU"]), len(devices))
        memory = int(host["MemTotal"] * _SHARE_OF_HOST_MEMORY * len(shares[0]) / host["NCPU"])
        launchers = [
            partial(HarnessContainer, _options(workload, needs, index, files, cores, memory))
            for (index, files), cores in zip(devices.items(), shares, strict=True)
        ]
        return Pool(workload.settings, launchers)

    def _needs(self, workload: Workload) -> DockerNeeds:
        return self.placement.docker_needs(workload.platform, not workload.settings.build_only)


def _inspect(client: Any, image: str) -> Any:
    from docker.errors import NotFound

    try:
        return client.inspect_image(image)
    except NotFound:
        return None


def _pull(client: Any, image: str) -> Any:
    if image.startswith((LOCAL_REGISTRY, "sha256:")):
        raise UserError(
            f"Docker has no image {image}. Run `kbctl images build`, or pass --registry."
        )
    terminal.note(f"Pulling {image}.")
    name = ImageReference.parse(image)
    list(engine.progress(client.pull(name.repository, name.version, stream=True, decode=True)))
    return client.inspect_image(image)


def _devices(platform: str, needs: DockerNeeds) -> dict[int, list[str]]:
    """The files of each device to use, by its number. There are none if a driver passes it in."""
    if not needs.device_files:
        return {0: []}
    found = _matching(needs.device_files)
    chosen = needs.devices or range(len(found))
    if needs.driver and chosen:
        return {index: [] for index in chosen}
    if not chosen or max(chosen) >= len(found):
        raise UserError(
            f"This host has {len(found)} {platform} devices ({', '.join(needs.device_files)}). "
            "Check the driver and sweep.yaml, or pass --build-only to compile without one."
        )
    return {index: [found[index]] for index in chosen}


def _matching(patterns: list[str]) -> list[str]:
    paths = {path for pattern in patterns for path in glob(pattern)}
    return sorted(paths, key=lambda path: ([int(n) for n in re.findall(r"\d+", path)], path))


def _cores(on_host: int) -> list[int]:
    ours = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    return sorted(ours & set(range(on_host))) or list(range(on_host))


def _options(
    workload: Workload,
    needs: DockerNeeds,
    index: int,
    own_files: list[str],
    cores: list[int],
    memory: int,
) -> dict[str, Any]:
    files = sorted({*own_files, *_matching(needs.shared_files)})
    mounts = dict.fromkeys([*_matching(needs.read_only_mounts), *workload.settings.allow_read])
    memory = needs.memory_gib * _GIB if needs.memory_gib else memory
    request = {"Driver": needs.driver, "DeviceIDs": [str(index)], "Capabilities": [["gpu"]]}
    harness = ["--platform", workload.platform, "--languages", ",".join(workload.languages)]
    copied = {name: os.environ[name] for name in needs.host_variables if name in os.environ}
    own = {name: value.replace("{index}", str(index)) for name, value in needs.environment.items()}
    return {
        "image": workload.image,
        "command": ["python", "-P", "-m", "kbharness", *harness],
        "environment": copied | own,
        "labels": {"kbctl/run": workload.run_id, "kbctl/platform": workload.platform},
        "user": "1000:1000",
        "host_config": {
            "network_mode": "none",
            "read_only": True,
            # Docker's default is noexec, and built kernels are loaded from here.
            "tmpfs": {"/tmp": "rw,exec,nosuid,nodev,mode=1777"},
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            "privileged": needs.privileged,
            "init": True,
            "auto_remove": True,
            "log_config": {"type": "none"},
            "cpuset_cpus": ",".join(map(str, cores)),
            "mem_limit": memory,
            "memswap_limit": memory,
            "pids_limit": _MAX_PIDS,
            "ulimits": [{"Name": "memlock", "Soft": -1, "Hard": -1}] * needs.lock_memory,
            "devices": [f"{path}:{path}:rw" for path in files],
            "group_add": sorted({os.stat(path).st_gid for path in files} - {0}),
            "device_requests": [request] if needs.driver else [],
            "binds": [f"{path}:{path}:ro" for path in mounts],
        },
    }
