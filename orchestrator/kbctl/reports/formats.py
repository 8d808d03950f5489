"""Tables as text. Names come from other people's folders, so each format keeps them inert."""

import re
import shutil
import sys
from collections.abc import Callable

import pandas as pd

from kbctl.common.terminal import aligned, padded, printable, width
from kbctl.reports.tables import ABSENT, Block, Table

_GAP = "  |  "
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
# Markdown ignores an underscore within a word, and task names are full of those.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def as_json(rows: pd.DataFrame) -> str:
    return rows.to_json(orient="records", indent=1, double_precision=15)


def as_csv(rows: pd.DataFrame) -> str:
    def inert(value: object) -> object:
        if not isinstance(value, str):
            return value
        return printable(f"'{value}" if _FORMULA.match(value) else value)

    words = rows.select_dtypes(exclude=["number", "bool"]).map(inert)
    return rows.assign(**{str(name): words[name] for name in words}).to_csv(index=False).rstrip()


def as_terminal(table: Table) -> str:
    """Blocks that do not fit across the window go on below."""
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else 160
    labels = _lines(table.labels, left=len(table.labels.columns))
    bands = [labels]
    for block in table.blocks:
        lines = _lines(block, left=0)
        if bands[-1] is not labels and width(bands[-1][0] + _GAP + lines[0]) > room:
            bands.append(labels)
        bands[-1] = [left + _GAP + right for left, right in zip(bands[-1], lines, strict=True)]
    parts = [
        "\n".join(
            line.rstrip()
            for line, label in zip(band, labels, strict=True)
            # A model has no line in a band where it has nothing.
            if line.removeprefix(label).strip(_GAP + ABSENT)
        )
        for band in bands
    ]
    return "\n\n".join(filter(None, [*parts, "\n".join(map(_one_line, table.notes))]))


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))

    headings = [
        f"{block.heading}: {column}" if len(table.blocks) > 1 else column
        for block in table.blocks
        for column in block.columns
    ]
    rule = [":--"] * len(table.labels.columns) + ["--:"] * len(headings)
    rows = [[*table.labels.columns, *headings], rule, *_body(table)]
    lines = [f"| {' | '.join(map(escape, row))} |" for row in rows]
    return "\n".join([*lines, "", *(f"- {escape(note)}" for note in table.notes)])


def as_latex(table: Table) -> str:
    def escape(text: str) -> str:
        return _one_line(text).translate(_LATEX)

    left = len(table.labels.columns)
    columns, headings, rules = list(table.labels.columns), [""] * left, []
    for block in table.blocks:
        headings.append(rf"\multicolumn{{{len(block.columns)}}}{{c}}{{{escape(block.heading)}}}")
        rules.append(rf"\cmidrule(lr){{{len(columns) + 1}-{len(columns) + len(block.columns)}}}")
        columns += block.columns
    head, *body = (" & ".join(map(escape, row)) + r" \\" for row in [columns, *_body(table)])
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table*}",
        r"\centering\small",
        rf"\begin{{tabular}}{{{'l' * left}{'r' * (len(columns) - left)}}}",
        r"\toprule",
        " & ".join(headings) + r" \\",
        "".join(rules),
        head,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        rf"\caption{{{escape(' '.join(table.notes))}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines)


FOR_PROGRAMS: dict[str, Callable[[pd.DataFrame], str]] = {"json": as_json, "csv": as_csv}
FOR_READERS: dict[str, Callable[[Table], str]] = {
    "table": as_terminal,
    "markdown": as_markdown,
    "latex": as_latex,
}


def _one_line(text: str) -> str:
    return re.sub(r"\s", " ", printable(text))


def _body(table: Table) -> list[list[str]]:
    parts = zip(table.labels.rows, *(block.rows for block in table.blocks), strict=True)
    return [[cell for part in row for cell in part] for row in parts]


def _lines(block: Block, left: int) -> list[str]:
    """All of one width."""
    rows = [list(map(_one_line, row)) for row in (block.columns, *block.rows)]
    lines = [_one_line(block.heading), *aligned(rows, left).split("\n")]
    widest = max(map(width, lines))
    return [padded(line, widest) for line in lines]
