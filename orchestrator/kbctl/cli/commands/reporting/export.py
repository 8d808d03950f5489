import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kbctl.common import terminal
from kbharness.common.files import write_atomically
from kbharness.errors import UserError


class Project(StrEnum):
    """The benchmarks whose result files we can write."""

    MULTIKERNELBENCH = "multikernelbench"
    KERNELBENCH = "kernelbench"


def command(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    project: Annotated[Project, typer.Option("--format", help="Whose result files to write.")],
    out: Annotated[Path, typer.Option(help="The folder to write them under.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace result files that say otherwise.")
    ] = False,
) -> None:
    """Write a run's verdicts for MultiKernelBench's or KernelBench's analysis scripts.

    Example: kbctl export results/demo --format multikernelbench --out output
    """
    from kbctl.reports import exports, results

    merged = results.load([run])
    shape = exports.kernelbench if project is Project.KERNELBENCH else exports.multikernelbench
    files = {
        out / path: json.dumps(data, indent=2).encode() for path, data in shape(merged).items()
    }
    if not files:
        raise UserError(f"{run} has no verdicts to export.")
    for path, content in files.items():
        if not overwrite and path.exists() and path.read_bytes() != content:
            raise UserError(f"{path} holds other results. Choose another --out, or --overwrite.")
    for path, content in files.items():
        write_atomically(path, content)
        print(terminal.printable(str(path)))
    if unjudged := merged.cells["unjudged"].sum():
        terminal.note(
            f"{unjudged} unjudged answers are left out, which scripts may read as failures."
        )
    if not all(series.timed for series in merged.series):
        terminal.note(
            "Emulated and build-only verdicts have no time, so speed figures do not apply."
        )
