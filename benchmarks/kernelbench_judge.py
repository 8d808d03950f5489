"""Times KernelBench's own judge on a folder of CUDA answers, to set beside a sweep of that folder.

    PYTHONPATH=CHECKOUT/src python benchmarks/kernelbench_judge.py ANSWERS CHECKOUT/KernelBench

It takes the steps of KernelBench's eval_from_generations.py with `build_cache=True` and that
script's defaults: builds on every core, and then a new process for each answer, with 5 draws, 100
timed calls and a limit of 180 s. Three things are in KernelBench's favour. All levels are built
together, an answer that fails to build is not built again, and its model clients are not imported.
"""

import argparse
import importlib
import multiprocessing
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import torch

LIMIT_SECONDS = 180


def judge_module() -> Any:
    sys.modules.update(dict.fromkeys(("dotenv", "litellm", "openai"), Mock()))
    importlib.import_module("kernelbench.utils").set_gpu_arch(["Hopper"])
    return importlib.import_module("kernelbench.eval")


def build(answer: Path, folder: Path) -> bool:
    return bool(judge_module().build_compile_cache(answer.read_text(), build_dir=str(folder))[0])


def evaluate(answer: Path, folder: Path, tasks: Path) -> str:
    name = f"{answer.parent.name}/{answer.name}"
    level, number = (re.findall(rf"{word}_?(\d+)", name)[-1] for word in ("level", "problem"))
    result = judge_module().eval_kernel_against_ref(
        next(tasks.glob(f"level{level}/{number}_*.py")).read_text(),
        answer.read_text(),
        measure_performance=True,
        num_correct_trials=5,
        num_perf_trials=100,
        build_dir=str(folder),
        device=torch.device("cuda:0"),
    )
    return "passed" if result and result.correctness else "failed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("answers", type=Path)
    parser.add_argument("tasks", type=Path)
    options, start = parser.parse_args(), time.monotonic()
    answers = sorted(options.answers.rglob("*_kernel.py"))
    processes = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as work:
        places = [(answer, Path(work, str(number))) for number, answer in enumerate(answers)]
        with processes.Pool() as pool:
            built = pool.starmap(build, places, chunksize=1)
        print(f"{time.monotonic() - start:6.1f} s  built {sum(built)} of {len(built)}", flush=True)
        for (answer, folder), is_built in zip(places, built, strict=True):
            outcome = "build_failed"
            if is_built:
                with processes.Pool(1) as pool:
                    running = pool.apply_async(evaluate, (answer, folder, options.tasks))
                    try:
                        outcome = running.get(LIMIT_SECONDS)
                    except Exception as error:
                        outcome = repr(error)[:100]
            name = answer.relative_to(options.answers)
            print(f"{time.monotonic() - start:6.1f} s  {outcome}  {name}", flush=True)


if __name__ == "__main__":
    main()
