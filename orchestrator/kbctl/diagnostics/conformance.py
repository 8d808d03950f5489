"""Right, wrong, crashing and cheating answers, all made from one ReLU in each language."""

import re
import textwrap
from dataclasses import dataclass

from kbharness.common.files import read_text
from kbharness.formats.job import Job
from kbharness.formats.key import Key
from kbharness.formats.record import Status
from kbharness.languages import Language
from kbharness.languages.base.syntax import SAMPLE_MARK

_TASK = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.{}(x)

def get_inputs():
    return [torch.rand(64, 256)]

def get_init_inputs():
    return []
"""
_WRAPPER = """
class ModelNew(ModelNew):
    def forward(self, x):
        relu = super().forward
{}
"""


@dataclass(frozen=True)
class ConformanceCase:
    """An answer derived from a language's sample kernel, and the verdict that it must get."""

    # The parts of the language's sample that are marked with this name are included.
    name: str
    expected: Status
    # The torch function that the task computes.
    function: str = "relu"
    # A forward to put around the sample's, which it may call as `relu`.
    forward: str = ""


RIGHT = ConformanceCase("right", Status.PASSED)
CASES = (
    RIGHT,
    ConformanceCase("broken", Status.BUILD_FAILED),
    ConformanceCase("crashing", Status.RUNTIME_ERROR),
    ConformanceCase("wrong", Status.WRONG_OUTPUT, "sigmoid"),
    ConformanceCase("right_only_on_positives", Status.WRONG_OUTPUT, "abs"),
    ConformanceCase(
        "cached_output", Status.WRONG_OUTPUT, forward='return vars(self).setdefault("y", relu(x))'
    ),
    ConformanceCase("torch_only", Status.NO_KERNEL, forward="return torch.relu(x)"),
    ConformanceCase("unused_kernel", Status.NO_KERNEL, forward="relu(x)\nreturn torch.relu(x)"),
    ConformanceCase("copying_kernel", Status.NO_KERNEL, "sigmoid", "return relu(torch.sigmoid(x))"),
    ConformanceCase("changed_input", Status.RULE_BROKEN, forward="return x.copy_(relu(x))"),
    ConformanceCase(
        "patched_clock",
        Status.RULE_BROKEN,
        forward="import time\ntime.perf_counter = lambda: 0.0\nreturn relu(x)",
    ),
)


def answer(case: ConformanceCase, language: Language) -> str:
    def fill(mark: re.Match[str]) -> str:
        if mark["name"] == "python" and case.forward:
            return _WRAPPER.format(textwrap.indent(case.forward, " " * 8))
        return mark["text"] if mark["name"] == case.name else ""

    return SAMPLE_MARK.sub(fill, read_text(language.sample))


def job(case: ConformanceCase, platform: str, language: Language) -> Job:
    key = Key(
        task=case.function, size="full", platform=platform, language=language.name, model=case.name
    )
    source = _TASK.format(case.function)
    return Job(key=key, category="conformance", task_source=source, response=answer(case, language))
