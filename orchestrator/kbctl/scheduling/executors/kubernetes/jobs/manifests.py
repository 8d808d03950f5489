"""The Job for some shards, from k8s/job.yaml, with its Secret and its ConfigMaps."""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

from kbctl.common.config import read_yaml
from kbctl.images.facts import (
    SEPARATE_USERS_CAPABILITIES,
    SEPARATE_USERS_VARIABLES,
    Scheduling,
    packaged,
)
from kbctl.scheduling.executors.base import Workload
from kbctl.scheduling.executors.kubernetes import wire

Manifest = dict[str, Any]

SETUP_ANNOTATION = "kbctl/setup"
# The API server takes 1 MiB of data in a ConfigMap.
_MAP_BYTES = 1_000_000
# Every pod mounts every ConfigMap of its Job, so a larger run goes as several Jobs in turn.
MAX_JOB_BYTES = 32 * _MAP_BYTES
_MAX_SHARDS = 5000


def job_name(workload: Workload, suffix: str) -> str:
    """Short enough that a pod's host name, which adds the index, fits in 63 characters."""
    platform = re.sub(r"[^a-z0-9]", "-", workload.platform.lower())[:20]
    return f"kbctl-{workload.run_id[:12]}-{platform}-{suffix}"


def labels(workload: Workload) -> dict[str, str]:
    return {"kbctl/run": workload.run_id, "kbctl/platform": workload.platform}


def setup_hash(workload: Workload, scheduling: Scheduling) -> str:
    """We re-attach only to a Job that was started with the same hash."""
    return hashlib.sha256(repr((workload.image, scheduling)).encode()).hexdigest()[:16]


def waves(shards: Iterable[bytes], max_bytes: float) -> Iterator[list[bytes]]:
    """The shards of each Job."""
    wave: list[bytes] = []
    size = 0
    for shard in shards:
        if wave and (size + len(shard) > max_bytes or len(wave) == _MAX_SHARDS):
            yield wave
            wave, size = [], 0
        wave.append(shard)
        size += len(shard)
    if wave:
        yield wave


def shard_files(shards: list[bytes]) -> dict[str, bytes]:
    return {
        wire.part_name(index, part): shard[start : start + _MAP_BYTES]
        for index, shard in enumerate(shards)
        for part, start in enumerate(range(0, len(shard), _MAP_BYTES))
    }


def config_maps(metadata: Manifest, files: dict[str, bytes]) -> list[Manifest]:
    names = iter(files)
    return [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": metadata | {"name": f"{metadata['name']}-{number}"},
            # Kubelets then have no need to watch it.
            "immutable": True,
            "binaryData": {next(names): base64.b64encode(file).decode() for file in contents},
        }
        for number, contents in enumerate(waves(files.values(), _MAP_BYTES))
    ]


def secret(metadata: Manifest, workload: Workload) -> Manifest:
    """The run's secret gives away the inputs, so it goes where fewer people may look."""
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "immutable": True,
        "data": {wire.SECRET_NAME: base64.b64encode(workload.settings.secret.encode()).decode()},
    }


def job(
    metadata: Manifest,
    workload: Workload,
    scheduling: Scheduling,
    shards: int,
    maps: list[Manifest],
) -> Manifest:
    manifest: Manifest = read_yaml(packaged("kbctl.k8s", "job.yaml"))
    manifest["metadata"] = metadata | {
        "labels": scheduling.labels | metadata["labels"],
        "annotations": {SETUP_ANNOTATION: setup_hash(workload, scheduling)},
    }
    spec = manifest["spec"]
    spec |= {"completions": shards, "parallelism": min(shards, scheduling.parallelism or shards)}
    template = spec["template"]
    template["metadata"]["labels"] |= manifest["metadata"]["labels"]
    template["metadata"]["annotations"] |= scheduling.annotations
    _fill_pod(template["spec"], workload, scheduling)
    _shards_volume(manifest)["sources"] = [
        {"secret": {"name": metadata["name"]}},
        *({"configMap": {"name": item["metadata"]["name"]}} for item in maps),
    ]
    if scheduling.separate_users:
        # Root can read them, and the answers' users cannot.
        _shards_volume(manifest)["defaultMode"] = 0o400
    return manifest


def last_map_name(manifest: Manifest) -> str:
    return str(_shards_volume(manifest)["sources"][-1]["configMap"]["name"])


def _fill_pod(pod: Manifest, workload: Workload, scheduling: Scheduling) -> None:
    optional = {
        "nodeSelector": scheduling.node_selector,
        "tolerations": scheduling.tolerations,
        "affinity": scheduling.affinity,
        "runtimeClassName": scheduling.runtime_class,
        "priorityClassName": scheduling.priority_class,
        "imagePullSecrets": [{"name": name} for name in scheduling.image_pull_secrets],
    }
    pod |= {key: value for key, value in optional.items() if value}
    if scheduling.groups:
        pod["securityContext"]["supplementalGroups"] = scheduling.groups
    limits = {
        "cpu": str(scheduling.cpu),
        "memory": scheduling.memory,
        "ephemeral-storage": scheduling.disk,
    }
    if scheduling.resource:
        limits[scheduling.resource] = str(scheduling.count)
    (container,) = pod["containers"]
    container["image"] = workload.image
    variables = scheduling.environment
    if scheduling.separate_users:
        variables = variables | SEPARATE_USERS_VARIABLES
        pod["securityContext"] |= {"runAsNonRoot": False, "runAsUser": 0, "runAsGroup": 0}
        container["securityContext"]["capabilities"]["add"] = list(SEPARATE_USERS_CAPABILITIES)
    if variables:
        container["env"] = [{"name": name, "value": value} for name, value in variables.items()]
    container["args"] += ["--cpus", str(scheduling.cpu)]
    # Equal, so that a node with the static CPU policy gives the pod cores of its own.
    container["resources"] = {"requests": dict(limits), "limits": limits}


def _shards_volume(manifest: Manifest) -> Manifest:
    volumes = manifest["spec"]["template"]["spec"]["volumes"]
    projected: Manifest = next(item for item in volumes if item["name"] == "shards")["projected"]
    return projected
