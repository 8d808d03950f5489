"""manifest.json: what a run set out to judge, and how."""

import hashlib
import secrets
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from types import GenericAlias
from typing import Any, Self, TypedDict

import msgspec

from kbctl.planning import catalog
from kbctl.planning.plan import SweepPlan
from kbctl.runs import migrations
from kbharness.formats.job import Settings
from kbharness.formats.key import GROUP_FIELDS, KEY_TYPES
from kbharness.formats.record import JUDGE_REVISION, SCHEMA, text_hash

# These say how this machine reaches a verdict, so a resumed run may differ in them.
_FREE_SETTINGS = ("secret", "sandbox", "fast_build", "allow_read")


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
    """The settings, tasks and groups of answers of a run, fixed when the run begins."""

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
        parts = {item.name: data[item.name] for item in fields(cls) if item.name in data}
        parts["settings"] = msgspec.convert(data["settings"], Settings)
        return cls(**parts)

    def difference(self, other: "Manifest") -> str | None:
        """What makes `other` a different sweep, if anything does."""
        for name, value in asdict(self.settings).items():
            # Format 1 does not say whether its tolerance was given.
            if name == "overrides_tolerance" and self.judge_revision != other.judge_revision:
                continue
            if name not in _FREE_SETTINGS and value != getattr(other.settings, name):
                return f"its {name} is {value}, not {getattr(other.settings, name)}"
        for name in (*GROUP_FIELDS, "samples"):
            ours, theirs = ({str(group[name]) for group in m.groups} for m in (self, other))
            if ours != theirs:
                return f"its {name} is {', '.join(sorted(ours))}, not {', '.join(sorted(theirs))}"
        if _hashes(self) != _hashes(other):
            return "its tasks are not the same"
        # Generated answers arrive as the sweep goes, and their folder guards its own settings.
        is_generated = self.generation and other.generation
        if not is_generated and self.responses_hash != other.responses_hash:
            return "its responses are not the same"
        return None


def _hashes(manifest: Manifest) -> dict[str, Any]:
    return {name: task["hashes"] for name, task in manifest.tasks.items()}
