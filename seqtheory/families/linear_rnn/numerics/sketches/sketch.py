"""The sketch bound R3: what a pair of test matrices proves about every model whose Hankel rank is at most `width`."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.families.linear_rnn.numerics.sketches.sections import SPARE_TERMS, Section, packing
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import EPSILON

PEAKS = 96  # Added to a thinned section at each stage: about one for each of its cells.


class Proof(NamedTuple):
    """Test vectors on a section, and the bound that they prove."""

    value: float
    section: Section
    X: Array
    Y: Array


class Sketch:
    """X'HY and the convolutions C_s of test vectors X and Y, whose precision is used for X'HY.

    Its methods take factors `scales` for the leading vectors, so that one sketch serves many widths.
    """

    def __init__(self, section: Section, X: Array, Y: Array) -> None:
        self.section, self.X, self.Y = section, X, Y
        core, convolutions = section.paired(X, Y)
        self.core, self.convolutions = ((core + core.T) / 2).astype(float), convolutions.astype(float, copy=False)
        terms, lengths = section.terms + SPARE_TERMS, section.lengths
        self._x_sums = (np.abs(X) @ lengths).sum(axis=1).astype(float) * terms * EPSILON
        self._x_norms, self._y_norms = (np.sqrt((Z**2 @ lengths).sum(axis=1)).astype(float) for Z in (X, Y))
        self._rounding = terms * float(np.finfo(X.dtype).eps) * section.mass

    def proof(self, width: int, p: int, scales: Array | None = None) -> Proof:
        """The bound on the lp error, with rounding allowed for."""
        scales = np.ones(len(self.X)) if scales is None else scales
        X, Y = (vectors[: len(scales)] * scales[:, None, None] for vectors in (self.X, self.Y))
        return Proof(self._lower(width, p, scales), self.section, X, Y)

    def peaks(self) -> Array:
        """The points at which the size of the convolutions has its highest local maxima."""
        blocks = l1_blocks(self.convolutions).astype(np.float32)
        grams = blocks @ blocks.transpose(0, 2, 1).copy() / (blocks**2).max()
        sizes = np.linalg.norm(grams @ grams, axis=(1, 2))  # A Schatten norm: it spares the eigenvalues.
        maxima = np.flatnonzero((sizes >= np.roll(sizes, 1)) & (sizes >= np.roll(sizes, -1)))
        return self.section.points[maxima[np.argsort(-sizes[maxima])[:PEAKS]]]

    def _lower(self, width: int, p: int, scales: Array) -> float:
        x_sum, x_norm, y_norm = (
            np.linalg.norm(sizes[: len(scales)] * scales) for sizes in (self._x_sums, self._x_norms, self._y_norms)
        )
        values = np.linalg.eigvalsh(self.core[: len(scales), : len(scales)] * np.outer(scales, scales))[::-1]
        # The rounding of X'HY, and that of its eigenvalues.
        margin = self._rounding * x_norm * y_norm + 4 * len(scales) * EPSILON * np.abs(values).max()
        missed = np.maximum(values[width:] - margin, 0)
        if not missed.any():
            return 0.0
        numerator, gain = (missed[0], self._l1_gain) if p == 1 else (np.linalg.norm(missed), self._l2_gain)
        denominator = gain(_pair_scales(scales)) + x_sum * y_norm  # With the rounding of the convolutions.
        return max(float(numerator / denominator) - self.section.slack, 0.0)

    def estimate(self, width: int, scales: Array) -> float:
        """A quick estimate of the l2 bound for singular vectors, by which to choose among sketches. No proof."""
        factors = _pair_scales(scales)
        gram = self._gram[: len(factors), : len(factors)]
        vector = factors * np.sqrt(np.diagonal(gram)) + 1e-150  # Never all zero.
        for _ in range(4):  # Power iteration: a few steps rank the sketches.
            vector = factors * (gram @ (factors * vector / math.sqrt(vector @ vector)))
        return float(np.linalg.norm(np.diagonal(self.core)[width : len(scales)]) / np.linalg.norm(vector) ** 0.5)

    @cached_property
    def _gram(self) -> Array:
        rows = l2_blocks(self.convolutions, self.section)[0]
        return rows @ rows.T

    def _l2_gain(self, factors: Array) -> float:
        last = len(factors) - 1
        gram = self._gram[: last + 1, : last + 1] * np.outer(factors, factors)
        return math.sqrt(
            scipy.linalg.eigh(gram, eigvals_only=True, subset_by_index=(last, last), check_finite=False)[0]
        )

    def _l1_gain(self, factors: Array) -> float:
        """Frobenius norms rule out most lags; only the rest need eigenvalues."""
        convolutions, channels = self.convolutions[: len(factors)], self.section.channels
        ceilings = np.sqrt(min(channels) * np.einsum("p,pcs,pcs->s", factors**2, convolutions, convolutions))
        order, largest = np.argsort(-ceilings), 0.0
        for group in np.array_split(order, math.ceil(len(order) / 64)):  # Small groups, so as to stop early.
            if ceilings[group[0]] <= largest:
                break
            blocks = l1_blocks(convolutions[..., group] * factors[:, None, None])
            gains = np.sqrt(min(channels) * _largest_eigenvalues(blocks @ blocks.transpose(0, 2, 1)))
            if min(channels) > 1:
                gains = np.minimum(gains[gains > largest], _factored_gains(blocks[gains > largest], *channels))
            largest = gains.max(initial=largest)
        return float(largest)


def _factored_gains(blocks: Array, outputs: int, inputs: int) -> Array:
    """With the channels as blocks of A B': sqrt(||sum_a (A A')_aa|| ||sum_b (B B')_bb||) for each point."""
    points, count, _ = blocks.shape
    arranged = blocks.reshape(points, count, outputs, inputs * count).swapaxes(1, 2)
    left, values, right = np.linalg.svd(arranged.reshape(points, outputs * count, inputs * count), full_matrices=False)
    left = left.reshape(points, outputs, count, values.shape[1])
    right = right.swapaxes(1, 2).reshape(points, inputs, count, values.shape[1])
    first, second = ((side * values[:, None, None] @ side.swapaxes(2, 3)).sum(axis=1) for side in (left, right))
    return np.sqrt(_largest_eigenvalues(first) * _largest_eigenvalues(second))


def _largest_eigenvalues(symmetric: Array) -> Array:
    return np.linalg.eigvalsh(symmetric)[:, -1]


def l1_blocks(convolutions: Array) -> Array:
    """For each point, the symmetric matrices of all channels side by side: (points, count, channels * count).

    Each is contiguous, which makes their products several times faster.
    """
    count = math.isqrt(2 * len(convolutions))
    pairs, (_, channels, points) = packing(count), convolutions.shape
    by_point = np.ascontiguousarray(convolutions.T) * (1 / pairs.weights).astype(convolutions.dtype)
    places = pairs.index[:, None] + len(convolutions) * np.arange(channels)[:, None]
    return by_point.reshape(points, -1).take(places.reshape(count, -1), axis=1)


def l2_blocks(convolutions: Array, section: Section) -> Array:
    """One matrix for all points and channels: (1, pairs, channels * points)."""
    weighted = convolutions if section.quadrature is None else convolutions * np.sqrt(section.quadrature)
    return weighted.reshape(1, len(convolutions), -1)


def _pair_scales(scales: Array) -> Array:
    pairs = packing(len(scales))
    return scales[pairs.rows] * scales[pairs.columns]
