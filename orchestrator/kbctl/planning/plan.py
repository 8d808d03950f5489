"""Matches responses with tasks, languages and platforms: the candidates of a sweep."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from kbctl.planning import catalog
from kbctl.planning.language_detection import (
    canonical_name,
    if_clear,
    languages_on,
    marked_language,
    require_pair,
)
from kbctl.planning.layouts import Problem, Response, find_responses, level_of, stated_settings
from kbharness.common.files import read_text
from kbharness.errors import UserError, unknown
from kbharness.formats.key import FORM_FIELDS, Form, Key
from kbharness.formats.record import text_hash
from kbharness.languages import LANGUAGES, Language
from kbharness.platforms import PLATFORMS
from kbharness.problems.readers import TaskFile


@dataclass(frozen=True, slots=True)
class Candidate:
    """One response, with the key under which it will be judged."""

    key: Key
    response: Response
    # Empty while the answer is awaited.
    response_hash: str

    @classmethod
    def of(cls, key: Key, response: Response) -> Self:
        digest = "" if response.is_awaited else text_hash(read_text(response.path))
        return cls(key, response, digest)


@dataclass
class SweepPlan:
    """The tasks and candidates of a sweep, worked out before anything is judged."""

    # The denominator of every score: the tasks asked for, or else those that any model answered.
    tasks: dict[str, TaskFile]
    candidates: list[Candidate]
    # How many responses were left out, by reason.
    skipped: Counter[str] = field(default_factory=Counter)
    # Where the responses were found, or else the settings with which the sweep generates them.
    source: Path | None = None
    generation: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class SweepSelection:
    """The platforms, languages and tasks that the user asked to judge."""

    platforms: list[str]
    languages: list[str] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)
    task_dir: Path | None = None
    size: str | None = None
    # The fields of a `Form` that were asked for.
    form: dict[str, Any] = field(default_factory=dict)

    def form_for(self, responses: Path) -> Form:
        """What is left unsaid follows the prompts that the folder's responses were asked with."""
        stated = stated_settings(responses)
        return Form(**{name: stated[name] for name in FORM_FIELDS if name in stated} | self.form)


def plan_sweep(folder: Path, selection: SweepSelection) -> SweepPlan:
    platforms = [PLATFORMS[name] for name in selection.platforms]
    languages = _languages(selection)
    known = catalog.available(selection.task_dir)
    tasks = catalog.select(known, selection.tasks)
    responses = find_responses(folder)
    form = selection.form_for(folder)
    tasks = {name: task.in_form(form) for name, task in tasks.items()}
    problems = _numbered(known)
    guesses = _guess_languages(responses, languages)
    candidates: dict[Key, Candidate] = {}
    skipped: Counter[str] = Counter()
    for response in responses:
        language = canonical_name(response.language or guesses[response.path])
        if language not in (wanted.name for wanted in languages):
            if not selection.languages:
                skipped[_why_not(language, selection.platforms)] += 1
            continue
        task = _task_of(response, known, problems, selection)
        if task is None or task.name not in tasks:
            continue
        for platform in platforms:
            if LANGUAGES[language].runs_on(platform.name):
                size = catalog.size_for(task, platform, selection.size or response.size)
                key = _key(response, task.name, size, platform.name, language, form)
                if key in candidates:
                    twin = candidates[key].response.path
                    raise UserError(f"{twin} and {response.path} are the same sample. Keep one.")
                candidates[key] = Candidate.of(key, response.written_in(language))
    if not candidates:
        reasons = "".join(f" {count} left out: {reason}" for reason, count in skipped.items())
        raise UserError(
            f"No response under {folder} is for these tasks, languages and platforms.{reasons}"
        )
    if not selection.tasks:
        answered = {key.task for key in candidates}
        tasks = {name: task for name, task in tasks.items() if name in answered}
    return SweepPlan(tasks, list(candidates.values()), skipped, source=folder)


def _key(response: Response, task: str, size: str, platform: str, language: str, form: Form) -> Key:
    return Key(
        task=task,
        size=size,
        platform=platform,
        language=language,
        model=response.model,
        prompt=response.prompt,
        temperature=response.temperature,
        top_p=response.top_p,
        sample=response.sample,
        turn=response.turn,
        **form.to_dict(),
    )


def _languages(selection: SweepSelection) -> list[Language]:
    possible = languages_on(selection.platforms)
    asked = [LANGUAGES[name] for name in selection.languages]
    for language in asked:
        if language not in possible:
            require_pair(PLATFORMS[selection.platforms[0]], language)
    return asked or possible


def _why_not(language: str, platforms: list[str]) -> str:
    if language in LANGUAGES:
        return f"{language} does not run on {' or '.join(platforms)}."
    return str(unknown("language", language, (known.name for known in LANGUAGES)))


def _guess_languages(responses: list[Response], wanted: list[Language]) -> dict[Path, str]:
    """Detects each answer's language. One that shows none gets the commonest in its folder."""
    folders: dict[Path, dict[Path, Language | None]] = defaultdict(dict)
    for response in responses:
        if response.language is None:
            folders[response.path.parent][response.path] = marked_language(read_text(response.path))
    guesses = {}
    for marks in folders.values():
        usual = Counter(filter(None, marks.values())).most_common(1)
        fallback = usual[0][0] if usual else wanted[0]
        for path, marked in marks.items():
            guesses[path] = (if_clear(marked, wanted) or fallback).name
    return guesses


def _numbered(tasks: dict[str, TaskFile]) -> dict[tuple[int | None, int], TaskFile]:
    """KernelBench's tasks are level<L>/<P>_<name>.py."""
    numbers = ((task, task.path.stem.partition("_")[0]) for task in tasks.values())
    return {
        (level_of(task.category), int(number)): task
        for task, number in numbers
        if number.isdecimal()
    }


def _task_of(
    response: Response,
    known: dict[str, TaskFile],
    problems: dict[tuple[int | None, int], TaskFile],
    selection: SweepSelection,
) -> TaskFile | None:
    """None for an unknown task only where the user has chosen tasks anyway."""
    wanted = response.task
    if isinstance(wanted, str):
        task = known.get(wanted)
        error = f"{response.path}: {unknown('task', wanted, known)}" if task is None else ""
    else:
        task = problems.get((wanted.level, wanted.number)) or problems.get((None, wanted.number))
        error = _no_such_problem(response.path, wanted, selection.task_dir)
    if task is None and not (selection.tasks and (selection.task_dir or isinstance(wanted, str))):
        raise UserError(error)
    return task


def _no_such_problem(path: Path, problem: Problem, task_dir: Path | None) -> str:
    if task_dir is None:
        return f"{path} answers a KernelBench task. Name the folder of those tasks with --task-dir."
    return f"{path}: there is no level {problem.level}, problem {problem.number} under {task_dir}."
