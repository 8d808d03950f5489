"""KernelBook's rows, from a JSON, JSON-lines or Parquet file."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from kbharness.common.json_rows import json_rows
from kbharness.errors import UserError

SUFFIXES = (".json", ".jsonl", ".parquet")
_COLUMN = b"python_code"
_EXPECTED = "Each of KernelBook's rows must have python_code and entry_point."
# A column's name is in the first row of JSON, and in the footer of Parquet.
_PEEKED_BYTES = 2**20

# A `get_init_inputs` in KernelBook's style returns a list of arguments and a dict of keywords.
_RETURNS_KEYWORDS = re.compile(r"def get_init_inputs\(\):\s+return \[\[.*?\],\s*\{", re.DOTALL)
_KEYWORDS = """
_get_arguments = get_init_inputs


def get_init_inputs():
    return _get_arguments()[0]


def get_init_keywords():
    return _get_arguments()[1]
"""


class Row(msgspec.Struct, frozen=True):
    """A module, with `get_inputs` and a `get_init_inputs` that gives arguments and keywords."""

    python_code: str
    entry_point: str
    uuid: int | str | None = None

    def source(self) -> str:
        return as_task(self.python_code.replace("\r\n", "\n"), self.entry_point)


def as_task(code: str, entry_point: str) -> str:
    """A module whose class has another name than `Model`, as a task."""
    return f"{code}\n\nModel = {entry_point}\n" + _KEYWORDS * bool(_RETURNS_KEYWORDS.search(code))


def rows_in(path: Path) -> dict[str, Row]:
    """The rows by name, as in `LayerNorm_12`. There are none if the file is not KernelBook's."""
    try:
        rows = list(_read(path)) if path.suffix.lower() in SUFFIXES and _has_column(path) else []
    except (OSError, ValueError) as error:
        raise UserError(f"{path} is not a valid file of KernelBook's rows: {error}.") from None
    named = {
        f"{row.entry_point}_{index if row.uuid is None else row.uuid}": row
        for index, row in enumerate(rows)
    }
    if len(named) < len(rows):
        raise UserError(f"Two rows of {path} have the same entry_point and uuid.")
    return named


def _has_column(path: Path) -> bool:
    with path.open("rb") as file:
        if path.suffix.lower() == ".parquet":
            file.seek(max(path.stat().st_size - _PEEKED_BYTES, 0))
            if not (footer := file.read()).endswith(b"PAR1"):
                raise ValueError("it is cut short, or is only a Git LFS pointer")
            return _COLUMN in footer
        return b'"%s"' % _COLUMN in file.read(_PEEKED_BYTES)


def _read(path: Path) -> Iterator[Row]:
    is_parquet = path.suffix.lower() == ".parquet"
    for place, data in _parquet_rows(path) if is_parquet else json_rows(path, _EXPECTED):
        try:
            # pandas writes whole numbers as floats once a column has had a gap.
            yield msgspec.convert(data, Row, strict=False)
        except msgspec.ValidationError as error:
            raise UserError(f"{path}, {place}: {error}. {_EXPECTED}") from None


def _parquet_rows(path: Path) -> Iterator[tuple[str, object]]:
    try:
        from pyarrow import parquet
    except ModuleNotFoundError:
        raise UserError(
            f"Reading {path} needs pyarrow. Install the extra: pip install 'kbctl[suites]'."
        ) from None
    columns = set(Row.__struct_fields__) & set(parquet.read_schema(path).names)
    rows = parquet.read_table(path, columns=[*columns]).to_pylist()
    return ((f"row {number}", row) for number, row in enumerate(rows, start=1))
