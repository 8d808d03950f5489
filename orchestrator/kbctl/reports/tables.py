"""Lays out scores as the paper's main table: models down, platforms across."""

import re
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from kbctl.reports import metrics
from kbctl.reports.metrics import FAST, GEOMEANS, Scoring
from kbctl.reports.notes import notes
from kbctl.reports.results import USAGE, Results
from kbctl.reports.series import ENTRANT_FIELDS, TARGET_FIELDS, target_labels, varying

ABSENT = "-"
_FIGURE = re.compile(r"(?P<metric>[a-z_]+?)(?:_(?P<alpha>\d[\d.e+-]*))?@(?P<k>\d+)")
_TITLES = {
    "compilation": "Comp",
    "pass": "Pass",
    "published_pass": "Published",
    "speedup": "SpeedUp",
    "speedup_over_compiled": "OverCompiled",
    "excluded": "Excluded",
    "cost_usd": "Cost",
    "geomean_speedup": "Geomean",
    "geomean_over_compiled": "Geomean over compiled",
}


@dataclass(frozen=True)
class Block:
    """Neighbouring columns under one heading."""

    heading: str
    columns: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Table:
    """Plain text throughout. Each format does its own escaping."""

    labels: Block
    blocks: list[Block]
    notes: list[str] = field(default_factory=list)


def score_table(results: Results, scoring: Scoring, intervals: bool = False) -> Table:
    return lay_out(metrics.scores(results, scoring, intervals), results, scoring, intervals)


def lay_out(scores: pd.DataFrame, results: Results, scoring: Scoring, intervals: bool) -> Table:
    """The rows keep the order of `scores`."""
    series, remarks = results.series, notes(results, scoring)
    shown = [series[at] for at in scores["series"].unique()]
    wanted = ["model", *scoring.by, *varying(shown, ENTRANT_FIELDS)]
    down = [name for name in dict.fromkeys(wanted) if name not in TARGET_FIELDS]
    labels = [tuple(map(label, row)) for row in scores[down].itertuples(index=False)]
    lines = list(dict.fromkeys(labels))
    targets = dict(enumerate(target_labels(series)))
    blocks = []
    scores = scores.assign(line=pd.Series(labels, scores.index))
    for target, part in scores.groupby(scores["series"].map(targets)):
        columns = _columns(part)
        found = {row["line"]: row for row in part.to_dict("records")}
        rows = [
            [cell(found[line], name, intervals) if line in found else ABSENT for name in columns]
            for line in lines
        ]
        blocks.append(Block(str(target), list(map(title, columns)), rows))
    if intervals:
        remarks.append("Brackets hold 95% bootstrap intervals over tasks.")
    return Table(Block("", list(map(title, down)), list(map(list, lines))), blocks, remarks)


def title(column: str) -> str:
    if column.startswith(FAST):
        return column
    if figure := _FIGURE.fullmatch(column):
        alpha = f"_{figure['alpha']}" if figure["alpha"] else ""
        return f"{_TITLES[figure['metric']]}{alpha}@{figure['k']}"
    return _TITLES.get(column, column.replace("_", " ").capitalize())


def label(value: Any) -> str:
    if pd.isna(value):
        return ABSENT
    return f"{value:g}" if isinstance(value, float) else str(value)


def cell(row: dict[Any, Any], column: str, intervals: bool) -> str:
    if column == "answered":
        return f"{row[column]} of {row['tasks'] + row['degenerate']}"
    if column in USAGE and not pd.isna(amount := row[column]):
        return f"${amount:,.{2 if amount >= 0.1 else 4}f}" if "cost" in column else f"{amount:,.0f}"
    if f"{column}_low" not in row or pd.isna(row[column]):
        return label(row[column])
    scale, shape, unit = (1, ".3g", "x") if column in GEOMEANS else (100, ".1f", "%")
    value, low, high = (row[column + part] * scale for part in ("", "_low", "_high"))
    spread = f" [{low:{shape}}, {high:{shape}}]" if intervals and not pd.isna(low) else ""
    return f"{value:{shape}}{unit}{spread}"


def _columns(part: pd.DataFrame) -> list[str]:
    """The figures that apply to a target, and the gaps that it has."""
    names = list(map(str, part))
    figures = [name for name in names if f"{name}_low" in names and part[name].notna().any()]
    gaps = [name for name in names if name.startswith(("missing", "unjudged", "excluded@"))]
    usage = [name for name in USAGE if name in names and part[name].notna().any()]
    answered = ["answered"] if (part["answered"] < part["tasks"] + part["degenerate"]).any() else []
    return ["tasks", *answered, *figures, *(name for name in gaps if part[name].any()), *usage]
