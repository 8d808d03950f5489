"""An evaluator for each platform of a run, so that one that fails leaves the others running."""

import queue
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from kbctl.common import terminal
from kbctl.scheduling.executors import Executor, Workload
from kbctl.scheduling.queue import JobEvaluator, Load, Outcome
from kbharness.errors import UserError
from kbharness.formats.job import Settings
from kbharness.formats.key import Key
from kbharness.formats.record import Record, Status

# A signal that lands on another thread would not end an endless wait.
_POLL_SECONDS = 0.1


def workloads_of(keys: Iterable[Key], settings: Settings) -> list[Workload]:
    pairs = dict.fromkeys((key.platform, key.language) for key in keys)
    settings = replace(settings, is_one_run=True)
    return [
        Workload(platform, [language for on, language in pairs if on == platform], settings)
        for platform in dict.fromkeys(platform for platform, _ in pairs)
    ]


def joined(failures: Iterable[UserError]) -> UserError:
    """One error that gives each distinct reason once."""
    return UserError(" ".join(dict.fromkeys(map(str, failures))))


class Dispatcher(ExitStack):
    """Gives one record for each key. Raises UserError only once every platform has failed."""

    def __init__(
        self,
        executor: Executor,
        workloads: Sequence[Workload],
        failures: dict[str, UserError],
        expected: Iterable[Key],
        load: Load,
    ) -> None:
        """`failures` says which platforms cannot start, and `expected` which will be needed."""
        super().__init__()
        self._workloads = {workload.platform: workload for workload in workloads}
        self._failures, self._load = dict(failures), load
        self._evaluators: dict[str, JobEvaluator] = {}
        self._unanswered: dict[str, dict[Key, None]] = defaultdict(dict)
        self._outcomes: queue.SimpleQueue[tuple[str, Outcome]] = queue.SimpleQueue()
        self._announced: set[str] = set()
        starting = sorted({key.platform for key in expected} - failures.keys())
        for index, platform in enumerate(starting):
            workload = replace(self._workloads[platform], share_of_cores=(index, len(starting)))
            try:
                self._evaluators[platform] = self.enter_context(JobEvaluator(executor, workload))
            except UserError as failure:
                self._failures[platform] = failure

    @property
    def is_busy(self) -> bool:
        return any(self._unanswered.values())

    def submit(self, keys: Sequence[Key]) -> None:
        for platform in self._workloads:
            if here := [key for key in keys if key.platform == platform]:
                self._submit(platform, here)

    def poll(self) -> Iterator[Record]:
        """The records that come next, or none if that takes more than a moment."""
        try:
            platform, outcome = self._outcomes.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return
        if isinstance(outcome, Record):
            del self._unanswered[platform][outcome.key]
            yield outcome
        elif isinstance(outcome, UserError):
            yield from self._give_up(platform, outcome)
        else:
            raise outcome

    def finish(self) -> Iterator[Record]:
        """The records that are still to come. A platform frees its devices when it is done."""
        for evaluator in self._evaluators.values():
            evaluator.seal()
        while self.is_busy:
            yield from self.poll()

    def _submit(self, platform: str, keys: list[Key]) -> None:
        def deliver(outcome: Outcome) -> None:
            self._outcomes.put((platform, outcome))

        self._unanswered[platform] |= dict.fromkeys(keys)
        if platform in self._failures:
            return deliver(self._failures[platform])
        try:
            self._evaluators[platform].submit_jobs(keys, self._load, deliver)
        except UserError as failure:
            deliver(failure)

    def _give_up(self, platform: str, failure: UserError) -> Iterator[Record]:
        self._failures[platform], settings = failure, self._workloads[platform].settings
        if len(self._workloads) > 1 and platform not in self._announced:
            self._announced.add(platform)
            terminal.note(f"{platform} stopped: {failure}")
        for key in self._unanswered.pop(platform, {}):
            yield self._load(key).record(settings, Status.UNJUDGED, str(failure))
        if len(self._failures) == len(self._workloads) and not self.is_busy:
            raise joined(self._failures.values())
