"""manifest.json: what a run set out to judge, and how."""

import hashlib
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from types import GenericAlias
from typing import Any, NotRequired, Self, TypedDict

import msgspec

from kbctl.planning import catalog
from kbctl.planning.plan import SweepPlan
from kbctl.runs import migrations
from kbharness.formats.job import Settings
from kbharness.formats.key import GROUP_FIELDS, KEY_TYPES
from kbharness.formats.record import JUDGE_REVISION, SCHEMA, text_hash
from kbharness.problems.readers import TaskFile


def typed_dict(types: Mapping[str, Any]) -> Any:
    """A TypedDict with these fields, for msgspec to check stored data against."""
    return TypedDict("Stored", dict(types))  # type: ignore[operator]


class _Task(TypedDict):
    category: str
    # The hash of its source at each size.
    hashes: dict[str, str]
    # The sizes at which its output ignores its input.
    degenerate: list[str]


# `samples` is how many were asked for each task, and `answers` how many are present, by task.
_GROUP = {name: KEY_TYPES[name] for name in GROUP_FIELDS} | {
    "samples": int,
    "answers": dict[str, int],
    # The tasks that the group is scored on, where those are not all of the run's.
    "tasks": NotRequired[list[str]],
}
_CONTENTS = typed_dict(
    {
        "tasks": dict[str, _Task],
        "groups": GenericAlias(list, typed_dict(_GROUP)),
        "judge_revision": int,
    }
)


@dataclass(frozen=True)
class Manifest:
    """The settings, tasks and groups of answers of a run, as far as it has been asked to go."""

    settings: Settings
    # Stored as `_CONTENTS` describes.
    tasks: dict[str, dict[str, Any]]
    groups: list[dict[str, Any]]
    responses_hash: str
    created: str
    run_id: str = field(default_factory=lambda: secrets.token_hex(5))
    executor: str = "local"
    # By platform: the image `asked` for, and the same `pinned` by digest.
    images: dict[str, dict[str, str]] = field(default_factory=dict)
    placement: dict[str, Any] = field(default_factory=dict)
    # For a sweep that asks models, the settings that its answers share.
    generation: dict[str, Any] | None = None
    # Every verdict of the run comes from this revision of the judge.
    judge_revision: int = JUDGE_REVISION

    @classmethod
    def of(cls, plan: SweepPlan, settings: Settings) -> Self:
        answers: dict[tuple[Any, ...], Counter[str]] = defaultdict(Counter)
        samples: dict[tuple[Any, ...], set[int]] = defaultdict(set)
        lines = []
        for candidate in plan.candidates:
            group = tuple(getattr(candidate.key, name) for name in GROUP_FIELDS)
            answers[group][candidate.key.task] += 1
            samples[group].add(candidate.key.sample)
            lines.append(
                hashlib.sha256(
                    f"{candidate.key.encode()}{candidate.response_hash}".encode()
                ).digest()
            )
        groups = [
            dict(zip(GROUP_FIELDS, group, strict=True))
            | {"samples": len(samples[group]), "answers": dict(answers[group])}
            for group in sorted(answers, key=repr)
        ]
        for entry in groups:
            if scope := plan.scopes.get(str(entry["model"])):
                entry["tasks"] = scope
        sizes = sorted({candidate.key.size for candidate in plan.candidates})
        tasks = {
            name: {
                "category": task.category,
                "hashes": {size: text_hash(task.source(size)) for size in sizes},
                "degenerate": [
                    size
                    for size in sizes
                    if (facts := catalog.facts(task, size)) and facts.degenerate
                ],
            }
            for name, task in plan.tasks.items()
        }
        responses_hash = hashlib.sha256(b"".join(sorted(lines))).hexdigest()
        created = datetime.now(UTC).isoformat(timespec="seconds")
        return cls(settings, tasks, groups, responses_hash, created, generation=plan.generation)

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **asdict(self)}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Raises ValueError, KeyError or TypeError if it is damaged."""
        data = migrations.manifest(data)
        contents = msgspec.convert(data, _CONTENTS)
        sizes = {group["size"] for group in contents["groups"]}
        for name, task in contents["tasks"].items():
            if absent := sizes - task["hashes"].keys():
                raise ValueError(f"the task {name} has no hash at the size {min(absent)}")
        for group in contents["groups"]:
            if absent := set(group.get("tasks", ())) - contents["tasks"].keys():
                raise ValueError(f"it does not list the task {min(absent)}")
        parts = {item.name: data[item.name] for item in fields(cls) if item.name in data}
        parts["settings"] = msgspec.convert(data["settings"], Settings)
        return cls(**parts)

    def tasks_of(self, group: Mapping[str, Any]) -> list[str]:
        """The tasks that a group of answers is scored on."""
        return list(group.get("tasks", self.tasks))

    def select_tasks(self, patterns: Iterable[str]) -> set[str]:
        """The tasks that any name, category or glob names; all of them if there is none."""
        files = {n: TaskFile(n, task["category"], Path(n)) for n, task in self.tasks.items()}
        return set(catalog.select(files, patterns))
