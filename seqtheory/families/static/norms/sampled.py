"""The error of a model from random points of the region."""

import math

import numpy as np
import scipy

from seqtheory.core.function import Function
from seqtheory.core.model import Model
from seqtheory.core.norm import Measurement
from seqtheory.families.static.numerics.residual import Curve
from seqtheory.families.static.regions import Region
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.estimates import power_mean

MIN_POINTS = 2**11  # a standard error of about 2%
MAX_POINTS = 2**15  # and of 0.5%
OPERATIONS = 2**25  # points times weights, within those limits: a fraction of a second
CLIMBERS = 16  # with the next two, a search that costs less than the smallest sample
CLIMB_TRIALS = 4
CLIMB_STEPS = 24
MIN_EFFECTIVE = 100  # points; where fewer carry a mean, its standard error cannot be trusted either
MAX_ADAPTATIONS = 24  # of an importance sampler; a product of 64 factors needs about half as many
ADAPTATION_POINTS = 2**12  # MIN_EFFECTIVE of them are then the top few per cent


def sampled_error(target: Function, model: Model, power: float, rng: np.random.Generator) -> Measurement:
    """The L^power error with its standard error; for the sup norm, the largest error that a search finds."""

    def size(x: Array) -> Array:
        return np.abs(target.at(x) - model.predict(x)[:, 0])

    cost = model.architecture.count(model.budget, model.weights)
    x = target.region.draw(rng, min(MAX_POINTS, max(MIN_POINTS, OPERATIONS // cost)))
    floor = float(64 * model.epsilon * np.abs(target.at(x[:MIN_POINTS])).max())
    if power == math.inf:
        return Measurement(_climb(size, target.region, x, rng), "sampled", floor, from_below=True)
    error, se = power_mean(size(x)[:, None], power)
    if power * se * math.sqrt(MIN_EFFECTIVE) > error + floor:
        error, se = power_mean(_by_importance(size, target.region, power, len(x), rng)[:, None], power)
    return Measurement(error, "sampled", floor, se=se, from_below=power * se * math.sqrt(MIN_EFFECTIVE) > error + floor)


def _by_importance(size: Curve, region: Region, power: float, count: int, rng: np.random.Generator) -> Array:
    """Independent weighted sizes, whose powers have the right mean even if it lies on a tiny share of the region.

    The cross-entropy method fits a normal proposal to size^power. Half of the points still come from the region's own
    probability, so no weight exceeds 2.
    """
    mean, spread = np.zeros(region.inputs), np.ones(region.inputs)

    def log_ratio(z: Array) -> Array:
        """Of the proposal's density to the standard normal one."""
        return (z**2 - ((z - mean) / spread) ** 2).sum(axis=1) / 2 - np.log(spread).sum()

    for _ in range(MAX_ADAPTATIONS):
        z = mean + spread * rng.standard_normal((ADAPTATION_POINTS, region.inputs))
        logs = power * np.log(size(region.from_normal(z)) + math.ulp(0.0)) - log_ratio(z)
        tempering = 1.0
        while np.square(weights := scipy.special.softmax(tempering * logs)).sum() > 1 / MIN_EFFECTIVE:
            tempering *= 0.8  # Flatten the weights in small steps, until the fit rests on enough points.
        mean = weights @ z
        spread = np.sqrt(weights @ (z - mean) ** 2)
        if tempering == 1 and np.square(weights).sum() < 4 / ADAPTATION_POINTS:  # A quarter of the points count.
            break
    z = rng.standard_normal((count, region.inputs))
    z = np.where(rng.random((count, 1)) < 0.5, z, mean + spread * z)
    return size(region.from_normal(z)) * (2 * scipy.special.expit(-log_ratio(z))) ** (1 / power)


def _climb(size: Curve, region: Region, x: Array, rng: np.random.Generator) -> float:
    """Random local search, with shrinking steps, from the worst of the points x and the region's landmarks."""
    x = np.vstack([x, region.landmarks()])
    sizes = size(x)
    worst, spread = np.argsort(sizes)[-CLIMBERS:], x.std(axis=0)
    x, sizes = x[worst], sizes[worst]
    for step in np.geomspace(0.5, 1e-4, CLIMB_STEPS):
        moves = step * spread * rng.standard_normal((CLIMB_TRIALS, *x.shape))
        trials = region.project((x + moves).reshape(-1, region.inputs))
        points = np.concatenate([x[None], trials.reshape(moves.shape)])
        found = np.vstack([sizes, size(trials).reshape(CLIMB_TRIALS, -1)])
        x, sizes = points[found.argmax(axis=0), np.arange(len(x))], found.max(axis=0)
    return float(sizes.max())
