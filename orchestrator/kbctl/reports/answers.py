"""One answer as a person inspects it, in the terminal or on the page."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from kbctl.planning.response import judged_text
from kbctl.reports.facts import Listing, facts_of, listings_of
from kbctl.runs.store import Run
from kbharness.common.files import read_text
from kbharness.errors import UserError
from kbharness.formats.record import text_hash
from kbharness.formats.response.sources import Sources
from kbharness.languages import LANGUAGES

Row = dict[str, Any]

# The file that a message names before its line may not be one of the answer's.
_FAILING_LINE = re.compile(r"(?:^|[.:] )(?:(\S{1,300}), )?line (\d{1,7}): ")
# The place of a compiler's remark in a source that was cut out of the answer's strings.
_COMPILED_PLACE = re.compile(r"([^\s:()]+\.(?:cu|cpp|sycl))(?::(\d{1,7})(?::\d+)?|\((\d{1,7})\)):")
_GUTTER = re.compile(r" *\d+ \|")


@dataclass(frozen=True)
class Inspection:
    """What is shown of one answer. Every line number in it counts the lines of one of `files`."""

    message: str
    facts: dict[str, str]
    listings: list[Listing]
    log: str
    # The code by its paths. Empty if there is none, or if the run does not hold the response.
    files: dict[str, str]
    failing_file: str
    failing_line: int | None


class AnswerFiles:
    """Finds a record's response and task in some runs. A published run may lack them."""

    def __init__(self, runs: list[Run]) -> None:
        self._runs = runs
        # One answer's response is asked for several times in a row.
        self._text_at = lru_cache(maxsize=1)(judged_text)

    def response(self, record: Row) -> str | None:
        path = self._responses.get(record["candidate_hash"])
        return self._text_at(path) if path else None

    def code(self, record: Row) -> str | None:
        response = self.response(record)
        if response is None or record["language"] not in LANGUAGES:
            return response
        return LANGUAGES[record["language"]].extract(response)

    def task(self, record: Row) -> str | None:
        for run in self._runs:
            with suppress(UserError):
                source = read_text(run.task_path(record["task"], record["size"]))
                if text_hash(source) == record["task_hash"]:
                    return source
        return None

    def inspect(self, record: Row) -> Inspection:
        code = self.code(record)
        sources = Sources.of(code or "")
        failing = _failing_line(record["message"], sources)
        log = "\n".join(_renumbered(record.get("log") or "", sources, failing))
        file, line = sources.place(failing) if failing else ("", None)
        files = sources.files if code else {}
        facts, listings = facts_of(record), listings_of(record)
        return Inspection(record["message"], facts, listings, log, files, file, line)

    @cached_property
    def _responses(self) -> dict[str, Path]:
        return {digest: path for run in self._runs for digest, path in run.responses().items()}


def _failing_line(message: str, sources: Sources) -> int | None:
    """As a line of the listing."""
    if not (found := _FAILING_LINE.search(message)):
        return None
    path, line = found[1] or sources.main_path, int(found[2])
    is_there = path in sources.files and 0 < line <= sources.files[path].count("\n") + 1
    return sources.line_of(path, line) if is_there else None


def _renumbered(log: str, sources: Sources, failing: int | None) -> Iterator[str]:
    """The log's lines, with each place that quotes a line of the answer given as that line."""
    lines, code, number = log.split("\n"), sources.listing.split("\n"), None
    shift: int | None = None
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if number and (gutter := _GUTTER.match(line)):
            line = f"{number:>{gutter.end() - 2}} |{line[gutter.end() :]}"
        number = None
        quoted = _GUTTER.sub("", following, count=1).strip()
        if (place := _COMPILED_PLACE.match(line)) and quoted:
            stated = int(place[2] or place[3])
            stated = sources.line_of(place[1], stated) or stated
            if shift is None and failing and "error" in line and quoted in code[failing - 1]:
                shift = failing - stated
            if number := _nearest(code, quoted, stated + (shift or 0)):
                path, number = sources.place(number)
                line = f"{path}:{number}:{line[place.end() :]}"
        yield line


def _nearest(code: list[str], quoted: str, guess: int) -> int | None:
    numbers = (number for number, text in enumerate(code, start=1) if quoted in text)
    return min(numbers, key=lambda number: abs(number - guess), default=None)
