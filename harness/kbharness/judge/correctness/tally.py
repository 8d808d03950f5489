"""Counts the calls that have been checked, and keeps their worst errors."""

import sys
from collections.abc import Iterable
from dataclasses import replace

from kbharness.formats.findings import Accuracy
from kbharness.judge.correctness.compare import Gap


class Tally:
    """`accuracy` describes the calls so far, and so is valid however a trial ends."""

    def __init__(self) -> None:
        self.accuracy = Accuracy()

    def count(self, draw: str) -> int:
        """Note one more call on this kind of draw. Returns its number, counted from 1."""
        calls, draws = self.accuracy.checked_calls + 1, dict.fromkeys([*self.accuracy.draws, draw])
        self.accuracy = replace(self.accuracy, checked_calls=calls, draws=list(draws))
        return calls

    def note_errors(self, gaps: list[Gap]) -> None:
        """Note the errors of a call on the task's inputs. A NaN or a wrong shape has no size."""
        before = self.accuracy
        if not gaps or any(gap.nonfinite for gap in gaps):
            self.accuracy = Accuracy(draws=before.draws, checked_calls=before.checked_calls)
            return
        self.accuracy = replace(
            before,
            max_abs_error=_worst(before.max_abs_error, (gap.peak for gap in gaps)),
            relative_error=_worst(
                before.relative_error, (g.rms / g.scale for g in gaps if g.scale)
            ),
            allclose_tolerance=_worst(before.allclose_tolerance, (gap.allclose for gap in gaps)),
        )


def _worst(so_far: float | None, values: Iterable[float]) -> float:
    return min(max([so_far or 0.0, *values]), sys.float_info.max)
