"""A few hundred frequencies that stand for a whole spectrum, so that a fit in hinf costs the same at any length."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from seqtheory.families.linear_rnn.numerics.pole_fit.grid import Grid, decay_rates, local_maxima
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import spectral_norms


@dataclass(frozen=True, eq=False)
class FrequencyGrid(Grid):
    """Holds a kernel as sum_{s < stop} kernel(s) exp(-i w s), at ascending `frequencies` w in [0, pi]."""

    frequencies: Array
    stop: int

    @cached_property
    def weights(self) -> Array:
        return np.ones(len(self.frequencies))

    @cached_property
    def _phasors(self) -> Array:
        """exp(-i w) and its power `stop`, a hair away from w = 0 and pi, where a slow pole would give 0 / 0."""
        inner = np.clip(self.frequencies, 1e-3 / self.stop, np.pi - 1e-3 / self.stop)  # Off by 1e-3 radians at most.
        return np.exp(-1j * np.outer([1, self.stop], inner))

    def states(self, W: Array, C: Array) -> Array:
        """Solves x (I - z W) = C (I - z^stop W^stop) by substitution. W must be in real Schur form."""
        z, far = self._phasors
        W, first, count = W.swapaxes(-1, -2), C.swapaxes(-1, -2), W.shape[-1]
        x = np.ascontiguousarray(first[..., None] - (np.linalg.matrix_power(W, self.stop) @ first)[..., None] * far)
        parts = x.view(float).reshape(
            *x.shape[:-2], -1
        )  # The same memory, so that the real W needs real products only.
        pivots = 1 - W.diagonal(0, -2, -1)[..., None, None] * z
        is_paired = W.diagonal(1, -2, -1).any(axis=tuple(range(W.ndim - 2)))
        for k, end in pairwise([0, *(np.flatnonzero(~is_paired) + 1).tolist(), count]):
            block, own = x[..., k:end, :, :], pivots[..., k:end, :, :]
            block += z * (W[..., k:end, :k] @ parts[..., :k, :]).view(complex).reshape(block.shape)
            if end == k + 1:
                block /= own
            else:  # Cramer's rule on a 2 x 2 block.
                cross = W[..., [k, k + 1], [k + 1, k], None, None] * z
                determinant = own[..., :1, :, :] * own[..., 1:, :, :] - cross[..., :1, :, :] * cross[..., 1:, :, :]
                block[:] = (block * own[..., ::-1, :, :] + block[..., ::-1, :, :] * cross) * (1 / determinant)
        return x.swapaxes(-1, -3)

    def gains(self, states: Array) -> Array:
        return np.abs(states).sum(axis=1).max(axis=0)

    @cached_property
    def decays(self) -> Array:
        return self._geometric(np.outer([1, -1], np.exp(-decay_rates(self.stop))).ravel())

    def oscillations(self, residual: Array, count: int) -> tuple[Array, Array]:
        angles = self.frequencies[1 + local_maxima(np.linalg.norm(residual, axis=1)[None, 1:-1])[:count]]
        poles = np.exp(1j * angles[:, None] - decay_rates(self.stop))
        forward, backward = self._geometric(poles), self._geometric(poles.conj())
        return poles, np.stack([forward + backward, 1j * (forward - backward)], axis=1)

    def _geometric(self, poles: Array) -> Array:
        z, far = self._phasors
        return (1 - np.multiply.outer(far, poles**self.stop)) / (1 - np.multiply.outer(z, poles))


def informative_frequencies(residuals: Sequence[Array], count: int) -> Array:
    """About `count` indices into finely sampled spectra (frequencies, outputs, inputs) of the errors of some models.

    They crowd where an error changes fast or is near its peak. The rest are spread evenly, and evenly in the logarithm.
    """
    size = len(residuals[0])
    densities = [np.ones(size), 1 / np.arange(4, size + 4)]  # The offset keeps the first few from taking most of it.
    peaks = [np.array([0, size - 1])]
    for residual in residuals:
        sizes, changes = spectral_norms(residual), spectral_norms(np.diff(residual, axis=0, append=residual[-1:]))
        densities += [changes, (sizes / (sizes.max() or 1)) ** 8]  # At 3/4 of the peak, a tenth of its density.
        peaks.append(local_maxima(sizes[None])[: count // 16])  # A best fit has about one ripple for each state.
    shares = np.cumsum(sum(density / (density.sum() or 1) for density in densities))
    spread = np.searchsorted(shares, np.linspace(0, shares[-1], count, endpoint=False))
    return np.arange(size) if size <= count else np.unique(np.concatenate([spread, *peaks]))
