"""Builds and pushes a platform's image, around the very harness that is installed here."""

import io
import re
import tarfile
from collections.abc import Callable
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from kbctl.images import engine, registry
from kbctl.images.facts import facts, image_folder
from kbctl.images.reference import LOCAL_REGISTRY, ImageReference
from kbharness.errors import UserError
from kbharness.formats.record import SCHEMA

# Laid out as in the repository, so that a plain `docker build` there works too.
_SOURCES = {"kbharness": "harness/kbharness", "kbctl": "orchestrator/kbctl"}


def default_base(platform: str) -> ImageReference:
    dockerfile = (image_folder(platform) / "Dockerfile").read_text()
    return ImageReference.parse(re.findall(r"^ARG BASE=(\S+)$", dockerfile, re.MULTILINE)[0])


def build(
    platform: str,
    base: ImageReference,
    tag: str | None,
    arch: str | None,
    show: Callable[[str], None],
) -> ImageReference:
    client, image = engine.connect(), ImageReference.of(LOCAL_REGISTRY, platform, tag)
    with engine.explained(f"build {image}"):
        native = client.version()["Arch"]
        architecture = _supported(platform, arch or native)
        built = image.for_architecture(architecture)
        events = client.build(
            fileobj=io.BytesIO(build_context(platform)),
            custom_context=True,
            dockerfile=f"images/{platform}/Dockerfile",
            buildargs={"BASE": str(base), "SCHEMA": str(SCHEMA), "VERSION": version("kbctl")},
            platform=f"linux/{architecture}",
            tag=str(built),
            rm=True,
            forcerm=True,
            decode=True,
        )
        for line in engine.progress(events):
            show(line)
        if architecture == native:
            client.tag(str(built), image.repository, image.tag)
    return built


def push(platform: str, to: str, tag: str | None, arch: str | None) -> ImageReference:
    """Each architecture is pushed from its own host, and the tag names all that have been."""
    client, image = engine.connect(), ImageReference.of(to, platform, tag)
    with engine.explained(f"push {image}"):
        architecture = _supported(platform, arch or client.version()["Arch"])
        built = ImageReference.of(LOCAL_REGISTRY, platform, tag).for_architecture(architecture)
        remote = image.for_architecture(architecture)
        client.tag(str(built), remote.repository, remote.tag)
        list(engine.progress(client.push(remote.repository, remote.tag, stream=True, decode=True)))
    return registry.join_architectures(image, facts(platform)["architectures"])


def build_context(platform: str) -> bytes:
    """Only our packages go in, so nothing in the user's folder can end up in an image."""
    images = image_folder(platform).parent
    folders = {name: Path(str(files(package))) for package, name in _SOURCES.items()}
    folders |= {"tasks": Path(str(files("kbharness.tasks"))), "images": images}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, folder in folders.items():
            tar.add(folder, name, filter=_normalised)
    return archive.getvalue()


def _normalised(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    if Path(member.name).name.startswith((".", "__pycache__")):
        return None
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.isdir() or member.name.endswith(".sh") else 0o644
    return member


def _supported(platform: str, architecture: str) -> str:
    if architecture not in (known := facts(platform)["architectures"]):
        raise UserError(
            f"The {platform} image is for {' and '.join(known)}, not {architecture}. Pass --arch."
        )
    return architecture
