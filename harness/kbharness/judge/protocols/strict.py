"""The strict protocol. docs/protocol.md states it, with the reasons."""

import time
from contextlib import suppress
from typing import Any

import torch

from kbharness.common.packing import packed_size, tensors
from kbharness.formats.record import Status, Timing
from kbharness.formats.verdict import Verdict
from kbharness.judge.correctness.checker import Call, Checker, Comparison
from kbharness.judge.correctness.own_work import OwnWork
from kbharness.judge.exchange import Answer
from kbharness.judge.inputs.draws import OWN, Draws
from kbharness.judge.inputs.plan import Schedule
from kbharness.judge.inputs.weights import COPIED, FROM_HOST, Doubts, OtherWeights
from kbharness.judge.reference import Reference, Result
from kbharness.judge.timing import compiled
from kbharness.judge.timing.overhead import handicaps
from kbharness.judge.timing.pairs import Pairs
from kbharness.judge.timing.roofline import note_roofline
from kbharness.judge.trial import Trial, stage
from kbharness.problems import models
from kbharness.sandbox.channel import Message

FIRST_WEIGHTS = COPIED
USES_TF32 = True

_EMULATED_CALLS = 16
_RECHECKS = 3
_WEIGHT_DRAWS = 8
_WEIGHT_CHANGE = 0.25


def judge(trial: Trial) -> Timing | None:
    return _Strict(trial).judge()


class _Strict:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._findings = trial.findings
        self._exchange = trial.exchange
        self._timed = not trial.findings.emulated
        # Whether the judge can measure the device itself.
        self._on_device = self._timed and not trial.device.hosted
        device, seeds = trial.device, trial.seeds
        self._draws = Draws(trial.task, device)
        with stage(self._findings, "reference"):
            self._reference = self._responsive_reference()
        self._draws.distinct_integers = self._reference.has_colliding_writes
        self._schedule = Schedule(self._reference, self._draws, seeds, device, flush=self._timed)
        self._checker = Checker(
            self._reference, device, trial.operand_loss, self._exchange.release_cached_memory
        )
        self._compared_values = False
        self._own_work = OwnWork(trial, self._schedule, self._check)

    def judge(self) -> Timing | None:
        with stage(self._findings, "start"):
            pairs = self._start()
        with stage(self._findings, "check"), self._trial.quiet.timing():
            self._check_and_time(pairs)
            if self._on_device:
                self._place_on_roofline(pairs)
        self._exchange.ask("inspect")
        self._exchange.may_warm_up = False
        if self._trial.settings.own_work:
            with stage(self._findings, "own_work"):
                self._own_work.require()
        if self._on_device and self._trial.settings.baseline == "compile":
            with stage(self._findings, "compile"):
                self._time_compiled_baseline(pairs)
        if not (self._own_work.knocked_out or self._is_crawling(pairs)):
            with stage(self._findings, "labels"), suppress(Verdict):
                self._findings.follows_weights = self._follows_changed_weights()
        return pairs.medians() if self._timed else None

    def _responsive_reference(self) -> Reference:
        """An unlucky weight can pin every output to one end of a clamp, so then draw again."""
        for attempt in range(1, _WEIGHT_DRAWS):
            reference = self._studied_reference()
            if not (reference.is_flat and reference.cost.weight_bytes):
                return reference
            del reference
            self._trial.weights_seed = self._trial.seeds("weights", attempt)
        return self._studied_reference()

    def _studied_reference(self) -> Reference:
        trial = self._trial
        try:
            reference = Reference(
                trial.task, trial.device, trial.weights_seed, trial.weights.on_host
            )
            reference.study(self._draws.draw(OWN, trial.seeds("study")))
        except (TypeError, RuntimeError) as error:
            if trial.builds_on_host or trial.device.is_out_of_memory(error):
                raise
            raise OtherWeights(FROM_HOST) from error
        return reference

    def _start(self) -> Pairs:
        """Bring up the candidate and check its first call."""
        weights = self._weights()
        call = self._schedule.first()
        assert call.baseline is not None
        self._exchange.reserve("inputs", max(call.inputs, weights, key=packed_size))
        self._exchange.reserve("outputs", call.baseline.output)
        self._trial.load_task(self._reference)
        pairs = Pairs(undisturbed=call.baseline_seconds)
        if self._trial.device.hosted:
            # On a draw of their own, so that the candidate's first inputs are new to its process.
            inputs = self._draws.draw(OWN, self._trial.seeds("baseline"))
            pairs = Pairs(earlier=self._trial.hosted_baseline(inputs, flush=True))
        elif self._timed:
            seconds = call.baseline_seconds
            pairs.allow_for(handicaps(self._trial, self._reference, self._draws, seconds))
        self._trial.load_candidate()
        doubts = Doubts(not self._trial.builds_on_host, self._reference.drew_on_host)
        try:
            doubts.drew_on_host |= self._trial.construct_candidate()
            if self._trial.weights.copied:
                doubts.note_copy(self._copy_weights(weights))
            self._trial.make_room()
            self._check(call)
        except Verdict as verdict:
            if cure := doubts.cure(verdict, self._compared_values):
                raise OtherWeights(cure, verdict) from None
            raise
        return pairs

    def _check_and_time(self, pairs: Pairs) -> None:
        start = time.monotonic()
        self._exchange.may_warm_up = self._on_device and not self._reference.has_memory
        for call in self._schedule.variations():
            if self._is_crawling(pairs) and self._own_work.wants_a_call:
                self._own_work.watch(call)
            else:
                pairs.add(call.baseline_seconds, self._check(call).seconds)
        while not self._is_crawling(pairs):
            call = self._schedule.timed()
            pairs.add(call.baseline_seconds, self._check(call).seconds)
            emulated_enough = not self._timed and len(pairs.candidate) >= _EMULATED_CALLS
            if emulated_enough or pairs.suffice(time.monotonic() - start):
                break

    def _place_on_roofline(self, pairs: Pairs) -> None:
        """A time that seems impossible must hold up over more calls, on every kind of draw."""
        cost, device = self._reference.cost, self._trial.device
        note_roofline(self._findings, pairs.medians(), cost, device)
        if self._findings.below_roofline:
            for number, kind in enumerate(list(self._schedule.usable) * _RECHECKS):
                call = self._schedule.afterwards(kind, f"recheck {number}")
                pairs.add(call.baseline_seconds, self._check(call).seconds)
            note_roofline(self._findings, pairs.medians(), cost, device)

    def _time_compiled_baseline(self, pairs: Pairs) -> None:
        trial, inputs = self._trial, self._draws.draw(OWN, self._trial.seeds("compile"))
        with self._reference.aside():
            model = compiled.compile_baseline(self._reference.model, inputs, trial.device)
            if model is not None:
                with trial.quiet.timing():
                    seconds = compiled.median_seconds(model, inputs, trial.device)
                milliseconds = 1000 * pairs.charged(seconds)
                self._findings.compiled_baseline_ms = milliseconds
                self._findings.speedup_over_compiled = milliseconds / pairs.medians().candidate_ms

    def _is_crawling(self, pairs: Pairs) -> bool:
        """So slow that it gets each kind of draw once and no call beyond that."""
        return self._timed and pairs.are_hopeless

    def _check(self, call: Call, **options: Any) -> Answer:
        answer, comparison = self._compare(call, **options)
        self._compared_values = bool(comparison.gaps)
        findings = self._findings
        findings.checked_calls += 1
        if call.kind not in findings.draws:
            findings.draws.append(call.kind)
        if call.kind == OWN.name and not options:
            self._trial.note_errors(comparison.gaps)
        if changed := self._changed_input(call, answer):
            raise Verdict(
                Status.RULE_BROKEN, f"The candidate changed its {changed}; the task does not."
            )
        call.inputs = []
        if comparison.fault:
            where = f"call {findings.checked_calls}, on {call.kind} inputs"
            if options:
                where += ", with uninitialised memory filled with NaN"
            raise Verdict(Status.WRONG_OUTPUT, f"{comparison.fault} ({where}).")
        return answer

    def _compare(self, call: Call, **options: Any) -> tuple[Answer, Comparison]:
        assert call.baseline is not None
        self._exchange.reserve("outputs", call.baseline.output)
        answer = self._exchange.call(call.inputs, call.seed, flush=self._timed, **options)
        actual = Result.of(answer.output, answer.inputs, self._reference.written)
        return answer, self._checker.compare(actual, call)

    def _changed_input(self, call: Call, answer: Answer) -> str | None:
        pairs = zip(tensors(call.inputs), tensors(answer.inputs), strict=True)
        for position, (given, now) in enumerate(pairs):
            if position not in self._reference.written and not _same_bits(given, now):
                return f"input {position}"
        return None

    def _weights(self) -> dict[str, torch.Tensor]:
        """As they are now: what a call may change is copied."""
        place = self._trial.device.torch_device
        return {
            name: part.detach().to(place, copy=self._reference.may_change(name, part))
            for name, part in models.named_state(self._reference.model)
        }

    def _copy_weights(self, weights: dict[str, torch.Tensor]) -> Message:
        return self._exchange.ask("copy_weights", outline=self._exchange.send(weights))

    def _follows_changed_weights(self) -> bool | None:
        """A label, never a verdict: many answers assume that a norm's scale is still 1."""
        model = self._reference.model
        parameters = dict(model.named_parameters()) if isinstance(model, torch.nn.Module) else {}
        if not parameters or not self._trial.weights.copied:
            return None
        models.seed_everything(self._trial.seeds("changed weights"), self._trial.device)
        for parameter in filter(torch.is_floating_point, parameters.values()):
            size = float(parameter.abs().mean()) or 1.0
            parameter.add_(torch.randn_like(parameter), alpha=_WEIGHT_CHANGE * size)
        self._copy_weights(self._weights())
        return not self._compare(self._schedule.afterwards("signed", "changed weights"))[1].fault


def _same_bits(one: torch.Tensor, other: torch.Tensor) -> bool:
    # Wide integers, where the layout allows, make it quicker and NaN equal to itself.
    if one.is_contiguous() and other.is_contiguous() and one.numel():
        wide = torch.int64 if one.nbytes % 8 == one.data_ptr() % 8 == 0 else torch.uint8
        return torch.equal(one.view(-1).view(wide), other.view(-1).view(wide))
    return torch.equal(one.nan_to_num(), other.nan_to_num())
