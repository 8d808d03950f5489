"""Where a sweep runs, as the user said. Nothing here changes a verdict."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kbctl.common.config import Config, require_known
from kbctl.images import lock
from kbctl.images.facts import DockerNeeds, Scheduling, needs
from kbctl.images.reference import ImageReference
from kbharness.errors import UserError
from kbharness.platforms import PLATFORMS


@dataclass(frozen=True, kw_only=True)
class Placement:
    """The images, cluster and scheduling options that an executor is to use."""

    # An image for a platform, where neither the lock file nor the registry is to supply it.
    images: dict[str, str] = field(default_factory=dict)
    registry: str | None = None
    lock_file: Path | None = None
    kubeconfig: Path | None = None
    context: str | None = None
    namespace: str | None = None
    parallelism: int | None = None
    patience: float | None = None
    store: str | None = None
    ray_address: str | None = None
    config: Config = field(default_factory=Config)

    def __post_init__(self) -> None:
        known = [platform.name for platform in PLATFORMS]
        require_known(self.images, known, "--images")
        for section, kind in (("scheduling", Scheduling), ("docker", DockerNeeds)):
            entries = self.config.entries(section, kind)
            require_known(entries, known, f"{self.config.path}: {section}")

    def image(self, platform: str) -> str | None:
        """The image from --images, a named lock file, --registry or the default lock file."""
        if platform in self.images:
            return self.images[platform]
        path = self.lock_file or lock.DEFAULT_PATH
        if self.lock_file or (not self.registry and path.exists()):
            if image := lock.read_lock(path).get(platform, lock.Locked()).image:
                return image
            if self.lock_file:
                raise UserError(f"{path} has no image for {platform}. Run `kbctl images lock`.")
        return str(ImageReference.of(self.registry, platform)) if self.registry else None

    def scheduling(self, platform: str, device: bool) -> Scheduling:
        return needs(Scheduling, "scheduling", platform, self.config, device)

    def docker_needs(self, platform: str, device: bool) -> DockerNeeds:
        return needs(DockerNeeds, "docker", platform, self.config, device)

    def portable(self) -> dict[str, Any]:
        """What a rerun needs in order to land on the same kind of device."""
        return {"namespace": self.namespace, "scheduling": self.config.section("scheduling")}
