"""How far speedups on `cpu` move when other programs take the cores. Start it on a quiet machine.

python benchmarks/busy_machine.py [--repeats 3]
"""

import argparse
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kbctl import Evaluator

CORPUS = Path(__file__).parents[1] / "tests" / "corpus"
# Answers with their tasks, from under a millisecond a call to over a hundred.
CASES = {
    "relu_loop": "relu",
    "row_sum_lanes": "row_sum",
    "row_max_dispatch": "row_max",
    "mse_returns_number": "mse_loss",
    "matmul_ikj": "matmul",
    "elu_branching": "elu",
}
LOOPS_PER_CORE, WITHIN = 3, 0.25


@contextmanager
def busy_cores() -> Iterator[None]:
    """The loops are pinned, or the scheduler would move them off the core that is timing."""
    code = "import os, sys\nos.sched_setaffinity(0, {int(sys.argv[1])})\nwhile True: pass"
    cores = sorted(os.sched_getaffinity(0)) * LOOPS_PER_CORE
    loops = [subprocess.Popen([sys.executable, "-c", code, str(core)]) for core in cores]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def speedups(evaluator: Evaluator, case: str, repeats: int) -> list[float]:
    task = CORPUS / "tasks" / f"{CASES[case]}.py"
    code = (CORPUS / "cases" / "cpp" / f"{case}.py").read_text()
    found = []
    for number in range(repeats):
        record = evaluator.evaluate(task, code, "cpp", model=f"{case} {number}")
        assert record.timing, record.message
        found.append(record.timing.speedup)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    with Evaluator("cpu", languages=["cpp"]) as evaluator:
        quiet = {case: statistics.median(speedups(evaluator, case, repeats)) for case in CASES}
        with busy_cores():
            busy = {case: speedups(evaluator, case, repeats) for case in CASES}
    for case in CASES:
        print(f"{case:20} quiet {quiet[case]:.3f}  busy", *(f"{one:.3f}" for one in busy[case]))
    errors = [abs(one / quiet[case] - 1) for case in CASES for one in busy[case]]
    close = sum(error <= WITHIN for error in errors)
    print(f"{close} of {len(errors)} are within {WITHIN:.0%}; the worst is {max(errors):.0%} off")


if __name__ == "__main__":
    main()
