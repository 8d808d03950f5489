"""Writes the prompt column of a dataset."""

from pathlib import Path

from kbctl.api import Answer, sent_tasks
from kbctl.api.answers import checked
from kbctl.planning import catalog
from kbctl.rewards.rows import answer_of
from kbharness.errors import UserError
from kbharness.problems.readers import TaskFile


def prompt(
    task: str | Path, language: str, entry_point: str | None = None, strategy: str = "add_shot"
) -> str:
    """What `kbctl prompt` prints, for a task's source, name or Path.

    `strategy` is a built-in prompt strategy or the path of a template. Raises UserError for a task
    that is plainly broken.
    """
    # A trainer's workers never need these.
    from kbctl.generation.order import platform_for
    from kbctl.generation.prompts.strategies import Prompter, find_strategy

    file = _file(checked(answer_of("", {"task": task, "entry_point": entry_point})))
    size = catalog.size_for(file, platform_for(language, []), None)
    return Prompter(find_strategy(strategy)).first(file, language, size)


def _file(answer: Answer) -> TaskFile:
    if answer.task_source is None:
        return catalog.find(str(answer.task))
    task = sent_tasks.read(answer.task_source, answer.entry_point)
    if task.flaw:
        raise UserError(task.flaw)
    return TaskFile(task.name, sent_tasks.CATEGORY, Path(task.name), write=lambda: task.source)
