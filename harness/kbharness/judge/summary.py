"""Puts the outcomes of a task's variants together as one judgement."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from kbharness.formats.findings import Accuracy, CompiledBaseline, Degeneracy, Roofline
from kbharness.formats.messages.judge import Judgement
from kbharness.formats.record import Findings, Status, Timing, VariantResult
from kbharness.formats.verdict import Ruling
from kbharness.judge.trial import Outcome
from kbharness.problems.task import Variant

Figures = TypeVar("Figures", Timing, Roofline, CompiledBaseline)


@dataclass(frozen=True)
class Judged:
    """The last trial of one variant."""

    variant: Variant
    ruling: Ruling
    outcome: Outcome


def summarise(judged: Sequence[Judged], lead: Judged, is_one_of_many: bool) -> Judgement:
    """`lead` gives the verdict, and those findings that cannot be added up or averaged."""
    ruling, outcomes = lead.ruling, [one.outcome for one in judged]
    results = [
        VariantResult(
            name=one.variant.name,
            status=one.ruling.status,
            checked_calls=one.outcome.accuracy.checked_calls,
            timing=one.outcome.timing,
        )
        for one in judged
    ]
    parts = [part for outcome in outcomes for part in outcome.parts]
    findings = Findings(variants=results).including(*lead.outcome.parts)
    # One shape may have a constant output, as a softmax over one value has.
    degenerate = sum(isinstance(part, Degeneracy) and part.degenerate for part in parts)
    findings = replace(findings, degenerate=degenerate == len(judged))
    calls = sum(result.checked_calls for result in results)
    if ruling.status is not Status.PASSED:
        if is_one_of_many:
            ruling = replace(ruling, message=f"On {lead.variant.name}: {ruling.message}")
        accuracy = replace(lead.outcome.accuracy, checked_calls=calls)
        return Judgement(ruling, findings.including(accuracy))
    findings = findings.including(_worst([outcome.accuracy for outcome in outcomes], calls))
    if rooflines := [part for part in parts if isinstance(part, Roofline)]:
        findings = findings.including(_overall(rooflines))
    if compiled := [part for part in parts if isinstance(part, CompiledBaseline)]:
        findings = findings.including(_overall(compiled))
    timings = [outcome.timing for outcome in outcomes if outcome.timing]
    return Judgement(ruling, findings, _overall(timings) if timings else None)


def _worst(found: list[Accuracy], calls: int) -> Accuracy:
    def largest(name: str) -> float | None:
        values = (getattr(accuracy, name) for accuracy in found)
        return max((value for value in values if value is not None), default=None)

    return replace(
        max(found, key=lambda accuracy: accuracy.relative_error or 0),
        draws=list(dict.fromkeys(draw for accuracy in found for draw in accuracy.draws)),
        checked_calls=calls,
        max_abs_error=largest("max_abs_error"),
        allclose_tolerance=largest("allclose_tolerance"),
    )


def _overall(found: list[Figures]) -> Figures:
    """The geometric mean of each figure. Counts are added, and a flag is set if any is."""

    def combined(values: list[Any]) -> Any:
        if None in values:
            return None
        if isinstance(values[0], bool | int):
            return any(values) if isinstance(values[0], bool) else sum(values)
        return statistics.geometric_mean(values) if all(values) else 0.0

    if len(found) == 1:
        return found[0]
    columns = {item.name: [getattr(one, item.name) for one in found] for item in fields(found[0])}
    return replace(found[0], **{name: combined(values) for name, values in columns.items()})
