"""Finds responses in a folder: in our layout, MultiKernelBench's or KernelBench's."""

import json
import math
import os
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from kbctl.planning.solutions import is_whole, solution_at
from kbharness.common.files import read_text
from kbharness.common.folders import require_folder, require_utf8_name, visible_files
from kbharness.errors import UserError
from kbharness.formats.key import FORM_FIELDS, Form, Key
from kbharness.problems.readers import SIZES

SETTINGS_FILE = "settings.json"
# Stands where an answer was asked for and has not come, and says why.
_AWAITED = ".pending"
_ANSWERS = (".txt", ".md", ".py")

_OURS = re.compile(
    r"(?:(?P<model>.+)/)?(?P<language>[^/]+)/(?P<task>[^/]+)/(?P<sample>\d+)"
    r"(?:\.turn(?P<turn>[1-9]\d*))?\.(?:txt|md|py|pending)"
)
_MULTIKERNELBENCH = re.compile(
    r"(?:^|/)(?P<path>(?P<language>[^/]+)/(?P<prompt>[^/]+)/"
    r"(?P<temperature>\d+(?:\.\d+)?)-(?P<top_p>\d+(?:\.\d+)?)/"
    r"(?P<model>.+)/run(?P<sample>\d+)/(?P<task>[^/]+)\.txt)$"
)
_KERNELBENCH = re.compile(
    r"(?:level_(?P<level>\d+)_)?problem_(?P<problem>\d+)(?:_sample_(?P<sample>\d+))?_kernel\.py"
)
# Stands for the language in the path of a solution's copy, until that has been detected.
_UNDETECTED = "%language"
_LEVEL = re.compile(r"level_?(\d+)")


@dataclass(frozen=True, slots=True)
class Problem:
    """How KernelBench names a task."""

    level: int
    number: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Response:
    """A response's file, and what its path says about the model, task and sample."""

    path: Path
    # Where a copy goes, under another root, to be read as the same response.
    relative: str
    model: str
    task: str | Problem
    sample: int
    turn: int = 1
    # None in KernelBench's layout, whose paths do not name a language.
    language: str | None = None
    prompt: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    # MultiKernelBench's answers may hard-code the size that they were shown.
    size: str | None = None

    @property
    def is_awaited(self) -> bool:
        return self.relative.endswith(_AWAITED)

    @property
    def details_path(self) -> Path:
        """The file with a generated answer's prompt, parameters, tokens and finish reason."""
        return self.path.with_suffix(".details" if self.path.suffix == ".json" else ".json")

    def written_in(self, language: str) -> "Response":
        return replace(self, relative=self.relative.replace(f"/{_UNDETECTED}/", f"/{language}/"))

    def answered(self, suffix: str = _ANSWERS[0]) -> "Response":
        relative = self.relative.removesuffix(self.path.suffix) + suffix
        return replace(self, path=self.path.with_suffix(suffix), relative=relative)


def response_in(folder: Path, key: Key) -> Response:
    """A key's answer in our layout, or else the marker that awaits it."""
    turn = f".turn{key.turn}" if key.turn > 1 else ""
    parts = map(folder_name, (key.model, key.language, key.task))
    relative = "/".join([*parts, f"{key.sample}{turn}{_AWAITED}"])
    awaited = Response(
        path=folder / relative,
        relative=relative,
        model=key.model,
        language=key.language,
        task=key.task,
        sample=key.sample,
        turn=key.turn,
    )
    return _answer_to(awaited) or awaited


def folder_name(name: str) -> str:
    """One folder, which is not hidden, whatever the name holds."""
    return re.sub(r"^[._]", lambda first: f"%{ord(first[0]):02X}", quote(name, safe=""))


def find_responses(folder: Path) -> list[Response]:
    require_folder(folder, "responses")
    root, settings = Path(os.path.abspath(folder)), stated_settings(folder)
    samples: Counter[tuple[str, str]] = Counter()
    found = [
        response
        for path, relative in visible_files(root)
        if (
            response := _multikernelbench(path)
            or _kernelbench(path, root)
            or _ours(path, relative, root, settings)
            or _solution(path, root, samples)
        )
    ]
    if not found:
        raise UserError(
            f"No response under {folder}. Expected <model>/<language>/<task>/<sample>.txt, "
            "MultiKernelBench's layout, KernelBench's, or the JSON of solutions."
        )
    for response in found:
        require_utf8_name(response.relative, response.path)
    return found


def level_of(name: str) -> int | None:
    match = _LEVEL.search(name)
    return int(match[1]) if match else None


def _ours(path: Path, relative: str, root: Path, settings: dict[str, Any]) -> Response | None:
    if not (match := _OURS.fullmatch(relative)):
        return None
    response = Response(
        path=path,
        relative=relative if match["model"] else f"{root.name}/{relative}",
        model=unquote(match["model"] or root.name),
        language=match["language"],
        task=unquote(match["task"]),
        sample=int(match["sample"]),
        turn=int(match["turn"] or 1),
        size=settings.get("sizes", {}).get(match["language"], settings.get("size")),
        **{name: settings.get(name) for name in ("prompt", "temperature", "top_p")},
    )
    # A kill can leave a marker beside its answer.
    return None if response.is_awaited and _answer_to(response) else response


def _answer_to(awaited: Response) -> Response | None:
    found = (suffix for suffix in _ANSWERS if awaited.path.with_suffix(suffix).exists())
    return next(map(awaited.answered, found), None)


def _multikernelbench(path: Path) -> Response | None:
    # Against the whole path, since the folder given may be any level of this layout.
    if not (match := _MULTIKERNELBENCH.search(path.as_posix())):
        return None
    return Response(
        path=path,
        relative=match["path"],
        model=match["model"],
        language=match["language"],
        task=match["task"],
        sample=int(match["sample"]),
        prompt=match["prompt"],
        temperature=float(match["temperature"]),
        top_p=float(match["top_p"]),
        size="full",
    )


def _kernelbench(path: Path, root: Path) -> Response | None:
    if not (match := _KERNELBENCH.fullmatch(path.name)):
        return None
    level = int(match["level"]) if match["level"] else level_of(path.parent.name)
    if level is None:
        raise UserError(f"Neither {path.name} nor its folder, {path.parent}, names a level.")
    model = root.name if path.parent == root else path.parent.relative_to(root).as_posix()
    return Response(
        path=path,
        relative=f"{model}/{path.name}",
        model=model,
        task=Problem(level, int(match["problem"])),
        sample=int(match["sample"] or 0),
    )


def _solution(path: Path, root: Path, samples: Counter[tuple[str, str]]) -> Response | None:
    """An author's solutions to one problem are its samples, in the order of their paths."""
    if not (solution := solution_at(path)):
        return None
    if not (solution.definition and is_whole(solution)):
        raise UserError(f"{path} must name its definition and hold the content of each source.")
    model, task = solution.author or root.name, solution.definition
    samples[model, task] += 1
    sample = samples[model, task] - 1
    relative = f"{folder_name(model)}/{_UNDETECTED}/{folder_name(task)}/{sample}.txt"
    return Response(path=path, relative=relative, model=model, task=task, sample=sample)


def stated_settings(folder: Path) -> dict[str, Any]:
    """How the responses in a folder of our layout were generated, if it says."""
    if not (path := folder / SETTINGS_FILE).exists():
        return {}
    try:
        stated = json.loads(read_text(path))
        if not isinstance(stated, dict):
            raise ValueError("it must hold one object")
        return {name: _setting(name, value) for name, value in stated.items() if value is not None}
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is not a valid settings file: {error}.") from error


def _setting(name: str, value: Any) -> Any:
    if name in ("temperature", "top_p"):
        if not math.isfinite(float(value)):
            raise ValueError(f"{name} is {value}")
        return float(value)
    if name == "size" and value not in SIZES:
        raise ValueError(f"a size is one of {', '.join(SIZES)}, not {value!r}")
    if name in FORM_FIELDS:
        try:
            Form(**{name: value})
        except UserError as error:
            raise ValueError(str(error).rstrip(".")) from None
    if name == "sizes":
        return {language: _setting("size", size) for language, size in dict(value).items()}
    return str(value) if name == "prompt" else value
