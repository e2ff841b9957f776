"""Ridge regression on a stream of rows, in memory that does not grow with their number."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.blocks import slices

WORST_GRAM = 1e-6
"""The least reciprocal condition number of R at which R may come from the normal equations."""

RELATIVE_RIDGES = 10.0 ** np.arange(2, -29, -1)


class Regression:
    """min |d + H C - Y|^2 + ridge |C|^2, held as the triangular system R [d; C] = Z.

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
        return solve_triangular(self.R, self.Z, check_finite=False)

    def path(self, ridges: Array | None = None) -> tuple[Array, Array]:
        """Further ridges, and [d; C] for each: (1 + features, ridges, outputs), from one decomposition.

        By default they fall by decades, from above the features' squared norm to just above its rounding.
        """
        left, values, right = np.linalg.svd(self.R[1:, 1:])
        if ridges is None:
            ridges = (max(values[0], np.linalg.norm(self.R[0, 1:])) or 1.0) ** 2 * RELATIVE_RIDGES
        shrunk = values[:, None] / (values[:, None] ** 2 + ridges)
        C = np.tensordot(right.T, shrunk[:, :, None] * (left.T @ self.Z[1:])[:, None], 1)
        d = (self.Z[0] - np.tensordot(self.R[0, 1:], C, 1)) / self.R[0, 0]
        return ridges, np.concatenate([d[None], C])

    def _add_by_cholesky(self, H: Array, Y: Array) -> bool:
        known = np.column_stack([np.ones(len(H)), Y])
        moments = np.vstack([known.sum(axis=0), (known.T @ H).T])
        self._gram[:, 0] += moments[:, 0]
        self._gram[1:, 1:] += H.T @ H
        R, failed = lapack.dpotrf(self._gram.T)
        if failed or not lapack.dtrcon(R)[0] >= WORST_GRAM:
            return False
        self.R, self.Z = R, solve_triangular(R, self.R.T @ self.Z + moments[:, 1:], trans="T", check_finite=False)
        return True

    def _add_by_reflections(self, H: Array, Y: Array) -> None:
        size = len(self.R)
        R, Z = np.asfortranarray(self.R), np.asfortranarray(self.Z)
        for rows in slices(len(H), 1024):
            block = np.ones((len(H[rows]), size), order="F")
            block[:, 1:] = H[rows]
            R, vectors, factors, _ = lapack.dtpqrt(0, min(size, 32), R, block, overwrite_a=True, overwrite_b=True)
            Z, _, _ = lapack.dtpmqrt(0, vectors, factors, Z, Y[rows], trans="T", overwrite_a=True)
        self.R, self.Z = R, Z
