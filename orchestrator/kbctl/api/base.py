"""The methods that `Evaluator` and `Client` share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, as_completed
from pathlib import Path
from typing import Any

from kbctl.api.answers import Answer, checked
from kbctl.api.ids import Ids
from kbctl.api.pending import settled
from kbharness.errors import UserError
from kbharness.formats.record import Record
from kbharness.problems.readers import TaskFile

TaskOrAnswer = str | Path | TaskFile | Answer | None


class Stopped(UserError):
    """No answer can be judged, so this is no fault of any one answer."""


class BaseEvaluator(ABC):
    """Takes answers from any thread, and gives one record for each."""

    # Why it takes no more answers, once it does not.
    stopped: Exception | None = None
    ids: Ids

    def submit(
        self, task: TaskOrAnswer = None, *fields: Any, **named_fields: Any
    ) -> Future[Record]:
        """Takes an `Answer` or its fields, and returns at once.

        Cancelling the future withdraws an answer that is still waiting.
        """
        given = task if isinstance(task, Answer) else Answer(task, *fields, **named_fields)
        answer = checked(given)
        return self._start(answer) if answer.id is None else self.ids.submit(answer, self._start)

    def evaluate(self, task: TaskOrAnswer = None, *fields: Any, **named_fields: Any) -> Record:
        """Like `submit`, but waits for the record."""
        return self.submit(task, *fields, **named_fields).result()

    async def evaluate_async(
        self, task: TaskOrAnswer = None, *fields: Any, **named_fields: Any
    ) -> Record:
        # It takes longer to import than the rest of the command line together.
        import asyncio

        return await asyncio.wrap_future(self.submit(task, *fields, **named_fields))

    def submit_many(self, answers: Iterable[Answer]) -> list[Future[Record]]:
        """A future for each answer. One that `submit` would refuse is `unjudged`, and says why."""
        futures: list[Future[Record]] = []
        try:
            for answer in answers:
                futures.append(self._submit_row(Answer(*answer)))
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

    @abstractmethod
    def refusal(self, answer: Answer, reason: str) -> Record:
        """The `unjudged` record of an answer that cannot be judged as it was given."""

    @abstractmethod
    def _start(self, answer: Answer) -> Future[Record]:
        """Raises Stopped, or UserError for a mistake in this answer."""

    def _submit_row(self, answer: Answer) -> Future[Record]:
        try:
            return self.submit(answer)
        except Stopped:
            raise
        except UserError as mistake:
            return settled(self.refusal(answer, str(mistake)))


def _cancel(futures: Iterable[Future[Record]]) -> None:
    for future in futures:
        future.cancel()
