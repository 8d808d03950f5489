"""From paired times to a speedup and its interval, and when to stop collecting them."""

import math
import statistics
from dataclasses import dataclass, field

from kbharness.formats.record import Timing

_MIN_PAIRS, _ENOUGH_PAIRS, _MAX_PAIRS = 4, 15, 100
_SOFT_SECONDS, _HARD_SECONDS = 0.3, 1.0
_TIGHT = 1.03
# Nobody needs the third digit of a kernel that is this much slower than the baseline.
_CLEARLY_SLOWER = 0.5
_HOPELESS_SECONDS, _HOPELESS_FACTOR = 0.1, 20
# Two processes that run the same code differ by about this much, however many calls they make.
_BETWEEN_PROCESSES = 0.01
# The baseline may not get this much slower just because the candidate is now on the machine.
_SABOTAGE_FACTOR, _SABOTAGE_SECONDS = 1.5, 50e-6


@dataclass
class Pairs:
    """Seconds of baseline and candidate on the same inputs, one right after the other."""

    # The baseline's time before any of the candidate's code had run.
    undisturbed: float = math.inf
    # What running in the candidate's process adds to a call. The baseline is charged it too.
    overhead: float = 0.0
    overhead_error: float = 0.0
    # The baseline's times from before the candidate was loaded, where the judge has no device.
    earlier: list[float] = field(default_factory=list)
    baseline: list[float] = field(default_factory=list)
    candidate: list[float] = field(default_factory=list)

    def allow_for(self, overheads: list[float]) -> None:
        if overheads:
            low, high = median_interval(overheads)
            self.overhead, self.overhead_error = statistics.median(overheads), (high - low) / 2

    def charged(self, baseline: float) -> float:
        return max(baseline + self.overhead, baseline / 2)

    def add(self, baseline: float, candidate: float) -> None:
        if self.earlier:
            baseline = self.earlier[len(self.baseline) % len(self.earlier)]
        self.baseline.append(self.charged(baseline))
        self.candidate.append(candidate)

    @property
    def are_hopeless(self) -> bool:
        """Whether every call so far was long, and far longer than the baseline's."""
        is_long = min(self.candidate, default=0.0) > _HOPELESS_SECONDS
        return is_long and max(self._ratios()) < 1 / _HOPELESS_FACTOR

    def suffice(self, elapsed: float) -> bool:
        count = len(self.candidate)
        if count < _MIN_PAIRS:
            return False
        low, high = median_interval(self._ratios())
        tight = high <= _TIGHT * low
        if elapsed > _SOFT_SECONDS and (tight or high < _CLEARLY_SLOWER):
            return True
        return (tight and count >= _ENOUGH_PAIRS) or elapsed > _HARD_SECONDS or count >= _MAX_PAIRS

    def medians(self) -> Timing:
        baseline, candidate = statistics.median(self.baseline), statistics.median(self.candidate)
        low, high = median_interval(self._ratios())
        ratio = baseline / candidate
        margin = math.hypot(self.overhead_error / candidate, _BETWEEN_PROCESSES * ratio)
        low = max(ratio - math.hypot(ratio - low, margin), low / 2)
        high = ratio + math.hypot(high - ratio, margin)
        if baseline > _SABOTAGE_FACTOR * self.undisturbed + self.overhead + _SABOTAGE_SECONDS:
            low, baseline = low * self.undisturbed / baseline, self.undisturbed
        return self._timing(baseline, candidate, low, high)

    def means(self) -> Timing:
        baseline, candidate = statistics.fmean(self.baseline), statistics.fmean(self.candidate)
        spreads = (
            statistics.stdev(self.baseline) / baseline,
            statistics.stdev(self.candidate) / candidate,
        )
        margin = math.exp(1.96 * math.hypot(*spreads) / math.sqrt(len(self.candidate)))
        ratio = baseline / candidate
        return self._timing(baseline, candidate, ratio / margin, ratio * margin)

    def _ratios(self) -> list[float]:
        return [base / own for base, own in zip(self.baseline, self.candidate, strict=True)]

    def _timing(self, baseline: float, candidate: float, low: float, high: float) -> Timing:
        speedup = baseline / candidate
        return Timing(
            candidate_ms=1000 * candidate,
            baseline_ms=1000 * baseline,
            speedup=speedup,
            speedup_low=min(low, speedup),
            speedup_high=max(high, speedup),
            timed_calls=len(self.candidate),
        )


def median_interval(values: list[float]) -> tuple[float, float]:
    """A 95% interval that assumes nothing of the distribution; the range, below six values."""
    ordered, count = sorted(values), len(values)
    skipped, tail = 0, 1
    while (tail := tail + math.comb(count, skipped + 1)) <= 0.025 * 2**count:
        skipped += 1
    return ordered[skipped], ordered[-1 - skipped]
