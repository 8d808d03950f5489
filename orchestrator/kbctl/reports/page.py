"""The HTML report: one file that needs nothing else."""

import base64
import gzip
import hashlib
import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from kbctl.common.terminal import printable
from kbctl.planning.layouts import find_responses
from kbctl.reports import metrics, tables
from kbctl.reports.metrics import Scoring
from kbctl.reports.results import Results
from kbctl.reports.series import entrant_labels, target_labels
from kbharness.common.files import read_text, write_atomically
from kbharness.errors import UserError
from kbharness.formats.record import Status, text_hash

MOST_LISTED = 50_000
# Candidates' texts are compressed in bundles, and the page unpacks one when it is asked for.
_BUNDLE = 100
_CURVE_ALPHAS = [round(2 ** (step / 4), 3) for step in range(-16, 13)]


def write_report(results: Results, path: Path) -> None:
    """Writes the page, with scores at k = 1 and at the most samples that every series has."""
    ks = sorted({1, int(results.cells["asked"].min())})
    write_atomically(path, render(results, Scoring(ks=ks, by=results.by_turn)).encode())


def render(results: Results, scoring: Scoring) -> str:
    k = scoring.ks[0]
    scores = metrics.scores(results, scoring, intervals=True)
    lead = f"{'pass' if scores[f'pass@{k}'].notna().any() else 'compilation'}@{k}"
    if not scoring.by:
        scores = scores.sort_values(lead, ascending=False, kind="stable")
    table = tables.lay_out(scores, results, scoring, intervals=True)
    plain = replace(scoring, ks=[k], by=[name for name in scoring.by if name == "turn"])
    listed, bundles = _candidates(results)
    data = {
        "entrants": entrant_labels(results.series),
        "targets": target_labels(results.series),
        "heat": _heat(results, plain, lead),
        "alphas": _CURVE_ALPHAS,
        "curves": _curves(results, plain),
        "causes": _causes(results, plain),
        "candidates": listed,
        "bundleSize": _BUNDLE,
    }
    folder = files(__package__) / "templates"
    script, style = ((folder / name).read_text("utf-8") for name in ("report.js", "report.css"))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string((folder / "report.html").read_text("utf-8")).render(
        title=", ".join(run.folder.resolve().name for run in results.runs),
        table=table,
        lead=tables.title(lead),
        k=k,
        absent=tables.ABSENT,
        data=data,
        bundles=bundles,
        unlisted=len(results.verdicts) + len(results.unjudged) - len(listed),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=style,
    )
    return printable(page)


def _heat(results: Results, scoring: Scoring, figure: str) -> list[list[Any]]:
    scores = metrics.scores(
        results, replace(scoring, by=[*scoring.by, "category"]), intervals=False
    )
    columns = ["series", "category", figure, "tasks", "missing", "unjudged"]
    return [list(row) for row in scores[columns].dropna().itertuples(index=False)]


def _curves(results: Results, scoring: Scoring) -> dict[int, list[float]]:
    cells, figures = metrics.task_scores(results, replace(scoring, alphas=_CURVE_ALPHAS))
    columns = [f"speedup_{alpha:g}@{scoring.ks[0]}" for alpha in _CURVE_ALPHAS]
    means = figures[columns].groupby(cells["series"]).mean().dropna().round(4)
    return dict(zip(means.index.tolist(), means.to_numpy().tolist(), strict=True))


def _causes(results: Results, scoring: Scoring) -> dict[int, dict[str, int]]:
    cells = results.cells[metrics.in_view(results, scoring)]
    series = results.verdicts["cell"].map(cells["series"])
    counts = Counter(dict(results.verdicts.groupby([series, "status"]).size().items()))
    for gap in ("missing", "unjudged"):
        counts.update({(at, gap): n for at, n in cells.groupby("series")[gap].sum().items()})
    causes = [*map(str, Status), "missing"]
    return {
        at: {cause: int(counts[at, cause]) for cause in causes if counts[at, cause]}
        for at in cells["series"].unique().tolist()
    }


def _candidates(results: Results) -> tuple[list[list[Any]], list[str]]:
    """A short row for each candidate, and the bundles of their records and responses."""
    chosen = pd.concat([results.verdicts, results.unjudged]).head(MOST_LISTED)
    series_of, paths = results.cells["series"].tolist(), _response_paths(results)
    rows, bundles, waiting = [], [], []
    for cell, record in results.records(chosen):
        brief = [record.get(name) for name in ("task", "category", "sample", "status", "speedup")]
        rows.append(
            [series_of[cell], *brief, record.get("roofline_share"), record["message"][:120]]
        )
        path = paths.get(record["candidate_hash"])
        waiting.append([record, read_text(path) if path else None])
        if len(waiting) == _BUNDLE or len(rows) == len(chosen):
            packed = gzip.compress(json.dumps(waiting).encode(), compresslevel=5, mtime=0)
            bundles.append(base64.b64encode(packed).decode())
            waiting = []
    return rows, bundles


def _response_paths(results: Results) -> dict[str, Path]:
    """The path of each response by its hash. A published run may have had them removed."""
    responses, paths = [], {}
    for run in results.runs:
        with suppress(UserError):
            responses += find_responses(run.responses_folder)
    for response in responses:
        with suppress(UserError):
            paths[text_hash(read_text(response.path))] = response.path
    return paths
