"""An answer's files, and the one text in which they are stored, sent and searched.

That text, the listing, begins with the Python that defines the model, so that its lines keep their
numbers. Each other file follows under a heading, and a last line names the first file. The listing
of an answer with one file is that file.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

# The name under which the Python that defines the model is run.
CANDIDATE_FILE = "candidate.py"
COMPILED_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx", ".c", ".sycl")
HEADER_SUFFIXES = (".h", ".hpp", ".hh", ".hxx", ".cuh", ".inl", ".inc")

# No part of a path is empty or hidden, so none leads out of the answer's folder.
_PATH = r"(?:[^./\0\n][^/\0\n]{0,200}/){0,20}[^./\0\n][^/\0\n]{0,200}"
_HEADING = re.compile(rf"^# ==== kbctl file: ({_PATH}) ====\n", re.MULTILINE)
_END = re.compile(rf"# ==== kbctl files end. The first is: ({_PATH}) ====\n?")


def is_inside(path: str) -> bool:
    """Whether an answer may have a file at this path."""
    return bool(re.fullmatch(_PATH, path))


@dataclass(frozen=True)
class Sources:
    """The Python that defines the model, and the other files by their paths in its folder."""

    main: str
    others: dict[str, str] = field(default_factory=dict)
    main_path: str = CANDIDATE_FILE

    @classmethod
    def of(cls, listing: str) -> Self:
        last_line = listing.rfind("\n", 0, -1) + 1
        if not (end := _END.fullmatch(listing, last_line)):
            return cls(listing)
        main, *parts = _HEADING.split(listing[:last_line])
        return cls(main, dict(zip(parts[::2], parts[1::2], strict=True)), end[1])

    @property
    def listing(self) -> str:
        if not self.others and self.main_path == CANDIDATE_FILE:
            return self.main
        parts = (
            f"# ==== kbctl file: {at} ====\n{_ended(text)}" for at, text in self.others.items()
        )
        end = f"# ==== kbctl files end. The first is: {self.main_path} ====\n"
        return "".join([_ended(self.main), *parts, end])

    @property
    def files(self) -> dict[str, str]:
        return {self.main_path: self.main} | self.others

    def place(self, line: int) -> tuple[str, int]:
        """The path and the line in its file of a line of the listing."""
        path, before = max((one for one in self._starts() if one[1] < line), key=lambda s: s[1])
        return path, line - before

    def line_of(self, file: str, line: int) -> int | None:
        """The reverse, for a file's name in a traceback or a log. None for another file."""
        if file.rpartition("/")[2] == CANDIDATE_FILE:
            return line
        found = [one for one in self._starts() if f"/{file}".endswith(f"/{one[0]}")]
        return max(found, key=lambda one: len(one[0]))[1] + line if found else None

    def _starts(self) -> Iterator[tuple[str, int]]:
        """Each path, with the number of the listing's lines that come before its first."""
        before = 0
        for path, text in self.files.items():
            yield path, before
            before += _ended(text).count("\n") + 1


def _ended(text: str) -> str:
    return text if text.endswith("\n") else f"{text}\n"
