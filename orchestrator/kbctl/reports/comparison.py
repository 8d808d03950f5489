"""The difference between two sets of results, paired by task."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import pandas as pd

from kbctl.reports import metrics, tables
from kbctl.reports.intervals import estimate
from kbctl.reports.metrics import Scoring
from kbctl.reports.results import Results
from kbctl.reports.series import SERIES_FIELDS, Series, describe, varying
from kbctl.reports.tables import Block, Table
from kbharness.errors import UserError, unknown

_SIDES = ("a", "b")


@dataclass(frozen=True)
class Side:
    """One of the two sets of results in a comparison, with a figure for each task."""

    series: dict[int, Series]
    cells: pd.DataFrame

    def values_of(self, field: str) -> set[Any]:
        return {getattr(one, field) for one in self.series.values()}

    def cells_of(self, pairs: "pd.Series[int]") -> pd.DataFrame:
        """The cells of this side's series in each pair, with that pair's number."""
        return pd.DataFrame({"pair": pairs.index, "series": pairs}).merge(self.cells)


def side(results: Results, where: dict[str, str], scoring: Scoring, figure: str) -> Side:
    """The series whose fields have the given values, with one figure for each of their tasks."""
    cells, figures = metrics.task_scores(results, scoring)
    chosen = dict(enumerate(results.series))
    for name, wanted in ({"turn": "1"} | where).items():
        if name not in SERIES_FIELDS:
            raise unknown("field", name, SERIES_FIELDS)
        values = {at: tables.label(getattr(one, name)) for at, one in chosen.items()}
        if wanted not in values.values():
            raise unknown(name, wanted, set(values.values()))
        chosen = {at: one for at, one in chosen.items() if values[at] == wanted}
    return Side(chosen, cells.assign(value=figures[figure]))


def compare(a: Side, b: Side, scoring: Scoring) -> pd.DataFrame:
    """A row for each pair of series and group of tasks. `difference` is B minus A."""
    everyone = [*a.series.values(), *b.series.values()]
    names = list(dict.fromkeys(["model", *varying(everyone, SERIES_FIELDS)]))
    pairs = pd.DataFrame(_pairs(a, b), columns=list(_SIDES))
    rows = _paired(a.cells_of(pairs["a"]), b.cells_of(pairs["b"]), scoring)
    if not rows["tasks"].any():
        raise UserError(
            "A and B have no scored task in common, at the same size and from the same source."
        )
    of_rows = pairs.take(rows.pop("pair").tolist())
    labels = {
        name: [describe(each.series[at], names) for at in of_rows[name]]
        for name, each in zip(_SIDES, (a, b), strict=True)
    }
    return pd.DataFrame(labels).join(rows)


def comparison_table(rows: pd.DataFrame, scoring: Scoring, figure: str) -> Table:
    down = [*_SIDES, *scoring.task_fields]
    counts = ["tasks", *(name for name in ("unpaired", "missing", "unjudged") if rows[name].any())]
    labels, figures = [], []
    notes = ["B - A is in percentage points, with its 95% bootstrap interval over paired tasks."]
    if "unpaired" in counts:
        notes.append("Unpaired tasks are scored on one side only, or differ in size or source.")
    for row in rows.to_dict("records"):
        labels.append([tables.label(row[name]) for name in down])
        shares = [
            f"{row[f'score_{name}']:.1%}" if row["tasks"] else tables.ABSENT for name in _SIDES
        ]
        flips = [str(len(row[name])) for name in ("gained", "lost")]
        figures.append([*(str(row[name]) for name in counts), *shares, _difference(row), *flips])
        for name, solver in (("gained", "B"), ("lost", "A")):
            if row[name]:
                pair = f" ({' | '.join(labels[-1])})" if len(rows) > 1 else ""
                notes.append(f"Only {solver} solves{pair}: {', '.join(row[name])}.")
    columns = [*map(tables.title, counts), "A", "B", "B - A", "Gained", "Lost"]
    return Table(
        Block("", list(map(tables.title, down)), labels),
        [Block(tables.title(figure), columns, figures)],
        notes,
    )


def _difference(row: dict[Any, Any]) -> str:
    if not row["tasks"]:
        return tables.ABSENT
    value, low, high = (100 * row[f"difference{part}"] for part in ("", "_low", "_high"))
    return f"{value:+.1f}" + ("" if pd.isna(low) else f" [{low:+.1f}, {high:+.1f}]")


def _pairs(a: Side, b: Side) -> list[tuple[int, int]]:
    """Series pair up when they agree in every field in which the two sides share a value."""
    matched = [name for name in SERIES_FIELDS if a.values_of(name) & b.values_of(name)]

    def shared(one: Series) -> tuple[Any, ...]:
        return tuple(getattr(one, name) for name in matched)

    partners = defaultdict(list)
    for theirs, one in b.series.items():
        partners[shared(one)].append(theirs)
    pairs = [(ours, theirs) for ours, one in a.series.items() for theirs in partners[shared(one)]]
    if not pairs:
        raise UserError("No series of A matches one of B. Choose one of each with --a and --b.")
    return pairs


def _paired(a: pd.DataFrame, b: pd.DataFrame, scoring: Scoring) -> pd.DataFrame:
    both = a.merge(b, "outer", on=["pair", *metrics.TASK_FIELDS], suffixes=("_a", "_b"))
    is_paired = both["value_a"].notna() & both["value_b"].notna()
    is_paired &= both["task_hash_a"] == both["task_hash_b"]
    left, right = (both[f"value_{name}"].where(is_paired) for name in _SIDES)
    keys = [both[name] for name in ("pair", *scoring.task_fields)]
    values = pd.DataFrame({"score_a": left, "score_b": right, "difference": right - left})
    counts = pd.DataFrame(
        {
            "tasks": is_paired,
            "unpaired": ~is_paired & (both["value_a"].notna() | both["value_b"].notna()),
            "missing": both[["missing_a", "missing_b"]].sum(axis=1).astype(int),
            "unjudged": both[["unjudged_a", "unjudged_b"]].sum(axis=1).astype(int),
        }
    )
    groups = counts.groupby(keys, dropna=False)
    table = pd.concat([groups.sum(), estimate(values, keys)], axis=1).reset_index()
    for name, flipped in (
        ("gained", (left == 0) & (right > 0)),
        ("lost", (left > 0) & (right == 0)),
    ):
        tasks: list[list[str]] = [[] for _ in table.index]
        for task, row in sorted(zip(both["task"][flipped], groups.ngroup()[flipped], strict=True)):
            tasks[row].append(task)
        table[name] = pd.Series(tasks)
    return table
