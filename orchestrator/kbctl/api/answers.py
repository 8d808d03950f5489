"""An answer as a caller gives it, and the limits that it must keep to."""

from numbers import Real
from pathlib import Path
from typing import NamedTuple

from kbctl.api.sent_tasks import MAX_TASK_BYTES
from kbctl.common.settings import RANGE, is_in_range
from kbharness.common.files import MAX_TEXT_BYTES
from kbharness.errors import UserError
from kbharness.formats.record import well_formed
from kbharness.problems.readers import TaskFile

MAX_NAME_CHARACTERS = 200


class Answer(NamedTuple):
    """A model's response, and the task that it answers. Give either `task` or `task_source`."""

    # The name of a task that the evaluator has, or the Path of a task file.
    task: str | Path | TaskFile | None = None
    # A model's raw text, or bare code.
    response: str = ""
    # Detected from the response if None.
    language: str | None = None
    # A label for the record's key.
    model: str = ""
    # The code of a task, which is as confined as an answer.
    task_source: str | None = None
    # The name of the class in `task_source`, if that is not Model.
    entry_point: str | None = None
    # An answer that is sent again with the same id gets the same record.
    id: str | None = None
    # Seconds for building and judging it, not counting its wait for a turn.
    deadline: float | None = None


def checked(answer: Answer) -> Answer:
    """The answer with its text fit to send. Raises UserError for a mistake of the caller's.

    Nothing that a model can write is such a mistake.
    """
    if not isinstance(answer.response, str):
        raise UserError(f"response must be text, not {type(answer.response).__name__}.")
    if (answer.task is None) == (answer.task_source is None):
        raise UserError("Give either task, which is a name, or task_source, which is code.")
    if not isinstance(answer.task, str | Path | TaskFile | None):
        raise UserError(f"task must be a name or a Path, not {type(answer.task).__name__}.")
    if not isinstance(source := answer.task_source, str | None):
        raise UserError(f"task_source must be text, not {type(source).__name__}.")
    for field in ("language", "entry_point", "id"):
        _require_name(field, getattr(answer, field))
    if answer.entry_point is not None and not (source and answer.entry_point.isidentifier()):
        raise UserError("entry_point must be the name of a class in task_source.")
    deadline: object = answer.deadline
    if deadline is not None and not (isinstance(deadline, Real) and is_in_range(float(deadline))):
        raise UserError(f"deadline must be a number of seconds {RANGE}.")
    # What lies past a limit is never read, so one more character is enough to show it.
    return answer._replace(
        response=well_formed(answer.response[: MAX_TEXT_BYTES + 1]),
        task_source=source and well_formed(source[: MAX_TASK_BYTES + 1]),
        deadline=answer.deadline and float(answer.deadline),
    )


def _require_name(field: str, value: object) -> None:
    if not (value is None or (isinstance(value, str) and 0 < len(value) <= MAX_NAME_CHARACTERS)):
        raise UserError(f"{field} must be text of 1 to {MAX_NAME_CHARACTERS} characters.")


def is_too_long(response: str) -> bool:
    return len(response.encode()) > MAX_TEXT_BYTES
