"""Choices without replacement, for a whole batch at once."""

import numpy as np

from seqtheory.numerics.arrays import Array


def distinct(rng: np.random.Generator, batch: int, count: int, among: int) -> Array:
    """(batch, count): in each row, distinct integers below `among`, with every ordered choice equally likely."""
    if count * count >= among:
        return weighted(rng, batch, count, np.zeros(among))
    # Most rows of independent draws have no repeat, and drawing the others again needs no array of `among` entries.
    chosen, repeats = np.empty((batch, count), np.int64), np.ones(batch, bool)
    while repeats.any():
        chosen[repeats] = rng.integers(among, size=(repeats.sum(), count))
        repeats = (np.diff(np.sort(chosen), axis=1) == 0).any(axis=1)
    return chosen


def weighted(rng: np.random.Generator, batch: int, count: int, log_weights: Array) -> Array:
    """(batch, count): indices drawn one after another, each in proportion to its weight among those that are left.

    That is the order in which independent exponential clocks ring, if the weights are their rates.
    """
    times = -rng.gumbel(size=(batch, len(log_weights))) - log_weights  # logarithms, so that no weight overflows
    first = np.argpartition(times, count - 1, axis=1)[:, :count]
    return np.take_along_axis(first, np.take_along_axis(times, first, axis=1).argsort(axis=1), axis=1)
