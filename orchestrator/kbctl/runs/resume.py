"""The loop that judges whatever a run lacks. Sweeps and reruns both go through it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

from kbctl.runs.manifest import Manifest
from kbctl.runs.pinning import Preflight
from kbctl.runs.store import STORED_FIELDS, Run
from kbctl.scheduling.dispatch import Dispatcher, workloads_of
from kbctl.scheduling.executors import Executor
from kbharness.errors import UserError
from kbharness.formats.job import Job, Settings
from kbharness.formats.key import Key
from kbharness.formats.record import JUDGE_REVISION, Record, Status


class Observer(Protocol):
    """Follows the verdicts of a run, as a progress bar does."""

    def resume(self, statuses: list[Status], /) -> None:
        """Called once, with the statuses of the verdicts that the run already has."""

    def add(self, status: Status, /) -> None:
        """Called for each new record."""


@dataclass(frozen=True)
class Resumable:
    """An open run: the keys that lack a verdict, where to send them, and how to store a record."""

    missing: set[Key]
    dispatcher: Dispatcher
    keep: Callable[[Record], None]


class Work(ABC):
    """The candidates that a run is to hold, and where they come from."""

    # The user's own. Only the secret is taken from a manifest that is already there.
    settings: Settings
    run: Run

    @property
    @abstractmethod
    def keys(self) -> Collection[Key]:
        """Every candidate, in the order in which to judge them."""

    @abstractmethod
    def job(self, key: Key) -> Job:
        """The job of one candidate. It is asked for only after `begin`."""

    @abstractmethod
    def require_same_run(self) -> None:
        """Raises UserError if the run's existing manifest describes other work."""

    @abstractmethod
    def begin(self) -> None:
        """Create the run, or check that it is this one, and put its tasks and answers in place."""

    def submit(self, session: Resumable) -> None:
        """Hand every missing candidate to the dispatcher."""
        session.dispatcher.submit([key for key in self.keys if key in session.missing])

    def receive(self, record: Record) -> Record:
        """Takes note of a new record, and returns it as it is to be stored."""
        return record

    def final_manifest(self, manifest: Manifest) -> Manifest:
        """The manifest as it should stand once every candidate has a record."""
        return manifest


def resume(work: Work, executor: Executor, observer: Observer) -> None:
    """Judge each candidate that has no verdict yet, with the secret in the run's manifest."""
    run = work.run
    if run.manifest_path.is_file() and run.manifest().judge_revision != JUDGE_REVISION:
        return observer.resume(_statuses_if_complete(work))
    preflight = Preflight(executor, workloads_of(work.keys, work.settings), run)
    with run.held():
        work.begin()
        verdicts = run.settle()
        manifest = preflight.commit({key.platform for key in verdicts})
        observer.resume([verdicts[key] for key in work.keys if key in verdicts])
        missing = {key for key in work.keys if key not in verdicts}
        with (
            run.appending() as append,
            preflight.dispatcher(manifest, missing, work.job) as dispatcher,
        ):

            def keep(record: Record) -> None:
                _require_revision(record, manifest)
                record = work.receive(record)
                append(record)
                observer.add(record.status)

            work.submit(Resumable(missing, dispatcher, keep))
            for record in dispatcher.finish():
                keep(record)
        if (final := work.final_manifest(manifest)) != manifest:
            run.save(final)


def _statuses_if_complete(work: Work) -> list[Status]:
    """A run from another revision of the judge can be reported, but never added to."""
    work.require_same_run()
    run, verdicts = work.run, dict[Key, Status]()
    for row in run.rows(STORED_FIELDS):
        if row["status"] != Status.UNJUDGED:
            verdicts.setdefault(Key.of(row), row["status"])
    if missing := sum(key not in verdicts for key in work.keys):
        raise UserError(
            f"{run.folder} was judged by revision {run.manifest().judge_revision} of the judge, "
            f"and this kbctl has revision {JUDGE_REVISION}, so the {missing} missing verdicts "
            "cannot be added to it. The run is unchanged. Choose another --out to judge every "
            f"answer, or run `kbctl reproduce {run.folder}` to judge again those with a verdict."
        )
    return [verdicts[key] for key in work.keys]


def _require_revision(record: Record, manifest: Manifest) -> None:
    if record.judge_revision != manifest.judge_revision:
        raise UserError(
            f"The {record.key.platform} image has revision {record.judge_revision} of the judge, "
            f"and the run has revision {manifest.judge_revision}. Build the image again with "
            "`kbctl images build`."
        )
