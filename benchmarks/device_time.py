"""Compares kbctl's times on an NVIDIA GPU with those of torch's profiler, in another process.

python benchmarks/device_time.py
"""

import ctypes
import runpy
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from kbctl import Answer, Evaluator

# Elements, and rounds of arithmetic on each: from about 2 microseconds to 100 milliseconds.
SHAPES = [(2**14, 1), (2**20, 1), (2**23, 1), (2**26, 1), (2**24, 2000), (2**24, 170_000)]
WITHIN_SHARE, WITHIN_MICROSECONDS = 0.05, 0.5

TASK = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x)

def get_inputs():
    return [torch.rand(ELEMENTS)]

def get_init_inputs():
    return []
"""
KERNEL = """
__global__ void relu(const float* x, float* y, int rounds, float one, float zero) {
    int at = blockIdx.x * 256 + threadIdx.x;
    float value = x[at];
    for (int round = 0; round < rounds; ++round) value = value * one + zero;
    y[at] = fmaxf(value, 0);
}
extern "C" void launch(const float* x, float* y, int n, int rounds) {
    relu<<<n / 256, 256>>>(x, y, rounds, 1, 0);
}
"""
ANSWERS = {
    "cuda": f'''
import torch
from torch.utils.cpp_extension import load_inline

SOURCE = """{KERNEL}
torch::Tensor run(torch::Tensor x, int rounds) {{
    auto y = torch::empty_like(x);
    launch(x.data_ptr<float>(), y.data_ptr<float>(), x.numel(), rounds);
    return y;
}}"""
module = load_inline("relu", "torch::Tensor run(torch::Tensor, int);", SOURCE, functions=["run"])

class ModelNew(torch.nn.Module):
    def forward(self, x):
        return module.run(x, ROUNDS)
''',
    "triton": """
import torch, triton, triton.language as tl

@triton.jit
def relu(x, y, rounds, one, zero):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    value = tl.load(x + at)
    for _ in range(rounds):
        value = value * one + zero
    tl.store(y + at, tl.maximum(value, 0))

def run(x, rounds):
    y = torch.empty_like(x)
    relu[(x.numel() // 1024,)](x, y, rounds, 1.0, 0.0)
    return y

class ModelNew(torch.nn.Module):
    def forward(self, x):
        return run(x, ROUNDS)
""",
}

Launcher = Callable[[torch.Tensor, int], object]


def launchers(folder: Path) -> dict[str, Launcher]:
    """The same kernels, built without kbctl."""
    (folder / "relu.cu").write_text(KERNEL)
    (folder / "relu.py").write_text(ANSWERS["triton"])
    command = ["nvcc", "-arch=native", "-shared", "-Xcompiler=-fPIC", "relu.cu", "-o", "relu.so"]
    subprocess.run(command, cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "relu.so"))

    def cuda(x: torch.Tensor, rounds: int) -> None:
        pointers = [ctypes.c_void_p(part.data_ptr()) for part in (x, torch.empty_like(x))]
        library.launch(*pointers, x.numel(), rounds)

    return {"cuda": cuda, "triton": runpy.run_path(str(folder / "relu.py"))["run"]}


def profiled_microseconds(call: Callable[[], object], calls: int) -> float:
    """The median time of the kernel, with a cold L2 cache."""
    eviction = torch.zeros(torch.cuda.get_device_properties(0).L2_cache_size // 2, device="cuda")
    call()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(calls):
            eviction.sum()
            torch.cuda.synchronize()
            call()
            torch.cuda.synchronize()
    events = (event for event in profile.events() or () if event.name.startswith("relu"))
    return float(statistics.median(event.device_time for event in events))


def main() -> None:
    cases = [(language, *shape) for language in ANSWERS for shape in SHAPES]
    with tempfile.TemporaryDirectory() as name:
        answers = []
        for language, elements, rounds in cases:
            task = Path(name, f"relu_{elements}.py")
            task.write_text(TASK.replace("ELEMENTS", str(elements)))
            code = ANSWERS[language].replace("ROUNDS", str(rounds))
            answers.append(Answer(task=task, response=code, language=language))
        with Evaluator("cuda", languages=list(ANSWERS)) as evaluator:
            records = [future.result() for future in evaluator.submit_many(answers)]
        runs, close = launchers(Path(name)), 0
        print("language  elements  profiler µs  kbctl µs  whole call µs  speedup  calls  timer")
        for (language, elements, rounds), record in zip(cases, records, strict=True):
            timing = record.timing
            assert timing, record.message
            call = partial(runs[language], torch.rand(elements, device="cuda"), rounds)
            theirs = profiled_microseconds(call, 3 if timing.candidate_ms > 10 else 30)
            ours = 1000 * timing.candidate_ms
            close += abs(ours - theirs) <= max(WITHIN_SHARE * theirs, WITHIN_MICROSECONDS)
            print(
                f"{language:8} {elements:9} {theirs:12.2f} {ours:9.2f} "
                f"{1000 * (timing.call_ms or 0):14.1f} {timing.speedup:8.3f} "
                f"{timing.timed_calls:6}  {record.findings.timer}"
            )
    print(f"{close} of {len(cases)} are within {WITHIN_SHARE:.0%} or {WITHIN_MICROSECONDS} µs")


if __name__ == "__main__":
    main()
