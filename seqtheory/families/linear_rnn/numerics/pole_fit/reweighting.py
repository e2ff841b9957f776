"""The l2, l1 and H-infinity norms on a grid, each as a weighted sum of squares that adapts to the residual."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from seqtheory.families.linear_rnn.numerics.pole_fit.grid import Grid
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import spectral_norms

LEAST_WEIGHT = 1e-3  # Of the average weight. Lawson's iteration could never revive a weight of 0.
MOMENTUM = 0.9  # The usual heavy-ball value: about ten steps of memory.
FIRST_SMOOTHING, LAST_SMOOTHING = 0.1, 3e-3  # More keeps the least squares well conditioned; less is nearer l1.
SMOOTHING_DECAY = 0.93  # From the first to the last in about 50 steps, as long as a standard refinement runs.


@dataclass(frozen=True, eq=False)
class Squares:
    """The l2 norm, whose weights never change. Values are (nodes, outputs, columns)."""

    adapts: ClassVar[bool] = False
    grid: Grid

    @cached_property
    def _roots(self) -> Array:
        return np.sqrt(self.grid.weights)[:, None, None]

    def norm(self, residual: Array) -> float:
        """The norm itself, by the grid's quadrature."""
        return float(np.linalg.norm(self._roots * residual))

    def rows(self, values: Array) -> Array:
        """A linear map to (rows, columns), whose sum of squares stands for the norm."""
        weighted = self._weighted(values).reshape(-1, values.shape[-1])
        return np.concatenate([weighted.real, weighted.imag]) if weighted.dtype.kind == "c" else weighted

    def _weighted(self, values: Array) -> Array:
        return self._roots * values

    def updated(self, residual: Array) -> "Squares":
        """The weights for the next step."""
        return self

    def restarted(self) -> "Squares":
        """The weights that a wider fit starts from."""
        return self


@dataclass(frozen=True, eq=False)
class Sums(Squares):
    """The l1 norm, by iteratively reweighted least squares: a tap's weight is the reciprocal of its last size.

    Sizes are kept above `smoothing` times the average node's share, which shrinks at each step. While the error falls
    they are read off the residual extrapolated from the `last` one, which saves four steps in five. With several
    outputs, matrix weights with the square roots `factors` turn towards each tap's leading singular vector, so the
    spectral norm falls.
    """

    adapts = True
    factors: Array | None = None
    sizes: Array | None = None
    last: Array | None = None
    smoothing: float = FIRST_SMOOTHING

    @cached_property
    def _roots(self) -> Array:
        return np.sqrt(self.grid.weights / (1.0 if self.sizes is None else self.sizes))[:, None, None]

    def norm(self, residual: Array) -> float:
        return float(self.grid.weights @ spectral_norms(residual))

    def _weighted(self, values: Array) -> Array:
        return self._roots * _times(self.factors, values)

    def updated(self, residual: Array) -> "Sums":
        extrapolated, factors, weights = residual, None, self.grid.weights
        if self.last is not None and self.norm(residual) < self.norm(self.last):
            extrapolated = residual + MOMENTUM * (residual - self.last)
        if residual.shape[1] > 1:
            factors = _root(_unit_trace(_lawson_update(self.factors, extrapolated), axis=(1,)))
        sizes = np.linalg.norm(_times(factors, extrapolated), axis=(1, 2))
        sizes = np.hypot(sizes, self.smoothing * np.mean(weights * sizes) / weights)
        return Sums(self.grid, factors, sizes, residual, max(SMOOTHING_DECAY * self.smoothing, LAST_SMOOTHING))

    def restarted(self) -> "Sums":
        return Sums(self.grid, self.factors, self.sizes)


@dataclass(frozen=True, eq=False)
class Peak(Squares):
    """The H-infinity norm on a grid of frequencies, by Lawson's iteration: each weight is multiplied by its error.

    `factors` (frequencies, outputs, outputs) holds the square roots of the weights.
    """

    adapts = True
    factors: Array | None = None

    def norm(self, residual: Array) -> float:
        return float(spectral_norms(residual).max())

    def _weighted(self, values: Array) -> Array:
        return _times(self.factors, values)

    def updated(self, residual: Array) -> "Peak":
        return Peak(self.grid, _root(_unit_trace(_lawson_update(self.factors, residual), axis=(0, 1))))

    def restarted(self) -> "Peak":
        return Peak(self.grid)


WEIGHTINGS: dict[str, type[Squares]] = {"l2": Squares, "l1": Sums, "hinf": Peak}


def _times(factors: Array | None, values: Array) -> Array:
    if factors is None:
        return values
    return factors * values if factors.shape[1] == 1 else factors @ values


def _lawson_update(factors: Array | None, errors: Array) -> Array:
    """F (E E*)^(1/2) F for Hermitian F: the weights F^2, multiplied by the size of the error in each direction."""
    sizes = _root(np.einsum("koi,kpi->kop", errors, errors.conj()))
    return sizes if factors is None else _times(factors, _times(sizes, factors))


def _unit_trace(weights: Array, axis: tuple[int, ...]) -> Array:
    """The weights, scaled so that their diagonals average 1 along `axis`, and kept away from 0."""
    means = np.einsum("koo->ko", weights).real.mean(axis=axis, keepdims=True)[..., None]
    return weights / (means + 1e-300) + LEAST_WEIGHT * np.eye(weights.shape[1])


def _root(matrices: Array) -> Array:
    """The square roots of positive semidefinite matrices."""
    if matrices.shape[1] == 1:
        return np.sqrt(matrices.real)
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * np.sqrt(np.abs(values))[:, None]) @ vectors.conj().swapaxes(1, 2)
