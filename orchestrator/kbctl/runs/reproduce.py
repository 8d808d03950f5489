"""Judges a run's candidates again, from nothing but its folder."""

import itertools
import secrets
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kbctl.runs.pinning import Preflight
from kbctl.runs.store import Run
from kbctl.scheduling.dispatch import workloads_of
from kbctl.scheduling.executors import Executor
from kbharness.common.files import read_text
from kbharness.errors import UserError
from kbharness.formats.job import Job
from kbharness.formats.key import Key
from kbharness.formats.record import Status, text_hash

Row = dict[str, Any]


def verdicts(run: Run) -> dict[Key, Row]:
    """What there is to reproduce: an unjudged candidate has no verdict."""
    return {Key.of(row): row for row in run.rows() if row["status"] != Status.UNJUDGED}


def next_rerun(original: Run) -> Run:
    """The first that is not finished, so that the same command resumes one and never reuses one."""
    folder = original.folder.resolve()
    names = (f"{folder.name}-rerun-{number}" for number in itertools.count(1))
    return next(run for name in names if not _is_finished(run := Run(folder.parent / name)))


def rerun(
    original: Run,
    into: Run,
    executor: Executor,
    sandbox: bool,
    on_start: Callable[[list[Status]], None],
    on_status: Callable[[Status], None],
) -> None:
    # A run may be a stranger's, so its manifest does not get to switch the sandbox off.
    settings = replace(original.manifest().settings, sandbox=sandbox)
    jobs = {job.key: job for job in _jobs(original)}
    workloads = workloads_of(jobs, settings)
    preflight = Preflight(executor, workloads, into)
    with into.held():
        _begin(original, into, sandbox)
        done = into.settle()
        manifest = preflight.commit({key.platform for key in done})
        on_start(list(done.values()))
        missing = [key for key in jobs if key not in done]
        with (
            into.appending() as append,
            preflight.dispatcher(manifest, missing, jobs.__getitem__) as dispatcher,
        ):
            dispatcher.submit(missing)
            for record in dispatcher.finish():
                append(record)
                on_status(record.status)


def _is_finished(run: Run) -> bool:
    return run.comparison_path.exists() and len(verdicts(run)) == sum(1 for _ in run.rows())


def _jobs(run: Run) -> Iterator[Job]:
    """Each with the very task and response that its record has the hashes of."""
    responses, tasks = _by_hash(run.responses_folder), _by_hash(run.folder / "tasks")
    for key, row in verdicts(run).items():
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
            response=responses[row["candidate_hash"]],
        )


def _by_hash(folder: Path) -> dict[str, str]:
    paths = (path for path in folder.rglob("*") if path.suffix in (".txt", ".md", ".py"))
    return {text_hash(text := read_text(path)): text for path in paths if path.is_file()}


def _begin(original: Run, into: Run, sandbox: bool) -> None:
    manifest = original.manifest()
    if into.manifest_path.exists():
        found = into.manifest()
        is_original = into.manifest_path.samefile(original.manifest_path)
        if is_original or found.settings.secret != manifest.settings.secret:
            raise UserError(f"{into.folder} holds another run. Choose another --out.")
    else:
        fresh = replace(
            manifest,
            settings=replace(manifest.settings, sandbox=sandbox),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            run_id=secrets.token_hex(5),
            images={},
        )
        into.save(fresh)
    for name in ("tasks", original.responses_folder.name):
        # Not their modes: the original may be read-only.
        shutil.copytree(
            original.folder / name,
            into.folder / name,
            copy_function=shutil.copyfile,
            dirs_exist_ok=True,
        )
