"""The project as a whole: its layers, its wheel, its docs and its released formats."""

import json
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import ROOT, kbctl

from kbctl.planning import catalog
from kbctl.runs.store import Run
from kbharness.formats.record import Record
from kbharness.problems.cost import cost_of
from kbharness.problems.readers import builtin_tasks

PACKAGED = {
    "orchestrator/kbctl": "kbctl",
    "harness/kbharness": "kbharness",
    "tasks": "kbharness/tasks",
    "images": "kbctl/images/definitions",
    "k8s": "kbctl/k8s",
}


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    )


def test_the_orchestrator_never_imports_torch():
    code = (
        "import importlib, pkgutil, sys, kbctl\n"
        "for found in pkgutil.walk_packages(kbctl.__path__, 'kbctl.'):\n"
        "    if not found.name.endswith('__main__'): importlib.import_module(found.name)\n"
        "print('torch' in sys.modules)"
    )

    assert python(code).stdout == "False\n"


def test_the_command_line_starts_without_any_heavy_library():
    heavy = {"torch", "numpy", "pandas", "openai", "docker", "kubernetes", "fastapi", "jax"}

    assert not heavy & set(python("import sys, kbctl.cli.main; print(*sys.modules)").stdout.split())


def test_the_harness_never_imports_the_orchestrator():
    sources = (ROOT / "harness").rglob("*.py")

    assert not [
        path for path in sources if re.search(r"(?m)^\s*(from|import) kbctl", path.read_text())
    ]


def test_the_wheel_carries_every_file(tmp_path):
    junk = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for folder in PACKAGED:
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=junk)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    expected = {
        f"{package}/{path.relative_to(tmp_path / folder)}"
        for folder, package in PACKAGED.items()
        for path in (tmp_path / folder).rglob("*")
        if path.is_file()
    }

    python("from setuptools import build_meta; build_meta.build_wheel('dist')", cwd=tmp_path)

    with zipfile.ZipFile(next((tmp_path / "dist").iterdir())) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_the_facts_of_every_task_are_current():
    for task in builtin_tasks().values():
        facts, cost = catalog.facts(task, "small"), cost_of(task.source("small"))
        assert facts.bytes == cost.bytes, task.name
        # How torch splits a function into operators changes a little between versions.
        assert facts.flops == pytest.approx(cost.flops, rel=0.2), task.name


def test_a_run_of_format_1_opens_whole():
    folder = ROOT / "tests" / "data" / "run-v1"
    stored = [json.loads(line) for line in (folder / "records.jsonl").read_text().splitlines()]

    opened = [Record.from_dict(row).to_dict() for row in Run(folder).rows()]
    scores = json.loads(kbctl("report", folder, "--format", "json").stdout)

    for row, record in zip(stored, opened, strict=True):
        del row["feedback"], row["schema"]
        assert row.items() <= record.items()
    assert {row["model"]: (row["compilation@1"], row["pass@1"]) for row in scores} == {
        "careful": (1, 1),
        "hasty": (0.75, 0.25),
    }
