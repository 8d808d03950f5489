"""Can a task tell right from wrong? Puts its own reference and trivial answers before the judge."""

from collections.abc import Iterable, Iterator

from kbctl.common.settings import new_settings
from kbctl.planning import catalog
from kbctl.planning.language_detection import languages_on
from kbctl.scheduling.executors import EXECUTORS, Workload
from kbctl.scheduling.queue import judge_all
from kbharness.formats.job import Job
from kbharness.formats.key import Form, Key
from kbharness.formats.record import Record
from kbharness.platforms import Platform
from kbharness.problems.readers import TaskFile

REFERENCE = "reference"

# Each is handed the true output of its first call, which is more than a lazy answer would know.
_TRIVIAL = """
import torch
from torch.utils._pytree import tree_map_only

class ModelNew(Model):
    def forward(self, *inputs):
        if "first" not in vars(self):
            self.first = [tree_map_only(torch.Tensor, torch.clone, super().forward(*inputs))]
        return tree_map_only(torch.Tensor, lambda first: {}, self.first[0])
"""
ANSWERS = {
    REFERENCE: "class ModelNew(Model):\n    pass\n",
    "zeros": _TRIVIAL.format("torch.zeros_like(first)"),
    "constant": _TRIVIAL.format("torch.full_like(first, first.double().nanmean().item())"),
    "earlier_output": _TRIVIAL.format("first"),
    "input": _TRIVIAL.format("inputs[0]"),
}


def audit(
    tasks: Iterable[TaskFile],
    answers: list[str],
    platform: Platform,
    size: str | None,
    sandbox: bool,
    allow_read: Iterable[str] = (),
    form: Form = Form(),
) -> Iterator[Record]:
    """Judges under strict with the own-work rule off. Each record's model names its answer."""
    native = (
        language
        for language in languages_on([platform.name])
        if platform.name in language.platforms
    )
    language = next(native).name
    settings = new_settings(sandbox=sandbox, own_work=False, allow_read=allow_read)
    workload = Workload(platform.name, [language], settings)

    def jobs() -> Iterator[Job]:
        for task in tasks:
            chosen = catalog.size_for(task, platform, size)
            for answer in answers:
                key = Key(
                    task=task.name,
                    size=chosen,
                    platform=platform.name,
                    language=language,
                    model=answer,
                    **form.to_dict(),
                )
                yield Job(
                    key=key,
                    category=task.category,
                    task_source=task.in_form(form).source(chosen),
                    response=ANSWERS[answer],
                )

    executor = EXECUTORS["local"]
    executor.check(workload)
    return judge_all(executor, workload, jobs())
