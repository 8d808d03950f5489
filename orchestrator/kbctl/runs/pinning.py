"""Checks each platform before a run starts, and fixes its image by digest for the whole run."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kbctl.runs.manifest import Manifest
from kbctl.runs.store import Run
from kbctl.scheduling.dispatch import Dispatcher, joined
from kbctl.scheduling.executors import Executor, Workload
from kbctl.scheduling.queue import Load
from kbharness.errors import UserError
from kbharness.formats.key import Key


class Preflight:
    """Writes nothing until `commit`. Raises UserError if no platform can start."""

    def __init__(self, executor: Executor, workloads: Sequence[Workload], run: Run) -> None:
        self._failures: dict[str, UserError] = {}
        self._executor, self._workloads, self._run = executor, workloads, run
        self._images: dict[str, dict[str, str] | None] = {}
        earlier = run.manifest().images if run.manifest_path.is_file() else {}
        for workload in workloads:
            platform = workload.platform
            try:
                executor.check(workload)
                self._images[platform] = self._resolve(platform, earlier.get(platform))
            except UserError as failure:
                self._failures[platform] = failure
        if not self._images:
            raise joined(self._failures.values())

    def commit(self, judged_platforms: set[str]) -> Manifest:
        """Put the images in the manifest. A platform that has verdicts cannot change its own."""
        manifest = self._run.manifest()
        for platform, image in self._images.items():
            before, now = _digest(manifest.images.get(platform)), _digest(image)
            if platform in judged_platforms and before != now:
                raise UserError(
                    f"{self._run.folder} holds {platform} verdicts from {before}, not from {now}. "
                    "Choose another --out."
                )
        manifest = replace(
            manifest,
            executor=self._executor.name,
            placement=self._executor.placement.portable(),
            images={name: one for name, one in (manifest.images | self._images).items() if one},
        )
        self._run.save(manifest)
        return manifest

    def dispatcher(self, manifest: Manifest, expected: Iterable[Key], load: Load) -> Dispatcher:
        """A dispatcher whose workloads use their pinned images and the manifest's secret."""
        pinned = {platform: image["pinned"] for platform, image in self._images.items() if image}
        workloads = []
        for workload in self._workloads:
            settings = replace(workload.settings, secret=manifest.settings.secret)
            ours = replace(workload, run_id=manifest.run_id, settings=settings)
            workloads.append(in_image(ours, pinned.get(workload.platform)))
        return Dispatcher(self._executor, workloads, self._failures, expected, load)

    def _resolve(self, platform: str, earlier: dict[str, str] | None) -> dict[str, str] | None:
        if not (asked := self._executor.image_for(platform)):
            return None
        # The tag may have moved since the run began.
        fixed = earlier["pinned"] if earlier and earlier["asked"] == asked else asked
        return {"asked": asked, "pinned": self._executor.pin(fixed)}


def in_image(workload: Workload, image: str | None) -> Workload:
    """The workload, set to run in this image and to say so in its records."""
    digest = image[image.index("sha256:") :] if image and "sha256:" in image else None
    return replace(workload, image=image, settings=replace(workload.settings, image_digest=digest))


def _digest(image: dict[str, str] | None) -> str:
    return image["pinned"].rpartition("@")[2] if image else "outside any image"
