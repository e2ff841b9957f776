"""What depth can and cannot do: counts of affine pieces from below, and Yarotsky's products from above."""

import math
from dataclasses import dataclass

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Claim
from seqtheory.core.function import POWERS
from seqtheory.core.problem import Problem
from seqtheory.families.static.approximant import HasPieces
from seqtheory.families.static.bounds.base import StaticBound
from seqtheory.families.static.hypotheses import (
    lacks_interval,
    lacks_monomials,
    lacks_units,
    monomials_of,
    total_degree,
)
from seqtheory.families.static.numerics.products import Schedule, balanced
from seqtheory.families.static.targets.rough import Tent

LINE_ON_TOOTH = {"l1": 1 / 4, "l2": 1 / math.sqrt(12), "sup": 1 / 2}
"""The least error of a line against the tent map on [0, 1]."""

LINE_ON_SQUARE = {"l1": 1 / 16, "l2": 1 / math.sqrt(180), "sup": 1 / 8}
"""The least error of a line against x^2 on [0, 1]."""

CHORD_ON_SQUARE = {"l1": 1 / 6, "l2": 1 / math.sqrt(30), "sup": 1 / 4}
"""The error of the line x against x^2 on [0, 1]."""

MAX_COUNTED_PIECES = 2**256  # its square is still a float


def schedule_of(problem: Problem) -> Schedule:
    """The rounds of multiplication that give a polynomial target's monomials, but for the constant."""
    return problem.shared("schedule", lambda: Schedule.of(map(balanced, filter(None, monomials_of(problem)))))


@dataclass(frozen=True)
class SawtoothLower(StaticBound):
    """Against tent^n, p pieces have L1 error at least max((1 - (p-1)/2^(n-1)) / 4, (1 - p/2^n) / 8).

    The first term is the share of the teeth that hold no breakpoint, times a line's error on a tooth. The second does
    the same for the windows around the kinks, which are teeth of half the height. L2 and sup follow likewise.
    """

    side = "lower"
    source = "S4"

    def lacks(self, problem: Problem) -> str | None:
        return _lacks_pieces(problem) or (None if isinstance(problem.target, Tent) else "needs the tent map")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        assert isinstance(problem.target, Tent)
        pieces, own = _max_pieces(problem, budget), 2**problem.target.folds
        untouched = ((1 - 2 * (pieces - 1) / own, 1.0), (1 - pieces / own, 0.5))
        values = [height * share ** (1 / POWERS[problem.norm]) for share, height in untouched if share > 0]
        return Claim(LINE_ON_TOOTH[problem.norm] * max(values)) if values else None


@dataclass(frozen=True)
class ParabolaLower(StaticBound):
    """Against c x^2 plus a line on [0, 1], p pieces have error at least |c| / (8 p^2); 16 in L1, and sqrt 180 in L2."""

    side = "lower"
    source = "S3"

    def lacks(self, problem: Problem) -> str | None:
        return _lacks_pieces(problem) or (None if total_degree(problem) == 2 else "needs a parabola on [0, 1]")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        pieces = _max_pieces(problem, budget)
        value = abs(monomials_of(problem)[0, 0]) * LINE_ON_SQUARE[problem.norm] / pieces**2
        return Claim(value) if pieces < MAX_COUNTED_PIECES else None


@dataclass(frozen=True)
class ProductsUpper(StaticBound):
    """k layers of p + 1 ReLUs square to within e = p^(-2k) / 4, so sum c_a x^a is reached to e sum |c_a| (|a| - 1).

    For a parabola the error is exactly that in the sup norm, with 6 for 4 in L1, and sqrt 30 in L2.
    """

    side = "upper"
    source = "S3"

    def lacks(self, problem: Problem) -> str | None:
        return lacks_monomials(problem) or lacks_units(problem, "relu")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        precision = schedule_of(problem).precision(budget["width"], budget["depth"])
        products = sum(abs(c) * (len(factors) - 1) for factors, c in monomials_of(problem).items() if factors)
        shape = CHORD_ON_SQUARE[problem.norm if total_degree(problem) == 2 and not lacks_interval(problem) else "sup"]
        return Claim(products * precision.error * 4 * shape) if precision else None


def _lacks_pieces(problem: Problem) -> str | None:
    return lacks_interval(problem) or (None if isinstance(problem.architecture, HasPieces) else "needs affine pieces")


def _max_pieces(problem: Problem, budget: Budget) -> int:
    assert isinstance(problem.architecture, HasPieces)
    return min(problem.architecture.max_pieces(budget), MAX_COUNTED_PIECES)
