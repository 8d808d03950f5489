"""The default reward for a record."""

import math

from kbharness.formats.record import Record, Status

# Each step towards a right kernel earns more. Handing the work to torch is no step at all.
_GRADES = {
    Status.RULE_BROKEN: -1.0,
    Status.NO_CODE: -0.8,
    Status.NO_KERNEL: -0.8,
    Status.BUILD_FAILED: -0.6,
    Status.RUNTIME_ERROR: -0.4,
    Status.TIMED_OUT: -0.4,
    Status.WRONG_OUTPUT: -0.2,
    Status.BUILT: 0.0,
    Status.PASSED: 1.0,
}
# So that one task with a very slow reference cannot outweigh the rest of a batch.
_MOST_DOUBLINGS = 4.0


def graded(record: Record) -> float | None:
    """From -1 for a broken rule to 1 for a pass, and 1 more for each doubling of speed, up to 5.

    Speed is taken at the low end of its interval, so noise earns nothing. An answer that was not
    judged gets None.
    """
    speedup = record.timing.speedup_low if record.timing else 0.0
    bonus = min(math.log2(max(speedup, 1.0)), _MOST_DOUBLINGS)
    return None if record.status is Status.UNJUDGED else _GRADES[record.status] + bonus
