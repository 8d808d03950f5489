"""Verdicts a second on work of the size that a training run sends, on a warm evaluator.

    python benchmarks/small_tasks.py [--platform cuda] [--tasks 25] [--samples 8] [--lanes N]

Each task is an elementwise formula on up to four million values. Each sample is a right Triton
kernel with a block size and a number of warps of its own, so no two are the same code.
"""

import argparse
import itertools
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from kbctl import Answer, Evaluator

# Each as torch and as Triton write it.
FORMULAS = [
    ("torch.relu(x)", "tl.maximum(x, 0.0)"),
    ("torch.sigmoid(x)", "tl.sigmoid(x)"),
    ("x * torch.sigmoid(x)", "x * tl.sigmoid(x)"),
    ("x / (1 + x.abs())", "x / (1 + tl.abs(x))"),
    ("torch.sqrt(x * x + 1)", "tl.sqrt(x * x + 1)"),
]
TASK = """import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return {scale} * ({formula})

def get_inputs():
    return [torch.randn({rows}, {columns})]

def get_init_inputs():
    return []
"""
ANSWER = """import torch
import triton
import triton.language as tl

@triton.jit
def kernel(source, target, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + offsets, mask=offsets < count)
    tl.store(target + offsets, {scale} * ({formula}), mask=offsets < count)

class ModelNew(torch.nn.Module):
    def forward(self, x):
        y = torch.empty_like(x)
        kernel[(triton.cdiv(x.numel(), {block}),)](x, y, x.numel(), {block}, num_warps={warps})
        return y
"""


def write_task(folder: Path, number: int, samples: int) -> list[Answer]:
    dice, (in_torch, in_triton) = random.Random(number), FORMULAS[number % len(FORMULAS)]
    # A scale that no earlier run has had keeps the answers out of the cache.
    name, scale = f"small_{number}", random.uniform(1, 2)
    rows, columns = 2 ** dice.randint(4, 10), dice.randint(1024, 4096)
    source = TASK.format(scale=scale, formula=in_torch, rows=rows, columns=columns)
    (folder / f"{name}.py").write_text(source)
    shapes = itertools.product((4, 8, 2, 1), (256, 512, 1024, 2048))
    return [
        Answer(name, ANSWER.format(scale=scale, formula=in_triton, block=block, warps=warps))
        for warps, block in itertools.islice(shapes, samples)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", default="cuda")
    parser.add_argument("--tasks", type=int, default=25)
    parser.add_argument("--samples", type=int, default=8)
    parser.add_argument("--lanes", type=int)
    parser.add_argument("--records", type=Path, help="a file to keep the records in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        warm_up, *tasks = (
            write_task(Path(folder), number, options.samples) for number in range(options.tasks + 1)
        )
        with Evaluator(
            platform=options.platform, languages=["triton"], task_dir=folder, lanes=options.lanes
        ) as evaluator:
            list(evaluator.as_completed(warm_up))
            start = time.monotonic()
            futures = evaluator.submit_many(itertools.chain(*tasks))
            records = [future.result() for future in futures]
            seconds = time.monotonic() - start
    statuses = Counter(str(record.status) for record in records)
    print(f"{len(records) / seconds:.2f} verdicts a second, {seconds:.1f} s, {dict(statuses)}")
    if options.records:
        options.records.write_text("".join(f"{record.to_json()}\n" for record in records))


if __name__ == "__main__":
    main()
