"""Where and how an audit's answers are judged."""

from dataclasses import dataclass

from kbctl.planning import catalog
from kbctl.planning.language_detection import languages_on
from kbctl.scheduling.executors import EXECUTORS, Executor, Workload
from kbharness.formats.job import Job, Settings
from kbharness.formats.key import Form, Key
from kbharness.platforms import Platform
from kbharness.problems.readers import TaskFile


@dataclass(frozen=True)
class AuditBench:
    """Makes jobs of answers that are plain torch, for this machine's devices of one platform."""

    platform: Platform
    size: str | None
    form: Form
    # With the own-work rule off, since no answer here has a kernel.
    settings: Settings

    @property
    def workload(self) -> Workload:
        return Workload(self.platform.name, [self._language], self.settings)

    def executor(self) -> Executor:
        """Raises UserError if the platform cannot be used."""
        executor = EXECUTORS["local"]
        executor.check(self.workload)
        return executor

    def job(self, task: TaskFile, name: str, response: str) -> Job:
        """The answer's name becomes the record's model."""
        size = catalog.size_for(task, self.platform, self.size)
        key = Key(
            task=task.name,
            size=size,
            platform=self.platform.name,
            language=self._language,
            model=name,
            **self.form.to_dict(),
        )
        return Job(
            key=key,
            category=task.category,
            task_source=task.in_form(self.form).source(size),
            response=response,
            precompile=False,
        )

    @property
    def _language(self) -> str:
        name = self.platform.name
        return next(one.name for one in languages_on([name]) if name in one.platforms)
