"""The strict protocol's calls after the first, each of which is both checked and timed."""

import time

from kbharness.formats.findings import CompiledBaseline, Part, Roofline
from kbharness.formats.record import Timing
from kbharness.judge.correctness.calls import CheckedCalls
from kbharness.judge.correctness.own_work import Observation, observe
from kbharness.judge.inputs.draws import TASK_INPUTS, Draws
from kbharness.judge.inputs.plan import Call, InputPlan
from kbharness.judge.reference import Reference
from kbharness.judge.timing import compiled
from kbharness.judge.timing.overhead import process_overheads
from kbharness.judge.timing.pairs import Pairs
from kbharness.judge.timing.roofline import place_on_roofline
from kbharness.judge.trial import Trial

_EMULATED_CALLS = 16
_RECHECKS = 3


class Measurement:
    """Times one candidate against the baseline.

    Call `prepare` before the answer is loaded, and `check_and_time` after its first call.
    """

    def __init__(
        self, trial: Trial, reference: Reference, draws: Draws, plan: InputPlan, calls: CheckedCalls
    ) -> None:
        self._trial = trial
        self._reference = reference
        self._draws = draws
        self._plan = plan
        self._calls = calls
        self._timed = trial.is_timed
        # Whether the judge can measure the device itself.
        self._on_device = self._timed and not trial.device.hosted
        self._pairs = Pairs()
        # A very slow answer is watched on one of its checked calls, which saves it another later.
        self.observation: Observation | None = None

    @property
    def timing(self) -> Timing | None:
        return self._pairs.medians() if self._timed else None

    @property
    def is_crawling(self) -> bool:
        """Whether it is so slow that it gets each kind of draw once, and no call beyond that."""
        return self._timed and self._pairs.are_hopeless

    def prepare(self, first: Call) -> None:
        """Measure what must be measured while the candidate's process can still be trusted."""
        trial, seconds = self._trial, first.baseline_seconds
        self._pairs = Pairs(undisturbed=seconds)
        if trial.device.hosted:
            # On a separate draw, so that the candidate's first inputs are new to its process.
            inputs = self._draws.draw(TASK_INPUTS, trial.harness.seed("baseline"))
            self._pairs = Pairs(earlier=trial.hosted_baseline(self._reference, inputs, flush=True))
        elif self._timed:
            self._pairs.allow_for(process_overheads(trial, self._reference, self._draws, seconds))

    def check_and_time(self) -> list[Part]:
        """Make a call on each variation, and then more until the speedup is known."""
        trial, pairs, start = self._trial, self._pairs, time.monotonic()
        with trial.harness.timing_lock():
            trial.exchange.may_warm_up = self._on_device and not self._reference.has_memory
            for call in self._plan.variations():
                if self.is_crawling and trial.settings.own_work and not self.observation:
                    self.observation = observe(self._calls, call)
                else:
                    self._time(call)
            while not self.is_crawling:
                self._time(self._plan.timed())
                emulated_enough = not self._timed and len(pairs.candidate) >= _EMULATED_CALLS
                if emulated_enough or pairs.suffice(time.monotonic() - start):
                    break
            parts: list[Part] = [self._roofline()] if self._on_device else []
        trial.exchange.may_warm_up = False
        return parts

    def compare_with_compiled(self) -> list[Part]:
        """Time the reference under torch.compile as well, if the settings ask for that."""
        trial = self._trial
        if not (self._on_device and trial.settings.baseline == "compile"):
            return []
        inputs = self._draws.draw(TASK_INPUTS, trial.harness.seed("compile"))
        with trial.stopwatch("compile"), self._reference.aside():
            model = compiled.compile_baseline(self._reference.model, inputs, trial.device)
            if model is None:
                return []
            with trial.harness.timing_lock():
                seconds = compiled.median_seconds(model, inputs, trial.device)
        milliseconds = 1000 * self._pairs.charged(seconds)
        speedup = milliseconds / self._pairs.medians().candidate_ms
        return [CompiledBaseline(compiled_baseline_ms=milliseconds, speedup_over_compiled=speedup)]

    def _time(self, call: Call) -> None:
        self._pairs.add(call.baseline_seconds, self._calls.time(call))

    def _roofline(self) -> Roofline:
        """A time that seems impossible must hold up over more calls, on every kind of draw."""
        cost, device, pairs = self._reference.cost, self._trial.device, self._pairs
        if not (roofline := place_on_roofline(pairs.medians(), cost, device)).below_roofline:
            return roofline
        for number, kind in enumerate(list(self._plan.usable) * _RECHECKS):
            self._time(self._plan.afterwards(kind, f"recheck {number}"))
        return place_on_roofline(pairs.medians(), cost, device)
