"""Bounds on steps, broken lines and boxes. Each upper bound holds in the sup norm, and so in L1 and L2."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Bound, Claim
from seqtheory.core.function import as_function, cube_of
from seqtheory.core.problem import Problem
from seqtheory.families.static.approximant import lacks_cube, lacks_interval, lacks_units
from seqtheory.families.static.numerics.grids import integer_root
from seqtheory.numerics.arrays import Array

Side = Literal["lower", "upper", "guide"]


@dataclass(frozen=True)
class StepsUpper(Bound):
    """m threshold units reach C (length / 2m)^a on a Hoelder function; on [0, 1], L / 2m on a Lipschitz one."""

    side: ClassVar[Side] = "upper"
    source: ClassVar[str] = "S1"

    def declines(self, problem: Problem) -> str | None:
        reason = lacks_interval(problem) or lacks_units(problem, "threshold")
        return reason or (None if as_function(problem.target).hoelder else "needs a Hoelder or Lipschitz constant")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        return Claim(_within_half_a_cell(problem, budget["width"]))


@dataclass(frozen=True)
class VariationUpper(Bound):
    """m threshold units reach V / (2 (m + 1)) on a continuous function of total variation V."""

    side: ClassVar[Side] = "upper"
    source: ClassVar[str] = "S1"

    def declines(self, problem: Problem) -> str | None:
        return _lacks_breaks(problem) or lacks_units(problem, "threshold")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        return Claim(float(np.abs(np.diff(_at_breaks(problem))).sum()) / (2 * (budget["width"] + 1)))


@dataclass(frozen=True)
class StepsLower(Bound):
    """With m threshold units in the first layer, the sup error on a continuous f is >= (max f - min f) / (2 (m + 1)).

    The model takes at most m + 1 values, and each value of f lies within the error of one of them.
    """

    side: ClassVar[Side] = "lower"
    source: ClassVar[str] = "S1"

    def declines(self, problem: Problem) -> str | None:
        reason = _lacks_breaks(problem) or lacks_units(problem, "threshold")
        return reason or (None if problem.norm == "sup" else "holds in the sup norm only")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        return Claim(float(np.ptp(_at_breaks(problem))) / (2 * (budget["width"] + 1)))


@dataclass(frozen=True)
class InterpolationUpper(Bound):
    """m ReLUs at spacing h = length / m reach h^2 sup|f''| / 8, and C (h / 2)^a on a Hoelder function."""

    side: ClassVar[Side] = "upper"
    source: ClassVar[str] = "S6"

    def declines(self, problem: Problem) -> str | None:
        if reason := lacks_interval(problem) or lacks_units(problem, "relu"):
            return reason
        target = as_function(problem.target)
        return None if target.hoelder or math.isfinite(target.derivative_bound(2)) else "needs a regularity constant"

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        spacing, curvature = (
            cube_of(problem.target).side / budget["width"],
            as_function(problem.target).derivative_bound(2),
        )
        return Claim(min(curvature * spacing**2 / 8, _within_half_a_cell(problem, budget["width"])))


@dataclass(frozen=True)
class BoxesUpper(Bound):
    """Two hidden layers of k^d units reach d L side / (2k), if f is L-Lipschitz along each of d >= 2 axes.

    With ReLUs it holds in L1 and L2 only, as the limit of ever steeper steps.
    """

    side: ClassVar[Side] = "upper"
    source: ClassVar[str] = "S7"

    def declines(self, problem: Problem) -> str | None:
        activations = ("threshold",) if problem.norm == "sup" else ("threshold", "relu")
        if reason := lacks_cube(problem) or lacks_units(problem, *activations):
            return reason
        is_apt = cube_of(problem.target).inputs > 1 and math.isfinite(as_function(problem.target).derivative_bound(1))
        return None if is_apt else "needs a Lipschitz function of two inputs or more"

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        cube, lipschitz = cube_of(problem.target), as_function(problem.target).derivative_bound(1)
        cells = integer_root(budget["width"], cube.inputs)
        return Claim(cube.inputs * lipschitz * cube.side / (2 * cells)) if budget["depth"] >= 2 else None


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
