"""Block Hankel sections of a kernel: products by FFT, and leading singular triplets."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.blocks import slices
from seqtheory.numerics.tall import thin_qr

DENSE_SIDE = 64  # Up to this side, or twice the sketch's, a dense SVD is quicker than the iteration.
FFT_ENTRIES = 2**19  # Vectors are transformed in groups of 4 MB, which bounds the memory of a product.
OVERSAMPLING = 8  # Spare vectors of the randomised SVD; Halko, Martinsson and Tropp (2011) advise 5 to 10.


class Triplets(NamedTuple):
    """H ~ left @ diag(values) @ right.T, with orthonormal columns and descending values."""

    left: Array
    values: Array
    right: Array


class Hankel:
    """The matrix with blocks H[i, j] = weights[i] taps[i + j] weights[j], for i < rows and j < columns.

    `taps` is (lags, outputs, inputs), so H is (rows * outputs, columns * inputs), with the channel varying fastest.
    Blocks past the last tap are zero: keep rows + columns - 1 <= lags unless the kernel really ends there.
    """

    def __init__(self, taps: Array, rows: int, columns: int, weights: Array | None = None) -> None:
        self.taps, self.rows, self.columns, self.weights = taps[: rows + columns - 1], rows, columns, weights
        self.shape = (rows * taps.shape[1], columns * taps.shape[2])
        self._size = scipy.fft.next_fast_len(rows + columns - 1, real=True)

    @cached_property
    def T(self) -> "Hankel":
        """The transpose."""
        return Hankel(self.taps.transpose(0, 2, 1), self.columns, self.rows, self.weights)

    @cached_property
    def _spectrum(self) -> Array:
        return scipy.fft.rfft(np.ascontiguousarray(self.taps.transpose(1, 2, 0)), self._size)

    def __matmul__(self, vectors: Array) -> Array:
        """H @ vectors, for (columns * inputs, count), in O(count lags log lags)."""
        count, (_, outputs, inputs) = vectors.shape[1], self.taps.shape
        blocks = vectors.T.reshape(count, self.columns, inputs).transpose(0, 2, 1)
        product = np.empty((count, self.rows, outputs))
        for group in slices(count, max(1, FFT_ENTRIES // (self._size * max(inputs, outputs)))):
            product[group] = self._correlate(blocks[group]).transpose(0, 2, 1)
        return product.reshape(count, self.shape[0]).T

    def _correlate(self, blocks: Array) -> Array:
        """The product on (count, inputs, columns), as (count, outputs, rows)."""
        padded = np.zeros((*blocks.shape[:2], self._size))
        padded[..., : self.columns] = blocks if self.weights is None else blocks * self.weights[: self.columns]
        spectra = scipy.fft.rfft(padded)
        np.conjugate(spectra, out=spectra)
        mixed = spectra[:, :1] * self._spectrum[:, 0]
        for channel in range(1, blocks.shape[1]):
            mixed += spectra[:, channel, None] * self._spectrum[:, channel]
        result = scipy.fft.irfft(mixed, self._size)[..., : self.rows]
        return result if self.weights is None else result * self.weights[: self.rows]

    def dense(self) -> Array:
        """The matrix itself. For small sections only."""
        padded = np.zeros((self.rows + self.columns - 1, *self.taps.shape[1:]))
        padded[: len(self.taps)] = self.taps
        blocks = padded[np.add.outer(np.arange(self.rows), np.arange(self.columns))]
        if self.weights is not None:
            blocks = blocks * self.weights[: self.rows, None, None, None] * self.weights[: self.columns, None, None]
        return blocks.transpose(0, 2, 1, 3).reshape(self.shape)

    def svd(self, rank: int, iterations: int = 2, tolerance: float = 1e-4) -> Triplets:
        """The leading min(rank, *shape) singular triplets, by seeded subspace iteration: the same on every call.

        The triplets are those of a compression of H, so left.T @ H @ right = diag(values) and, up to rounding of about
        eps * values[0], no value exceeds the true one. At most `iterations` passes of H H' sharpen them; they stop
        once the last vector is right to about `tolerance`. Squares must not overflow: scale the taps first.
        """
        sketch = rank + OVERSAMPLING
        if max(self.shape) <= max(DENSE_SIDE, 2 * sketch) or min(self.shape) <= sketch:
            left, values, right = np.linalg.svd(self.dense(), full_matrices=False)
            return Triplets(left[:, :rank], values[:rank], right[:rank].T)
        right = (np.random.default_rng(0).random((sketch, self.shape[1])) - 0.5).T
        for power in range(1, 2 * iterations + 2, 2):
            left = thin_qr(self @ right)[0]
            right, core = thin_qr(self.T @ left)
            right_rotation, values, left_rotation = np.linalg.svd(core)
            # The error falls like (a spare value / the last wanted) ^ power. The last two spares are least accurate.
            if values[-3] <= max(tolerance ** (1 / power) * values[rank - 1], 1e-15 * values[0]):
                break
        return Triplets((left_rotation[:rank] @ left.T).T, values[:rank], (right_rotation[:, :rank].T @ right.T).T)
