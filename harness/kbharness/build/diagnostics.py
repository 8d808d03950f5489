"""Turns a compiler's output into its first error, at the candidate's own line."""

import posixpath
import re
from collections.abc import Collection

from kbharness.formats.extension import INCLUDED
from kbharness.formats.response.sources import CANDIDATE_FILE, Sources

# gcc writes file:line:column: and nvcc writes file(line):
_PLACE = re.compile(r"(?P<file>[^\s:()\"]+)(?::(?P<gcc>\d+)(?::\d+)?[:,]|\((?P<nvcc>\d+)\):)")
_ERROR = re.compile(r"\b(?:(?:fatal |catastrophic )?error(?: #[\w-]+)?|fatal)\s*: (?P<text>.+)")
_LINKER = re.compile(r"(undefined reference to|cannot find -l|multiple definition of).*")
_CONTEXT_LINES = 12


def at_line(code: str, number: int, text: str) -> str:
    """Places a message at a line of an answer's listing. An answer of one file needs no name."""
    lines = code.split("\n")
    quoted = f"\n    {lines[number - 1].strip()}" if 0 < number <= len(lines) else ""
    path, number = Sources.of(code).place(max(number, 1))
    return f"{'' if path == CANDIDATE_FILE else f'{path}, '}line {number}: {text}{quoted}"


def first_error(log: str, files: dict[str, str], code: str) -> str:
    """`files` are what was compiled, and `code` is the answer with them as files or strings."""
    error, place = _first_error(log, files)
    if error is None:
        return "\n".join(log.splitlines()[-5:]) or "The compiler failed without a message."
    if error.re is _LINKER:
        return error[0]
    return _placed(error["text"], place, files, code) if place else error["text"]


def blames_a_line(log: str, files: Collection[str]) -> bool:
    """Whether a compiler read these files and found fault with a line of them.

    A fatal error does not count, since that is how compilers report a file they cannot use.
    """
    error, place = _first_error(log, files)
    return bool(error and place and error[0].startswith("error"))


def _first_error(
    log: str, names: Collection[str]
) -> tuple[re.Match[str] | None, re.Match[str] | None]:
    """The error, and its place in one of the named files if it has one."""
    lines = log.splitlines()
    for index, line in enumerate(lines):
        if linker := _LINKER.search(line):
            return linker, None
        if error := _ERROR.search(line):
            # An error inside a header is reported beside the line that instantiated it.
            nearby = [line, *reversed(lines[max(0, index - _CONTEXT_LINES) : index])]
            # An error of the tool's own, such as the linker's, has nothing to do with those lines.
            places = (at for near in nearby if _PLACE.search(line) for at in _PLACE.finditer(near))
            return error, next((at for at in places if _name_of(at, names)), None)
    return None, None


def _name_of(place: re.Match[str], names: Collection[str]) -> str:
    """Which of the files a place is in, or "" for none. Some tools build copies elsewhere."""
    path = "/" + posixpath.normpath(place["file"])
    alike = [name for name in names if posixpath.basename(name) == posixpath.basename(path)]
    return max(alike, key=lambda name: (path.endswith(f"/{name}"), len(name)), default="")


def _placed(text: str, place: re.Match[str], files: dict[str, str], code: str) -> str:
    name, number = _name_of(place, files), int(place["gcc"] or place["nvcc"])
    source = files[name].split("\n")
    if not 0 < number <= len(source):
        return text
    sources, lines, path = Sources.of(code), code.split("\n"), name.removesuffix(INCLUDED)
    listed = sources.line_of(path, number) if path in sources.others else None
    # The answer may have written another file under that name.
    if listed and lines[listed - 1 : listed] != [source[number - 1]]:
        listed = None
    if own_line := listed or _find_line(source, number - 1, lines):
        return at_line(code, own_line, text)
    return f"{path}, {at_line(files[name], number, text)}"


def _find_line(source: list[str], index: int, code: list[str]) -> int | None:
    """The line of `code` that holds this line of `source`, choosing among equals by context."""

    def holds(offset: int, position: int) -> bool:
        inside = 0 <= index + offset < len(source) and 0 <= position + offset < len(code)
        return inside and source[index + offset].strip() in code[position + offset]

    # A JSON answer has each whole file on one line.
    matches = [at for at, line in enumerate(code) if holds(0, at) and line.count("\\n") < 3]
    if not matches or not source[index].strip():
        return None
    return 1 + max(matches, key=lambda at: sum(holds(offset, at) for offset in range(-20, 21)))
