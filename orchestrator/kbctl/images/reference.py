"""Names of images, and the labels that say what is inside one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Self

from kbharness.errors import UserError
from kbharness.formats.record import SCHEMA

# Not a name on Docker Hub, where a stranger could publish under it.
LOCAL_REGISTRY = "localhost/kbctl"
SCHEMA_LABEL = "kbctl.schema"
BASE_LABEL = "org.opencontainers.image.base.name"

_NAME = re.compile(
    r"(?:(?P<host>localhost|[\w-]+(?:\.[\w-]+)+|[\w.-]+:\d+)/)?"
    r"(?P<path>[a-z0-9][a-z0-9._-]*(?:/[a-z0-9][a-z0-9._-]*)*)"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII,
)


@dataclass(frozen=True)
class ImageReference:
    """The parts of an image's name: host/path:tag@digest."""

    host: str
    path: str
    tag: str | None = None
    digest: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _NAME.fullmatch(text)):
            raise UserError(f"{text!r} is not an image name such as ghcr.io/you/kbctl/cuda:1.0.")
        host, path = match["host"] or "docker.io", match["path"]
        if host == "docker.io" and "/" not in path:
            path = f"library/{path}"
        return cls(host, path, match["tag"], match["digest"])

    @classmethod
    def of(cls, registry: str, platform: str, tag: str | None = None) -> Self:
        return cls.parse(f"{registry.rstrip('/')}/{platform}:{tag or version('kbctl')}")

    @property
    def repository(self) -> str:
        return f"{self.host}/{self.path}"

    @property
    def version(self) -> str:
        return self.digest or self.tag or "latest"

    def pinned(self, digest: str) -> Self:
        return replace(self, digest=digest)

    def for_architecture(self, architecture: str) -> Self:
        return replace(self, tag=f"{self.tag}-{architecture}")

    def __str__(self) -> str:
        tag, digest = f":{self.tag}" * bool(self.tag), f"@{self.digest}" * bool(self.digest)
        return f"{self.repository}{tag}{digest}"


def require_our_format(image: object, labels: Mapping[str, str] | None) -> None:
    found = (labels or {}).get(SCHEMA_LABEL)
    if found != str(SCHEMA):
        speaks = f"speaks format version {found}" if found else f"has no {SCHEMA_LABEL} label"
        raise UserError(
            f"The image {image} {speaks}, and this kbctl speaks version {SCHEMA}. Build it again "
            "with `kbctl images build`, or use the kbctl that built it."
        )
