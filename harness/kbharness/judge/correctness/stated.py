"""Holds an output to the tolerance that its task states or its suite publishes."""

import torch

from kbharness.judge.correctness.compare import chunks, element_errors, worst_element
from kbharness.problems.tolerance import Tolerance


def is_within(
    actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance, chunk: int
) -> bool:
    count = off = 0
    for got, wanted in chunks(actual, expected, chunk):
        error, size, unmatched = element_errors(got, wanted)
        cap = tolerance.max_error
        if unmatched.any() or (cap is not None and error.max() > cap):
            return False
        relative = size.mul_(tolerance.rtol)
        bound = relative.clamp_(tolerance.atol) if tolerance.either else relative + tolerance.atol
        count, off = count + len(error), off + int((error > bound).sum())
    return count - off >= tolerance.matched_share * count


def beyond_tolerance(
    actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance, chunk: int
) -> str | None:
    """How the output breaks the rule, to follow its name in a message. None if it keeps to it."""
    if is_within(actual, expected, tolerance, chunk):
        return None
    worst = worst_element(actual, expected, chunk, tolerance.atol, tolerance.rtol)
    return f"{worst}, with atol {tolerance.atol:g} and rtol {tolerance.rtol:g}"
