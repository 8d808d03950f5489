"""A trial: one variant of a task and one candidate process, with one way of giving them weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from kbharness.common.stopwatch import Stopwatch
from kbharness.formats.findings import Accuracy, Part
from kbharness.formats.job import Settings
from kbharness.formats.messages.candidate import Construct, Load, LoadTask, StandIn
from kbharness.formats.messages.judge import JudgeCandidate
from kbharness.formats.record import Status, Timing
from kbharness.formats.response import ENTRY
from kbharness.formats.verdict import OutOfMemory, Ruling, Verdict
from kbharness.judge.faults import memory_for
from kbharness.judge.inputs.cotangents import completion
from kbharness.judge.inputs.draws import Draws
from kbharness.judge.inputs.weights import Weights
from kbharness.judge.link.conversation import Conversation
from kbharness.judge.link.exchange import Exchange
from kbharness.judge.link.harness import HarnessLink
from kbharness.judge.reference import Reference
from kbharness.judge.timing.pairs import Reading
from kbharness.platforms import PLATFORMS, Device
from kbharness.problems.task import Task, Variant
from kbharness.sandbox.lane_clock import PATIENCE_SECONDS

_BASELINE_WARM_UP_CALLS, _BASELINE_CALLS = 3, 15


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What a protocol makes of one trial."""

    # None if the trial ended before the candidate had any part in it.
    ruling: Ruling | None
    accuracy: Accuracy
    # What later stages found, for those that were reached.
    parts: Sequence[Part] = ()
    timing: Timing | None = None
    # Set if the failure may be down to how the models got their weights.
    retry_with: Weights | None = None


@dataclass
class History:
    """What earlier trials have left in a candidate process."""

    # How its model was constructed.
    construction: Construct | None = None
    # Readings of the process overhead, which can be taken only before the answer is loaded.
    overheads: list[float] = field(default_factory=list)
    # The most bytes of the device that a trial has needed.
    memory: int = 0


@dataclass(frozen=True, kw_only=True)
class Trial:
    """What a protocol is given, with the steps that both protocols take to start the candidate."""

    job: JudgeCandidate
    settings: Settings
    task: Task
    variant: Variant
    weights: Weights
    device: Device
    harness: HarnessLink
    conversation: Conversation
    exchange: Exchange
    history: History
    # Whether the process has already been through another variant, and so holds the answer.
    continued: bool
    stopwatch: Stopwatch

    @property
    def is_timed(self) -> bool:
        return self.settings.timed and not self.job.emulated

    @property
    def operand_loss(self) -> float:
        """An emulated kernel is allowed the rounding of the device that it was written for."""
        language = self.conversation.language
        name = language.platforms[0] if self.job.emulated else self.job.key.platform
        return PLATFORMS[name].operand_loss

    @property
    def builds_on_host(self) -> bool:
        return self.weights.on_host or self.device.torch_device == torch.get_default_device()

    def add_cotangents(self, draws: Draws, reference: Reference) -> None:
        """If this variant has a backward pass, have each draw end with its cotangents."""
        model, aside = reference.model, reference.aside
        draws.complete = completion(self.task, self.variant, self.device, model, aside)

    def reserve_memory(self, reference: Reference) -> None:
        """Room for the largest variant so far, whose buffers are still there."""
        self.history.memory = max(self.history.memory, memory_for(reference.cost))
        self.harness.reserve_memory(self.history.memory)

    def load_task(self, reference: Reference) -> None:
        """Import the task in the candidate's process, and calibrate while it can be trusted."""
        # The time limit must be one that the reference itself does not come near. Its steps are
        # timed on the wall, which other lanes add to, so the lane's own clock bounds them.
        generous = math.ceil(
            3 * min(reference.slowest_step, self.harness.clock() + PATIENCE_SECONDS)
        )
        self.conversation.timeout = max(self.conversation.timeout, generous)
        self.exchange.keeps_state = reference.has_memory
        self.exchange.changed = tuple(reference.changed)
        if self.continued:
            return
        self.exchange.ask(LoadTask(self.task.source, self.harness.seed("import"), self.task.form))
        if self.is_timed:
            bandwidth = next((peaks.bytes_per_second for peaks in self.job.peaks.values()), None)
            self.exchange.calibrate(self.harness.timing_lock, bandwidth)

    def hosted_baseline(
        self, reference: Reference, inputs: list[Any], flush: bool
    ) -> list[Reading]:
        """The reference's times in the candidate's process, if only that has the accelerator."""
        if not (self.device.hosted and self.settings.timed):
            return []
        try:
            self.exchange.ask(StandIn(seed=reference.seed, on_host=True))
            calls = range(_BASELINE_WARM_UP_CALLS + _BASELINE_CALLS)
            with self.harness.timing_lock():
                times = []
                for _ in calls:
                    self.exchange.call(inputs, 0, flush)
                    times.append(self.exchange.reading())
        except OutOfMemory as error:
            message = f"The reference does not fit the device. {error.message}"
            raise Verdict(Status.UNJUDGED, message) from None
        return times[_BASELINE_WARM_UP_CALLS:]

    def load_candidate(self) -> None:
        if self.continued:
            return
        if not self.exchange.ask(Load(self.job.code, self.harness.seed("import"))).defined:
            raise Verdict(Status.NO_CODE, f"Running the code does not define {ENTRY}.")

    def construct_candidate(self, reference: Reference) -> bool:
        """Under the reference's seed. Returns whether it used the host's generator."""
        self.history.construction = request = self._construction(reference)
        return self.exchange.ask(request).drew_on_host

    def keeps_model(self, reference: Reference) -> bool:
        """Whether the model that served the last variant serves this one, as it would in use."""
        is_same = self.history.construction == self._construction(reference)
        return self.continued and is_same and not reference.has_memory

    def _construction(self, reference: Reference) -> Construct:
        return Construct(reference.seed, self.weights.on_host, reference.changed_weights)

    def make_room(self) -> None:
        """Before the candidate's first call, give back what the reference no longer uses."""
        memory = self.device.memory()
        if memory.cached_here > memory.free / 4:
            self.device.release_cached_memory()
