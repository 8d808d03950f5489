"""What a platform asks of a cluster or a Docker host: images/<platform>/platform.yaml."""

import re
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from kbctl.common.config import Config, parse, read_yaml
from kbharness.errors import unknown

_QUANTITY = re.compile(r"\d+(\.\d+)?[KMGT]i")

Needs = TypeVar("Needs")


@dataclass(frozen=True, kw_only=True)
class Scheduling:
    """What one pod requests of a cluster, and where it may be placed."""

    # A device plug-in's resource, and how many of it.
    resource: str | None = None
    count: int = 1
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: list[dict[str, Any]] = field(default_factory=list)
    affinity: dict[str, Any] = field(default_factory=dict)
    cpu: int = 4
    memory: str = "16Gi"
    disk: str = "20Gi"
    parallelism: int | None = None
    shard_size: int = 250
    runtime_class: str | None = None
    priority_class: str | None = None
    image_pull_secrets: list[str] = field(default_factory=list)
    # The IDs of the groups that own the device's files on the node.
    groups: list[int] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    # Starts pods as root, so that answers can be sandboxed on nodes without Landlock.
    separate_users: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("count", "cpu", "parallelism", "shard_size"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise ValueError(f"{name} must be at least 1")
        for name in ("memory", "disk"):
            if not _QUANTITY.fullmatch(getattr(self, name)):
                raise ValueError(f"{name} must be a size such as 16Gi")


@dataclass(frozen=True, kw_only=True)
class DockerNeeds:
    """What one container needs of its host. `{index}` in a variable is its device's number."""

    # Globs that match one file for each device of the host.
    device_files: list[str] = field(default_factory=list)
    # Which to use: numbers from 0, or names that the driver knows. Default: those visible.
    devices: list[int | str] = field(default_factory=list)
    # Globs of the device files that every container gets.
    shared_files: list[str] = field(default_factory=list)
    # The engine's driver that hands a device over, where passing its file is not enough.
    driver: str | None = None
    read_only_mounts: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    # Variables that are copied from kbctl's own environment, if it has them.
    host_variables: list[str] = field(default_factory=list)
    host_network: bool = False
    lock_memory: bool = False
    privileged: bool = False
    memory_gib: int | None = None

    def __post_init__(self) -> None:
        if any(str(index).startswith("-") for index in self.devices):
            raise ValueError("devices are counted from 0")
        if self.memory_gib is not None and self.memory_gib < 1:
            raise ValueError("memory_gib must be at least 1")


# What sends a container to a device. A build needs none.
_DEVICE_KEYS = (
    *("resource", "node_selector", "tolerations"),
    *("device_files", "shared_files", "driver", "read_only_mounts"),
    "host_network",
)
# What root needs in order to run answers as separate users, and to clean up after them.
SEPARATE_USERS_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"]
# Tells the image's entry point to close the container's shared folders to those users.
SEPARATE_USERS_VARIABLES = {"KBCTL_SEPARATE_USERS": "1"}


def packaged(package: str, name: str) -> Path:
    return Path(str(files(package) / name))


def image_folder(platform: str) -> Path:
    if platform not in (known := platforms_with_images()):
        raise unknown("image", platform, known)
    return packaged("kbctl.images.definitions", platform)


def platforms_with_images() -> list[str]:
    folders = files("kbctl.images.definitions").iterdir()
    return sorted(folder.name for folder in folders if (folder / "Dockerfile").is_file())


def facts(platform: str) -> dict[str, Any]:
    """Empty for a plug-in's platform, whose needs the user states in sweep.yaml."""
    if platform not in platforms_with_images():
        return {}
    return dict(read_yaml(image_folder(platform) / "platform.yaml"))


def needs(kind: type[Needs], section: str, platform: str, config: Config, device: bool) -> Needs:
    """The platform's own values, each replaced by the user's where there is one."""
    own = facts(platform).get(section, {})
    own = {key: value for key, value in own.items() if device or key not in _DEVICE_KEYS}
    stated = config.section(section).get(platform) or {}
    return parse(kind, own | stated, f"{config.path}: {section}.{platform}")
