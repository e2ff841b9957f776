"""Deep ReLU networks that follow a target's own composition."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.function import HasProfile, Profile
from seqtheory.core.problem import Problem
from seqtheory.families.static.hypotheses import lacks_units
from seqtheory.families.static.numerics import circuits
from seqtheory.families.static.numerics.layers import interpolant, pack
from seqtheory.families.static.solvers.construction import Construction, Size
from seqtheory.families.static.targets.rough import Tent
from seqtheory.numerics.arrays import Arrays


@dataclass(frozen=True)
class TentComposition(Construction):
    """The iterated tent map, exactly: a hidden layer of 2^k units folds the interval k times."""

    def declines(self, problem: Problem) -> str | None:
        return lacks_units(problem, "relu") if isinstance(problem.target, Tent) else "needs the iterated tent map"

    def size(self, problem: Problem, budget: Budget) -> Size:
        units = self._units(problem, budget)
        weights = sum((before + 1) * after for before, after in itertools.pairwise([1, *units, 1]))
        return Size(max(units), len(units), weights)

    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        return pack(circuits.chain(*map(circuits.sawtooth, self._units(problem, budget))))

    def _units(self, problem: Problem, budget: Budget) -> list[int]:
        return _spread(_folds(problem), budget["depth"])


@dataclass(frozen=True)
class LeadingTeeth(TentComposition):
    """For a budget that cannot hold the tent map: as many of its first teeth as fit, and 1/2 from there on."""

    def _units(self, problem: Problem, budget: Budget) -> list[int]:
        width = max(budget["width"], 2)
        later = min(_folds(problem) - 1, (budget["depth"] - 1) * (width.bit_length() - 1))
        return [min(width, 2 ** (_folds(problem) - later) + 1), *_spread(later, budget["depth"] - 1)]

    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        """The first layer stops at a value that the later ones map to 1/2."""
        first, *later = self._units(problem, budget)
        pieces = 2 ** _folds(problem) // math.prod(later)
        turns = np.append(np.arange(first - 1), first - 2 + 0.5 / math.prod(later))
        values = np.pad(1 - np.abs(turns % 2 - 1), (0, 1), mode="edge")
        return pack(circuits.chain(interpolant(np.append(turns / pieces, 1.0), values), *map(circuits.sawtooth, later)))


def _folds(problem: Problem) -> int:
    assert isinstance(problem.target, Tent)
    return problem.target.folds


def _spread(folds: int, depth: int) -> list[int]:
    """The units of each layer, with the folds spread evenly over the depth."""
    layers = min(folds, depth)
    return [2 ** ((folds + layer) // layers) for layer in range(layers)]


@dataclass(frozen=True)
class RadialComposition(Construction):
    """A radial function in two hidden layers: the first sums the squares, and the second interpolates the profile."""

    def declines(self, problem: Problem) -> str | None:
        return lacks_units(problem, "relu") if isinstance(problem.target, HasProfile) else "needs a radial function"

    def size(self, problem: Problem, budget: Budget) -> Size:
        squares, inputs = _profile(problem).directions.shape
        width = max(budget["width"], 2 * squares)
        return Size(width, 2, width * (inputs + width + 3) + 1)

    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        directions, reach, top, shape = _profile(problem)
        squares = len(directions)
        inner, step = np.linspace(-reach, reach, budget["width"] // squares + 1, retstep=True)
        outer = np.linspace(0.0, top, budget["width"] + 1)
        unbiased_square = interpolant(inner, inner**2 - math.pow(step, 2) / 6)  # a chord's mean excess over x^2
        total = circuits.affine(np.ones((1, squares)))
        each_square = circuits.chain(circuits.affine(directions), circuits.beside((unbiased_square, squares)))
        return pack(circuits.chain(each_square, total, interpolant(outer, shape(outer))))


def _profile(problem: Problem) -> Profile:
    assert isinstance(problem.target, HasProfile)
    return problem.shared("radial profile", problem.target.profile)
