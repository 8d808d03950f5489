"""Verdicts on demand, from harnesses that stay warm. See docs/api.md."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError, as_completed
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kbctl.common.settings import new_settings
from kbctl.planning import catalog, language_detection
from kbctl.scheduling.executors.base import Workload
from kbctl.scheduling.executors.local import Local
from kbctl.scheduling.queue import JobEvaluator, Outcome, Retry
from kbharness.common.files import MAX_TEXT_BYTES
from kbharness.errors import UserError, unknown
from kbharness.formats.job import Job
from kbharness.formats.key import Key
from kbharness.formats.record import Record
from kbharness.languages import LANGUAGES, Language
from kbharness.platforms import PLATFORMS
from kbharness.problems.readers import SIZES, TaskFile


class Answer(NamedTuple):
    """A model's response to one task, to be judged by an `Evaluator`."""

    task: str
    response: str
    # Detected from the response if None.
    language: str | None = None


class TooLarge(UserError):
    """A response is over the limit of 1 MB."""


class Evaluator(JobEvaluator):
    """Judges answers on every local device of one platform. Any thread may call it."""

    def __init__(
        self,
        platform: str = "cpu",
        *,
        languages: Sequence[str] = (),
        task_dir: str | Path | None = None,
        size: str | None = None,
        protocol: str = "strict",
        tolerance: float | None = None,
        timeout: float | None = None,
        baseline: str = "eager",
        build_only: bool = False,
        sandbox: bool = True,
        allow_read: Sequence[str | Path] = (),
        fast_build: bool = True,
        warm_up: bool = True,
    ) -> None:
        """Without `languages`, it takes each one whose toolchain is installed."""
        if size not in (None, *SIZES):
            raise unknown("size", str(size), SIZES)
        self._platform, self._size = PLATFORMS[platform], size
        self._tasks = catalog.available(Path(task_dir) if task_dir else None)
        self.languages = [LANGUAGES[name].name for name in languages] or _installed(platform)
        for name in self.languages:
            language_detection.require_pair(self._platform, LANGUAGES[name])
        settings = new_settings(
            protocol,
            tolerance,
            timeout,
            build_only,
            sandbox,
            fast_build,
            baseline=baseline,
            allow_read=allow_read,
        )
        executor, workload = Local(), Workload(platform, self.languages, settings)
        executor.check(workload)
        self._samples = itertools.count()
        super().__init__(executor, workload, Retry.AT_ONCE, warm_up)

    def submit(
        self, task: str | TaskFile, response: str, language: str | None = None, model: str = ""
    ) -> Future[Record]:
        """Returns at once. Cancelling the future withdraws an answer that is still waiting."""
        job, future = self._job(task, response, language, model), Future[Record]()
        self.submit_jobs([job.key], lambda _: job, partial(_resolve, future))
        future.add_done_callback(partial(self._withdraw_if_cancelled, job.key))
        return future

    def evaluate(
        self, task: str | TaskFile, response: str, language: str | None = None, model: str = ""
    ) -> Record:
        return self.submit(task, response, language, model).result()

    async def evaluate_async(self, task: str, response: str, language: str | None = None) -> Record:
        # It takes longer to import than the rest of the command line together.
        import asyncio

        return await asyncio.wrap_future(self.submit(task, response, language))

    def submit_many(self, answers: Iterable[Answer]) -> list[Future[Record]]:
        """All of them, or none if one is refused."""
        futures: list[Future[Record]] = []
        try:
            for answer in answers:
                futures.append(self.submit(*answer))
        except BaseException:
            _cancel(futures)
            raise
        return futures

    def as_completed(self, answers: Iterable[Answer]) -> Iterator[tuple[int, Record]]:
        """Each answer's position and record, as they finish."""
        positions = {future: at for at, future in enumerate(self.submit_many(answers))}
        try:
            for future in as_completed(positions):
                yield positions.pop(future), future.result()
        finally:
            _cancel(positions)

    def _job(self, task: str | TaskFile, response: str, language: str | None, model: str) -> Job:
        try:
            if len(response.encode()) > MAX_TEXT_BYTES:
                raise TooLarge("The response is over the limit of 1 MB.")
        except UnicodeEncodeError as error:
            raise UserError(f"The response is not valid Unicode: {error.reason}.") from None
        # A name is never taken for a path: tasks are trusted, and callers may not be.
        if isinstance(task, str) and task not in self._tasks:
            raise unknown("task", task[:200], self._tasks)
        found = self._tasks[task] if isinstance(task, str) else task
        key = Key(
            task=found.name,
            size=catalog.size_for(found, self._platform, self._size),
            platform=self._platform.name,
            language=self._language(response, language).name,
            model=model,
            sample=next(self._samples),
        )
        source = found.source(key.size)
        return Job(key=key, category=found.category, task_source=source, response=response)

    def _language(self, response: str, name: str | None) -> Language:
        if name is None and len(self.languages) == 1:
            name = self.languages[0]
        language = language_detection.choose(response, self._platform.name, name)[1]
        if language.name not in self.languages:
            raise UserError(
                f"This evaluator takes {', '.join(self.languages)}, not {language.name}."
            )
        return language

    def _withdraw_if_cancelled(self, key: Key, future: Future[Record]) -> None:
        if future.cancelled():
            self.withdraw(key)
            # Wakes whoever waits on it through concurrent.futures.
            future.set_running_or_notify_cancel()


def _installed(platform: str) -> list[str]:
    names, first_lack = [], None
    for language in language_detection.languages_on([platform]):
        try:
            language.require_toolchain()
            names.append(language.name)
        except UserError as lack:
            first_lack = first_lack or lack
    if first_lack and not names:
        raise first_lack
    return names


def _resolve(future: Future[Record], outcome: Outcome) -> None:
    # It may have been cancelled this moment.
    with suppress(InvalidStateError):
        if isinstance(outcome, Record):
            future.set_result(outcome)
        else:
            future.set_exception(outcome)


def _cancel(futures: Iterable[Future[Record]]) -> None:
    for future in futures:
        future.cancel()
