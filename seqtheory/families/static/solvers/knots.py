"""One hidden layer on an interval: steps of threshold units, and broken lines of ReLUs."""

from abc import ABC
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.function import POWERS, Activation, as_function, cube_of
from seqtheory.core.problem import Problem
from seqtheory.families.static.hypotheses import lacks_interval, lacks_units
from seqtheory.families.static.numerics.knots import bulge, even_error_knots, even_variation_steps
from seqtheory.families.static.numerics.layers import interpolant, pack, shallow
from seqtheory.families.static.numerics.residual import Curve
from seqtheory.families.static.solvers.construction import Construction, Size, shallow_size
from seqtheory.numerics.arrays import Array, Arrays

BEST_SHIFT = {"sup": 1 / 2, "l2": 2 / 3, "l1": 3 / 4}
"""The line nearest to a parabola is its chord, moved by this share of the gap at the middle."""


@dataclass(frozen=True)
class Piecewise(Construction, ABC):
    """Uses one hidden layer of `width` units, so it fits every budget."""

    activation: ClassVar[Activation]

    def declines(self, problem: Problem) -> str | None:
        return lacks_interval(problem) or lacks_units(problem, self.activation)

    def size(self, problem: Problem, budget: Budget) -> Size:
        return shallow_size(problem, budget["width"])


@dataclass(frozen=True)
class UniformSteps(Piecewise):
    """Threshold units at the left ends of equal cells, matching the target at the cells' middles (S1)."""

    activation = "threshold"

    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        edges = _even(problem, budget)
        levels = as_function(problem.target).at((edges[:-1] + edges[1:]) / 2)
        return _staircase(edges[:-1], np.append(0.0, levels))


@dataclass(frozen=True)
class AdaptiveSteps(Piecewise):
    """Threshold units that share the target's total variation V equally: the error is at most V / (2 (width + 1))."""

    activation = "threshold"

    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        edges, levels = even_variation_steps(as_function(problem.target).at, _breaks(problem), budget["width"] + 1)
        return _staircase(edges[1:-1], levels)


@dataclass(frozen=True)
class UniformKnots(Piecewise):
    """ReLU interpolation at equally spaced knots."""

    activation = "relu"

    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        knots = _even(problem, budget)
        return pack(interpolant(knots, as_function(problem.target).at(knots)))


@dataclass(frozen=True)
class AdaptiveKnots(Piecewise):
    """ReLU interpolation at knots that share the error equally, with one on each of the target's corners."""

    activation = "relu"
    reads_norm = True

    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        f = as_function(problem.target).at
        knots = even_error_knots(f, _breaks(problem), budget["width"], POWERS[problem.norm])
        return pack(interpolant(knots, f(knots) + self._shifts(f, knots, problem.norm)))

    def _shifts(self, f: Curve, knots: Array, norm: str) -> Array:
        return np.zeros(len(knots))


@dataclass(frozen=True)
class BalancedKnots(AdaptiveKnots):
    """Adaptive ReLU knots, moved off the graph so that the error takes both signs: about half that of interpolation."""

    def _shifts(self, f: Curve, knots: Array, norm: str) -> Array:
        gaps = np.pad(bulge(f, knots[:-1], knots[1:]), 1, mode="edge")
        return BEST_SHIFT[norm] * (gaps[:-1] + gaps[1:]) / 2


def _even(problem: Problem, budget: Budget) -> Array:
    interval = cube_of(problem.target)
    return np.linspace(interval.low, interval.high, budget["width"] + 1)


def _breaks(problem: Problem) -> Array:
    breaks = as_function(problem.target).breaks
    return _even(problem, {"width": 1}) if breaks is None else breaks


def _staircase(steps: Array, levels: Array) -> Arrays:
    """levels[0] before the first step, and levels[i + 1] from steps[i] on."""
    return pack(shallow(np.ones((len(steps), 1)), -steps, np.diff(levels), levels[0]))
