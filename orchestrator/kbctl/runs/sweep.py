"""Judges a plan's candidates into a run folder."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from kbctl.planning.plan import Candidate, Plan
from kbctl.runs.manifest import Manifest
from kbctl.runs.pinning import Preflight, in_image
from kbctl.runs.store import Run
from kbctl.scheduling.dispatch import Dispatcher, workloads_of
from kbctl.scheduling.executors import Executor
from kbharness.common.files import read_text
from kbharness.formats.job import Job, Settings
from kbharness.formats.key import Key
from kbharness.formats.record import Record, Status

if TYPE_CHECKING:
    from kbctl.generation.generator import Generator

_TRUNCATED = "The answer was truncated at the token limit."


def sweep(
    plan: Plan,
    settings: Settings,
    executor: Executor,
    run: Run,
    on_start: Callable[[list[Status]], None],
    on_status: Callable[[Status], None],
    generator: "Generator | None" = None,
) -> None:
    """Judge whatever has no verdict yet. `on_start` gets the statuses of those that have."""
    answers = _Answers(plan, run)
    preflight = Preflight(executor, workloads_of(answers.latest, settings), run)
    with run.held():
        settings = run.begin(plan, settings)
        verdicts = run.settle()
        manifest = preflight.commit({key.platform for key in verdicts})
        on_start(list(verdicts.values()))
        missing = answers.latest.keys() - verdicts.keys()
        if generator:
            for row in run.rows():
                generator.hear(Key.of(row), row["feedback"])
        dispatcher = preflight.dispatcher(manifest, missing, answers.job)
        with run.appending() as append, dispatcher:

            def keep(record: Record) -> None:
                if answers.latest[record.key].response.is_truncated():
                    record = replace(record, message=f"{_TRUNCATED} {record.message}".strip())
                append(record)
                on_status(record.status)
                if generator and record.status is not Status.UNJUDGED:
                    generator.hear(record.key, record.feedback)

            def judge(candidates: list[Candidate]) -> None:
                answers.latest |= {candidate.key: candidate for candidate in candidates}
                keys = [candidate.key for candidate in candidates if candidate.key in missing]
                dispatcher.submit([key for key in keys if not answers.is_awaited(key)])
                for job in map(answers.job, filter(answers.is_awaited, keys)):
                    # An awaited answer's file says why it has not come.
                    keep(job.record(settings, Status.UNJUDGED, job.response))

            if generator:
                _judge_arrivals(generator, dispatcher, judge, keep)
            else:
                judge(plan.candidates)
            for record in dispatcher.finish():
                keep(record)
        if generator:
            final = Manifest.of(replace(plan, candidates=list(answers.latest.values())), settings)
            run.save(replace(manifest, responses_hash=final.responses_hash))


def _judge_arrivals(
    generator: "Generator",
    dispatcher: Dispatcher,
    judge: Callable[[list[Candidate]], None],
    keep: Callable[[Record], None],
) -> None:
    with generator.asking():
        judge([one for one in generator.plan.candidates if not one.response.is_awaited])
        while generator.is_busy or dispatcher.is_busy:
            judge(generator.arrivals())
            for record in dispatcher.poll():
                keep(record)
        judge(generator.unasked)


def preview(plan: Plan, settings: Settings, executor: Executor) -> Iterator[str]:
    """What the executor would submit for a new run."""
    answers = _Answers(plan, run=None)
    for workload in workloads_of(answers.latest, settings):
        named = in_image(replace(workload, run_id="dry-run"), executor.image_for(workload.platform))
        jobs = (answers.job(key) for key in answers.latest if key.platform == workload.platform)
        yield from executor.preview(named, jobs)


class _Answers:
    """Makes jobs: from the run's own copies, which nobody edits while it lasts, if there is one."""

    def __init__(self, plan: Plan, run: Run | None) -> None:
        # An answer that arrives replaces the candidate that awaited it.
        self.latest = {candidate.key: candidate for candidate in plan.candidates}
        self._tasks, self._run = plan.tasks, run
        self._task_source = cache(self._read_task)

    def is_awaited(self, key: Key) -> bool:
        return self.latest[key].response.is_awaited

    def job(self, key: Key) -> Job:
        response, run = self.latest[key].response, self._run
        path = run.responses_folder / response.relative if run else response.path
        return Job(
            key=key,
            category=self._tasks[key.task].category,
            task_source=self._task_source(key.task, key.size),
            response=read_text(path) if run or not response.is_awaited else "",
        )

    def _read_task(self, name: str, size: str) -> str:
        run = self._run
        return read_text(run.task_path(name, size)) if run else self._tasks[name].source(size)
