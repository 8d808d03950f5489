"""The strict protocol's calls after the first. All are checked, and the last few are timed."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from kbharness.formats.findings import CompiledBaseline, Kernel, Part, Roofline
from kbharness.formats.record import Status, Timing
from kbharness.formats.verdict import Verdict
from kbharness.judge.correctness.calls import CheckedCalls
from kbharness.judge.correctness.own_work import Evidence
from kbharness.judge.inputs.draws import Draws
from kbharness.judge.inputs.plan import Call, InputPlan
from kbharness.judge.inputs.variation import TASK_INPUTS
from kbharness.judge.reference import Reference
from kbharness.judge.timing import breakdown, compiled
from kbharness.judge.timing.overhead import process_overheads
from kbharness.judge.timing.pairs import Pairs, Reading
from kbharness.judge.timing.roofline import place_on_roofline
from kbharness.judge.trial import Trial
from kbharness.platforms import PLATFORMS
from kbharness.problems.models import is_short

# Where a call of both sides takes no longer than this, at least so many calls are checked.
# A call on the host keeps no accelerator waiting.
_CHECKED_CALLS = 16
_CHEAP_SECONDS, _CHEAP_HOST_SECONDS, _CHEAP_EMULATED_SECONDS = 0.05, 0.25, 0.5
_FEWEST_CALLS = 4
# The inputs of so many first calls lie at other addresses than those of the rest.
_MOVED_CALLS = 3
# An answer is slow if a call takes over this long and this many times the baseline's. It is then
# timed on two calls, on one if it is crawling, and if it is hopeless it gets only two calls in all.
_SLOW, _CRAWLING, _HOPELESS = (0.1, 2), (0.1, 20), (1.0, 20)
# A time on the task's inputs may be a shortcut if another draw takes this many times as long.
_SHORTCUT_FACTOR = 1.5
# One quick call clears an answer. A disturbance can outlast several short calls, so they get more.
_RECHECKS, _SHORT_RECHECKS = 4, 16
# Below this speedup, a shortcut has nothing to earn.
_NO_CREDIT = 0.5
# A call that is shorter than this many head starts also gets a few calls without one.
_HIDDEN_FACTOR, _WHOLE_CALLS = 5, 3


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
        # The candidate's seconds on each variation, which other lanes may have added to.
        self._variations: dict[str, float] = {}
        self._is_hopeless = False
        # What both sides get in timed calls. It depends on the baseline alone, which is trusted.
        self._head_start = 0.0
        self._traced: list[Kernel] | None = None

    @property
    def timing(self) -> Timing | None:
        return self._pairs.medians() if self._timed else None

    @property
    def evidence(self) -> Evidence:
        """What the calls so far have shown of own work."""
        return Evidence(
            task_sizes=self._reference.traits.sizes,
            traced=self._traced,
            is_hopeless=self._is_hopeless,
            timed=self._timed,
        )

    @property
    def is_crawling(self) -> bool:
        """Whether it is so slow that no call is made beyond those that a verdict needs."""
        return self._is_slower_than(_CRAWLING)

    def prepare(self, first: Call) -> None:
        """Measure what must be measured while the candidate's process can still be trusted."""
        trial, seconds = self._trial, first.baseline_seconds
        self._pairs = Pairs(undisturbed=seconds)
        self._note_head_start()
        ours, theirs = trial.device.timer.method, trial.exchange.timer
        if self._on_device and theirs and theirs.method != ours:
            message = f"The judge times calls by {ours}, but its sandbox by {theirs.method}."
            raise Verdict(Status.UNJUDGED, message)
        if trial.device.hosted:
            # On a separate draw, so that the candidate's first inputs are new to its process.
            inputs = self._draws.draw(TASK_INPUTS, trial.harness.seed("baseline"))
            self._pairs = Pairs(earlier=trial.hosted_baseline(self._reference, inputs, flush=True))
        elif self._timed:
            self._pairs.allow_for(process_overheads(trial, self._reference, self._draws, seconds))

    def check_and_time(self) -> list[Part]:
        """Make a call on each variation, and then more, alone, until the speedup is known."""
        if self._timed and self._trial.exchange.last_call_seconds > _HOPELESS[0]:
            with self._alone():
                self._time(self._plan.packed(), self._pairs)
                if self._is_slower_than(_HOPELESS):
                    self._is_hopeless = True
                    return [*self._breakdown(), *self._roofline()]
            self._pairs.readings.clear()
        self._check_variations()
        with self._alone():
            parts = self._time_on_task_inputs()
        while self._deserves_more_checks():
            self._calls.time(self._plan.further(self._calls.tally.accuracy.checked_calls))
        return parts

    def compare_with_compiled(self) -> list[Part]:
        """Time the reference under torch.compile as well, if the settings ask for that."""
        trial = self._trial
        if not (self._on_device and trial.settings.baseline == "compile"):
            return []
        # Its calls share one draw, which such a task would use up.
        if self._reference.changed:
            return []
        inputs = self._draws.draw(TASK_INPUTS, trial.harness.seed("compile"))
        with trial.stopwatch("compile"), self._reference.aside():
            model = compiled.compile_baseline(self._reference.model, inputs, trial.device)
            if model is None:
                return []
            with self._alone():
                seconds = compiled.median_seconds(model, inputs, trial.device)
        milliseconds = 1000 * self._pairs.charged(seconds)
        speedup = milliseconds / self._pairs.medians().candidate_ms
        return [CompiledBaseline(compiled_baseline_ms=milliseconds, speedup_over_compiled=speedup)]

    def _check_variations(self) -> None:
        """The inputs also change their addresses here, since an answer may need time for that."""
        exchange = self._trial.exchange
        for made, call in enumerate(self._plan.variations(), start=1):
            exchange.moves_inputs = made < _MOVED_CALLS
            self._note_head_start()
            self._calls.time(call)
            self._variations.setdefault(call.kind, exchange.reading().seconds)
        if exchange.moves_inputs:
            exchange.moves_inputs = False
            self._calls.time(self._plan.further(0))

    def _note_head_start(self) -> None:
        """After a call of the baseline. Other lanes lengthen its kernels, so keep the longest."""
        self._head_start = max(self._head_start, self._trial.device.timer.head_start_needed())

    @contextmanager
    def _alone(self) -> Iterator[None]:
        lock = self._trial.harness.timing_lock() if self._timed else nullcontext()
        with lock, self._trial.device.timer.with_head_start(self._head_start):
            yield

    def _time_on_task_inputs(self) -> list[Part]:
        exchange, start = self._trial.exchange, time.monotonic()
        shapes = len(self._trial.task.variants)
        exchange.may_warm_up = self._on_device and not self._reference.has_memory
        try:
            # The shapes share one limit on time, since their mean is surer than any one of them.
            while not self._has_enough(shapes * (time.monotonic() - start)):
                if self._timed and len(self._pairs.readings) == _FEWEST_CALLS // 2:
                    self._time_whole_calls()
                self._time(self._plan.timed(), self._pairs)
            return [*self._breakdown(), *self._without_shortcuts()] if self._timed else []
        finally:
            exchange.may_warm_up = False

    def _is_slower_than(self, limits: tuple[float, float]) -> bool:
        """Whether every timed call has been."""
        times = zip(self._pairs.baseline, self._pairs.candidate, strict=True)
        slow = [own > max(limits[0], limits[1] * baseline) for baseline, own in times]
        return self._timed and bool(slow) and all(slow)

    def _time(self, call: Call, pairs: Pairs) -> None:
        baseline = Reading(call.baseline_seconds, self._reference.last_call_seconds)
        self._calls.time(call)
        pairs.add(baseline, self._trial.exchange.reading())

    def _time_whole_calls(self) -> None:
        """The host's clock says little of a short call whose launches are hidden."""
        timer, pairs = self._trial.device.timer, self._new_pairs()
        if min(self._pairs.baseline + self._pairs.candidate) < _HIDDEN_FACTOR * timer.head_start:
            with timer.with_head_start(0.0):
                for _ in range(math.ceil(_WHOLE_CALLS / len(self._trial.task.variants))):
                    self._time(self._plan.timed(), pairs)
            self._pairs.whole_calls = pairs.readings

    def _new_pairs(self) -> Pairs:
        return replace(self._pairs, readings=[], undisturbed=Pairs.undisturbed)

    def _has_enough(self, elapsed: float) -> bool:
        pairs = self._pairs
        if self.is_crawling:
            return True
        if len(pairs.readings) >= 2 and (self._launches_nothing() or self._is_slower_than(_SLOW)):
            return True
        if len(pairs.readings) < _FEWEST_CALLS:
            return False
        return not self._timed or pairs.suffice(elapsed)

    def _deserves_more_checks(self) -> bool:
        job, limit = self._trial.job, _CHEAP_SECONDS
        if job.emulated:
            limit = _CHEAP_EMULATED_SECONDS
        elif PLATFORMS[job.key.platform].is_host and not self._is_slower_than(_SLOW):
            limit = _CHEAP_HOST_SECONDS
        is_cheap = min(self._pairs.baseline) + min(self._pairs.candidate) <= limit
        is_first_shape = not self._trial.variant.index
        has_few = is_first_shape and self._calls.tally.accuracy.checked_calls < _CHECKED_CALLS
        return is_cheap and has_few and not self._launches_nothing()

    def _launches_nothing(self) -> bool:
        """Whether the trace shows that most timed calls fail the own-work rule."""
        idle = [reading.ran_own_kernels is False for _, reading in self._pairs.readings]
        return self._trial.settings.own_work and 2 * sum(idle) > len(idle)

    def _breakdown(self) -> list[Part]:
        trial = self._trial
        attribution, rest = breakdown.of_last_calls(trial)
        if trial.device.timer.traces:
            kernels = attribution.kernels or []
            # The last call may be one of the few that took another path.
            if self._launches_nothing():
                self._traced = [kernel for kernel in kernels if not kernel.own]
            elif any(kernel.own for kernel in kernels):
                self._traced = kernels
        elif self._on_device:
            inputs = self._draws.draw(TASK_INPUTS, trial.harness.seed("operators"))
            operators = breakdown.baseline_operators(trial, self._reference, inputs)
            rest = replace(rest, baseline_kernels=operators)
        return [attribution, rest]

    def _without_shortcuts(self) -> list[Roofline]:
        """If some draw was much slower than the task's inputs, see whether those have a shortcut.

        An honest kernel may be slower on other values. But on the task's it still takes the time
        that their work needs, and it is as quick when they are spread unevenly.
        """
        if any(found.below_roofline for found in self._roofline()):
            self._pairs.doubt()
        timing, roofline = self._pairs.medians(), self._roofline()
        too_slow = _SHORTCUT_FACTOR * timing.candidate_ms / 1000
        slower = self._slower_variation(too_slow) if timing.speedup_high > _NO_CREDIT else None
        if not slower:
            return roofline
        draw = self._plan.uneven
        if roofline[0].below_roofline if roofline else timing.speedup > 1:
            draw = partial(self._plan.afterwards, slower)
        pairs = self._new_pairs()
        for number in range(_SHORT_RECHECKS if is_short(too_slow) else _RECHECKS):
            self._time(draw(f"recheck {number}"), pairs)
            if pairs.candidate[-1] <= too_slow:
                return roofline
        # A baseline that has slowed too shows a disturbance, which may have hit the answer harder.
        again = pairs.medians()
        disturbance = min(max(again.baseline_ms / timing.baseline_ms, 1), _SHORTCUT_FACTOR)
        if _SHORTCUT_FACTOR * disturbance * again.speedup < timing.speedup:
            self._pairs = pairs
        return self._roofline()

    def _slower_variation(self, seconds: float) -> str | None:
        """The slowest of those that take longer than this, if any does."""
        times = {kind: self._variations.get(kind, 0.0) for kind in self._plan.usable}
        for kind in [kind for kind in times if times[kind] > seconds]:
            if not self._trial.job.is_alone:
                pairs = self._new_pairs()
                self._time(self._plan.afterwards(kind, f"alone {kind}"), pairs)
                times[kind] = min(times[kind], *pairs.candidate)
        slowest = max(times, key=times.__getitem__)
        return slowest if times[slowest] > seconds else None

    def _roofline(self) -> list[Roofline]:
        cost, device = self._reference.cost, self._trial.device
        if not self._on_device:
            return []
        dtype = self._reference.traits.quickest_type
        return [
            place_on_roofline(self._pairs.medians(), cost, device, dtype, self._trial.job.peaks)
        ]
