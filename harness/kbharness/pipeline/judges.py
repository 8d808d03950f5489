"""Keeps a confined judging process, and replaces it when a task has left its mark on it."""

import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from kbharness.errors import UserError
from kbharness.formats.job import Job, Settings
from kbharness.formats.messages import Garbled
from kbharness.formats.messages.judge import CleanUp, DeviceInfo, DeviceRefused, OpenDevice
from kbharness.formats.record import text_hash
from kbharness.formats.verdict import Crash
from kbharness.judge.process import ROLE
from kbharness.platforms import Platform
from kbharness.sandbox.child import Child, Spawner

OPEN_SECONDS = 120
_CLEAN_UP_SECONDS = 60
_TRUSTED = "trusted"


class Judges:
    """Lends out the judging process for one candidate after another.

    Opening a device takes about a second, so trusted tasks share a process for as long as they
    leave its global state alone. Any other task shares one only with itself.
    """

    def __init__(
        self, spawner: Spawner, platform: Platform, settings: Settings, timing_core: int
    ) -> None:
        self._spawner = spawner
        self._platform = platform
        self._opening = OpenDevice(
            platform=platform.name, settings=replace(settings, secret=""), timing_core=timing_core
        )
        self._cleanup = ExitStack()
        self._process: Child | None = None
        # Whose code the process has run: the trusted tasks, or one other, by its hash.
        self._tenant: str | None = None

    def start(self) -> DeviceInfo:
        """Replace the process. Raises UserError if the device cannot be opened."""
        self.retire()
        scratch = Path(self._cleanup.enter_context(self._spawner.scratch()))
        process = self._process = self._cleanup.enter_context(
            self._spawner.spawn(ROLE, scratch, self._platform.device_paths(), makes_buffers=True)
        )
        try:
            process.send(self._opening)
            reply = process.receive(time.monotonic() + OPEN_SECONDS)
        except (Crash, TimeoutError):
            raise RuntimeError(f"A judging process did not start. {process.output()}") from None
        if isinstance(reply, DeviceRefused):
            raise UserError(reply.message)
        return self._opening.accept(reply)

    def process_for(self, job: Job) -> Child:
        tenant = _TRUSTED if job.trusted else text_hash(job.task_source)
        is_gone = self._process is None or self._process.channel.wait_for_message(0)
        if is_gone or self._tenant not in (None, tenant):
            self.start()
        assert self._process is not None
        self._tenant = tenant
        self._process.clear_output()
        return self._process

    def clean_up(self) -> bool:
        """Call this after each candidate. Returns False if the device was left unusable."""
        if self._process is None:
            return True
        try:
            self._process.send(request := CleanUp())
            health = request.accept(self._process.receive(time.monotonic() + _CLEAN_UP_SECONDS))
        except (Crash, Garbled, TimeoutError):
            self.retire()
            return True
        if health.changed_state or not health.device_works:
            self.retire()
        return health.device_works

    def retire(self) -> None:
        self._process = self._tenant = None
        self._cleanup.close()
