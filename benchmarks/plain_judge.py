"""The baseline of throughput.py: one answer, judged the usual way, in a process of its own.

    python benchmarks/plain_judge.py build|judge TASK CODE DEVICE

Stock `load_inline`, inputs made on the host, 5 draws under allclose, then the mean of 100 calls of
each model after 3. There is no sandbox: run it only on answers that you trust.
"""

import runpy
import sys
import time
from typing import Any

import torch

TOLERANCE = 1e-2


def moved(values: list[Any], device: str) -> list[Any]:
    return [value.to(device) if isinstance(value, torch.Tensor) else value for value in values]


def mean_seconds(model: torch.nn.Module, inputs: list[Any], device: str) -> float:
    times = []
    for _ in range(103):
        start = time.perf_counter()
        model(*inputs)
        torch.get_device_module(device).synchronize()
        times.append(time.perf_counter() - start)
    return sum(times[3:]) / 100


def main(stage: str, task_path: str, code_path: str, device: str) -> None:
    task = runpy.run_path(task_path)
    answer = runpy.run_path(code_path, task, run_name="answer")
    if stage == "build":
        return
    models = []
    for model_class in (task["Model"], answer["ModelNew"]):
        torch.manual_seed(0)
        models.append(model_class(*task["get_init_inputs"]()).to(device))
    agreements = 0
    for _ in range(5):
        inputs = moved(task["get_inputs"](), device)
        expected, actual = (model(*inputs) for model in models)
        if actual.shape != expected.shape:
            sys.exit("wrong shape")
        agreements += torch.allclose(actual, expected, atol=TOLERANCE, rtol=TOLERANCE)
    if agreements < 5:
        sys.exit("wrong values")
    baseline, candidate = (mean_seconds(model, inputs, device) for model in models)
    print(baseline / candidate)


if __name__ == "__main__":
    with torch.no_grad():
        main(*sys.argv[1:])
