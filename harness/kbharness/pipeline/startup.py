"""Brings a harness process up, in the order that keeps the secret out of every child."""

import os
import platform as host
import socket
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from kbharness.build.fast.prebuilt import prebuilt_folder
from kbharness.candidate import profiled, runner
from kbharness.common.cache_location import cache_folder
from kbharness.common.files import locked
from kbharness.common.versions import installed
from kbharness.errors import UserError
from kbharness.formats.job import Settings
from kbharness.judge import process as judge
from kbharness.languages import LANGUAGES
from kbharness.pipeline.bench import Bench
from kbharness.pipeline.builds import compilers
from kbharness.pipeline.builds.service import BuildService
from kbharness.pipeline.judges import Judges
from kbharness.pipeline.sharing.lanes import Lanes, lane_count
from kbharness.pipeline.sharing.timing_lock import TimingLock
from kbharness.platforms import Platform
from kbharness.sandbox import policy, zygote
from kbharness.sandbox.channel import Channel
from kbharness.sandbox.child import Spawner


@dataclass(frozen=True)
class Warm:
    """A harness whose zygote is forked, and which may therefore read its shard."""

    platform: Platform
    zygote_pid: int
    requests: Channel
    scratch_root: Path

    def stop(self) -> None:
        """Returns once every child is dead and its files are gone."""
        self.requests.connection.shutdown(socket.SHUT_RDWR)
        os.waitpid(self.zygote_pid, 0)


def fork_zygote(platform: Platform) -> Warm:
    scratch_root = Path(tempfile.mkdtemp(prefix="kbctl-"))
    roles: dict[str, zygote.Role] = {
        judge.ROLE: judge.run_judge,
        runner.ROLE: runner.run_candidate,
        profiled.ROLE: profiled.run_profiler,
        compilers.ROLE: compilers.run_compiler,
    }
    return Warm(platform, *zygote.start(roles, scratch_root), scratch_root)


def set_up_bench(warm: Warm, settings: Settings, cleanup: ExitStack) -> Bench:
    platform, cache = warm.platform, cache_folder()
    in_force = policy.require(settings.allow_read) if settings.sandbox else []
    prebuilt = prebuilt_folder(cache)
    try:
        prebuilt.mkdir(parents=True, exist_ok=True)
        if settings.sandbox:
            policy.open_to_separate_users(warm.scratch_root, prebuilt)
        timing_core, build_cores = _divide_cores(cache, cleanup)
    except OSError as error:
        raise UserError(
            f"Cannot use the cache folder {cache}: {error.strerror}. Set KBCTL_CACHE to another."
        ) from error
    if settings.build_only:
        build_cores = sorted({timing_core, *build_cores})
    languages = (language for language in LANGUAGES if language.runs_on(platform.name))
    # In an image, it links to the headers that were made with the image.
    readable = [prebuilt, *filter(Path.is_symlink, prebuilt.iterdir()), *platform.toolkit_paths()]
    readable += [path for language in languages for path in language.toolkit_paths()]
    spawner = Spawner(
        warm.zygote_pid,
        warm.requests,
        warm.scratch_root,
        settings.sandbox,
        build_cores,
        readable,
        settings.allow_read,
    )
    timing_lock = TimingLock(timing_core, is_sliced=not platform.is_host)
    judges = Judges(spawner, platform, settings, timing_lock)
    device = None if settings.build_only else judges.start()
    architecture = device.architecture if device else platform.architecture(None)
    # Lanes take the cores that builds leave free first.
    cores = sorted(
        os.sched_getaffinity(0), key=lambda core: (core != timing_core, core in build_cores)
    )
    count = lane_count(device, platform.is_host, len(cores), settings.lanes) if device else 1
    return Bench(
        settings=settings,
        platform=platform,
        device=device,
        architecture=architecture,
        spawner=spawner,
        builds=BuildService(spawner, cache, settings.fast_build, architecture),
        judges=judges,
        timing_lock=timing_lock,
        lanes=Lanes(device, cores[:count], timing_lock, cache / "locks"),
        sandbox=in_force,
        versions=_versions() | platform.versions(),
    )


def _divide_cores(cache: Path, cleanup: ExitStack) -> tuple[int, list[int]]:
    """A core for timing that no other sweep times on, and the cores for everything else."""
    cores = sorted(os.sched_getaffinity(0))
    timing = cores[os.getpid() % len(cores)]
    for core in reversed(cores):
        with suppress(BlockingIOError):
            cleanup.enter_context(locked(cache / "locks" / f"core-{core}", wait=False))
            timing = core
            break
    others = [core for core in cores if core != timing]
    # A build on the timing core's other hardware thread would slow it.
    apart = [core for core in others if _physical_core(core) != _physical_core(timing)]
    return timing, apart or others or cores


def _physical_core(core: int) -> str:
    siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
    return siblings.read_text() if siblings.exists() else str(core)


def _versions() -> dict[str, str]:
    versions = {"python": host.python_version(), "torch": str(torch.__version__)}
    return versions | installed("kbctl", "triton")
