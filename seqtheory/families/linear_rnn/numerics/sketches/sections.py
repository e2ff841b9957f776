"""Hankel sections as the lower bounds see them: on consecutive lags, or on cells that grow with the lag.

A section pairs test vectors X (count, outputs, side) and Y (count, inputs, side), each constant on every cell. Their
convolutions C_s[k, l] = sum_{i+j=s} X[k, :, i] Y[l, :, j]' give X'HY = sum_s <kernel(s), C_s>.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.systems.hankel import Hankel, Triplets
from seqtheory.numerics.systems.modes import Modes
from seqtheory.numerics.tap_norms import EPSILON

Pullback = Callable[[Array], tuple[Array, Array]]  # From a gradient in the convolutions to those in X and Y.

POINTS_AT_ONCE = 512  # Bounds the working copies of a graded convolution, which hold cells x vectors for each point.
SPARE_TERMS = 32  # Added to the length of a sum in a rounding margin, for the operations around it.
_BINOMIALS = np.array([math.comb(2 * i, i) / 4**i for i in range(128)])  # Past these, the formula is within 1e-8.


def binomial_weights(lags: Array) -> Array:
    """binom(2i, i) / 4^i, whose convolution with itself is 1 at every lag; past the table, a close underestimate."""
    late = (math.pi * (lags + 0.25 + 1 / (32.0 * np.maximum(lags, 1)))) ** -0.5
    return np.where(lags < len(_BINOMIALS), _BINOMIALS.take(lags, mode="clip"), late)


class Packing:
    """Symmetric matrices as vectors of the same norm. A leading submatrix is a leading part of the vector."""

    def __init__(self, size: int) -> None:
        self.rows, self.columns = np.tril_indices(size)
        self.weights = np.where(self.rows == self.columns, 1.0, math.sqrt(2))
        self.index = np.empty((size, size), dtype=int)
        self.index[self.rows, self.columns] = self.index[self.columns, self.rows] = np.arange(len(self.rows))

    def pack(self, full: Array) -> Array:
        """The symmetric part of (size, size, ...) as (pairs, ...)."""
        return _along_first(self.weights / 2, full[self.rows, self.columns] + full[self.columns, self.rows])

    def unpack(self, packed: Array) -> Array:
        """The inverse of `pack` on symmetric matrices, and its adjoint."""
        return _along_first(1 / self.weights, packed)[self.index]


packing = cache(Packing)


def _along_first(factors: Array, array: Array) -> Array:
    return array * factors.astype(array.real.dtype).reshape(-1, *[1] * (array.ndim - 1))


class Basis(NamedTuple):
    """The leading singular triplets of a section under `weights`."""

    section: "Section"
    weights: Array
    triplets: Triplets

    def missed(self, width: int) -> Array:
        """The singular values after the first `width`, less what rounding can have added."""
        rounding = EPSILON * (self.section.terms + SPARE_TERMS) * self.section.mass
        return np.maximum(self.triplets.values[width:] - rounding, 0)

    def first_missed(self, width: int) -> float:
        """An underestimate of sigma_{width+1}."""
        return float(self.missed(width).max(initial=0))

    def vectors(self, left: Array, right: Array) -> tuple[Array, Array]:
        """The test vectors X and Y for columns in the weighted section's coordinates."""
        X, Y = (columns.reshape(len(self.weights), -1, columns.shape[1]).T.copy() for columns in (left, right))
        return X * self.weights, Y * self.weights

    def scales(self, width: int, count: int) -> Array:
        """The starting sketch's factors on `count` singular vectors: they level the first width + 1 values."""
        values = self.triplets.values
        return np.sqrt(values[width] / np.maximum(values[:count], values[width]))


class Section(ABC):
    """A square section whose rows and columns are the cells edges[a] <= i < edges[a+1].

    `mass` bounds the sum of the absolute entries of the taps that it reads, and `terms` the length of its sums. Those
    taps are within `slack` of the kernel, in the problem's norm. `place` says where they lie, for a certificate.
    """

    edges: Array
    channels: tuple[int, int]
    mass: float
    terms: int
    place: Arrays
    slack = 0.0

    @cached_property
    def lengths(self) -> Array:
        """The number of lags in each cell."""
        return np.diff(self.edges).astype(float)

    @cached_property
    def points(self) -> Array:
        """The lags, counted from the section's first, at which convolutions are evaluated."""
        return np.arange(2 * self.edges[-1] - 1)

    def basis(self, power: float, rank: int) -> Basis:
        """The leading `rank` singular triplets under the weights (binom(2i, i) / 4^i)^power, at each cell's least."""
        weights = binomial_weights(self.edges[1:] - 1) ** power / np.sqrt(self.lengths)
        matrix = self.matrix(weights)
        if isinstance(matrix, Hankel):
            return Basis(self, weights, matrix.svd(rank))
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        return Basis(self, weights, Triplets(left[:, :rank], values[:rank], right[:rank].T))

    @abstractmethod
    def matrix(self, weights: Array) -> Hankel | Array:
        """diag(weights) H diag(weights), with the channel varying fastest."""

    @abstractmethod
    def convolve(self, X: Array, Y: Array) -> tuple[Array, Pullback]:
        """The symmetric parts of the C_s, packed: (pairs, outputs * inputs, points)."""

    @abstractmethod
    def paired(self, X: Array, Y: Array) -> tuple[Array, Array]:
        """X'HY, in the precision of X and Y, and convolutions at points that hold the largest of all lags."""

    @cached_property
    def quadrature(self) -> Array | None:
        """Weights under which the points' sum of squares is at least that of all lags; None if they are all lags."""
        return None

    def thinned(self, peaks: Array) -> "Section":
        """The same section at fewer points, `peaks` among them: enough to steer a search, but no proof."""
        return self


class Consecutive(Section):
    """The section H[i, j] = taps[i + j] of 2 side - 1 taps, the first of which is at lag `start`."""

    def __init__(self, taps: Array, start: int = 0) -> None:
        self.place = {"start": np.array([start])}
        self.side = (len(taps) + 1) // 2
        self.taps = taps[: 2 * self.side - 1]
        self.edges = np.arange(self.side + 1)
        self.channels = taps.shape[1], taps.shape[2]
        self.mass = float(np.abs(self.taps).sum())
        self.terms = self.side * sum(self.channels)

    def matrix(self, weights: Array) -> Hankel:
        return Hankel(self.taps, self.side, self.side, weights)

    def convolve(self, X: Array, Y: Array) -> tuple[Array, Pullback]:
        size, pairs = scipy.fft.next_fast_len(len(self.taps), real=True), packing(len(X))
        left, right = scipy.fft.rfft(X, size), scipy.fft.rfft(Y, size)
        spectra = np.empty((len(pairs.rows), *self.channels, left.shape[-1]), left.dtype)
        half_left, half_right = left[:, :, None] * math.sqrt(0.5), right[:, None] * math.sqrt(0.5)
        for k, start in enumerate(pairs.index[0]):
            row = np.multiply(left[k, :, None], half_right[:k], out=spectra[start : start + k])
            row += half_left[:k] * right[k]
            spectra[start + k] = left[k, :, None] * right[k]

        def pullback(gradient: Array) -> tuple[Array, Array]:
            full = pairs.unpack(scipy.fft.rfft(gradient)).reshape(len(X), len(X), *spectra.shape[1:])
            to_left = (full * right.conj()[:, None]).sum(axis=(1, 3))
            to_right = (full * left.conj()[:, :, None]).sum(axis=(1, 2))
            return scipy.fft.irfft(to_left, size)[..., : self.side], scipy.fft.irfft(to_right, size)[..., : self.side]

        return scipy.fft.irfft(spectra.reshape(len(spectra), -1, left.shape[-1]), size), pullback

    def paired(self, X: Array, Y: Array) -> tuple[Array, Array]:
        convolutions = self.convolve(X, Y)[0][..., : len(self.taps)]
        taps = self.taps.reshape(len(self.taps), -1).T
        return packing(len(X)).unpack(np.einsum("pcs,cs->p", convolutions, taps)), convolutions


class Graded(Section):
    """The sums of modes(i + j) over pairs of cells, in closed form, so that it can reach lags of 1e13.

    C_s is linear in s between the points edges[a] + edges[b] - 1, so its norm and its square are convex there.
    """

    def __init__(self, modes: Modes, edges: Array, slack: float = 0.0) -> None:
        self.modes, self.edges, self.slack, self.place = modes, edges, slack, {"edges": edges}
        self.channels = modes.residues.shape[1], modes.residues.shape[2]
        decay, lags = modes.rates.real, 2.0 * edges[-1]
        # The rounding of a rate grows with the lag, as far as the mode lives.
        drift = 1 + np.abs(modes.rates) * np.minimum(1 / decay, lags)
        sums = np.expm1(-decay * lags) / np.expm1(-decay)
        self.mass = float(np.abs(modes.residues).sum(axis=(1, 2)) @ (drift * sums))
        self.terms = len(modes.rates) + len(edges) * sum(self.channels)

    @cached_property
    def points(self) -> Array:
        return np.unique(np.add.outer(self.edges, self.edges) - 1)

    def _sums(self, precision: np.dtype) -> Array:
        rates = self.modes.rates.astype(np.result_type(self.modes.rates, precision))[:, None]
        cells = np.exp(-rates * self.edges[:-1]) * (np.expm1(-rates * self.lengths) / np.expm1(-rates))
        left = cells[:, :, None, None] * self.modes.residues[:, None]
        sums = np.tensordot(left, cells, (0, 0)).real.transpose(0, 1, 3, 2)
        return sums.reshape(len(self.lengths) * self.channels[0], -1)

    @cached_property
    def _dense(self) -> Array:
        return self._sums(np.dtype(float))

    def matrix(self, weights: Array) -> Array:
        return np.repeat(weights, self.channels[0])[:, None] * self._dense * np.repeat(weights, self.channels[1])

    @cached_property
    def _overlaps(self) -> list["scipy.sparse.csr_array"]:
        """For groups of points, the number of (i, j) in cells (a, b) with i + j = s: rows (s, a), columns b."""
        groups = np.array_split(self.points, math.ceil(len(self.points) / POINTS_AT_ONCE))
        return [_overlaps(self.edges, points) for points in groups]

    def convolve(self, X: Array, Y: Array) -> tuple[Array, Pullback]:
        (count, outputs, cells), inputs, pairs = X.shape, Y.shape[1], packing(len(X))
        left, right = X.reshape(-1, cells), Y.reshape(-1, cells).T

        def spread(overlaps: "scipy.sparse.csr_array") -> Array:
            return (overlaps @ right).reshape(-1, cells, count * inputs)

        def packed(overlaps: "scipy.sparse.csr_array") -> Array:
            full = (left @ spread(overlaps)).reshape(-1, count, outputs, count, inputs).transpose(1, 3, 2, 4, 0)
            return pairs.pack(full).reshape(len(pairs.rows), outputs * inputs, -1)

        def pullback(gradient: Array) -> tuple[Array, Array]:
            overlaps = scipy.sparse.vstack(self._overlaps) if len(self._overlaps) > 1 else self._overlaps[0]
            full = pairs.unpack(gradient).reshape(count, count, outputs, inputs, -1).transpose(4, 0, 2, 1, 3)
            full = full.reshape(-1, count * outputs, count * inputs)
            to_left = (full @ spread(overlaps).transpose(0, 2, 1)).sum(axis=0)
            to_right = overlaps.T @ (left.T @ full).reshape(-1, count * inputs)
            return to_left.reshape(X.shape), to_right.T.reshape(Y.shape)

        return np.concatenate([packed(overlaps) for overlaps in self._overlaps], axis=-1), pullback

    def paired(self, X: Array, Y: Array) -> tuple[Array, Array]:
        sums = self._dense if np.finfo(X.dtype).eps >= EPSILON else self._sums(X.dtype)
        return as_columns(X).T @ sums @ as_columns(Y), self.convolve(X.astype(float), Y.astype(float))[0]

    @cached_property
    def quadrature(self) -> Array:
        return np.gradient(self.points.astype(float))

    def thinned(self, peaks: Array) -> "Graded":
        section = Graded(self.modes, self.edges)
        count = 7 * len(self.edges) // 2  # A few points to a cell, where the whole has one to a pair of cells.
        section.points = np.union1d(graded_edges(2 * self.edges[-1], count) - 1, peaks)
        return section


def graded_edges(side: int, cells: int) -> Array:
    """At most `cells` + 1 edges from 0 to `side`: cells of one lag, then ones that grow geometrically."""
    edges = [0, 1]
    for left in range(cells - 1, 0, -1):
        edges.append(min(side, max(edges[-1] + 1, round(edges[-1] * (side / edges[-1]) ** (1 / left)))))
    return np.unique(edges)


def _overlaps(edges: Array, points: Array) -> "scipy.sparse.csr_array":
    """The edges for i and, mirrored about s, those for j cut the lags into runs, each within one pair of cells."""
    cells = len(edges) - 1
    mirrored = points[:, None] + 1 - edges[::-1]
    cuts = np.hstack([np.broadcast_to(edges, mirrored.shape), mirrored])
    order = np.argsort(cuts, axis=1, kind="stable")
    lengths = np.diff(np.take_along_axis(cuts, order, axis=1), axis=1)
    a = np.cumsum(order <= cells, axis=1)[:, :-1] - 1
    b = cells - (np.arange(2 * cells + 1) - a)  # Each cut that is not an edge for i takes j one cell down.
    kept = (lengths > 0) & (a >= 0) & (a < cells) & (b >= 0) & (b < cells)
    rows = (np.arange(len(points))[:, None] * cells + a)[kept]
    return scipy.sparse.csr_array((lengths[kept].astype(float), (rows, b[kept])), shape=(len(points) * cells, cells))


def as_columns(vectors: Array) -> Array:
    """Test vectors (count, channels, side) as the columns that `matrix` acts on."""
    return vectors.transpose(2, 1, 0).reshape(-1, len(vectors))
