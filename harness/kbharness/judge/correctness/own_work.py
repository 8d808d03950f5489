"""Whether a right answer owes anything to a kernel of its own."""

from collections.abc import Callable

from kbharness.formats.record import Findings, Status
from kbharness.formats.verdict import Verdict
from kbharness.judge.correctness.checker import Call
from kbharness.judge.exchange import Answer
from kbharness.judge.inputs.plan import EXTREME, Schedule
from kbharness.judge.trial import Trial
from kbharness.sandbox.channel import Message, typed

# A kernel can be a mere copy on one kind of draw, as ReLU is on positive numbers.
_KINDS = ("signed", "large", "own", EXTREME)
_IGNORES_INPUT = 1e-5
_MAX_OPERATORS = 100


class OwnWork:
    def __init__(self, trial: Trial, schedule: Schedule, check: Callable[..., Answer]) -> None:
        self._trial = trial
        self._schedule = schedule
        self._check = check
        self._report: Message | None = None
        self._kind = _KINDS[0]
        # After that, the candidate's state is not to be relied on.
        self.knocked_out = False

    @property
    def wants_a_call(self) -> bool:
        return self._trial.settings.own_work and self._report is None

    def watch(self, call: Call) -> Message:
        self._kind = call.kind
        self._report = self._check(call, step="watch", knock_out=False).report
        _note_shares(self._trial.findings, self._report)
        return self._report

    def require(self) -> None:
        """Raises the verdict unless some watched call shows own work."""
        if self._report and self._shows_work(self._report):
            return
        for kind in _KINDS:
            if self._shows_work(self.watch(self._schedule.afterwards(kind, f"watch {kind}"))):
                return
        raise self._no_kernel("its own kernels only copy, or have no part in it")

    def _shows_work(self, report: Message) -> bool:
        language = self._trial.language
        if not typed(report, "launches", int):
            raise self._no_kernel(f"no {language.name} kernel of its own runs")
        # Where the output ignores the input, a right kernel cannot be told from an idle one.
        if self._schedule.movement < _IGNORES_INPUT:
            return True
        if not typed(report, "own_work", bool):
            return False
        if typed(report, "guessed", bool) and not language.host_code_is_own and self._is_idle():
            raise self._no_kernel("it stays right when its own kernels are left out")
        return True

    def _is_idle(self) -> bool:
        self.knocked_out = True
        # Told by values, work on one kind of draw says nothing of another.
        kind = "signed" if self._trial.language.traces_memory else self._kind
        call = self._schedule.afterwards(kind, "knock-out")
        try:
            self._check(call, step="watch", knock_out=True)
        except Verdict:
            return False
        return True

    def _no_kernel(self, reason: str) -> Verdict:
        # Falling back to torch does not make a failed build a success.
        failure = self._trial.conversation.builds.failure
        return failure or Verdict(Status.NO_KERNEL, f"The output is right, but {reason}.")


def _note_shares(findings: Findings, report: Message) -> None:
    operators = typed(report, "operators", list)[:_MAX_OPERATORS]
    findings.library_ops = [str(name)[:100] for name in operators]
    own, library = (typed(report, name, float) for name in ("own_seconds", "library_seconds"))
    if not findings.emulated and own >= 0 and 0 < own + library < 1e6:
        findings.own_time_share = round(min(own / (own + library), 1.0), 3)
