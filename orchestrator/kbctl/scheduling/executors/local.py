"""Runs the harness on this machine, one process for each visible device."""

import os
from functools import partial

from kbctl.scheduling.executors.base import EXECUTORS, Executor, Workload
from kbctl.scheduling.executors.pool import Pool
from kbctl.scheduling.executors.process import HarnessProcess
from kbharness.errors import UserError
from kbharness.languages import LANGUAGES
from kbharness.platforms import PLATFORMS
from kbharness.sandbox import policy
from kbharness.sandbox.host import available_memory

# A harness, its judge and its candidates, on the largest built-in task at the small size.
_MEMORY_PER_HARNESS = 4 * 2**30


@EXECUTORS.register
class Local(Executor):
    """The executor that runs one harness process for each device of this machine."""

    name = "local"

    def check(self, workload: Workload) -> None:
        self._devices(workload)
        for language in workload.languages:
            if not LANGUAGES[language].missing_extra():
                LANGUAGES[language].require_on(workload.platform)
        if workload.settings.sandbox:
            policy.require(workload.settings.allow_read)

    def workers(self, workload: Workload) -> Pool:
        devices = self._devices(workload)
        cores = sorted(os.sched_getaffinity(0))
        if PLATFORMS[workload.platform].is_host and not workload.settings.timed:
            devices *= _side_by_side(len(cores))
        shares = workload.cores_by_device(cores, len(devices))
        launchers = [
            partial(HarnessProcess, workload, variables, share)
            for variables, share in zip(devices, shares, strict=True)
        ]
        return Pool(workload.settings, launchers)

    def _devices(self, workload: Workload) -> list[dict[str, str]]:
        if workload.settings.build_only:
            return [{}]
        if devices := PLATFORMS[workload.platform].devices():
            return devices
        raise UserError(
            f"No {workload.platform} device is visible. Check its driver, or pass --build-only to "
            "compile without one."
        )


def _side_by_side(cores: int) -> int:
    """How many harnesses the host can run at once when none of them is timing."""
    return max(1, min(cores, available_memory() // _MEMORY_PER_HARNESS))
