"""Worked examples. None of their tasks is a scored one."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

from kbharness.common.files import read_text
from kbharness.errors import UserError, unknown
from kbharness.formats.key import Form
from kbharness.problems.readers import TaskFile, outside_tasks

# `tasks` is a task folder and `answers` a responses folder, so that a sweep can judge them.
FOLDER = Path(str(files("kbctl.generation.prompts") / "worked"))
FIRST = "add"
_ANY_FORM = "squared_relu"
NEAREST = {
    "activation": "squared_relu",
    "arch": "matmul_bias",
    "attention": "matmul_bias",
    "broadcast": "add",
    "convolution": "matmul_bias",
    "fuse": "matmul_bias",
    "index": "add",
    "loss": "l1_loss",
    "math": "sum_of_squares",
    "matmul": "matmul_bias",
    "normalization": "deviation_norm",
    "optimizer": "add",
    "pooling": "sum_of_squares",
    "reduce": "sum_of_squares",
    "resize": "add",
}


@dataclass(frozen=True)
class Example:
    """A task and a correct answer to it, for showing in a prompt."""

    name: str
    source: str
    # In Markdown, as a model should give it.
    answer: str
    # Whether it handles 16-bit types and has a backward pass.
    any_form: bool = False


@cache
def tasks() -> dict[str, TaskFile]:
    return outside_tasks(FOLDER / "tasks")


@cache
def example(language: str, name: str = FIRST) -> Example:
    if name not in tasks():
        raise unknown("worked example", name, tasks())
    path = FOLDER / "answers" / language / name / "0.md"
    if not path.exists():
        raise UserError(f"There is no worked example in {language}. Use --prompt zero_shot.")
    return Example(name, tasks()[name].source("full"), read_text(path))


def example_in_form(form: Form, language: str, name: str = FIRST) -> Example:
    """In 16 bits or with gradients, one example that has both stands in for all the others."""
    path = FOLDER / "any_form" / f"{language}.md"
    if (form.precision, form.backward) == (Form().precision, False) or not path.exists():
        return example(language, name)
    return Example(_ANY_FORM, tasks()[_ANY_FORM].source("full"), read_text(path), any_form=True)


def nearest(category: str) -> str:
    return NEAREST.get(category, FIRST)
