"""Means over tasks, with 95% percentile bootstrap intervals."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

_RESAMPLES = 2000
_TAIL = round(0.025 * _RESAMPLES)
# Drawn at once, which keeps memory flat however many tasks there are.
_BATCH = 50


def estimate(
    values: pd.DataFrame, keys: "list[pd.Series[int]]", intervals: bool = True
) -> pd.DataFrame:
    """Each column's mean in each group of tasks, and its bounds: NaN without `intervals`."""
    groups = values.groupby(keys, dropna=False)
    means = groups.mean()
    bounds = np.full((2, *means.shape), np.nan)
    if intervals:
        for samples in _by_size(values.to_numpy(dtype=float), groups.ngroup().to_numpy()):
            rows, columns = np.transpose(list(samples))
            bounds[:, rows, columns] = _bounds(np.array(list(samples.values())))
    low, high = (pd.DataFrame(bound, means.index, means.columns) for bound in bounds)
    return pd.concat([means, low.add_suffix("_low"), high.add_suffix("_high")], axis=1)


def _by_size(numbers: Numbers, groups: NDArray[Any]) -> list[dict[tuple[int, int], Numbers]]:
    """The known values of each group and column. Those of one size share their resamples."""
    found: dict[int, dict[tuple[int, int], Numbers]] = defaultdict(dict)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    for group, rows in enumerate(members):
        for column, values in enumerate(numbers[rows].T if len(rows) > 1 else ()):
            # Sorted, so that the interval does not depend on the order of runs or tasks.
            known = np.sort(values[~np.isnan(values)])
            if len(known) > 1:
                found[len(known)][group, column] = known
    return list(found.values())


def _bounds(samples: Numbers) -> Numbers:
    """The low and the high bound of each row's mean. The seed is fixed, so they never change."""
    chance, size = np.random.default_rng(0), samples.shape[1]
    offsets = size * np.arange(_BATCH)[:, np.newaxis]
    means = np.empty((len(samples), _RESAMPLES))
    for start in range(0, _RESAMPLES, _BATCH):
        draws = chance.integers(size, size=(_BATCH, size)) + offsets
        weights = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape) / size
        # Not a BLAS product, whose threads would spin between these small ones.
        means[:, start : start + _BATCH] = np.einsum("ik,jk->ij", samples, weights)
    means.sort()
    bounds: Numbers = np.clip(means[:, [_TAIL, -1 - _TAIL]].T, samples[:, 0], samples[:, -1])
    return bounds
