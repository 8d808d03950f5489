"""Solutions in the format of SOL-ExecBench and flashinfer-bench, as they lie on disk."""

from pathlib import Path

import msgspec

from kbharness.common.files import MAX_TEXT_BYTES, read_text
from kbharness.common.folders import visible_files
from kbharness.errors import UserError
from kbharness.formats.response.solution import Solution, looks_like_solution, parse_solution


def solution_at(path: Path) -> Solution | None:
    """None for a file that is not meant as one."""
    if path.suffix != ".json":
        return None
    with path.open("rb") as file:
        if not looks_like_solution(file.read(MAX_TEXT_BYTES).decode(errors="replace")):
            return None
    text = read_text(path)
    try:
        # A log of some search may quote whole solutions, further down.
        is_meant = {"spec", "sources"} <= msgspec.json.decode(text, type=dict[str, object]).keys()
        return parse_solution(text) if is_meant else None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{path} is not a valid solution: {error}.") from None


def read_answer(path: Path) -> str:
    """A response's text. A folder stands for the one solution in it."""
    if path.is_dir():
        found = [file for file, _ in visible_files(path) if solution_at(file)]
        if len(found) != 1:
            raise UserError(
                f"{path} is a folder with {len(found)} solutions' JSON in it. Name one file."
            )
        path = found[0]
    solution = solution_at(path) if path.is_file() else None
    if not solution or is_whole(solution):
        return read_text(path)
    for source in solution.sources:
        if source.content is None:
            source.content = read_text(path.parent / source.path)
    return msgspec.json.encode(solution).decode()


def is_whole(solution: Solution) -> bool:
    """Whether it holds the text of all its sources."""
    return all(source.content is not None for source in solution.sources)
