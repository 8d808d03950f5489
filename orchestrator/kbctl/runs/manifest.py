"""manifest.json: what a run set out to judge, and how."""

import hashlib
import secrets
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, Self, TypedDict

from kbctl.planning import catalog
from kbctl.planning.plan import Plan
from kbharness.formats.job import Settings
from kbharness.formats.key import KEY_FIELDS
from kbharness.formats.record import SCHEMA, check_schema, text_hash

# What the candidates of one group have in common.
GROUP_FIELDS = tuple(name for name in KEY_FIELDS if name not in ("task", "sample"))
# These change how a verdict is reached but never the verdict, so a resumed run may differ in them.
_FREE_SETTINGS = ("secret", "sandbox", "fast_build")


class _Task(TypedDict):
    category: str
    # Of its source, by size.
    hashes: dict[str, str]
    # The sizes at which it is.
    degenerate: list[str]


class GroupFields(TypedDict):
    """GROUP_FIELDS, as they are stored."""

    size: str
    platform: str
    language: str
    model: str
    prompt: str | None
    temperature: float | None
    top_p: float | None
    turn: int


class _Group(GroupFields):
    # Asked for each task.
    samples: int
    # Present, by task.
    answers: dict[str, int]


class _Contents(TypedDict):
    tasks: dict[str, _Task]
    groups: list[_Group]


@dataclass(frozen=True)
class Manifest:
    settings: Settings
    # Stored as `_Contents` describes.
    tasks: dict[str, dict[str, Any]]
    groups: list[dict[str, Any]]
    responses_hash: str
    created: str
    run_id: str = field(default_factory=lambda: secrets.token_hex(5))
    executor: str = "local"
    # By platform: the image `asked` for, and the same `pinned` by digest.
    images: dict[str, dict[str, str]] = field(default_factory=dict)
    placement: dict[str, Any] = field(default_factory=dict)
    # Of a sweep that asks models: the settings that its answers share.
    generation: dict[str, Any] | None = None

    @classmethod
    def of(cls, plan: Plan, settings: Settings) -> Self:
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
        import msgspec

        check_schema(data, "The run")
        contents = msgspec.convert(data, _Contents)
        sizes = {group["size"] for group in contents["groups"]}
        for name, task in contents["tasks"].items():
            if absent := sizes - task["hashes"].keys():
                raise ValueError(f"the task {name} has no hash at the size {min(absent)}")
        parts = {item.name: data[item.name] for item in fields(cls) if item.name in data}
        parts["settings"] = Settings(**data["settings"])
        return cls(**parts)

    def difference(self, other: "Manifest") -> str | None:
        """What makes `other` a different sweep, if anything does."""
        for name, value in asdict(self.settings).items():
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
