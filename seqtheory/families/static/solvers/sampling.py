"""One hidden layer of random units, and the constant that any model must beat."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.function import as_function
from seqtheory.core.problem import Problem
from seqtheory.families.static.architectures.networks import Network
from seqtheory.families.static.hypotheses import lacks_mixture, lacks_network, mixture_of
from seqtheory.families.static.numerics.layers import ACTIVATIONS, constant, pack, shallow
from seqtheory.families.static.solvers.construction import Construction, Size, shallow_size
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.least_squares import Regression

MAX_FEATURES = 1024  # the fit costs their square for each point
FITTED_POINTS = 8192  # eight for each feature, against overfitting
RIDGE = 1e-11  # of the Gram matrix's trace: safely above its rounding
LEVELS: dict[str, Callable[[Array], float]] = {"sup": lambda y: (y.min() + y.max()) / 2, "l1": np.median, "l2": np.mean}


@dataclass(frozen=True)
class SampledUnits(Construction):
    """`width` units drawn from the target's infinite-width network, each of weight +-V / width (S5)."""

    def declines(self, problem: Problem) -> str | None:
        return lacks_mixture(problem)

    def is_random(self, problem: Problem) -> bool:
        return True

    def size(self, problem: Problem, budget: Budget) -> Size:
        return shallow_size(problem, budget["width"])

    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        mixture = mixture_of(problem)
        assert mixture
        directions, biases, signs = mixture.draw(rng, budget["width"])
        return pack(shallow(directions, biases, signs * (mixture.variation / len(signs)), mixture.offset))


@dataclass(frozen=True)
class RandomFeatures(Construction):
    """Up to 1,024 units drawn without regard to the target, with a least-squares read-out."""

    def declines(self, problem: Problem) -> str | None:
        return lacks_network(problem)

    def is_random(self, problem: Problem) -> bool:
        return True

    def size(self, problem: Problem, budget: Budget) -> Size:
        return shallow_size(problem, min(budget["width"], MAX_FEATURES))

    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        """Each unit switches at one of the points, and the spread of its argument is log-uniform on [1/2, 8]."""
        assert isinstance(problem.architecture, Network)
        width, (x, y) = self.size(problem, budget).width, problem.target.sample(rng, FITTED_POINTS, 1)
        spreads = 2.0 ** rng.uniform(-1, 3, (width, 1))
        directions = rng.standard_normal((width, x.shape[1])) * spreads / np.linalg.norm(x.std(axis=0))
        biases = -(directions * x[:width]).sum(axis=1)
        features = ACTIVATIONS[problem.architecture.activation](x @ directions.T + biases)
        regression = Regression(width, 1, RIDGE * (len(x) * features.var(axis=0).sum() or 1.0))
        regression.add(features, y)
        offset, *readout = regression.solve()[:, 0]
        return pack(shallow(directions, biases, np.array(readout), offset))


@dataclass(frozen=True)
class Constant(Construction):
    """The best constant on a sample of a static function: its midrange, median or mean."""

    reads_norm = True
    revision = 2

    def declines(self, problem: Problem) -> str | None:
        return lacks_network(problem)

    def size(self, problem: Problem, budget: Budget) -> Size:
        return shallow_size(problem, 1)

    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        target = as_function(problem.target)
        x, y = target.sample(np.random.default_rng(0), FITTED_POINTS, 1)
        if problem.norm == "sup":
            y = target.at(np.vstack([x, target.region.landmarks()]) if target.breaks is None else target.breaks)
        return pack(constant(x.shape[1], LEVELS[problem.norm](y)))
