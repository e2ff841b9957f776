"""The error of a model from random points of the region."""

import math
from collections.abc import Callable

import numpy as np

from seqtheory.core.function import Function
from seqtheory.core.model import Model
from seqtheory.core.norm import Measurement
from seqtheory.families.static.numerics.pieces import EPS
from seqtheory.families.static.regions import Region
from seqtheory.numerics.arrays import Array

MIN_POINTS = 2**11
MAX_POINTS = 2**15
OPERATIONS = 2**25
"""The number of points is this over the number of weights, within the limits above."""

CLIMBERS = 16
CLIMB_TRIALS = 4
CLIMB_STEPS = 24


def sampled_error(target: Function, model: Model, power: float, rng: np.random.Generator) -> Measurement:
    """The L^power error with its standard error; for the sup norm, the largest error that a search finds."""

    def size(x: Array) -> Array:
        return np.abs(target.at(x) - model.predict(x)[:, 0])

    x = target.region.draw(rng, min(MAX_POINTS, max(MIN_POINTS, OPERATIONS // weight_count(model))))
    sizes, floor = size(x), float(64 * EPS * np.abs(target.at(x[:MIN_POINTS])).max())
    if power == math.inf:
        return Measurement(_climb(size, target.region, x, sizes, rng), "sampled", floor, from_below=True)
    error, se = power_mean(sizes, power)
    return Measurement(error, "sampled", floor, se=se)


def power_mean(sizes: Array, power: float, weights: Array | None = None) -> tuple[float, float]:
    """(mean of sizes^power)^(1/power), and its standard error if the sizes are independent and equally weighted."""
    scale = float(sizes.max())
    if not 0 < scale < math.inf:
        return scale, 0.0
    terms = (sizes / scale) ** power
    mean = np.average(terms, weights=weights)
    value = scale * float(mean ** (1 / power))
    return value, value * float(terms.std(ddof=1) / math.sqrt(len(terms)) / (power * mean))


def weight_count(model: Model) -> int:
    """What one evaluation of the model costs."""
    return model.architecture.count(model.budget, model.weights)


def _climb(size: Callable[[Array], Array], region: Region, x: Array, sizes: Array, rng: np.random.Generator) -> float:
    """Random local search, with shrinking steps, from the worst points so far."""
    worst, spread = np.argsort(sizes)[-CLIMBERS:], x.std(axis=0)
    x, sizes = x[worst], sizes[worst]
    for step in np.geomspace(0.5, 1e-4, CLIMB_STEPS):
        moves = step * spread * rng.standard_normal((CLIMB_TRIALS, *x.shape))
        trials = region.project((x + moves).reshape(-1, region.inputs))
        points = np.concatenate([x[None], trials.reshape(moves.shape)])
        found = np.vstack([sizes, size(trials).reshape(CLIMB_TRIALS, -1)])
        x, sizes = points[found.argmax(axis=0), np.arange(len(x))], found.max(axis=0)
    return float(sizes.max())
