"""An answer as a caller gives it, and the limits that it must keep to."""

from pathlib import Path
from typing import NamedTuple

from kbharness.common.files import MAX_TEXT_BYTES
from kbharness.errors import UserError
from kbharness.formats.record import well_formed
from kbharness.problems.readers import TaskFile

TOO_LONG = "The response is over the limit of 1 MB."


class Answer(NamedTuple):
    """A model's response to one task, to be judged by an `Evaluator`."""

    task: str | Path | TaskFile | None = None
    response: str = ""
    # Detected from the response if None.
    language: str | None = None
    # A label for the record's key.
    model: str = ""


def checked(answer: Answer) -> Answer:
    """The answer with its text fit to send. Raises UserError for a mistake of the caller's.

    Nothing that a model can write is such a mistake.
    """
    if not isinstance(answer.response, str):
        raise UserError(f"response must be text, not {type(answer.response).__name__}.")
    if not isinstance(answer.task, str | Path | TaskFile):
        raise UserError("Name the task.")
    # What lies past the limit is never read, so one more character is enough to show it.
    return answer._replace(response=well_formed(answer.response[: MAX_TEXT_BYTES + 1]))


def is_too_long(response: str) -> bool:
    return len(response.encode()) > MAX_TEXT_BYTES
