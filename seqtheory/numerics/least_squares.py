"""Damped least squares: ridge regression, and the Levenberg-Marquardt step of a nonlinear fit."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.blocks import slices

WORST_GRAM = 1e-6  # The normal equations square the condition number of R: past 1e6, under four digits are left.
RELATIVE_RIDGES = 10.0 ** np.arange(2, -29, -1)  # From above the features' squared norm to just above its rounding.
REFLECTED_ROWS, PANEL = 1024, 32  # Block sizes for LAPACK, which keep its work in cache.


class RidgePath:
    """The minimisers of |A x - b|^2 + ridge |x|^2, for any ridge, from one singular value decomposition of A."""

    def __init__(self, A: Array, b: Array) -> None:
        left, self.values, self._right = np.linalg.svd(A, full_matrices=False)
        self._coordinates = left.T @ b

    def solution(self, ridge: float) -> Array:
        """x, for a vector b."""
        return (self._filters(ridge) * self._coordinates) @ self._right

    def solutions(self, ridges: Array) -> Array:
        """x for each ridge and each column of a matrix b: (unknowns, ridges, columns)."""
        return np.tensordot(self._right.T, self._filters(ridges[:, None]).T[..., None] * self._coordinates[:, None], 1)

    def gain(self, ridge: float) -> float:
        """|b|^2 - |A x - b|^2, for a vector b."""
        return self._coordinates**2 @ (1 - (1 - self._filters(ridge) * self.values) ** 2)

    def _filters(self, ridge: float | Array) -> Array:
        return self.values / (self.values**2 + ridge)


class Regression:
    """min |d + H C - Y|^2 + ridge |C|^2, for a stream of rows, held as the triangular system R [d; C] = Z.

    While the problem is well conditioned, rows enter by the normal equations, at a third of the cost. From the first
    block that is not, they enter by Householder reflections, whose error does not square the condition number.
    """

    def __init__(self, features: int, outputs: int, ridge: float = 0.0) -> None:
        self.R = np.diag([0.0] + [ridge**0.5] * features)
        self.Z = np.zeros((features + 1, outputs))
        self._gram = self.R**2
        self._well_conditioned = True

    def add(self, H: Array, Y: Array) -> None:
        """Take in features H (rows, features) and outputs Y (rows, outputs)."""
        self._well_conditioned = self._well_conditioned and self._add_by_cholesky(H, Y)
        if not self._well_conditioned:
            self._add_by_reflections(H, Y)
        if not np.isfinite(self.R.diagonal()).all():
            raise FloatingPointError("the features are not finite")

    def solve(self) -> Array:
        """[d; C], (1 + features, outputs), for the constructor's ridge, which must be positive."""
        return scipy.linalg.solve_triangular(self.R, self.Z, check_finite=False)

    def path(self, ridges: Array | None = None) -> tuple[Array, Array]:
        """Further ridges, by default one to a decade, and [d; C] for each: (1 + features, ridges, outputs)."""
        path = RidgePath(self.R[1:, 1:], self.Z[1:])
        if ridges is None:
            ridges = (max(path.values[0], np.linalg.norm(self.R[0, 1:])) or 1.0) ** 2 * RELATIVE_RIDGES
        C = path.solutions(ridges)
        d = (self.Z[0] - np.tensordot(self.R[0, 1:], C, 1)) / self.R[0, 0]
        return ridges, np.concatenate([d[None], C])

    def _add_by_cholesky(self, H: Array, Y: Array) -> bool:
        known = np.column_stack([np.ones(len(H)), Y])
        moments = np.vstack([known.sum(axis=0), (known.T @ H).T])
        self._gram[:, 0] += moments[:, 0]
        self._gram[1:, 1:] += H.T @ H
        R, failed = scipy.linalg.lapack.dpotrf(self._gram.T)
        if failed or not scipy.linalg.lapack.dtrcon(R)[0] >= WORST_GRAM:
            return False
        cross = self.R.T @ self.Z + moments[:, 1:]
        self.R, self.Z = R, scipy.linalg.solve_triangular(R, cross, trans="T", check_finite=False)
        return True

    def _add_by_reflections(self, H: Array, Y: Array) -> None:
        size, lapack = len(self.R), scipy.linalg.lapack
        R, Z = np.asfortranarray(self.R), np.asfortranarray(self.Z)
        for rows in slices(len(H), REFLECTED_ROWS):
            block = np.ones((len(H[rows]), size), order="F")
            block[:, 1:] = H[rows]
            R, vectors, factors, _ = lapack.dtpqrt(0, min(size, PANEL), R, block, overwrite_a=True, overwrite_b=True)
            Z, _, _ = lapack.dtpmqrt(0, vectors, factors, Z, Y[rows], trans="T", overwrite_a=True)
        self.R, self.Z = R, Z


class Trial[Point](NamedTuple):
    """Where a damped step leads, the cost that it removed, and what the linear model `promised`, if that is known."""

    point: Point | None = None
    gain: float = -math.inf
    promised: float | None = None


class Damping(NamedTuple):
    """How the damping moves.

    A failure multiplies it by `growth`, to at least `first_retry`; a step is given up after so many `tries`, or at the
    `ceiling`. A success multiplies it by `relief`, or by up to 2 if it fell short of its promise (Nielsen's rule).
    """

    growth: float
    relief: float = 1.0
    first_retry: float = 0.0
    tries: float = math.inf
    ceiling: float = math.inf


def levenberg_marquardt_step[Point](
    attempt: Callable[[float], Trial[Point] | None], damping: float, rule: Damping
) -> tuple[Point | None, float]:
    """The first point that lowers the cost as the damping grows, or None; and the damping for the next step.

    `attempt` takes the step of a given damping, or returns None if there is nothing left to gain.
    """
    failures = 0
    while failures < rule.tries and damping < rule.ceiling and (trial := attempt(damping)):
        if trial.gain > 0:
            kept = min(trial.gain / trial.promised, 1) if trial.promised else 1
            return trial.point, damping * max(rule.relief, 1 - (2 * kept - 1) ** 3)
        damping = max(rule.growth * damping, rule.first_retry)
        failures += 1
    return None, damping
