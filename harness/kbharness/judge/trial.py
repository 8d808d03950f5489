"""A reference and a candidate process, side by side: what both protocols start from."""

import math
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any

import torch

from kbharness.formats.job import Job, Settings
from kbharness.formats.record import Findings, Status
from kbharness.formats.response import ENTRY
from kbharness.formats.verdict import OutOfMemory, Verdict
from kbharness.judge.conversation import Conversation
from kbharness.judge.correctness.compare import Gap
from kbharness.judge.exchange import Exchange
from kbharness.judge.inputs.draws import Seeds
from kbharness.judge.inputs.weights import Weights
from kbharness.judge.reference import Reference
from kbharness.languages import LANGUAGES, Language
from kbharness.pipeline.timing_lock import Quiet
from kbharness.platforms import PLATFORMS, Device
from kbharness.problems import models
from kbharness.sandbox.channel import typed

_BASELINE_WARM_UP_CALLS, _BASELINE_CALLS = 3, 15


@contextmanager
def stage(findings: Findings, name: str) -> Iterator[None]:
    start = time.monotonic()
    try:
        yield
    finally:
        total = findings.stage_seconds.get(name, 0.0) + time.monotonic() - start
        findings.stage_seconds[name] = round(total, 4)


@dataclass
class Trial:
    job: Job
    settings: Settings
    device: Device
    quiet: Quiet
    conversation: Conversation
    findings: Findings
    weights: Weights
    # Unwound once the candidate's process is gone.
    cleanup: ExitStack = field(default_factory=ExitStack)

    def __post_init__(self) -> None:
        self.seeds = Seeds(self.settings.secret, self.job.key)
        self.weights_seed = self.seeds("weights")
        self.exchange = Exchange(self.conversation, self.device, self.cleanup)
        self.findings.weights = self.weights.name

    @property
    def language(self) -> Language:
        return LANGUAGES[self.job.key.language]

    @property
    def operand_loss(self) -> float:
        """An emulated kernel is allowed the rounding of the device that it was written for."""
        name = self.language.platforms[0] if self.findings.emulated else self.job.key.platform
        return PLATFORMS[name].operand_loss

    @cached_property
    def task(self) -> ModuleType:
        models.seed_everything(self.seeds("import"), self.device)
        return models.load_task(self.job.task_source)

    @property
    def builds_on_host(self) -> bool:
        return self.weights.on_host or self.device.torch_device == torch.get_default_device()

    def load_task(self, reference: Reference) -> None:
        """All that the candidate's process does while it can still be trusted."""
        # No limit may be one that the reference itself would come near.
        generous = math.ceil(3 * reference.slowest_step)
        self.conversation.timeout = max(self.conversation.timeout, generous)
        self.exchange.ask("load_task", source=self.job.task_source, seed=self.seeds("import"))
        if not self.findings.emulated:
            with self.quiet.timing():
                self.exchange.calibrate()

    def hosted_baseline(self, inputs: list[Any], flush: bool) -> list[float]:
        """The reference's times in the candidate's place, if only that has the accelerator."""
        if not self.device.hosted:
            return []
        try:
            self.exchange.ask("impersonate", seed=self.weights_seed, on_host=True)
            calls = range(_BASELINE_WARM_UP_CALLS + _BASELINE_CALLS)
            with self.quiet.timing():
                times = [self.exchange.call(inputs, 0, flush).seconds for _ in calls]
        except OutOfMemory as error:
            message = f"The reference does not fit the device. {error.message}"
            raise Verdict(Status.UNJUDGED, message) from None
        return times[_BASELINE_WARM_UP_CALLS:]

    def load_candidate(self) -> None:
        code = self.conversation.builds.code
        loaded = self.exchange.ask("load", code=code, seed=self.seeds("import"))
        if not typed(loaded, "defined", bool):
            raise Verdict(Status.NO_CODE, f"Running the code does not define {ENTRY}.")

    def construct_candidate(self) -> bool:
        """Returns whether it used the host's generator."""
        seed, on_host = self.weights_seed, self.weights.on_host
        return bool(self.exchange.ask("construct", seed=seed, on_host=on_host).get("drew_on_host"))

    def make_room(self) -> None:
        """Before the candidate's first call, give back what the reference no longer uses."""
        memory = self.device.memory()
        if memory.cached_here > memory.free / 4:
            self.device.release_cached_memory()

    def note_errors(self, gaps: list[Gap]) -> None:
        """Keep the worst over the task's own draws. No tolerance excuses a NaN or a wrong shape."""
        findings = self.findings
        if not gaps or any(gap.nonfinite for gap in gaps):
            findings.max_abs_error = findings.relative_error = findings.allclose_tolerance = None
            return
        relative = (gap.rms / gap.scale for gap in gaps if gap.scale)
        findings.max_abs_error = _worst(findings.max_abs_error, (gap.peak for gap in gaps))
        findings.relative_error = _worst(findings.relative_error, relative)
        closeness = (gap.allclose for gap in gaps)
        findings.allclose_tolerance = _worst(findings.allclose_tolerance, closeness)


def _worst(so_far: float | None, values: Iterable[float]) -> float:
    return min(max([so_far or 0.0, *values]), sys.float_info.max)
