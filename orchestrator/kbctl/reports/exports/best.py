"""Each task's fastest passing answer, as a module that needs nothing of kbctl's, with a test."""

import json
import keyword
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from kbctl.common import terminal
from kbctl.reports.answers import AnswerFiles
from kbctl.reports.results import Results
from kbctl.reports.series import varying
from kbharness.formats.key import LATER_FIELDS
from kbharness.formats.record import Status
from kbharness.formats.response import ENTRY
from kbharness.formats.response.sources import Sources
from kbharness.formats.response.statements import (
    defined_by,
    needed_by,
    providers,
    statements_of,
)
from kbharness.languages import LANGUAGES
from kbharness.platforms import PLATFORMS

# An answer that won under one value of these says nothing about another.
_KEPT_APART = ("platform", "size", *LATER_FIELDS)
_FIGURES = (
    *("task", "model", "language", "sample", "turn", *_KEPT_APART, "protocol", "device"),
    *("emulated", "candidate_ms", "baseline_ms", "speedup", "speedup_low", "speedup_high"),
    *("roofline_share", "below_roofline", "max_abs_error", "allclose_tolerance", "versions"),
)
_TAKEN = {
    *sys.stdlib_module_names,
    *keyword.kwlist,
    "torch",
    "triton",
    "numpy",
    "reference",
    "sources",
}
# The judge offers the task as a module, which the code for another suite's solution imports.
_TASK_IMPORT = re.compile(r"(?m)^import task as\b")
_LEAST_TOLERANCE = 1e-4


def best(results: Results) -> dict[Path, bytes]:
    """<task>.py, test_<task>.py, reference/<task>.py and figures.json, for each platform.

    The files of an answer that has several go in sources/<task>/, and <task>.py loads them.
    """
    found: dict[Path, str] = {}
    figures: dict[Path, dict[str, Any]] = {}
    stored, apart = AnswerFiles(results.runs), varying(results.series, _KEPT_APART)
    for record in _winners(results):
        task, code = stored.task(record), stored.code(record)
        sources = Sources.of(code or "")
        if task is None or not (module := standalone(sources.main, task)):
            reason = "it is not one Python module" if task and code else "the run lacks its files"
            terminal.note(f"Leaving out the best answer to {record['task']}, as {reason}.")
            continue
        folder = Path(*(_identifier(f"{name}_{record[name]}") for name in apart))
        name, listed = _identifier(record["task"]), figures.setdefault(folder, {})
        while name in listed:
            name += "_"
        listed[name] = {field: record.get(field) for field in _FIGURES}
        module = _TASK_IMPORT.sub(f"from reference import {name} as", module)
        if sources.others:
            for path, text in (sources.files | {sources.main_path: module}).items():
                found[folder / "sources" / name / path] = text
            module = _rendered("loader", name=name, main=repr(sources.main_path))
        found[folder / f"{name}.py"] = _heading(record) + module
        found[folder / "reference" / f"{name}.py"] = task
        found[folder / f"test_{name}.py"] = _test(name, record)
    found |= {to / "figures.json": json.dumps(listed, indent=1) for to, listed in figures.items()}
    return {path: text.encode() for path, text in found.items()}


def standalone(code: str, task: str) -> str | None:
    """The answer, after whatever it uses of the task, in whose namespace it was judged.

    None if the code does not itself define the model, as with an AscendC project.
    """
    own, given = statements_of(code), statements_of(task) or []
    if not own or ENTRY not in defined_by(own):
        return None
    imported = defined_by(one for one in own if one.is_import)
    borrowed = [given[at] for at in sorted(providers(given, needed_by(own) - imported))]
    # Python wants these before every other statement.
    futures = [one for one in own if one.is_import and "from __future__" in one.text]
    parts = (futures, borrowed, [one for one in own if one not in futures])
    texts = ("\n".join(one.text for one in part).strip("\n") for part in parts if part)
    return "\n\n".join(texts) + "\n"


def _winners(results: Results) -> Iterator[dict[str, Any]]:
    """A time below the device's physical limit is not believed, so such a pass comes last."""
    passes = results.verdicts[results.verdicts["status"] == Status.PASSED]
    cells = results.cells.loc[passes["cell"]]
    forms = [repr([getattr(one, name) for name in _KEPT_APART]) for one in results.series]
    ranked = passes.assign(
        task=cells["task"].to_numpy(),
        form=[forms[at] for at in cells["series"]],
        is_doubted=passes["below_roofline"] == 1,
    ).sort_values(["is_doubted", "speedup", "sample"], ascending=[True, False, True])
    records = (record for _, record in results.records(ranked.drop_duplicates(["task", "form"])))
    yield from sorted(records, key=lambda record: record["task"])


def _identifier(name: str) -> str:
    plain = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    is_free = plain.isidentifier() and plain not in _TAKEN and not plain.startswith("test")
    return plain if is_free else f"task_{plain}"


def _heading(record: dict[str, Any]) -> str:
    lines = [f"The best answer to {record['task']}: {record['model']}, sample {record['sample']}."]
    if record["speedup"]:
        lines.append(
            f"It takes {record['candidate_ms']:.4g} ms on {record['device']}, where PyTorch takes "
            f"{record['baseline_ms']:.4g} ms: a speedup of {record['speedup']:.3g}x."
        )
    lines.append("A language model wrote this code, and importing it runs it outside any sandbox.")
    return "".join(f"# {' '.join(terminal.printable(line).split())}\n" for line in lines) + "\n"


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    return environment.from_string((files(__package__) / f"{name}.py.jinja").read_text("utf-8"))


def _rendered(template: str, **values: object) -> str:
    return _template(template).render(entry=ENTRY, **values)


def _test(name: str, record: dict[str, Any]) -> str:
    # The test draws other inputs than the judge did, so it allows more than the judge measured.
    tolerance = max(4 * (record.get("allclose_tolerance") or 0), _LEAST_TOLERANCE)
    return _rendered(
        "test",
        name=name,
        is_host=PLATFORMS[record["platform"]].is_host,
        variables=LANGUAGES[record["language"]].emulator_variables if record["emulated"] else (),
        dtype={"fp16": "float16", "bf16": "bfloat16"}.get(record["precision"]),
        tolerance=f"{tolerance:.1g}",
    )
