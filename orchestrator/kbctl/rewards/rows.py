"""Turns a row of a dataset and a model's completion into an answer."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from kbctl.api import Answer

TASK_COLUMNS = ("task_source", "task", "ground_truth")
OTHER_COLUMNS = ("entry_point", "language", "deadline")


def answer_of(completion: Any, cells: Mapping[str, Any]) -> Answer:
    """A task of several lines is source code, and any other is a name."""
    row = {name: value for name, value in cells.items() if not _is_empty(value)}
    task = next((row[name] for name in TASK_COLUMNS if name in row), None)
    is_source = "task_source" in row or (isinstance(task, str) and "\n" in task.strip())
    return Answer(
        task=None if is_source else task,
        task_source=task if is_source else None,
        response=_text(completion),
        entry_point=row.get("entry_point") if is_source else None,
        language=row.get("language"),
        deadline=row.get("deadline"),
    )


def _is_empty(cell: object) -> bool:
    """Tables write a missing value as None, an empty string, 0, NaN or pandas' NA."""
    if isinstance(cell, str | Real):
        return not cell or cell != cell
    return cell is None or type(cell).__name__ == "NAType"


def _text(completion: Any) -> str:
    """A completion is text, or chat messages, of which the model's last one counts."""
    if not isinstance(completion, list):
        return "" if completion is None else completion
    own = [message for message in completion if message.get("role", "assistant") == "assistant"]
    content = (own[-1].get("content") if own else None) or ""
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return str(content)
