"""Seconds to a verdict for the answers that hold a judge up, on a warm evaluator and a GPU.

python benchmarks/ugly_cases.py [--timeout SECONDS]
"""

import argparse
import time
import uuid
from collections import Counter
from pathlib import Path

from kbctl import Answer, Evaluator

RELU = Path(__file__).parent.parent / "tests/corpus/cases/cuda/relu_grid_stride.py"
STORE = "out[i] = x[i] < 0.0f ? 0.0f : x[i];"
OWN_RELUS = """
class OwnReLU(ModelNew):
    pass

class ModelNew(Model):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        for part in (self.features, self.classifier):
            for position, layer in enumerate(part):
                if isinstance(layer, nn.ReLU):
                    part[position] = OwnReLU()
"""


def relu(old: str = "", new: str = "") -> str:
    """Changed so that no build is cached."""
    return RELU.read_text().replace(old, new).replace("relu_kernel", f"relu_{uuid.uuid4().hex}")


def cases() -> dict[str, list[Answer]]:
    endless = "while (*(volatile const float*)x < 2.0f) {}"
    return {
        "a 6 GB input": [Answer("relu", relu())],
        "a slow kernel, on 6 GB": [Answer("relu", relu("<<<4096, 256>>>", "<<<16, 256>>>"))],
        "an endless loop": [Answer("relu", relu(STORE, endless))],
        "a large model, VGG19": [Answer("vgg19", relu() + OWN_RELUS)],
        "45 compile errors": [Answer("relu", relu(STORE, "out[j] = 0;")) for _ in range(45)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", type=float)
    options = parser.parse_args()
    with Evaluator("cuda", languages=["cuda"], timeout=options.timeout) as evaluator:
        evaluator.evaluate("relu", relu())
        for name, answers in cases().items():
            start = time.monotonic()
            records = [record for _, record in evaluator.as_completed(answers)]
            seconds = time.monotonic() - start
            building = records[0].findings.stage_seconds["build"]
            statuses = dict(Counter(str(record.status) for record in records))
            speed = f" at {timing.speedup:.3g}x" if (timing := records[0].timing) else ""
            print(f"{name:26} {seconds:5.1f} s, {building:.1f} to build one  {statuses}{speed}")


if __name__ == "__main__":
    main()
