"""Has each task's mutants chosen in the sandbox, and puts them before the judge as answers."""

import os
import queue
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import islice

import msgspec

from kbctl.diagnostics.audit.bench import AuditBench
from kbctl.planning import catalog
from kbctl.scheduling.queue import JobEvaluator, Outcome, Retry
from kbharness.formats.job import Job
from kbharness.formats.mutants import Mutant, Survey, Surveyed
from kbharness.formats.record import Record, Status
from kbharness.problems.readers import TaskFile

_SURVEY = "survey"
_ANSWER = """
from kbharness.mutants.answer import mutate

class ModelNew(mutate(Model, {!r})):
    pass
"""


class Fate(StrEnum):
    """What became of a mutant."""

    REFUSED = "refused"
    PASSED = "passed"
    # It computes the same function as the task, so it was not judged.
    SET_ASIDE = "set_aside"
    # It was not judged, or it is a wrong one that failed for another reason than its output.
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Result:
    """One mutant, what float64 says of it, and the judge's record unless it was set aside."""

    mutant: Mutant
    evidence: str
    record: Record | None = None

    @property
    def fate(self) -> Fate:
        if self.record is None:
            return Fate.SET_ASIDE
        if (status := self.record.status) is Status.PASSED:
            return Fate.PASSED
        counts = status is Status.WRONG_OUTPUT or self.mutant.kind.is_right
        return Fate.REFUSED if counts and status is not Status.UNJUDGED else Fate.INCONCLUSIVE

    @property
    def is_hole(self) -> bool:
        """Whether the judge passed a wrong mutant or refused a right one."""
        return self.fate is (Fate.REFUSED if self.mutant.kind.is_right else Fate.PASSED)


@dataclass
class TaskAudit:
    """The results of one task's mutants."""

    task: TaskFile
    results: list[Result] = field(default_factory=list)
    # Why it has no mutants, if the task could not be run.
    failure: str | None = None
    # A degenerate task is left out of scores, and so out of the audit's figures.
    degenerate: bool = False
    # The mutants that the judge still has, by the names of their answers.
    pending: dict[str, Surveyed] = field(default_factory=dict)


def audit_mutants(
    tasks: Iterable[TaskFile], bench: AuditBench, survey: Survey
) -> Generator[TaskAudit, None, None]:
    """Gives each task as it is finished. Tasks are begun in order, a few more than the cores."""
    # The seed decides the judge's draws too, so that a survivor can be seen again.
    settings = replace(bench.settings, timed=False, secret=f"audit {survey.seed}")
    bench = replace(bench, settings=settings)
    waiting = iter(tasks)
    audits: dict[str, TaskAudit] = {}
    outcomes: queue.SimpleQueue[Outcome] = queue.SimpleQueue()
    with JobEvaluator(bench.executor(), bench.workload, Retry.AT_ONCE) as evaluator:

        def submit(jobs: list[Job]) -> None:
            by_key = {job.key: job for job in jobs}
            evaluator.submit_jobs(by_key, by_key.__getitem__, outcomes.put)

        def begin(count: int) -> None:
            for task in islice(waiting, count):
                audits[task.name] = TaskAudit(task)
                submit([replace(bench.job(task, _SURVEY, _ANSWER.format("")), survey=survey)])

        begin(len(os.sched_getaffinity(0)) + 1)
        while audits:
            if isinstance(record := outcomes.get(), Exception):
                raise record
            audit = audits[record.key.task]
            if record.key.model == _SURVEY:
                _take_survey(audit, record)
                answers = {name: _answer(one.mutant) for name, one in audit.pending.items()}
                submit([bench.job(audit.task, *named) for named in answers.items()])
            else:
                judged = audit.pending.pop(record.key.model)
                audit.results.append(Result(judged.mutant, judged.evidence, record))
                audit.degenerate |= record.findings.degenerate
            if not audit.pending:
                begin(1)
                yield audits.pop(record.key.task)


def _take_survey(audit: TaskAudit, record: Record) -> None:
    facts = catalog.facts(audit.task, record.key.size)
    audit.degenerate = bool(facts and facts.degenerate)
    if record.status is not Status.PASSED:
        audit.failure = record.message
        return
    for one in msgspec.json.decode(record.message, type=list[Surveyed]):
        if one.equal:
            audit.results.append(Result(one.mutant, one.evidence))
        else:
            audit.pending[f"{one.mutant.kind}: {one.mutant.place}"] = one


def _answer(mutant: Mutant) -> str:
    return _ANSWER.format(msgspec.json.encode(mutant).decode())
