"""Stochastic outputs: could the reference have given this one with other random numbers?"""

import statistics
from collections.abc import Sequence

import torch

from kbharness.judge.correctness.compare import measure

RESEEDED_RUNS = 8

Features = tuple[float, ...]


def features(output: torch.Tensor, expected: torch.Tensor, chunk: int) -> Features:
    """Distance from the expected output, size and mean, and the share of zeros times the scale."""
    gap, mirrored = measure(output, expected, chunk), measure(expected, output, chunk)
    zeros = 1 - int(output.count_nonzero()) / output.numel()
    mean = float(output.nansum() / output.numel())
    return gap.rms, mirrored.scale, mean, zeros * gap.scale


def is_typical(candidate: Features, reseeded: Sequence[Features], slack: float) -> bool:
    """Two-sided: an answer that leaves out a dropout is too close to the expected output."""
    distance = statistics.fmean(run[0] for run in reseeded)
    return all(
        abs(value - statistics.fmean(runs)) <= 8 * statistics.stdev(runs) + 0.01 * distance + slack
        for value, *runs in zip(candidate, *reseeded, strict=True)
    )
