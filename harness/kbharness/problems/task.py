"""A task whose code has been run. Only confined processes ever load one."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

# The file name that a task's lines have in a traceback.
TASK_FILE = "task.py"


@dataclass(frozen=True)
class Variant:
    """One form of a task, on which an answer is checked and timed."""

    name: str
    get_inputs: Callable[[], Iterable[Any]]


@dataclass(frozen=True)
class Task:
    """The reference model, the arguments of its constructor, and the variants to judge."""

    model_class: Callable[..., Any]
    get_init_inputs: Callable[[], Iterable[Any]]
    variants: list[Variant]
    # The module-level names, with which an answer's own namespace starts.
    names: dict[str, Any]

    @classmethod
    def load(cls, source: str) -> Self:
        module = sys.modules["task"] = ModuleType("task")
        exec(compile(source, TASK_FILE, "exec", dont_inherit=True), vars(module))
        return cls.of(module)

    @classmethod
    def of(cls, module: ModuleType) -> Self:
        names = {name: value for name, value in vars(module).items() if name[:2] != "__"}
        return cls(
            module.Model, module.get_init_inputs, [Variant("task", module.get_inputs)], names
        )
