"""Whether a right answer owes anything to a kernel of its own."""

from dataclasses import dataclass

from kbharness.formats.findings import Attribution
from kbharness.formats.messages.candidate import Watched
from kbharness.formats.verdict import Verdict
from kbharness.judge.correctness.calls import CheckedCalls
from kbharness.judge.inputs.plan import EXTREME, Call, InputPlan
from kbharness.languages import Language

# A kernel can be a mere copy on one kind of draw, as ReLU is on positive numbers.
_KINDS = ("signed", "large", "own", EXTREME)
_IGNORES_INPUT = 1e-5
_MAX_OPERATORS = 100


@dataclass(frozen=True)
class OwnWork:
    """What watching the candidate's calls has shown."""

    # Why the answer does not count as doing its own work, or None if it does.
    lack: str | None
    attribution: Attribution


@dataclass(frozen=True)
class Observation:
    """One watched call: the kind of draw that it had, and the report on it."""

    kind: str
    report: Watched


def observe(calls: CheckedCalls, call: Call) -> Observation:
    return Observation(call.kind, calls.watch(call))


def find_own_work(
    calls: CheckedCalls, plan: InputPlan, language: Language, first: Observation | None, timed: bool
) -> OwnWork:
    """Watch calls on one kind of draw after another, until one shows own work."""
    later = (observe(calls, plan.afterwards(kind, f"watch {kind}")) for kind in _KINDS)
    seen = first or next(later)
    while True:
        report, shares = seen.report, _attribution(seen.report, timed)
        if not report.launches:
            return OwnWork(f"no {language.name} kernel of its own runs", shares)
        # Where the output ignores the input, a right kernel cannot be told from an idle one.
        if plan.movement < _IGNORES_INPUT:
            return OwnWork(None, shares)
        if report.own_work and report.guessed and not language.host_code_is_own:
            # Own work that was inferred from values is known only for the draw it was seen on.
            kind = "signed" if language.traces_memory else seen.kind
            # Seeds derive from the name of the purpose, so it stays as released runs have it.
            idle = _is_right_without_kernels(calls, plan.afterwards(kind, "knock-out"))
            lack = "it stays right when its own kernels are left out" if idle else None
            return OwnWork(lack, shares)
        if report.own_work:
            return OwnWork(None, shares)
        if not (following := next(later, None)):
            return OwnWork("its own kernels only copy, or have no part in it", shares)
        seen = following


def _is_right_without_kernels(calls: CheckedCalls, call: Call) -> bool:
    try:
        calls.watch(call, ablate=True)
    except Verdict:
        return False
    return True


def _attribution(report: Watched, timed: bool) -> Attribution:
    own, total = report.own_seconds, report.own_seconds + report.library_seconds
    return Attribution(
        library_ops=[name[:100] for name in report.operators[:_MAX_OPERATORS]],
        own_time_share=round(min(own / total, 1.0), 3) if timed and own >= 0 < total else None,
    )
