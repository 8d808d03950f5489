"""Judges a run's candidates again, from nothing but its folder."""

import itertools
import secrets
import shutil
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from kbctl.planning.response import judged_text
from kbctl.runs.resume import Work
from kbctl.runs.store import Run
from kbharness.common.files import read_text
from kbharness.errors import UserError, unknown
from kbharness.formats.findings import Generation
from kbharness.formats.job import Job
from kbharness.formats.key import Key
from kbharness.formats.record import JUDGE_REVISION, Record, Status, text_hash
from kbharness.problems.readers import SIZES, builtin_tasks

Row = dict[str, Any]


def verdicts(run: Run) -> dict[Key, Row]:
    """What there is to reproduce: an unjudged candidate has no verdict."""
    return {Key.of(row): row for row in run.rows() if row["status"] != Status.UNJUDGED}


def next_rerun(original: Run) -> Run:
    """The first that is not finished, so that the same command resumes one and never reuses one."""
    folder = original.folder.resolve()
    names = (f"{folder.name}-rerun-{number}" for number in itertools.count(1))
    return next(run for name in names if not _is_closed(run := Run(folder.parent / name)))


def chosen(run: Run, tasks: list[str], statuses: list[str]) -> dict[Key, Row]:
    """The verdicts on these tasks that have these statuses. An empty list stands for all."""
    names, known = run.manifest().select_tasks(tasks), [s for s in Status if s != Status.UNJUDGED]
    for status in statuses:
        if status not in known:
            raise unknown("status", status, known)
    return {
        key: row
        for key, row in verdicts(run).items()
        if key.task in names and row["status"] in (statuses or known)
    }


class Rerun(Work):
    """Candidates that have a verdict in `original`, to be judged again into `run`."""

    def __init__(
        self,
        original: Run,
        run: Run,
        sandbox: bool = True,
        allow_read: tuple[str, ...] = (),
        part: dict[Key, Row] | None = None,
        lanes: int | None = None,
    ) -> None:
        self._original, self._manifest, self.run = original, original.manifest(), run
        stated = self._manifest.settings
        # The original may be a stranger's, so only the user decides what its code may reach.
        self.settings = replace(
            stated,
            sandbox=sandbox,
            allow_read=allow_read,
            lanes=lanes,
            secret=stated.secret or secrets.token_hex(16),
        )
        self._verdicts = verdicts(original) if part is None else part
        self._jobs = {job.key: job for job in _jobs(original, self._verdicts)}

    @property
    def keys(self) -> Collection[Key]:
        return self._jobs.keys()

    def job(self, key: Key) -> Job:
        return self._jobs[key]

    def receive(self, record: Record) -> Record:
        generation = msgspec.convert(self._verdicts[record.key], Generation)
        return replace(record, findings=record.findings.including(generation))

    def require_same_run(self) -> None:
        is_original = self.run.manifest_path.samefile(self._original.manifest_path)
        ours, theirs = self.run.manifest(), self._manifest
        # The rerun of a shared run has a secret of its own.
        has_secret = theirs.settings.secret in (ours.settings.secret, "")
        is_same = has_secret and (ours.responses_hash, ours.groups) == (
            theirs.responses_hash,
            theirs.groups,
        )
        if is_original or not (is_same and ours.settings.secret):
            raise UserError(f"{self.run.folder} holds another run. Choose another --out.")

    def begin(self) -> None:
        if self.run.manifest_path.exists():
            self.require_same_run()
        else:
            fresh = replace(
                self._manifest,
                settings=self.settings,
                created=datetime.now(UTC).isoformat(timespec="seconds"),
                run_id=secrets.token_hex(5),
                images={},
                judge_revision=JUDGE_REVISION,
            )
            self.run.save(fresh)
        for name in (self._original.tasks_folder.name, self._original.responses_folder.name):
            # The files' modes are not copied, since the original may be read-only.
            shutil.copytree(
                self._original.folder / name,
                self.run.folder / name,
                copy_function=shutil.copyfile,
                dirs_exist_ok=True,
            )


def _is_closed(run: Run) -> bool:
    """Whether a rerun is finished, or was begun by another revision of the judge."""
    if run.manifest_path.is_file() and run.manifest().judge_revision != JUDGE_REVISION:
        return True
    return run.comparison_path.exists() and len(verdicts(run)) == sum(1 for _ in run.rows())


def _jobs(run: Run, rows: dict[Key, Row]) -> Iterator[Job]:
    """Each with the very task and response that its record has the hashes of."""
    responses, tasks = run.responses(), _by_hash(run.tasks_folder)
    for key, row in rows.items():
        if row["task_hash"] not in tasks:
            raise UserError(f"{run.task_path(key.task, key.size)} is missing or was changed.")
        if row["candidate_hash"] not in responses:
            raise UserError(
                f"The response of {key.model} to {key.task}, sample {key.sample}, is missing from "
                f"{run.responses_folder} or was changed."
            )
        yield Job(
            key=key,
            category=row["category"],
            task_source=tasks[row["task_hash"]],
            response=judged_text(responses[row["candidate_hash"]]),
            trusted=_is_built_in(key, tasks[row["task_hash"]]),
        )


def _by_hash(folder: Path) -> dict[str, str]:
    paths = folder.rglob("*.py")
    return {text_hash(text := read_text(path)): text for path in paths if path.is_file()}


def _is_built_in(key: Key, source: str) -> bool:
    task = builtin_tasks().get(key.task)
    return bool(task and key.size in SIZES and task.in_form(key.form).source(key.size) == source)
