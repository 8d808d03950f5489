"""Judges one candidate: a trial for each variant, repeated if weights may explain a failure."""

import statistics
from contextlib import ExitStack, closing, nullcontext
from dataclasses import fields, replace

from kbharness.common.stopwatch import Stopwatch
from kbharness.formats.findings import Accuracy
from kbharness.formats.job import Settings
from kbharness.formats.messages import Garbled
from kbharness.formats.messages.judge import JudgeCandidate, Judgement
from kbharness.formats.record import Findings, Status, Timing, VariantResult
from kbharness.formats.verdict import GARBLED, Ruling, Verdict
from kbharness.judge import faults
from kbharness.judge.inputs.weights import Weights
from kbharness.judge.left_out import unsupported
from kbharness.judge.link.conversation import Conversation
from kbharness.judge.link.exchange import Exchange
from kbharness.judge.link.harness import CandidateProcess, HarnessLink
from kbharness.judge.link.progress import AnswerClock
from kbharness.judge.protocols import PROTOCOLS
from kbharness.judge.trial import Outcome, Trial
from kbharness.languages import LANGUAGES
from kbharness.mutants.survey import survey
from kbharness.platforms import Device
from kbharness.problems.models import seed_everything
from kbharness.problems.task import Task, Variant


class Trials:
    """All the trials of one candidate."""

    def __init__(
        self, job: JudgeCandidate, settings: Settings, device: Device, harness: HarnessLink
    ) -> None:
        self._job = job
        self._settings = settings
        self._device = device
        self._harness = harness
        self._protocol = PROTOCOLS[settings.protocol]
        self._stopwatch = Stopwatch()
        self._answer_clock = AnswerClock()

    def judge(self) -> Judgement:
        try:
            reporting = self._answer_clock.reporting(self._harness.tell)
            with reporting if self._job.reports_progress else nullcontext():
                return self._judge_variants()
        except Garbled:
            ruling = GARBLED
        except Verdict as verdict:
            ruling = verdict.ruling
        except (Exception, SystemExit) as error:
            if left_out := unsupported(error, self._job.key.form):
                ruling = left_out.ruling
            else:
                ruling = faults.task_fault(error, self._job.task_source, self._device)
        return Judgement(ruling, Findings(stage_seconds=self._stopwatch.seconds))

    def _judge_variants(self) -> Judgement:
        """The first variant that fails gives the verdict. Otherwise the last gives the findings."""
        seed_everything(self._harness.seed("import"), self._device)
        job, results = self._job, []
        task = Task.load(job.task_source, job.key.form, self._harness.seed("shapes"))
        if job.survey:
            mutants = survey(task, job.key.task, job.survey, self._device)
            return Judgement(Ruling(Status.PASSED, mutants), Findings())
        for variant in task.variants:
            weights, ruling, outcome = self._try_weights(task, variant)
            status, calls = ruling.status, outcome.accuracy.checked_calls
            results.append(
                VariantResult(
                    name=variant.name, status=status, checked_calls=calls, timing=outcome.timing
                )
            )
            if status is not Status.PASSED:
                if len(task.variants) > 1:
                    ruling = replace(ruling, message=f"On {variant.name}: {ruling.message}")
                break
        findings = Findings(
            weights=weights.name,
            variants=results,
            stage_seconds=self._stopwatch.seconds,
        ).including(outcome.accuracy, *outcome.parts)
        timings = [result.timing for result in results if result.timing]
        return Judgement(ruling, findings, overall(timings) if outcome.timing else None)

    def _try_weights(self, task: Task, variant: Variant) -> tuple[Weights, Ruling, Outcome]:
        weights = self._protocol.first_weights
        while (outcome := self._trial(task, variant, weights)).retry_with:
            weights = outcome.retry_with
        assert outcome.ruling is not None
        return weights, outcome.ruling, outcome

    def _trial(self, task: Task, variant: Variant, weights: Weights) -> Outcome:
        job, device, harness = self._job, self._device, self._harness
        with closing(CandidateProcess(harness)) as process, ExitStack() as buffers:
            language = LANGUAGES[job.key.language]
            peer = self._answer_clock.watch(process)
            conversation = Conversation(
                peer, language, job.emulated, job.timeout, job.builds, harness.build
            )
            trial = Trial(
                job=job,
                settings=self._settings,
                task=task,
                variant=variant,
                weights=weights,
                device=device,
                harness=harness,
                conversation=conversation,
                exchange=Exchange(
                    conversation, process.switch, process.cpu_seconds, device, buffers
                ),
                stopwatch=self._stopwatch,
            )
            try:
                outcome = self._protocol.judge(trial)
                if outcome.ruling and outcome.ruling.out_of_memory:
                    return replace(outcome, ruling=self._blame_memory(process, outcome.ruling))
                return outcome
            except Exception as error:
                if not device.is_out_of_memory(error):
                    raise
                return Outcome(ruling=self._blame_memory(process, None), accuracy=Accuracy())
            finally:
                with self._stopwatch("stop"):
                    process.stop()

    def _blame_memory(self, process: CandidateProcess, failure: Ruling | None) -> Ruling:
        during = self._device.memory()
        process.stop()
        return faults.memory_fault(self._job.task_source, during, self._device.memory(), failure)


def overall(timings: list[Timing]) -> Timing:
    """The geometric mean of each figure over the variants."""
    if len(timings) == 1:
        return timings[0]
    columns = {item.name: [getattr(one, item.name) for one in timings] for item in fields(Timing)}
    calls = sum(columns.pop("timed_calls"))
    means = {name: statistics.geometric_mean(row) for name, row in columns.items() if all(row)}
    return Timing(timed_calls=calls, **means)
