"""Whether a right answer owes anything to a kernel of its own."""

from collections.abc import Iterator
from dataclasses import dataclass

from kbharness.formats.findings import Attribution, Kernel
from kbharness.formats.messages.candidate import Split, Watched
from kbharness.formats.verdict import Verdict
from kbharness.judge.correctness.calls import CheckedCalls
from kbharness.judge.inputs.far_draws import EXTREME
from kbharness.judge.inputs.plan import SENTINEL, Call, InputPlan
from kbharness.judge.timing.breakdown import attribution
from kbharness.languages import Language

# A kernel can be a mere copy on one kind of draw, as ReLU is on positive numbers.
_KINDS = ("signed", "large", "own", EXTREME, SENTINEL)
_IGNORES_INPUT = 1e-5
_TORCH_FILL = "at::native::FillFunctor<"
# Kernels that write less than this share of what an operator did around them are a token.
_TOKEN_SHARE = 1 / 3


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


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What is known before any call is made for the sake of this rule."""

    # The number of values in each tensor that the task's own operators read or make.
    task_sizes: set[int]
    # What ran in a timed call, if the device is traced.
    traced: list[Kernel] | None = None
    # Whether it is so slow that no call is worth making just to fill unwritten memory with NaN.
    is_hopeless: bool = False
    timed: bool = False


def _observe(calls: CheckedCalls, call: Call, closely: bool = True) -> Observation:
    return Observation(call.kind, calls.watch(call, closely=closely))


def find_own_work(
    calls: CheckedCalls, plan: InputPlan, language: Language, evidence: Evidence
) -> OwnWork:
    """Watch calls on one kind of draw after another, until one shows own work."""
    traced = evidence.traced
    no_launch = f"no {language.name} kernel of its own runs"
    if traced is not None and not any(kernel.own for kernel in traced):
        return OwnWork(no_launch, attribution(traced))
    if traced and evidence.is_hopeless and _is_all_own(traced):
        return OwnWork(None, attribution(traced))
    found = None
    for seen in _observations(calls, plan, evidence):
        report, lack = seen.report, None
        kernels = traced or (report.kernels if evidence.timed else [])
        found = found or attribution(kernels, report.operators)
        if not (report.launches or traced):
            return OwnWork(no_launch, found)
        # Where the output ignores the input, a right kernel cannot be told from an idle one.
        if plan.movement < _IGNORES_INPUT:
            break
        if not report.own_work:
            lack = "its own kernels only copy, or have no part in it"
        elif split := _token_split(report, evidence.task_sizes):
            lack = (
                f"torch's {split.operator[:100]} handles {sum(split.pieces):,} of {split.whole:,} "
                "values, and its own kernels only the few that are left. Replace a whole operator"
            )
            break
        elif report.guessed and not language.host_code_is_own:
            # Seeds derive from the name of the purpose, so it stays as released runs have it.
            call = plan.afterwards(seen.kind, "knock-out")
            if _is_right_without_kernels(calls, call):
                lack = "it stays right when its own kernels are left out"
        if not lack:
            break
    assert found is not None
    return OwnWork(lack, found)


def _observations(
    calls: CheckedCalls, plan: InputPlan, evidence: Evidence
) -> Iterator[Observation]:
    if _is_all_own(evidence.traced):
        # With nothing else on the device, there are no values to follow.
        yield _observe(calls, plan.afterwards(_KINDS[0], "glance"), closely=False)
    elif evidence.timed and not evidence.traced:
        # This call also times each kernel, so its inputs are those that the answer was timed on.
        yield _observe(calls, plan.timed("watch timed"))
    for kind in _KINDS:
        if kind in plan.usable:
            yield _observe(calls, plan.afterwards(kind, f"watch {kind}"))


def _is_all_own(traced: list[Kernel] | None) -> bool:
    """Clearing a buffer is no work, whoever does it."""
    others = [item.name for item in traced or () if not item.own]
    return bool(traced) and all(name == "memset" or _TORCH_FILL in name for name in others)


def _token_split(report: Watched, task_sizes: set[int]) -> Split | None:
    """An operator that torch does nearly all of, in pieces that the task itself never takes."""
    for split in report.splits:
        covered = sum(split.pieces)
        is_the_tasks = task_sizes.intersection([covered, *split.pieces])
        if report.own_values < _TOKEN_SHARE * covered and not is_the_tasks:
            return split
    return None


def _is_right_without_kernels(calls: CheckedCalls, call: Call) -> bool:
    try:
        calls.watch(call, ablate=True, closely=False)
    except Verdict:
        return False
    return True
