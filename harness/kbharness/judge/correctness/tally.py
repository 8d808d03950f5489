"""Counts the calls that have been checked, and keeps their worst errors."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest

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

    def note_errors(
        self, gaps: list[Gap], is_task_draw: bool, limits: Sequence[float] = ()
    ) -> None:
        """Note the errors of a call, and those allowed. A NaN or a wrong shape has no size."""
        before = self.accuracy
        if not gaps or any(gap.nonfinite for gap in gaps):
            # The published rule sees only the task's own draws.
            allclose = None if is_task_draw else before.allclose_tolerance
            self.accuracy = Accuracy(
                draws=before.draws, checked_calls=before.checked_calls, allclose_tolerance=allclose
            )
            return
        relative, tolerance = before.relative_error, before.tolerance
        for gap, limit in zip_longest(gaps, limits):
            if gap.scale and gap.rms / gap.scale >= (relative or 0):
                relative, tolerance = gap.rms / gap.scale, limit and _worst(0, [limit / gap.scale])
        closeness = [gap.allclose for gap in gaps if is_task_draw]
        self.accuracy = replace(
            before,
            max_abs_error=_worst(before.max_abs_error, (gap.peak for gap in gaps)),
            relative_error=_worst(relative, ()),
            tolerance=tolerance,
            allclose_tolerance=_worst(before.allclose_tolerance, closeness),
        )


def _worst(so_far: float | None, values: Iterable[float]) -> float:
    return min(max([so_far or 0.0, *values]), sys.float_info.max)
