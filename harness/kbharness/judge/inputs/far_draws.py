"""The draws that are far from a task's own. A task gets only those that can show something in it.

Each function gives lists of alternatives, of which the first that the task can take is used.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from kbharness.judge.inputs.variation import Variation
from kbharness.judge.traits import Traits

# The name of a draw made only where no other moves the output, or all of it.
EXTREME = "extreme"
HUGE, NEGATIVE, POSITIVE = "huge", "negative", "positive"
# The sizes of outliers to try, largest first. Operands of a matrix product must fit float16, and an
# exponent must keep a fraction. Above 89, exp overflows.
_OUTLIERS, _OUTLIERS_IN_EXPONENTS, OUTLIERS_IN_PRODUCTS = (
    (2.0**28, 200.0),
    (2.0**20, 200.0, 20.0),
    (2.0**11, 200.0),
)
# These take logits past 89 even after a freshly initialised layer.
_HUGE_SCALES = (256.0, 32.0)
# This takes the norm of 2**28 values below 1.
_TINY = 2.0**-15
# Inputs that barely change from step to step hold a recurrence's decays near 1 and its gates shut.
_STEADY, _STEADY_LEVELS = 1 / 128, (1.0, 8.0)
# Values of this spread and mean are all far from zero. Below -104, exp gives zero.
_SHIFTED_SCALE, _SHIFT = 32.0, 192.0
# Outliers can swallow ordinary terms of an honest sum, so such draws look only for gross errors.
_LEEWAY = 0.02


def far_draws(traits: Traits, signed: frozenset[int]) -> Iterator[list[Variation]]:
    """`signed` holds the task's random calls that may be negative."""
    yield from _enlarged(traits, signed)
    # A norm that is always above its bound never shows the branch that leaves a tensor alone.
    is_smooth = not (traits.has_products or traits.has_exponentials or traits.half_type)
    if traits.has_bounds and traits.has_reductions and is_smooth:
        yield [Variation("tiny", signed, _TINY, leeway=_LEEWAY)]
    # An honest variance, taken in one pass, is lost on values that are nearly all the same.
    if traits.has_variances:
        return
    for level in _STEADY_LEVELS if traits.is_recurrence else ():
        yield [Variation("steady", scale=_STEADY, offset=level - _STEADY, leeway=_LEEWAY)]
    if traits.is_one_layer or not traits.has_products:
        yield from _shifted(traits, signed)


def _enlarged(traits: Traits, signed: frozenset[int]) -> Iterator[list[Variation]]:
    sizes: tuple[float, ...] = ()
    if traits.has_products and traits.has_exponentials:
        # After several layers, rounded operands can change which of two huge logits wins.
        yield [Variation(HUGE, signed, scale, leeway=math.inf) for scale in _HUGE_SCALES]
    elif traits.has_products:
        sizes = () if traits.is_discontinuous else OUTLIERS_IN_PRODUCTS
    elif traits.has_exponentials or traits.has_reductions or traits.has_bounds:
        sizes = _OUTLIERS_IN_EXPONENTS if traits.has_exponentials else _OUTLIERS
    if traits.has_long_products:
        # A product of ordinary values is zero after a few hundred terms.
        yield [Variation(EXTREME, signed, _STEADY, offset=1.0)]
    elif not traits.is_periodic:
        yield [Variation("outlier", signed, outliers=size, leeway=_LEEWAY) for size in sizes]


def _shifted(traits: Traits, signed: frozenset[int]) -> Iterator[list[Variation]]:
    """All values on one side of zero, which shows a maximum or a minimum that starts from it.

    `any` and `all` also get a few on the other side, so that they must look at every value.
    """
    outliers = OUTLIERS_IN_PRODUCTS[0] if traits.searches else 0.0
    shifted = Variation("", signed, _SHIFTED_SCALE, outliers=outliers, leeway=_LEEWAY)
    if signed and (traits.takes_maxima or traits.searches):
        yield [replace(shifted, name=NEGATIVE, offset=-_SHIFT)]
    if traits.takes_minima or traits.searches:
        yield [replace(shifted, name=POSITIVE, offset=_SHIFT)]
