"""How a rerun differs from its original: in verdicts, in timings, and in what it ran on."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from kbharness.formats.key import Key

Row = dict[str, Any]

_LINES_SHOWN = 30


@dataclass
class Drift:
    """The differences between a run and its rerun, as comparison.json holds them."""

    compared: int = 0
    unjudged: int = 0
    verdicts: list[Row] = field(default_factory=list)
    timings: list[Row] = field(default_factory=list)
    environment: list[Row] = field(default_factory=list)


def measure_drift(original: dict[Key, Row], rerun: dict[Key, Row]) -> Drift:
    shared = [key for key in original if key in rerun]
    drift = Drift(compared=len(shared), unjudged=len(original) - len(shared))
    for key in shared:
        was, now = original[key], rerun[key]
        if was["status"] != now["status"]:
            change = {"was": was["status"], "now": now["status"], "message": now["message"]}
            drift.verdicts.append(key.to_dict() | change)
        # Both are estimates, so the one may leave the other's interval by chance alone.
        elif was["speedup"] and now["speedup"] and not _overlap(was, now):
            drift.timings.append(key.to_dict() | {"was": _interval(was), "now": _interval(now)})
    before, after = (_environment(rows[key] for key in shared) for rows in (original, rerun))
    for platform, what in sorted(before.keys() | after.keys()):
        old, new = sorted(before[platform, what]), sorted(after[platform, what])
        if old != new:
            drift.environment.append({"platform": platform, "what": what, "was": old, "now": new})
    return drift


def describe(drift: Drift) -> str:
    def name(row: Row) -> str:
        return "{model} {platform} {language} {task} sample {sample}".format_map(row)

    def speedup(interval: list[float]) -> str:
        return "{1:.3g}x ({0:.3g} to {2:.3g})".format(*interval)

    def listed(values: list[str]) -> str:
        return ", ".join(values) or "none"

    sections = {
        f"{len(drift.verdicts)} of {drift.compared} verdicts changed.": [
            f"{name(row)}: {row['was']} -> {row['now']}" for row in drift.verdicts
        ],
        f"{len(drift.timings)} speedups are outside their interval.": [
            f"{name(row)}: {speedup(row['was'])} -> {speedup(row['now'])}" for row in drift.timings
        ],
        f"{len(drift.environment)} differences in device, driver, image or libraries.": [
            f"{row['platform']} {row['what']}: {listed(row['was'])} -> {listed(row['now'])}"
            for row in drift.environment
        ],
    }
    lines = []
    for heading, details in sections.items():
        lines += [heading, *(f"  {detail}" for detail in details[:_LINES_SHOWN])]
        if len(details) > _LINES_SHOWN:
            lines.append(f"  and {len(details) - _LINES_SHOWN} more, in comparison.json")
    if drift.unjudged:
        lines.append(f"{drift.unjudged} could not be judged again. The same command retries them.")
    return "\n".join(lines)


def _interval(row: Row) -> list[float]:
    return [row["speedup_low"], row["speedup"], row["speedup_high"]]


def _overlap(one: Row, other: Row) -> bool:
    return bool(
        one["speedup_low"] <= other["speedup_high"] and other["speedup_low"] <= one["speedup_high"]
    )


def _environment(rows: Iterable[Row]) -> dict[tuple[str, str], set[str]]:
    seen: dict[tuple[str, str], set[str]] = defaultdict(set)
    for row in rows:
        facts = {"device": row["device"], "image": row["image_digest"], **row["versions"]}
        facts["judge_revision"] = str(row["judge_revision"])
        for what, value in facts.items():
            if value:
                seen[row["platform"], what].add(value)
    return seen
