"""Reads responses from a JSON-lines file or a JSON list, which has a row for each."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from kbctl.planning.response import Response, counting_number
from kbctl.planning.settings_file import spelled_as
from kbharness.common.json_rows import json_rows
from kbharness.errors import UserError
from kbharness.formats.record import well_formed

_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
_COLUMNS = ("model", "task", "response", "language", "sample")
_EXPECTED = "Each row must be a JSON object with model, task and response."


@dataclass(frozen=True)
class _Row:
    model: _Name
    task: _Name
    # A provider gives null for a reply that has no text.
    response: str | None
    language: str | None = None
    sample: Annotated[int, msgspec.Meta(ge=0)] | None = None


def read_rows(path: Path) -> tuple[list[Response], list[str]]:
    """The file's responses, and the names of the columns that mean nothing to us.

    Rows that state no sample are numbered in order, with the numbers that no other row takes.
    """
    rows, unused = dict[str, _Row](), dict[str, None]()
    for place, data in json_rows(path, _EXPECTED):
        try:
            rows[place] = _row(data, unused)
        except ValueError as error:
            raise UserError(f"{path}, {place}: {error}. {_EXPECTED}") from None
    if not rows:
        raise UserError(f"{path} is empty. {_EXPECTED}")
    taken: dict[object, set[str | None]] = defaultdict(set)
    for row in rows.values():
        taken[row.model, row.task, row.sample].add(row.language)
    counters: dict[object, itertools.count[int]] = defaultdict(itertools.count)
    responses = []
    for place, row in rows.items():
        counter = counters[row.model, row.task, row.language]
        free = (n for n in counter if _is_free(taken.get((row.model, row.task, n), set()), row))
        sample = next(free) if row.sample is None else row.sample
        responses.append(_response(row, sample, path, place))
    return responses, list(unused)


def _is_free(languages: set[str | None], row: _Row) -> bool:
    """Whether a number that rows in these languages have taken is still free for this row."""
    return not (languages & {row.language, None} if row.language else languages)


def _row(data: object, unused: dict[str, None]) -> _Row:
    if not isinstance(data, dict):
        raise ValueError("it is not an object")
    columns = spelled_as(_COLUMNS, data.items())
    unused |= dict.fromkeys(name for name in columns if name not in _COLUMNS)
    for name in _COLUMNS:
        if isinstance(value := columns.get(name), str):
            columns[name] = well_formed(value if name == "response" else value.strip())
    return msgspec.convert(columns, _Row, strict=False)


def _response(row: _Row, sample: int, path: Path, place: str) -> Response:
    # As `read_text` would give it, so that its copy in a run reads the same.
    text = (row.response or "").lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return Response(
        path=path,
        relative="",
        model=row.model,
        task=row.task,
        sample=counting_number(str(sample), "sample", f"{path}, {place}"),
        language=row.language or None,
        row=place,
        content=text.encode(),
    )
