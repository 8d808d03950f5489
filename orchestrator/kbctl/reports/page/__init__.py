"""The HTML report: one file that needs nothing else."""

import base64
import hashlib
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import jinja2

from kbctl.common.terminal import printable
from kbctl.reports import metrics, tables
from kbctl.reports.metrics import Scoring
from kbctl.reports.page import data
from kbctl.reports.results import Results
from kbctl.reports.series import entrant_labels, target_labels
from kbharness.common.files import write_atomically

# They are joined into one script, in this order.
_SCRIPTS = ("common.js", "charts.js", "list.js", "answer.js", "address.js")


def write_report(results: Results, path: Path) -> None:
    """Writes the page, with scores at k = 1 and at the most samples that every series has."""
    ks = sorted({1, int(results.cells["asked"].min())})
    scoring = Scoring(ks=ks, by=[*results.by_turn, *results.by_level])
    write_atomically(path, render(results, scoring).encode())


def render(results: Results, scoring: Scoring) -> str:
    k = scoring.ks[0]
    scores = metrics.scores(results, scoring, intervals=True)
    lead = f"{'compilation' if all(one.build_only for one in results.series) else 'pass'}@{k}"
    if not scoring.by:
        scores = scores.sort_values(lead, ascending=False, kind="stable")
    table = tables.lay_out(scores, results, scoring, intervals=True)
    plain = replace(scoring, ks=[k], by=[name for name in scoring.by if name == "turn"])
    answers = data.answers(results, scoring)
    listed, bundles, tasks = data.candidates(results, answers)
    shown = {
        "entrants": entrant_labels(results.series),
        "targets": target_labels(results.series),
        "heat": data.heat(results, plain, lead),
        "alphas": data.CURVE_ALPHAS,
        "curves": data.curves(results, plain),
        "outcomes": data.outcomes(results, answers, plain),
        "candidates": listed,
        "bundleSize": data.BUNDLE_SIZE,
    }
    folder = files(__package__)
    script = "\n".join((folder / name).read_text("utf-8") for name in _SCRIPTS)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string((folder / "report.html").read_text("utf-8")).render(
        title=", ".join(run.folder.resolve().name for run in results.runs),
        table=table,
        lead=tables.title(lead),
        k=k,
        absent=tables.ABSENT,
        data=shown,
        bundles=bundles,
        tasks=tasks,
        unlisted=len(answers) - len(listed),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=(folder / "report.css").read_text("utf-8"),
    )
    return printable(page)
