"""Importance sampling from a finite pool."""

import numpy as np

from seqtheory.numerics.arrays import Array

EVEN_SHARE = 0.2  # of the picks ignore the scores, so that no weight is much above the usual one


def picked(scores: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """At most `count` indices, and weights under which any sum over them is unbiased for the mean over all.

    The picks are spread evenly over the pool, in which each index takes the more room the higher its score.
    """
    chances = EVEN_SHARE * scores.mean() + (1 - EVEN_SHARE) * scores if scores.any() else np.ones(len(scores))
    chances = chances / chances.sum()
    order = np.argsort(chances.astype(np.float32), kind="stable")  # Rounding must not reorder equal chances.
    points = (np.arange(count) + rng.random()) / count
    places = np.searchsorted(np.cumsum(chances[order])[:-1], points, side="right")
    indices, repeats = np.unique(order[places], return_counts=True)
    return indices, repeats / (count * chances[indices] * len(scores))
