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
_CUDA = """
from torch.utils.cpp_extension import load_inline
load_inline("relu", "", cuda_sources="__global__ void relu() {}")
"""
# Things that models write, each with its verdict from a C++ evaluator on the task relu.
AWKWARD = {
    "I would write a __global__ kernel.": "no_code",
    answer("return -x  # No __global__ here."): "wrong_output",
    answer("return x", before=_CUDA): "build_failed",
    f"\ud800\n```python\n{answer('return -x')}```": "wrong_output",
    answer(r"raise ValueError('\ud800')"): "runtime_error",
    answer("return x\0"): "build_failed",
    answer("import os; os.kill(os.getpid(), 9)"): "runtime_error",
    "x" * (2**20 + 1): "no_code",
}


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
