"""Fixed-point grids of 2^bits levels, one for each of several numbers."""

from typing import Any, NamedTuple

import numpy as np

from seqtheory.numerics.arrays import Array

MAX_BITS = 53  # float64 counts levels exactly up to here.
CLIPPING_BITS = 8  # Up to here a Gaussian's best range, about 4 deviations, lies within what a sample shows of it.
HALF_STEP_BITS = 2  # Up to here, levels that straddle zero gain much. Beyond, zero is a level and grids are nested.
DOUBLINGS = range(3, -5, -1)  # Of the finest step that covers the range: from room for any overflow, to heavy tails.
LARGEST, SMALLEST = 1e100, 1e-100  # Ranges within which no square overflows, and no step vanishes.


class Grid(NamedTuple):
    """For each number, the levels (lowest + k) spacing, for k = 0 .. 2^bits - 1.

    `spacing` is a power of two, and `lowest` a whole or a half number.
    """

    spacing: Any
    lowest: Any


def nearest(values: Any, grid: Grid, bits: int, xp: Any = np) -> Any:
    """The nearest levels, in the array library `xp`. Values out of range saturate, and NaN counts as zero."""
    half = grid.lowest - xp.floor(grid.lowest)
    levels = xp.round(xp.nan_to_num(values) / grid.spacing - half) + half  # Adding also turns -0.0 into 0.0.
    return xp.clip(levels, grid.lowest, grid.lowest + (2**bits - 1)) * grid.spacing


def fitted_grid(sample: Array, bits: int) -> Grid:
    """For each column of `sample`, the grid of least squared error; the coarsest, of several.

    With many bits one overflow would outweigh all the rounding. So a grid that is not exact on the sample must span
    bits / CLIPPING_BITS times its range.
    """
    sample = np.clip(np.nan_to_num(sample), -LARGEST, LARGEST)
    low, high, mean = sample.min(0), sample.max(0), sample.mean(0)
    span = np.maximum(np.where(high > low, high - low, np.abs(high)), SMALLEST)
    gaps = 2**bits - 1
    covering = 2 ** np.ceil(np.log2(span / gaps))
    best, least = Grid(covering, np.zeros_like(covering)), np.full(len(span), np.inf)
    for doublings in DOUBLINGS:
        spacing = covering * 2.0**doublings
        reach = gaps * spacing / 2
        centre = np.where(2 * reach >= high - low, (low + high) / 2, np.clip(mean, low + reach, high - reach))
        is_cramped = (bits > CLIPPING_BITS) & (2 * reach < span * bits / CLIPPING_BITS)
        for half in (0.0, 0.5) if bits <= HALF_STEP_BITS else (0.0,):
            grid = Grid(spacing, np.round((centre - reach) / spacing - half) + half)
            error = np.square(nearest(sample, grid, bits) - sample).mean(0)
            is_better = (error < least) & ((error == 0) | ~is_cramped)
            best = Grid(*(np.where(is_better, new, old) for new, old in zip(grid, best, strict=True)))
            least = np.where(is_better, error, least)
    return best
