"""Task files: the built-in ones, and outside ones in KernelBench's format."""

import ast
import os
import re
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from pathlib import Path

from kbharness.common.files import read_text
from kbharness.common.folders import require_folder, require_utf8_name, visible_files
from kbharness.errors import UserError
from kbharness.formats.key import Form
from kbharness.problems.sizes import SIZES as SIZES
from kbharness.problems.sizes import VARIED_SIZES, sized_source

_REQUIRED = ("Model", "get_inputs", "get_init_inputs")
_GROUPS = "get_input_groups"


@dataclass(frozen=True)
class TaskFile:
    """A task on disk. Reading one never runs its code."""

    name: str
    category: str
    path: Path
    builtin: bool = False
    # Whether its source is to state the ranges of the sizes that vary.
    varied: bool = False

    def source(self, size: str) -> str:
        """The text that is shown to a model and judged. An outside task has one size."""
        text = read_text(self.path)
        if self.builtin:
            return sized_source(text, size, self.varied)
        self._check(text)
        if self.varied and not (VARIED_SIZES in text or _GROUPS in text):
            raise UserError(
                f"--shapes varied needs to know which sizes of {self.name} may vary. "
                f"Define {VARIED_SIZES} or {_GROUPS}() in {self.path}."
            )
        return text

    def in_form(self, form: Form) -> "TaskFile":
        return replace(self, varied=form.shapes == "varied")

    def _check(self, text: str) -> None:
        try:
            ast.parse(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise UserError(f"The task {self.path} is not valid Python: {error}.") from error
        required = (name for name in _REQUIRED if name != "get_inputs" or _GROUPS not in text)
        if missing := [name for name in required if not re.search(rf"\b{name}\b", text)]:
            raise UserError(f"{self.path} is not a task: it lacks {', '.join(missing)}.")


def builtin_folder() -> Path:
    return Path(str(files("kbharness.tasks")))


@cache
def builtin_tasks() -> dict[str, TaskFile]:
    paths = sorted(builtin_folder().glob("*/*.py"))
    return {path.stem: TaskFile(path.stem, path.parent.name, path, builtin=True) for path in paths}


def outside_task(path: Path) -> TaskFile:
    category = Path(os.path.abspath(path)).parent.name
    require_utf8_name(category + path.stem, path)
    return TaskFile(path.stem, category, path)


def outside_tasks(folder: Path) -> dict[str, TaskFile]:
    """The tasks under a folder. A name that several categories share becomes category/name."""
    require_folder(folder, "task")
    by_name: dict[str, list[TaskFile]] = {}
    for path in sorted(path for path, _ in visible_files(folder) if _is_meant_as_task(path)):
        by_name.setdefault(path.stem, []).append(outside_task(path))
    tasks: dict[str, TaskFile] = {}
    for namesakes in by_name.values():
        for task in namesakes:
            name = task.name if len(namesakes) == 1 else f"{task.category}/{task.name}"
            if name in tasks:
                raise UserError(f"{tasks[name].path} and {task.path} are both the task {name}.")
            tasks[name] = TaskFile(name, task.category, task.path)
    if not tasks:
        raise UserError(f"No task under {folder}: no Python file there defines get_init_inputs.")
    return tasks


def _is_meant_as_task(path: Path) -> bool:
    # Without its zeros, so that one in UTF-16 is refused when read, and not passed over.
    return path.suffix == ".py" and b"get_init_inputs" in path.read_bytes().replace(b"\0", b"")
