"""Turns a task into a prompt, by a built-in template, a user's template or an entry point."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from kbctl.generation.prompts import examples
from kbharness.common.files import read_text
from kbharness.errors import UserError, unknown
from kbharness.formats.job import Settings
from kbharness.formats.key import Form
from kbharness.formats.record import text_hash
from kbharness.languages import LANGUAGES
from kbharness.platforms import Platform
from kbharness.problems.readers import TaskFile
from kbharness.problems.variants.marks import may_mark_inputs

BUILT_IN = ("zero_shot", "add_shot", "selected_shot")
ENTRY_POINTS = "kbctl.prompts"


@dataclass(frozen=True)
class Strategy:
    """A named way to write a prompt: a built-in template, or the user's own."""

    name: str
    # Called with the variables that docs/prompts.md lists.
    render: Callable[..., str]
    # The hash of a user's template, so that an edited one counts as another strategy.
    template_hash: str | None = None


@dataclass(frozen=True)
class Prompter:
    """Writes prompts with one strategy, for one protocol and target device."""

    strategy: Strategy
    protocol: str = "strict"
    tolerance: float = Settings.tolerance
    # The target device as the prompt names it. Each language has a default.
    device: str | None = None
    form: Form = field(default_factory=Form)

    def first(
        self, task: TaskFile, language: str, size: str, platform: Platform | None = None
    ) -> str:
        is_ported = platform and platform.name in LANGUAGES[language].ported_to
        source = task.in_form(self.form).source(size)
        form = replace(self.form, backward=self.form.backward or may_mark_inputs(source))
        variables = {
            "name": task.name,
            "category": task.category,
            "source": source,
            "language": language,
            "device": self.device or (platform.device_words if platform and is_ported else None),
            "protocol": self.protocol,
            "tolerance": self.tolerance,
            **form.to_dict(),
            "example": partial(examples.example_in_form, form, language),
            "nearest": examples.nearest(task.category),
        }
        try:
            text = self.strategy.render(**variables).strip()
        except UserError:
            raise
        except Exception as error:
            message = f"The prompt strategy {self.strategy.name} failed: {error}."
            if isinstance(error, jinja2.UndefinedError):
                message += f" The variables are {', '.join(variables)}."
            raise UserError(message) from error
        if not text:
            raise UserError(f"The prompt strategy {self.strategy.name} gives an empty prompt.")
        return text + "\n"

    def again(self, feedback: str) -> str:
        return _TEMPLATES.get_template("next_turn.jinja").render(feedback=feedback)

    def best_so_far(self, feedback: str) -> str:
        return _TEMPLATES.get_template("best_turn.jinja").render(feedback=feedback)


def find_strategy(name_or_path: str) -> Strategy:
    if name_or_path in BUILT_IN:
        return Strategy(name_or_path, _TEMPLATES.get_template(f"{name_or_path}.jinja").render)
    installed, path = entry_points(group=ENTRY_POINTS), Path(name_or_path)
    if name_or_path in installed.names:
        try:
            return Strategy(name_or_path, installed[name_or_path].load())
        except Exception as error:
            raise UserError(f"The prompt strategy {name_or_path} cannot load: {error}.") from error
    if not (path.suffix or path.is_file()):
        raise unknown("prompt strategy", name_or_path, [*BUILT_IN, *installed.names])
    if path.stem in BUILT_IN:
        raise UserError(f"{path} would be reported as the built-in {path.stem}. Rename it.")
    text = read_text(path)
    try:
        return Strategy(path.stem, _TEMPLATES.from_string(text).render, text_hash(text))
    except jinja2.TemplateSyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.message}") from error


_TEMPLATES = SandboxedEnvironment(
    loader=jinja2.PackageLoader("kbctl.generation.prompts"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)
