import json
import sys
from dataclasses import asdict
from typing import Annotated

import typer

from kbctl.cli import options
from kbctl.common import terminal
from kbctl.diagnostics import audit
from kbctl.planning import catalog
from kbharness.errors import unknown
from kbharness.formats.key import Form
from kbharness.formats.record import Record, Status
from kbharness.platforms import PLATFORMS
from kbharness.problems.readers import TaskFile

app = typer.Typer(help="List, show and audit tasks.", no_args_is_help=True, rich_markup_mode=None)

Patterns = Annotated[
    list[str] | None, typer.Argument(metavar="[NAME|CATEGORY|GLOB]...", help="As --tasks.")
]
ShownSize = Annotated[options.SizeName, typer.Option(help="Size of built-in tasks.")]


@app.command("list")
def list_tasks(
    patterns: Patterns = None,
    tasks: options.Tasks = None,
    task_dir: options.TaskDir = None,
    size: ShownSize = options.SizeName.FULL,
    as_json: options.Json = False,
) -> None:
    """List tasks with the operations and bytes of one call.

    Example: kbctl tasks list matmul 'conv*'
    """
    chosen = [(task, catalog.facts(task, size)) for task in _selected(patterns, tasks, task_dir)]
    if as_json:
        rows = [
            {"name": task.name, "category": task.category} | (asdict(facts) if facts else {})
            for task, facts in chosen
        ]
        print(json.dumps(rows, indent=1))
        return
    table = [[task.name, task.category, *_figures(facts)] for task, facts in chosen]
    print(terminal.aligned([["task", "category", "operations", "moved", ""], *table], left=2))


@app.command()
def show(
    task: Annotated[str, typer.Argument(help="A task's name, or a task file.")],
    task_dir: options.TaskDir = None,
    size: ShownSize = options.SizeName.FULL,
) -> None:
    """Print a task's source, as a model sees it.

    Example: kbctl tasks show relu --size small
    """
    found = catalog.find(task, task_dir)
    source, facts = found.source(size), catalog.facts(found, size)
    figures = f", {size}: {', '.join(filter(None, _figures(facts)))}" if facts else ""
    print(terminal.printable(f"# {found.category}/{found.name}{figures}\n{source}"), end="")


@app.command("audit")
def audit_tasks(
    patterns: Patterns = None,
    tasks: options.Tasks = None,
    task_dir: options.TaskDir = None,
    platform: str = "cpu",
    size: options.Size = None,
    precision: options.Precision = None,
    shapes: options.Shapes = None,
    backward: options.Backward = None,
    answers: Annotated[str, typer.Option(metavar="A,…")] = ",".join(audit.ANSWERS),
    no_sandbox: options.NoSandbox = False,
    allow_read: options.AllowRead = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each record as a line of JSON.")
    ] = False,
) -> None:
    """Check that each task passes its own reference and fails trivial answers.

    Exits 1 if one does not, unless it is marked degenerate.

    Example: kbctl tasks audit --task-dir KernelBench level1
    """
    chosen = {task.name: task for task in _selected(patterns, tasks, task_dir)}
    names = options.split(answers)
    # With no answer, every task would seem sound.
    for name in names or [answers]:
        if name not in audit.ANSWERS:
            raise unknown("answer", name, audit.ANSWERS)
    form = Form(**options.form_flags(precision, shapes, backward))
    records = audit.audit(
        chosen.values(), names, PLATFORMS[platform], size, not no_sandbox, allow_read or (), form
    )
    flawed, degenerate, findings = set[str](), set[str](), []
    with terminal.Progress(len(chosen) * len(names)) as progress:
        for record in records:
            progress.add(record.status)
            if as_json:
                print(record.to_json(), flush=True)
            if finding := _finding(record):
                facts = catalog.facts(chosen[record.key.task], record.key.size)
                is_known = facts and facts.degenerate and record.status is Status.PASSED
                is_known = is_known or record.findings.left_out
                (degenerate if is_known else flawed).add(record.key.task)
                findings.append(
                    f"{record.key.task}: {finding}{' (degenerate)' if is_known else ''}"
                )
    sound = len(chosen) - len(flawed | degenerate)
    summary = (
        f"{sound} of {len(chosen)} tasks are sound, {len(degenerate - flawed)} marked degenerate"
    )
    text = "\n".join([*sorted(findings), f"{summary}, {len(flawed)} flawed."])
    print(terminal.printable(text), file=sys.stderr if as_json else sys.stdout)
    raise typer.Exit(1 if flawed else 0)


def _finding(record: Record) -> str | None:
    passed = record.status is Status.PASSED
    if record.status is Status.UNJUDGED or (record.key.model == audit.REFERENCE and not passed):
        return f"the answer `{record.key.model}` is {record.status}. {record.message}"
    trivial = passed and record.key.model != audit.REFERENCE
    return f"the answer `{record.key.model}` passes" if trivial else None


def _selected(
    patterns: list[str] | None, tasks: str | None, task_dir: options.TaskDir
) -> list[TaskFile]:
    wanted = options.split(",".join([*(patterns or []), tasks or ""]))
    return list(catalog.select(catalog.available(task_dir), wanted).values())


def _figures(facts: catalog.Facts | None) -> list[str]:
    if facts is None:
        return ["-", "-", ""]
    return [
        _scaled(facts.flops, "FLOP"),
        _scaled(facts.bytes, "B"),
        "degenerate" * facts.degenerate,
    ]


def _scaled(value: float, unit: str) -> str:
    for prefix in ("", "k", "M", "G"):
        if value < 999.5:
            return f"{value:.3g} {prefix}{unit}"
        value /= 1000
    return f"{value:.3g} T{unit}"
