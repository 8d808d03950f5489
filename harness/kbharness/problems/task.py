"""A task whose code has been run. Only confined processes ever load one."""

import ast
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any, Self

import torch

from kbharness.compat.objects import TASK_MODULE
from kbharness.formats.key import Form
from kbharness.formats.verdict import LeftOut
from kbharness.problems.sizes import VARIED_SIZES
from kbharness.problems.tolerance import Tolerance
from kbharness.problems.variants import gradients, precision
from kbharness.problems.variants.groups import GetInputs, named_groups
from kbharness.problems.variants.marks import may_mark_inputs
from kbharness.problems.variants.shapes import varied_sizes, with_sizes

# The file name that a task's lines have in a traceback.
TASK_FILE = "task.py"


@dataclass(frozen=True)
class Variant:
    """One form of a task, on which an answer is checked and timed."""

    name: str
    get_inputs: GetInputs
    # Its place among the task's variants.
    index: int = 0
    # The rule that its suite publishes.
    published_tolerance: Tolerance | None = None


@dataclass(frozen=True)
class Task:
    """A task's module, in the precision and with the shapes and gradients that were asked for."""

    # The module-level names, with which an answer's own namespace starts.
    names: dict[str, Any]
    source: str = ""
    form: Form = field(default_factory=Form)
    # Varied shapes are drawn from it. Only the judge is given one.
    shape_seed: int | None = None

    @classmethod
    def load(cls, source: str, form: Form | None = None, shape_seed: int | None = None) -> Self:
        module = sys.modules[TASK_MODULE] = ModuleType(TASK_MODULE)
        return cls(_run(source, module), source, form or Form(), shape_seed)

    @classmethod
    def of(cls, module: ModuleType) -> Self:
        return cls(_public_names(module))

    @property
    def model_class(self) -> Callable[..., Any]:
        model_class: Callable[..., Any] = self.names["Model"]
        return model_class

    def get_init_inputs(self) -> Iterable[Any]:
        arguments: Iterable[Any] = self.names["get_init_inputs"]()
        return arguments

    def get_init_keywords(self) -> dict[str, Any]:
        return dict(self.names.get("get_init_keywords", dict)())

    @cached_property
    def variants(self) -> list[Variant]:
        return [
            Variant(name, self._cast(draw), index, Tolerance.published(self.names, index))
            for index, (name, draw) in enumerate(self._input_makers())
        ]

    def adapt(self, model: Any) -> Any:
        """Give the reference or an answer, once constructed, the task's form."""
        if dtype := precision.DTYPES.get(self.form.precision):
            precision.cast_model(model, dtype, set(re.findall(r"\.(\w+)", self.source)))
        if self.form.backward or may_mark_inputs(self.source):
            return gradients.Differentiated(model)
        return model

    def _input_makers(self) -> Iterator[tuple[str, GetInputs]]:
        if "get_input_groups" in self.names:
            yield from named_groups(self.names["get_input_groups"])
            return
        yield "task", self.names["get_inputs"]
        if self.form.shapes == "varied" and self.shape_seed is not None:
            if VARIED_SIZES not in self.names:
                raise LeftOut(f"It defines no {VARIED_SIZES} for --shapes varied to draw from.")
            for name, sizes in varied_sizes(self.names[VARIED_SIZES], self.names, self.shape_seed):
                resized = _run(with_sizes(self.source, sizes), ModuleType(TASK_MODULE))
                values = ", ".join(f"{size}={value}" for size, value in sizes.items())
                yield f"{name} ({values})", resized["get_inputs"]

    def _cast(self, get_inputs: GetInputs) -> GetInputs:
        dtype: torch.dtype | None = precision.DTYPES.get(self.form.precision)
        return (lambda: precision.cast(list(get_inputs()), dtype)) if dtype else get_inputs


def _run(source: str | ast.Module, module: ModuleType) -> dict[str, Any]:
    exec(compile(source, TASK_FILE, "exec", dont_inherit=True), vars(module))
    return _public_names(module)


def _public_names(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if name[:2] != "__"}
