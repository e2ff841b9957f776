"""The polynomials of the input that a learned state-affine system is written in, orthonormal under the input's law."""

from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.families.reservoirs.numerics.features import chebyshev_terms, monomial_count, squashed
from seqtheory.numerics.arrays import Array

INDEPENDENT = 1e-7  # A term with a smaller share outside the earlier ones is dropped, as x^2 is for inputs of +-1.


class Basis(NamedTuple):
    """chebyshev_terms(u) @ mixing, for u = squashed(gain (x - centre)). `kept` are the terms that gave a column."""

    centre: Array
    gain: Array
    squash: float
    order: int
    mixing: Array
    kept: Array

    def count(self, order: int) -> int:
        """How many of the columns have at most this degree. They come first."""
        return int(np.sum(self.kept <= monomial_count(len(self.centre), order)))

    def up_to(self, order: int) -> "Basis":
        """The columns of at most this degree."""
        terms, count = 1 + monomial_count(len(self.centre), order), self.count(order)
        return self._replace(order=order, mixing=self.mixing[:terms, :count], kept=self.kept[:count])

    def terms(self, x: Array, axis: int = -1) -> Array:
        """What is mixed, along `axis`, for inputs along the last axis."""
        return chebyshev_terms(squashed(self.gain * (x - self.centre), self.squash), self.order, axis)

    def at(self, x: Array) -> Array:
        """The columns, for inputs along the last axis."""
        return self.terms(x) @ self.mixing

    def unmixed(self, coefficients: Array) -> Array:
        """The coefficients of the terms, from those of the columns, along the first axis."""
        return np.tensordot(self.mixing, coefficients, 1)


def orthonormal(x: Array, centre: Array, gain: Array, squash: float, order: int) -> Basis:
    """By Gram-Schmidt on the terms, in the mean over the samples x (rows, inputs). The first column is 1."""
    values = chebyshev_terms(squashed(gain * (x - centre), squash), order) / len(x) ** 0.5
    factor = np.linalg.qr(values, mode="r")
    kept: list[int] = []
    for column in range(len(factor)):
        novel = np.linalg.qr(factor[:, [*kept, column]], mode="r")[-1, -1]
        if abs(novel) > INDEPENDENT * np.linalg.norm(factor[:, column]):
            kept.append(column)
    mixing = np.zeros((len(factor), len(kept)))
    mixing[kept] = scipy.linalg.solve_triangular(np.linalg.qr(factor[:, kept], mode="r"), np.eye(len(kept)))
    mixing *= np.sign(mixing[kept].diagonal())
    return Basis(centre, gain, squash, order, mixing, np.array(kept))
