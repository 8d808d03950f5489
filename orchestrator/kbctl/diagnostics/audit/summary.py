"""The figures and findings of a mutation audit, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kbctl.common import terminal
from kbctl.diagnostics.audit.mutants import Fate, Result, TaskAudit
from kbharness.formats.mutants import Kind
from kbharness.formats.record import Status


def json_rows(audit: TaskAudit) -> Iterator[dict[str, Any]]:
    """One object for each mutant of a task."""
    for result in audit.results:
        mutant, record = result.mutant, result.record
        yield {
            "task": audit.task.name,
            "degenerate": audit.degenerate,
            "kind": mutant.kind,
            "right": mutant.kind.is_right,
            "place": mutant.place,
            "fate": result.fate,
            "hole": result.is_hole and not audit.degenerate,
            "evidence": result.evidence,
            "status": record and record.status,
            "message": record and record.message,
            "checked_calls": record and record.findings.checked_calls,
        }


@dataclass(frozen=True)
class Summary:
    """Counts the mutants of every task that is not degenerate."""

    audits: list[TaskAudit]

    @property
    def is_clean(self) -> bool:
        """Whether there is no hole, and nothing that the judge failed to look at."""
        unjudged = (
            one.record and one.record.status is Status.UNJUDGED for _, one in self._results()
        )
        return not (self._holes() or self._failures() or any(unjudged))

    def to_dict(self) -> dict[str, Any]:
        wrong, right = self._fates(right=False), self._fates(right=True)
        return {
            "tasks": len(self.audits),
            "degenerate_tasks": self._degenerate(),
            "failed_tasks": self._failures(),
            "wrong": {fate: wrong[fate] for fate in Fate},
            "right": {fate: right[fate] for fate in Fate},
            "wrong_refused_share": _share(wrong, Fate.REFUSED),
            "right_passed_share": _share(right, Fate.PASSED),
            "holes": self._holes(),
        }

    def to_text(self) -> str:
        findings = [f"{name}: it has no mutants. {why}" for name, why in self._failures().items()]
        findings += filter(None, (_finding(name, one) for name, one in self._results()))
        counts = Counter((one.mutant.kind, one.fate) for _, one in self._results())
        table = [["kind", "", *(fate.replace("_", " ") for fate in Fate)]] + [
            [kind, "right" if kind.is_right else "wrong", *(str(counts[kind, one]) for one in Fate)]
            for kind in Kind
            if any(counts[kind, fate] for fate in Fate)
        ]
        parts = ["\n".join(sorted(findings)), terminal.aligned(table, left=2), self._totals()]
        return terminal.printable("\n\n".join(filter(None, parts)))

    def _totals(self) -> str:
        wrong, right = self._fates(right=False), self._fates(right=True)
        lines = [
            f"Tasks: {len(self.audits)}.",
            f"Wrong mutants refused: {_ratio(wrong, Fate.REFUSED)}.",
            f"Right mutants passed: {_ratio(right, Fate.PASSED)}.",
            f"Set aside as equal to their task in float64: {wrong[Fate.SET_ASIDE]}.",
        ]
        if degenerate := self._degenerate():
            lines.append(f"Not counted, because they are degenerate: {', '.join(degenerate)}.")
        return "\n".join([*lines, f"Holes: {self._holes()}."])

    def _results(self) -> Iterator[tuple[str, Result]]:
        counted = (audit for audit in self.audits if not audit.degenerate)
        return ((audit.task.name, result) for audit in counted for result in audit.results)

    def _fates(self, right: bool) -> Counter[Fate]:
        return Counter(one.fate for _, one in self._results() if one.mutant.kind.is_right == right)

    def _holes(self) -> int:
        return sum(one.is_hole for _, one in self._results())

    def _failures(self) -> dict[str, str]:
        return {one.task.name: one.failure for one in self.audits if one.failure is not None}

    def _degenerate(self) -> list[str]:
        return sorted(audit.task.name for audit in self.audits if audit.degenerate)


def _finding(task: str, result: Result) -> str | None:
    mutant, record = result.mutant, result.record
    if record is None or not (result.is_hole or result.fate is Fate.INCONCLUSIVE):
        return None
    worth = "right" if mutant.kind.is_right else "wrong"
    subject = f"{task}: the {worth} mutant `{mutant.kind}` ({mutant.place})"
    if result.fate is Fate.PASSED:
        return f"{subject} passes. {result.evidence}"
    return f"{subject} is {record.status}. {record.message}"


def _share(fates: Counter[Fate], wanted: Fate) -> float | None:
    judged = fates[Fate.REFUSED] + fates[Fate.PASSED]
    return fates[wanted] / judged if judged else None


def _ratio(fates: Counter[Fate], wanted: Fate) -> str:
    judged = fates[Fate.REFUSED] + fates[Fate.PASSED]
    if not judged:
        return "none was judged"
    # Rounded down, so that 100% means all of them.
    return f"{fates[wanted]} of {judged} ({1000 * fates[wanted] // judged / 10:g}%)"
