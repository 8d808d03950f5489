import itertools
import json
from collections import Counter

import pytest
from typer.testing import CliRunner

from kbctl.cli.main import app
from kbctl.runs.manifest import Manifest
from kbctl.runs.store import Run
from kbharness.formats.job import Settings
from kbharness.formats.key import LATER_FIELDS, Key
from kbharness.formats.record import Findings, Record, Status, Timing, text_hash

GROUP = {"model": "m", "platform": "cuda", "language": "cuda", "size": "full", "turn": 1}
GROUP |= dict.fromkeys(("prompt", "temperature", "top_p")) | LATER_FIELDS


def _record(run, key, category, settings, text, outcome):
    """An outcome is a status, a speedup (a pass), or a dict of `status`, `speedup` and findings."""
    if not isinstance(outcome, dict):
        outcome = {"status" if isinstance(outcome, str) else "speedup": outcome}
    found = {"device": "H100", **outcome}
    status, speedup = Status(found.pop("status", "passed")), found.pop("speedup", None)
    text, message = found.pop("response", text), found.pop("message", "")
    if status is Status.PASSED:
        found.setdefault("allclose_tolerance", 0.0)
    timing = speedup and Timing(
        candidate_ms=1 / speedup,
        baseline_ms=1.0,
        speedup=speedup,
        speedup_low=found.pop("speedup_low", speedup),
        speedup_high=speedup,
        timed_calls=10,
    )
    if "response" in outcome:
        run.task_path(key.task, key.size).parent.mkdir(parents=True, exist_ok=True)
        run.task_path(key.task, key.size).write_text(f"# The task {key.task}")
        path = run.responses_folder / "model" / key.language / key.task / f"{key.sample}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return Record(
        key=key,
        category=category,
        protocol=settings.protocol,
        status=status,
        message=message,
        task_hash=text_hash(f"# The task {key.task}"),
        candidate_hash=text_hash(text),
        timing=timing,
        findings=Findings(**found),
    )


@pytest.fixture
def make_run(tmp_path):
    """Each group is {"category/task": outcomes}, or (fields, that). "planned" has no record."""
    numbers = itertools.count()

    def make(*parts, answers="same", degenerate=(), version="", **settings):
        run, settings = Run(tmp_path / f"run{next(numbers)}"), Settings(**settings)
        tasks, groups, lines = {}, [], []
        for part in parts:
            fields, outcomes = part if isinstance(part, tuple) else ({}, part)
            group, present = GROUP | fields, Counter()
            for path, samples in outcomes.items():
                category, _, name = path.rpartition("/")
                tasks[name] = {
                    "category": category or "math",
                    "hashes": {"full": name + version},
                    "degenerate": ["full"] * (name in degenerate),
                }
                present[name] = len(samples)
                for sample, outcome in enumerate(samples):
                    key = Key(task=name, sample=sample, **group)
                    if outcome != "planned":
                        text = f"{answers} {key}"
                        record = _record(run, key, category or "math", settings, text, outcome)
                        lines.append(record.to_json() + "\n")
            groups.append(group | {"samples": max(present.values()), "answers": dict(+present)})
        run.save(Manifest(settings, tasks, groups, answers + repr(groups), "2026-01-01"))
        run.records_path.write_text("".join(lines))
        return run.folder

    return make


@pytest.fixture
def cli():
    def invoke(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke


@pytest.fixture
def rows(cli):
    return lambda *arguments: json.loads(cli("report", *arguments, "--format", "json"))
