"""Reads a table that was saved as JSON lines, or as one JSON list."""

import codecs
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kbharness.errors import UserError


def json_rows(path: Path, expected: str) -> Iterator[tuple[str, object]]:
    """Each row, after the words for its place. `expected` ends the message of an error."""
    with path.open("rb") as file:
        if file.peek().removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"["):
            items = _decoded(file.read(), path, 1, expected)
            yield from ((f"row {number}", item) for number, item in enumerate(items, start=1))
        for number, line in enumerate(file, start=1):
            if line.removeprefix(codecs.BOM_UTF8).strip():
                yield f"line {number}", _decoded(line.rstrip(), path, number, expected)


def _decoded(content: bytes, path: Path, line: int, expected: str) -> Any:
    """`line` is where the content starts. pandas writes an empty cell as NaN."""
    try:
        return json.loads(content.decode("utf-8-sig"), parse_constant=lambda _: None)
    except UnicodeDecodeError as error:
        line += content.count(b"\n", 0, error.start)
        raise UserError(f"{path}, line {line}, is not UTF-8. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        line, reason = line + error.lineno - 1, error.msg
    except (ValueError, RecursionError) as error:
        reason = str(error)
    raise UserError(f"{path}, line {line}: {reason}. {expected}")
