"""Lets a run gain tasks, samples, models or turns, and refuses whatever would mix two sweeps."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

from kbctl.planning.plan import SweepPlan
from kbctl.runs.manifest import Manifest
from kbharness.formats.key import GROUP_FIELDS, Key
from kbharness.formats.record import text_hash

Group = dict[str, Any]

# These say how this machine reaches a verdict, so a resumed run may differ in them.
_FREE_SETTINGS = ("secret", "sandbox", "fast_build", "allow_read", "lanes")
# A new value of one of these starts new rows of the table, and leaves the others as they are.
_MAY_GROW = ("model", "turn", "language")


class Different(Exception):
    """Says what makes a sweep another one than the run's."""


def grown(
    old: Manifest, new: Manifest, plan: SweepPlan, judged: Iterable[tuple[Key, str]]
) -> Manifest:
    """The manifest of a run once the sweep that `new` and `plan` describe is a part of it.

    `judged` has the key and the response's hash of each verdict in the run. Raises Different.
    """
    _require_same_conditions(old, new)
    if (old.responses_hash, old.groups, old.tasks) == (new.responses_hash, new.groups, new.tasks):
        return old
    wanted = {candidate.key: candidate.response_hash for candidate in plan.candidates}
    samples: dict[tuple[Any, ...], dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for key, response_hash in [*judged, *wanted.items()]:
        if wanted.get(key, response_hash) != response_hash:
            raise Different(
                f"its responses are not the same, since it judged another answer of {key.model} "
                f"to {key.task} as sample {key.sample}"
            )
        samples[_identity(key.to_dict())][key.task].add(key.sample)
    groups = {_identity(group): group | {"tasks": old.tasks_of(group)} for group in old.groups}
    for group in new.groups:
        identity, group = _identity(group), group | {"tasks": new.tasks_of(group)}
        groups[identity] = _joined(groups.get(identity, group), group, samples[identity])
    tasks = new.tasks | old.tasks
    merged = [
        {name: value for name, value in group.items() if name != "tasks" or len(value) < len(tasks)}
        for _, group in sorted(groups.items(), key=lambda item: repr(item[0]))
    ]
    if (merged, tasks) == (old.groups, old.tasks):
        return old
    if bool(old.generation) != bool(new.generation):
        raise Different(f"its answers were {'' if old.generation else 'not '}generated in it")
    responses_hash = text_hash(old.responses_hash + new.responses_hash)
    return replace(old, tasks=tasks, groups=merged, responses_hash=responses_hash)


def _require_same_conditions(old: Manifest, new: Manifest) -> None:
    for name, value in asdict(old.settings).items():
        # Format 1 does not say whether its tolerance was given.
        if name == "overrides_tolerance" and old.judge_revision != new.judge_revision:
            continue
        if name not in _FREE_SETTINGS and value != getattr(new.settings, name):
            raise Different(f"its {name} is {value}, not {getattr(new.settings, name)}")
    for name in (name for name in GROUP_FIELDS if name not in _MAY_GROW):
        ours, theirs = (sorted({str(group[name]) for group in m.groups}) for m in (old, new))
        if ours != theirs:
            raise Different(f"its {name} is {', '.join(ours)}, not {', '.join(theirs)}")
    for name in sorted(old.tasks.keys() & new.tasks.keys()):
        if old.tasks[name]["hashes"] != new.tasks[name]["hashes"]:
            raise Different(f"its tasks are not the same, since {name} has changed")


def _joined(old: Group, new: Group, samples: dict[str, set[int]]) -> Group:
    """A group asks each of its tasks for the same number of samples, and an absent one fails."""
    fewer, more = sorted((old, new), key=lambda group: group["samples"])
    if fewer["samples"] < more["samples"] and (unasked := {*fewer["tasks"]} - {*more["tasks"]}):
        raise Different(
            f"{new['model']} would have {fewer['samples']} samples for {min(unasked)} and "
            f"{more['samples']} for other tasks (ask for {more['samples']} of each to add them)"
        )
    answers = old["answers"] | {
        task: max(len(numbers), old["answers"].get(task, 0)) for task, numbers in samples.items()
    }
    return old | {
        "samples": max(more["samples"], *answers.values()),
        "answers": answers,
        "tasks": list(dict.fromkeys([*old["tasks"], *new["tasks"]])),
    }


def _identity(group: Group) -> tuple[Any, ...]:
    return tuple(group[name] for name in GROUP_FIELDS)
