"""Small tasks, answers and sweeps."""

import json
import subprocess
from contextlib import contextmanager

from support import answer, command, task

TASK = task("return torch.relu(x)", inputs="torch.rand(8, 33)")
RIGHT = answer("return x.clamp(min=0)")
WRONG = answer("return x + 1")
CRASHES = answer("import os; os.abort()")
BROKEN = "class ModelNew(nn.Module):\n    def forward(self, x) return x\n"
NO_CODE = "I would rather not."


def sweep_arguments(folder, answers, language="triton"):
    """Lays out one task and these answers to it, for `kbctl sweep`."""
    (folder / "tasks").mkdir(exist_ok=True)
    (folder / "tasks" / "tiny.py").write_text(TASK)
    (samples := folder / "responses" / "model" / language / "tiny").mkdir(
        parents=True, exist_ok=True
    )
    for number, text in enumerate(answers):
        (samples / f"{number}.txt").write_text(text)
    places = ["--responses", folder / "responses", "--task-dir", folder / "tasks"]
    return ["sweep", *places, "--out", folder / "run"]


@contextmanager
def started(*arguments):
    """kbctl in the background. It is killed at the end, if it is still running."""
    with subprocess.Popen(command(*arguments)) as process:
        try:
            yield process
        finally:
            process.kill()


def records(run):
    path = run / "records.jsonl"
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]
