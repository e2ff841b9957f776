"""The l1 and hinf norms of taps, with the projections on their dual balls that ADMM needs.

Each is a norm (`value`) of the taps' `image` under an isometry. `clip` gives the nearest image whose dual norm is at
most a radius, and `radius` is one at which that keeps a fair share of the image.
"""

from collections.abc import Callable

import numpy as np

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import spectral_norms


class SumOfGains:
    """l1: the sum of the taps' spectral norms."""

    def image(self, taps: Array) -> Array:
        return taps

    def adjoint(self, image: Array, lags: int) -> Array:
        return image

    def value(self, image: Array) -> float:
        return float(_gains(image)[:, 0].sum())

    def radius(self, image: Array) -> float:
        return self.value(image) / len(image)

    def clip(self, image: Array, radius: float) -> Array:
        return _with_gains(image, lambda gains: _onto_simplex(gains, radius))


class PeakGain:
    """hinf: the largest spectral norm on a grid of `size` frequencies, shifted so that none is its own mirror image."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.shift = np.exp(-1j * np.pi * np.arange(size) / size)[:, None, None] * np.sqrt(2 / size)

    def image(self, taps: Array) -> Array:
        return np.fft.fft(taps * self.shift[: len(taps)], self.size, axis=0)[: self.size // 2]

    def adjoint(self, image: Array, lags: int) -> Array:
        return (np.fft.fft(image.conj(), self.size, axis=0)[:lags] * self.shift[:lags]).real

    def value(self, image: Array) -> float:
        return float(_gains(image).max() * np.sqrt(self.size / 2))

    def radius(self, image: Array) -> float:
        return float(_gains(image).sum())

    def clip(self, image: Array, radius: float) -> Array:
        return _with_gains(image, lambda gains: _onto_simplex(gains.reshape(1, -1), radius).reshape(gains.shape))


def _gains(blocks: Array) -> Array:
    return np.linalg.svdvals(blocks) if min(blocks.shape[1:]) > 1 else spectral_norms(blocks)[:, None]


def _with_gains(blocks: Array, change: Callable[[Array], Array]) -> Array:
    """Apply `change` to the singular values (blocks, rank) of each block."""
    if min(blocks.shape[1:]) > 1:
        left, gains, right = np.linalg.svd(blocks, full_matrices=False)
        return left * change(gains)[:, None] @ right
    gains = _gains(blocks)
    return blocks * (change(gains) / np.where(gains > 0, gains, 1))[:, None]


def _onto_simplex(rows: Array, radius: float) -> Array:
    """Project each non-negative row on the set of those that sum to at most `radius`."""
    if rows.shape[1] == 1:
        return np.minimum(rows, radius)
    levels = (np.cumsum(-np.sort(-rows), axis=1) - radius) / np.arange(1, rows.shape[1] + 1)
    return np.maximum(rows - levels.max(axis=1, keepdims=True, initial=0), 0)
