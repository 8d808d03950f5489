"""What all the jobs of one harness share."""

from dataclasses import dataclass

from kbharness.formats.job import Settings
from kbharness.formats.messages.judge import DeviceInfo
from kbharness.pipeline.builds.service import BuildService
from kbharness.pipeline.judges import Judges
from kbharness.pipeline.sharing.lanes import Lanes
from kbharness.pipeline.sharing.timing_lock import TimingLock
from kbharness.platforms import Platform
from kbharness.sandbox.child import Spawner


@dataclass(frozen=True)
class Bench:
    """One device with its settings, and the services that judging on it needs."""

    settings: Settings
    platform: Platform
    # None under --build-only.
    device: DeviceInfo | None
    architecture: str
    spawner: Spawner
    builds: BuildService
    judges: Judges
    timing_lock: TimingLock
    lanes: Lanes
    # The parts of the sandbox that are in force.
    sandbox: list[str]
    versions: dict[str, str]
