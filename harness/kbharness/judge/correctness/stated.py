"""Holds an output to the tolerance that its task states or its suite publishes."""

import torch

from kbharness.judge.correctness.compare import chunks, element_errors, worst_element
from kbharness.problems.tolerance import Tolerance


def beyond_tolerance(
    actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance, chunk: int
) -> str | None:
    """How the output breaks the rule, to follow its name in a message. None if it keeps to it."""
    count = off = 0
    is_gross = False
    for got, wanted in chunks(actual, expected, chunk):
        error, size, unmatched = element_errors(got, wanted)
        relative = size.mul_(tolerance.rtol)
        bound = relative.clamp_(tolerance.atol) if tolerance.either else relative + tolerance.atol
        count, off = count + len(error), off + int((error > bound).sum())
        is_gross |= bool(unmatched.any())
        is_gross |= tolerance.max_error is not None and float(error.max()) > tolerance.max_error
    if not is_gross and count - off >= tolerance.matched_share * count:
        return None
    worst = worst_element(actual, expected, chunk, tolerance.atol, tolerance.rtol)
    return f"{worst}, with atol {tolerance.atol:g} and rtol {tolerance.rtol:g}"
