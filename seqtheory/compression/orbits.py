"""The states' impulse responses on a window of lags, never formed: lag s = a B + b is reached in two hops."""

import numpy as np

from seqtheory.compression.lattice import Lattice, squarings
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.state_space import orbit

WORST_PIVOT = 1e-3  # A Gram matrix is right to about 1e-13, so a smaller pivot of its factor calls for a QR.
GRAM_ROUNDING = 1e-15  # For each lag. Added to the diagonal, it keeps the Gram matrix positive.


class Orbits:
    """The responses h(s) = u A^s for s < lags, of a stack of lattices. `end` is A^lags."""

    def __init__(self, lattice: Lattice, lags: int) -> None:
        self._lags, self._bits = lags, (lags - 1).bit_length()
        self._powers = squarings(lattice.A, lags.bit_length())
        self._low = (self._bits + 1) // 2
        self._near = orbit(lattice.u[:, None], self._powers, 1 << self._low)
        self.end = self._powers[-1]
        for level in range(len(self._powers) - 1):
            if lags >> level & 1:
                self.end = self.end @ self._powers[level]

    def combined(self, readout: Array) -> Array:
        """h(s) . readout: (systems, lags)."""
        far = orbit(readout[:, None], self._powers[self._low :].mT, -(-self._lags >> self._low))
        return (far @ self._near.mT).reshape(len(far), -1)[:, : self._lags]

    def correlated(self, signals: Array) -> Array:
        """sum_s signals(s) h(s): (systems, states)."""
        if missing := (1 << self._bits) - self._lags:
            signals = np.pad(signals, ((0, 0), (0, missing)))
        sums = signals.reshape(len(signals), -1, 1 << self._low) @ self._near
        for power in self._powers[self._low : self._bits][::-1]:
            half = sums.shape[1] // 2
            sums = sums[:, :half] + sums[:, half:] @ power
        return sums[:, 0]

    def factor(self, weights: Array) -> tuple[Array, bool]:
        """Upper triangular R with R'R = sum_s h(s)' h(s), where lags past the window count with `weights` squared.

        Also returns whether all of them are well conditioned.
        """
        gram = self.end.mT @ self.end * (weights**2 - 1)[:, None, None]
        gram += (1 + GRAM_ROUNDING * max(self._lags, 64)) * np.eye(gram.shape[1])
        factor = np.linalg.cholesky(gram, upper=True)
        rough = np.flatnonzero(factor.diagonal(axis1=1, axis2=2).min(axis=1) < WORST_PIVOT)
        if len(rough):
            rows = np.hstack([self._window_rows(rough), weights[rough, None, None] * self.end[rough]])
            factor[rough] = np.linalg.qr(rows, mode="r")
        return factor, not len(rough)

    def _window_rows(self, systems: Array) -> Array:
        """Few rows with the Gram matrix of the window: those of 2^k lags are reduced by a QR, and doubled."""
        block = self._near[systems]
        rows = block[:, : self._lags % block.shape[1]]
        for level in range(self._low, len(self._powers)):
            power = self._powers[level, systems]
            if self._lags >> level & 1:
                rows = np.hstack([block, rows @ power])
            if level + 1 < len(self._powers):
                block = np.linalg.qr(block, mode="r")
                block = np.hstack([block, block @ power])
        return rows
