"""Bounds on shallow networks. An upper bound in the sup norm holds in L1 and L2 as well."""

import math
from dataclasses import dataclass

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Claim
from seqtheory.core.function import as_function, cube_of
from seqtheory.core.problem import Problem
from seqtheory.families.static.bounds.base import StaticBound
from seqtheory.families.static.hypotheses import lacks_cube, lacks_interval, lacks_mixture, lacks_units, mixture_of
from seqtheory.families.static.numerics.grids import integer_root
from seqtheory.numerics.arrays import Array


@dataclass(frozen=True)
class StepsUpper(StaticBound):
    """m threshold units reach C (length / 2m)^a on a Hoelder function; on [0, 1], L / 2m on a Lipschitz one."""

    side = "upper"
    source = "S1"

    def lacks(self, problem: Problem) -> str | None:
        reason = lacks_interval(problem) or lacks_units(problem, "threshold")
        return reason or (None if as_function(problem.target).hoelder else "needs a Hoelder or Lipschitz constant")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        return Claim(_within_half_a_cell(problem, budget["width"]))


@dataclass(frozen=True)
class VariationUpper(StaticBound):
    """m threshold units reach V / (2 (m + 1)) on a continuous function of total variation V."""

    side = "upper"
    source = "S1"

    def lacks(self, problem: Problem) -> str | None:
        return _lacks_breaks(problem) or lacks_units(problem, "threshold")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        return Claim(float(np.abs(np.diff(_at_breaks(problem))).sum()) / (2 * (budget["width"] + 1)))


@dataclass(frozen=True)
class StepsLower(StaticBound):
    """With m threshold units in the first layer, the sup error on a continuous f is >= (max f - min f) / (2 (m + 1)).

    The model takes at most m + 1 values, and each value of f lies within the error of one of them.
    """

    side = "lower"
    source = "S1"
    norms = ("sup",)

    def lacks(self, problem: Problem) -> str | None:
        return _lacks_breaks(problem) or lacks_units(problem, "threshold")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        return Claim(float(np.ptp(_at_breaks(problem))) / (2 * (budget["width"] + 1)))


@dataclass(frozen=True)
class InterpolationUpper(StaticBound):
    """m ReLUs at spacing h = length / m reach h^2 sup|f''| / 8, and C (h / 2)^a on a Hoelder function."""

    side = "upper"
    source = "S6"

    def lacks(self, problem: Problem) -> str | None:
        if reason := lacks_interval(problem) or lacks_units(problem, "relu"):
            return reason
        target = as_function(problem.target)
        return None if target.hoelder or math.isfinite(target.derivative_bound(2)) else "needs a regularity constant"

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        spacing = cube_of(problem.target).side / budget["width"]
        curvature = as_function(problem.target).derivative_bound(2)
        return Claim(min(curvature * spacing**2 / 8, _within_half_a_cell(problem, budget["width"])))


@dataclass(frozen=True)
class BoxesUpper(StaticBound):
    """Two hidden layers of k^d units reach d L side / (2k), if f is L-Lipschitz along each of d >= 2 axes.

    With ReLUs it holds in L1 and L2 only, as the limit of ever steeper steps.
    """

    side = "upper"
    source = "S7"

    def lacks(self, problem: Problem) -> str | None:
        activations = ("threshold",) if problem.norm == "sup" else ("threshold", "relu")
        if reason := lacks_cube(problem) or lacks_units(problem, *activations):
            return reason
        is_apt = cube_of(problem.target).inputs > 1 and math.isfinite(as_function(problem.target).derivative_bound(1))
        return None if is_apt else "needs a Lipschitz function of two inputs or more"

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        cube, lipschitz = cube_of(problem.target), as_function(problem.target).derivative_bound(1)
        cells = integer_root(budget["width"], cube.inputs)
        return Claim(cube.inputs * lipschitz * cube.side / (2 * cells)) if budget["depth"] >= 2 else None


@dataclass(frozen=True)
class Maurey(StaticBound):
    """Some N units have a squared L2 error of at most (V^2 E||g||^2 - ||f||^2) / N, the mean over random draws.

    It bounds the best model, in L2 and so in L1. A single draw may well exceed it.
    """

    side = "upper"
    source = "S5"
    norms = ("l1", "l2")

    def lacks(self, problem: Problem) -> str | None:
        return lacks_mixture(problem)

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        mixture = mixture_of(problem)
        return Claim(mixture.deviation / math.sqrt(budget["width"])) if mixture else None


def _within_half_a_cell(problem: Problem, cells: int) -> float:
    hoelder = as_function(problem.target).hoelder
    return hoelder.constant * (cube_of(problem.target).side / (2 * cells)) ** hoelder.exponent if hoelder else math.inf


def _lacks_breaks(problem: Problem) -> str | None:
    reason = lacks_interval(problem)
    return reason or ("needs the function's breaks" if as_function(problem.target).breaks is None else None)


def _at_breaks(problem: Problem) -> Array:
    target = as_function(problem.target)
    assert target.breaks is not None
    return target.at(target.breaks)
