"""The strict protocol. docs/protocol.md states it, with the reasons."""

from contextlib import suppress
from dataclasses import replace

import torch

from kbharness.formats.findings import Accuracy, Part
from kbharness.formats.messages.candidate import CheckSeal, CopyWeights, WeightsCopied
from kbharness.formats.record import Status
from kbharness.formats.verdict import Ruling, Verdict
from kbharness.judge.correctness.calls import CheckedCalls, WrongValues
from kbharness.judge.correctness.own_work import find_own_work
from kbharness.judge.inputs.draws import TASK_INPUTS, Draws
from kbharness.judge.inputs.plan import Call, InputPlan
from kbharness.judge.inputs.weights import FROM_HOST, WeightMatching
from kbharness.judge.reference import Reference
from kbharness.judge.timing.measurement import Measurement
from kbharness.judge.trial import Outcome, Trial
from kbharness.problems import models
from kbharness.sandbox.packing import packed_size

_WEIGHT_DRAWS = 8
_WEIGHT_CHANGE = 0.25


def judge(trial: Trial) -> Outcome:
    draws = Draws(trial.variant, trial.device)
    try:
        with trial.stopwatch("reference"):
            reference = _responsive_reference(trial, draws)
    except (TypeError, RuntimeError) as error:
        if trial.builds_on_host or trial.device.is_out_of_memory(error):
            raise
        # Some constructors work only with the host as torch's default device.
        return Outcome(ruling=None, accuracy=Accuracy(), retry_with=FROM_HOST)
    draws.distinct_integers = reference.has_colliding_writes
    return _Strict(trial, reference, draws).judge()


def _responsive_reference(trial: Trial, draws: Draws) -> Reference:
    """Unlucky weights can pin every output to one end of a clamp. If so, draw them again."""
    seeds = trial.harness.seed

    def studied(attempt: int) -> Reference:
        seed = seeds("weights", attempt)
        reference = Reference(trial.task, trial.device, seed, trial.weights.on_host)
        trial.add_cotangents(draws, reference)
        reference.study(draws.draw(TASK_INPUTS, seeds("study")))
        return reference

    for attempt in range(_WEIGHT_DRAWS - 1):
        reference = studied(attempt)
        if not (reference.is_flat and reference.cost.weight_bytes):
            return reference
        del reference
    return studied(_WEIGHT_DRAWS - 1)


class _Strict:
    """The stages of one trial, from the candidate's first call on."""

    def __init__(self, trial: Trial, reference: Reference, draws: Draws) -> None:
        self._trial = trial
        self._reference = reference
        self._draws = draws
        self._exchange = trial.exchange
        self._seeds = trial.harness.seed
        self._timed = trial.is_timed
        self._plan = InputPlan(reference, draws, self._seeds, trial.device, flush=self._timed)
        self._calls = CheckedCalls(
            trial.exchange, reference, trial.device, trial.operand_loss, flush=self._timed
        )
        self._measurement = Measurement(trial, reference, draws, self._plan, self._calls)

    def judge(self) -> Outcome:
        try:
            with self._trial.stopwatch("start"):
                weights, call = self._weights(), self._plan.first()
                self._load(weights, call)
                if failure := self._first_call(weights, call):
                    return failure
            del weights, call
            return self._later_stages()
        except Verdict as verdict:
            return self._outcome(verdict.ruling)

    def _outcome(self, ruling: Ruling, *parts: Part) -> Outcome:
        return Outcome(ruling=ruling, accuracy=self._calls.tally.accuracy, parts=parts)

    def _load(self, weights: dict[str, torch.Tensor], call: Call) -> None:
        """Measure what must be measured before the answer runs, and then import it."""
        trial = self._trial
        assert call.baseline is not None
        self._exchange.reserve("inputs", max(call.inputs, weights, key=packed_size))
        self._exchange.reserve("outputs", call.baseline.output)
        trial.load_task(self._reference)
        self._measurement.prepare(call)
        trial.load_candidate()

    def _first_call(self, weights: dict[str, torch.Tensor], call: Call) -> Outcome | None:
        """Construct the model and check one call. Returns the outcome if that fails."""
        trial = self._trial
        matching = WeightMatching(not trial.builds_on_host, self._reference.drew_on_host)
        try:
            if trial.construct_candidate(self._reference):
                matching = replace(matching, drew_on_host=True)
            if trial.weights.copied:
                matching = replace(matching, copy=self._copy_weights(weights))
            trial.make_room()
            self._calls.time(call)
        except Verdict as verdict:
            retry_with = matching.retry_with(verdict, isinstance(verdict, WrongValues))
            return replace(self._outcome(verdict.ruling), retry_with=retry_with)
        return None

    def _later_stages(self) -> Outcome:
        trial, measurement, ablated = self._trial, self._measurement, False
        with trial.stopwatch("check"):
            parts = measurement.check_and_time()
        self._exchange.ask(CheckSeal())
        if trial.settings.own_work:
            language = trial.conversation.language
            with trial.stopwatch("own_work"):
                work = find_own_work(
                    self._calls, self._plan, language, measurement.observation, self._timed
                )
            if work.lack:
                # Falling back to torch does not make a failed build a success.
                no_kernel = Ruling(Status.NO_KERNEL, f"The output is right, but {work.lack}.")
                return self._outcome(trial.job.builds.failure or no_kernel, work.attribution)
            parts.append(work.attribution)
            ablated = work.ablated
        parts += measurement.compare_with_compiled()
        follows_weights = None
        if not (ablated or measurement.is_crawling):
            with trial.stopwatch("labels"), suppress(Verdict):
                follows_weights = self._follows_changed_weights()
        return replace(
            self._outcome(Ruling(Status.PASSED), *parts),
            timing=measurement.timing,
            follows_weights=follows_weights,
        )

    def _weights(self) -> dict[str, torch.Tensor]:
        """The reference's weights as they are now. Those that a call may change are copies."""
        place = self._trial.device.torch_device
        return {
            name: part.detach().to(place, copy=self._reference.may_change(name, part))
            for name, part in models.named_state(self._reference.model)
        }

    def _copy_weights(self, weights: dict[str, torch.Tensor]) -> WeightsCopied:
        return self._exchange.ask(CopyWeights(self._exchange.send(weights)))

    def _follows_changed_weights(self) -> bool | None:
        """A label, never a verdict: many answers assume that a norm's scale is still 1."""
        model = self._reference.model
        parameters = dict(model.named_parameters()) if isinstance(model, torch.nn.Module) else {}
        if not parameters or not self._trial.weights.copied:
            return None
        models.seed_everything(self._seeds("changed weights"), self._trial.device)
        for parameter in filter(torch.is_floating_point, parameters.values()):
            size = float(parameter.abs().mean()) or 1.0
            parameter.add_(torch.randn_like(parameter), alpha=_WEIGHT_CHANGE * size)
        self._copy_weights(self._weights())
        return self._calls.attempt(self._plan.afterwards("signed", "changed weights"))[0]
