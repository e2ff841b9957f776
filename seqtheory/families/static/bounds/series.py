"""Bounds on polynomials and trigonometric polynomials of degree below m, the width."""

import math
from dataclasses import dataclass

import scipy

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Claim
from seqtheory.core.function import as_function, cube_of
from seqtheory.core.problem import Problem
from seqtheory.families.static.bounds.base import StaticBound
from seqtheory.families.static.hypotheses import basis_of, lacks_basis
from seqtheory.families.static.numerics.minimax import Fit, alternation_level, minimax
from seqtheory.families.static.promises import MAX_ORDER
from seqtheory.numerics.arrays import Arrays


def favard_constant(order: int) -> float:
    """K_a = (4/pi) sum_j (-1)^(j(a+1)) / (2j+1)^(a+1). The even and the odd j each give a Hurwitz zeta function."""
    even, odd = scipy.special.zeta(order + 1, [1 / 4, 3 / 4])
    return float(even - (-1) ** order * odd) / (math.pi * 4**order)


def minimax_fit(problem: Problem, width: int) -> Fit:
    """Remez's fit, which the solver and the lower bound share."""
    target = as_function(problem.target)
    return problem.shared(("minimax", width), lambda: minimax(target.at, basis_of(problem), width, target.breaks))


@dataclass(frozen=True)
class Jackson(StaticBound):
    """Trigonometric polynomials reach K_a sup|f^(a)| / m^a (Favard), and C (pi/m)^a / 2 on a Hoelder function.

    Polynomials inherit the second through x = r cos t, where r is half the interval's length: C (pi r/m)^a / 2.
    """

    side = "upper"
    source = "S2"

    def lacks(self, problem: Problem) -> str | None:
        reason = lacks_basis(problem)
        return reason or (None if math.isfinite(_jackson(problem, 1)) else "needs a regularity constant")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        return Claim(_jackson(problem, budget["width"]))


def _jackson(problem: Problem, width: int) -> float:
    target, periodic = as_function(problem.target), basis_of(problem).periodic
    orders = range(1, MAX_ORDER + 1) if periodic else ()
    values = [favard_constant(a) * target.derivative_bound(a) / width**a for a in orders]
    if hoelder := target.hoelder:
        radius = 1.0 if periodic else cube_of(target).side / 2
        values.append(hoelder.constant * (math.pi * radius / width) ** hoelder.exponent / 2)
    return min(values, default=math.inf)


@dataclass(frozen=True)
class JacksonRate(StaticBound):
    """The best sup error on a function of smoothness a falls like m^-a."""

    side = "guide"
    norms = ("sup",)
    source = "S2"

    def lacks(self, problem: Problem) -> str | None:
        return lacks_basis(problem) or (None if as_function(problem.target).smoothness else "needs a finite smoothness")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        return Claim(budget["width"] ** -(as_function(problem.target).smoothness or 0.0))


@dataclass(frozen=True)
class Alternation(StaticBound):
    """No series beats the least size of an error that alternates in sign often enough (de la Vallee Poussin).

    It takes one more point than the basis has functions, and holds in the sup norm.
    """

    side = "lower"
    norms = ("sup",)
    source = "S8"

    def lacks(self, problem: Problem) -> str | None:
        return lacks_basis(problem)

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        certificate = minimax_fit(problem, budget["width"])._asdict()
        return Claim(self.recheck(problem, budget, certificate), certificate)

    def recheck(self, problem: Problem, budget: Budget, certificate: Arrays) -> float:
        fit, basis, interval = Fit(**certificate), basis_of(problem), cube_of(problem.target)
        inside = ((interval.low <= fit.reference) & (fit.reference <= interval.high)).all()
        is_apt = inside and len(fit.coefficients) == basis.size(budget["width"])
        return alternation_level(as_function(problem.target).at, basis, fit) if is_apt else 0.0
