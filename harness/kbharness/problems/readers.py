"""Task files: the built-in ones, and outside ones in KernelBench's format or another suite's."""

import ast
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from pathlib import Path

from kbharness.common.files import read_text
from kbharness.common.folders import require_folder, require_utf8_name, visible_files
from kbharness.errors import UserError
from kbharness.formats.key import Form
from kbharness.problems.sizes import SIZES as SIZES
from kbharness.problems.sizes import VARIED_SIZES, sized_source
from kbharness.problems.suites import kernelbook
from kbharness.problems.suites.definition import read_definition
from kbharness.problems.suites.execbench import DEFINITION_FILE, WORKLOAD_FILE, Problem
from kbharness.problems.suites.npukernelbench import with_its_cases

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
    # For a problem of another suite: writes it as a task.
    write: Callable[[], str] | None = field(default=None, compare=False)

    def source(self, size: str) -> str:
        """The text that is shown to a model and judged. An outside task has one size."""
        if self.builtin:
            return sized_source(read_text(self.path), size, self.varied)
        text = self.write() if self.write else with_its_cases(read_text(self.path), self.path)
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
        # One file of another suite may hold many tasks.
        place = f"{self.name} in {self.path}" if self.write else self.path
        try:
            ast.parse(text, self.name)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise UserError(f"The task {place} is not valid Python: {error}.") from error
        required = (name for name in _REQUIRED if name != "get_inputs" or _GROUPS not in text)
        if missing := [name for name in required if not re.search(rf"\b{name}\b", text)]:
            raise UserError(f"{place} is not a task: it lacks {', '.join(missing)}.")


def builtin_folder() -> Path:
    return Path(str(files("kbharness.tasks")))


@cache
def builtin_tasks() -> dict[str, TaskFile]:
    paths = sorted(builtin_folder().glob("*/*.py"))
    return {path.stem: TaskFile(path.stem, path.parent.name, path, builtin=True) for path in paths}


def outside_task(path: Path) -> TaskFile:
    """A Python file, a problem's folder, or a problem's definition."""
    if problem := Problem.at(path / DEFINITION_FILE if path.is_dir() else path):
        return _problem_task(problem)
    if path.is_dir() or path.suffix.lower() == ".json":
        raise UserError(
            f"{path} is not a problem: a folder with {DEFINITION_FILE} and {WORKLOAD_FILE}, or a "
            "file under definitions/ with its namesake under workloads/."
        )
    category = Path(os.path.abspath(path)).parent.name
    require_utf8_name(category + path.stem, path)
    return TaskFile(path.stem, category, path)


def outside_tasks(folder: Path) -> dict[str, TaskFile]:
    """The tasks under a folder. A name that several categories share becomes category/name."""
    if folder.suffix.lower() in kernelbook.SUFFIXES and folder.is_file():
        paths = [folder]
    else:
        require_folder(folder, "task")
        paths = sorted(path for path, _ in visible_files(folder))
    by_name: dict[str, list[TaskFile]] = {}
    for task in (task for path in paths for task in _tasks_in(path)):
        by_name.setdefault(task.name, []).append(task)
    tasks: dict[str, TaskFile] = {}
    for namesakes in by_name.values():
        for task in namesakes:
            name = task.name if len(namesakes) == 1 else f"{task.category}/{task.name}"
            if name in tasks:
                raise UserError(f"{tasks[name].path} and {task.path} are both the task {name}.")
            tasks[name] = replace(task, name=name)
    if not tasks:
        raise UserError(
            f"No task under {folder}: no Python file there defines get_init_inputs, and it holds "
            "no problem's definition and no rows of KernelBook."
        )
    return tasks


def _tasks_in(path: Path) -> list[TaskFile]:
    if path.suffix.lower() == ".py":
        # Without its zeros, so that one in UTF-16 is refused when read, and not passed over.
        is_meant = b"get_init_inputs" in path.read_bytes().replace(b"\0", b"")
        return [outside_task(path)] if is_meant else []
    if problem := Problem.at(path):
        return [_problem_task(problem)]
    rows = kernelbook.rows_in(path)
    return [TaskFile(name, path.stem, path, write=row.source) for name, row in rows.items()]


def _problem_task(problem: Problem) -> TaskFile:
    path = problem.definition_path
    require_utf8_name(problem.category, path)
    return TaskFile(read_definition(path).name, problem.category, path, write=problem.source)
