"""The polynomials of the input that a learned state-affine system is written in, orthonormal under the input's law."""

from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.families.reservoirs.numerics.features import monomial_count, squashed, terms
from seqtheory.numerics.arrays import Array

INDEPENDENT = 1e-7  # A monomial with a smaller share outside the earlier ones is dropped, as x^2 is for inputs of +-1.


class Basis(NamedTuple):
    """terms(u) @ mixing, for u = squashed(gain (x - centre)). `kept` are the monomials that gave a column each."""

    centre: Array
    gain: Array
    squash: float
    order: int
    mixing: Array
    kept: Array

    def count(self, order: int) -> int:
        """How many of the columns have at most this degree. They come first."""
        return int(np.sum(self.kept <= monomial_count(len(self.centre), order)))

    def at(self, x: Array, order: int) -> Array:
        """The columns up to this degree, for inputs along the last axis."""
        values = terms(squashed(self.gain * (x - self.centre), self.squash), order)
        return values @ self.mixing[: values.shape[-1], : self.count(order)]


def orthonormal(x: Array, centre: Array, gain: Array, squash: float, order: int) -> Basis:
    """By Gram-Schmidt on the monomials, in the mean over the samples x (rows, inputs). The first column is 1."""
    values = terms(squashed(gain * (x - centre), squash), order) / len(x) ** 0.5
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
