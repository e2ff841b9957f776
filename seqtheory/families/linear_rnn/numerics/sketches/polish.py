"""Improve a sketch by L-BFGS. Nothing here is trusted: `Sketch` alone says what the result proves."""

import math

import numpy as np
import scipy

from seqtheory.families.linear_rnn.numerics.sketches.sections import Basis, as_columns, packing
from seqtheory.families.linear_rnn.numerics.sketches.sketch import Proof, Sketch, l1_blocks, l2_blocks
from seqtheory.numerics.arrays import Array

STAGES = (3, 4, 5, 6, 7)  # Squarings, for Schatten orders 18 to 258: the low are smooth, the high nearly spectral.
SHARED_STAGES = 2  # After these, only the best start goes on, since each costs as much again.
WORK = 2.4e7  # A stage's evaluations times the entries of the convolutions, so that all sizes take about as long.
MIN_EVALUATIONS, MAX_EVALUATIONS = 4, 150  # Enough for a line search on a large sketch; a cap on a small one's time.
INFEASIBLE = 1e3  # Above the logarithm of any float, so that the line search steps back.


def polish(basis: Basis, width: int, counts: list[int], p: int) -> Proof:
    """The best lp bound at `width` reached from the starting sketches with these numbers of vectors."""
    searches = [Search(basis, width, count, p) for count in counts]
    proofs = []
    for stage, squarings in enumerate(STAGES):
        reached = [search.advance(squarings) for search in searches]
        proofs += reached
        if stage + 1 == SHARED_STAGES:
            searches = [searches[int(np.argmax([proof.value for proof in reached]))]]
    return max(proofs, key=lambda proof: proof.value)


class Search:
    """Minimises minus the logarithm of the bound, with a Schatten norm in place of the largest singular value.

    A point holds matrices L and R, in coordinates that shrink the section's first `width` singular values to the next
    one, `level`, and then numbers t. Its test matrices are X = L M and Y = R M with M = G diag(scales), where G whitens
    the core L'HR / level. So the symmetric part of X'HY / level is always diag(1, ..., 1, mu), with width + 1 ones and
    mu = 1 / (1 + t^2), and the search needs no constraints.
    """

    def __init__(self, basis: Basis, width: int, count: int, p: int) -> None:
        self.basis, self.width, self.count, self.p = basis, width, count, p
        self.peaks = np.arange(0)
        self.section = basis.section.thinned(self.peaks)
        self.matrix = basis.section.matrix(basis.weights)
        left, values, right = basis.triplets
        self.level = values[width]
        self.leading = left[:, :width], right[:, :width]
        self.shrink = 1 - basis.scales(width, width)[:, None]
        mu = np.clip(values[width + 1 : count] / self.level, 1e-3, 0.95)  # At 0 and 1 the gradient in t vanishes.
        columns = np.vstack([left[:, :count], right[:, :count]])
        self.point = np.concatenate([columns.ravel(), np.sqrt(1 / mu - 1)])

    def advance(self, squarings: int) -> Proof:
        """One stage. In l1 on a thinned section, the points that the result leaves worst join the next stage."""
        entries = len(self.section.points) * math.prod(self.section.channels) * self.count**2
        limit = int(np.clip(WORK / entries, MIN_EVALUATIONS, MAX_EVALUATIONS))
        options = {"maxfun": limit, "maxiter": limit, "ftol": 1e-7, "gtol": 1e-6}  # The objective is float32.
        found = scipy.optimize.minimize(self.objective, self.point, (squarings,), "L-BFGS-B", jac=True, options=options)
        self.point = found.x
        L, R, t = self._split(self.point)
        M = _whitening(L.T @ (self.matrix @ R) / self.level) * self._scales(t)
        sketch = Sketch(self.basis.section, *self.basis.vectors(L @ M, R @ M))
        if self.p == 1 and self.section is not self.basis.section:
            self.peaks = np.concatenate([self.peaks, sketch.peaks()])
            self.section = self.basis.section.thinned(self.peaks)
        return sketch.proof(self.width, self.p)

    def objective(self, point: Array, squarings: int) -> tuple[float, Array]:
        """The value and its gradient, by the chain rule in reverse. d_Z is the gradient with respect to Z."""
        L, R, t = self._split(point)
        HR, HL = (self.matrix @ R) / self.level, (self.matrix.T @ L) / self.level
        try:
            G = _whitening(L.T @ HR)
        except np.linalg.LinAlgError:
            return INFEASIBLE, np.zeros_like(point)
        scales = self._scales(t)
        M = G * scales
        log_denominator, d_X, d_Y = self._log_gain(L @ M, R @ M, squarings)
        squared_numerator = np.sum(scales[self.width :] ** 4)

        # Through G, an inverse Cholesky factor: d_core = -G P G' / 2, for the symmetric P whose upper half is G' d_G's.
        d_M = L.T @ d_X + R.T @ d_Y
        upper = np.triu(M.T @ d_M * scales / scales[:, None])
        d_core = -G @ (upper + np.triu(upper, 1).T) @ G.T / 2
        d_L, d_R = self._shrunk(d_X @ M.T + HR @ d_core, d_Y @ M.T + HL @ d_core)

        # The scales enter the denominator through M, and the numerator directly.
        d_log_scales = np.diagonal(upper) - 2 * scales**4 / squared_numerator
        d_t = -d_log_scales[self.width + 1 :] * t / (1 + t**2)
        return log_denominator - math.log(squared_numerator) / 2, np.concatenate([d_L.ravel(), d_R.ravel(), d_t])

    def _split(self, point: Array) -> tuple[Array, Array, Array]:
        entries, t = np.split(point, [len(point) - (self.count - self.width - 1)])
        return *self._shrunk(*np.split(entries.reshape(-1, self.count), [len(self.leading[0])])), t

    def _shrunk(self, left: Array, right: Array) -> tuple[Array, Array]:
        U, V = self.leading
        return left - U @ (self.shrink * (U.T @ left)), right - V @ (self.shrink * (V.T @ right))

    def _scales(self, t: Array) -> Array:
        return np.concatenate([np.ones(self.width + 1), (1 + t**2) ** -0.5])

    def _log_gain(self, left: Array, right: Array, squarings: int) -> tuple[float, Array, Array]:
        """The logarithm of the bound's smoothed denominator, and its gradients. float32 is enough to steer by."""
        X, Y = (vectors.astype(np.float32) for vectors in self.basis.vectors(left, right))
        convolutions, pullback = self.section.convolve(X, Y)
        if self.p == 1:
            value, d_blocks = log_schatten(l1_blocks(convolutions), squarings)
            d_full = d_blocks.reshape(len(d_blocks), self.count, -1, self.count).transpose(1, 3, 2, 0)
            d_X, d_Y = pullback(packing(self.count).pack(d_full))
        else:
            value, d_blocks = log_schatten(l2_blocks(convolutions, self.section), squarings)
            shape = convolutions.shape
            d_X, d_Y = pullback(l2_blocks(d_blocks.reshape(shape), self.section).reshape(shape))
        return value, as_columns(d_X * self.basis.weights), as_columns(d_Y * self.basis.weights)


def _whitening(core: Array) -> Array:
    """The upper triangular G with G' S G = I, for the symmetric part S of `core`."""
    return np.linalg.inv(np.linalg.cholesky((core + core.T) / 2)).T


def log_schatten(blocks: Array, squarings: int) -> tuple[float, Array]:
    """The logarithm of the joint Schatten norm of order 2^(squarings+1) + 2 of matrices (count, rows, columns), and
    its gradient. Matrices whose share has become negligible are dropped from the later squarings.
    """
    gram = _times_transpose(blocks)
    power, log_scale, live = gram, 0.0, np.arange(len(blocks))
    for remaining in range(squarings, 0, -1):
        traces = np.einsum("sii->s", power)
        top = float(traces.max())
        log_scale = 2 * (log_scale + math.log(top))
        kept = traces > top * 1e-6 ** (0.5**remaining) / power.shape[1] ** 0.5  # The rest end with about 1e-6 each.
        if kept.mean() < 0.75:  # Else the copy costs more than it saves.
            power, live = power[kept], live[kept]
        power = power * (1 / top)
        power += 1e-15  # Keeps the squares out of float32's subnormal range, which is slow.
        power = _times_transpose(power) if len(power) == 1 else power @ power
    if len(live) == len(blocks):
        total = float(np.vdot(power, gram))
        gradient = (power / total) @ blocks
    else:
        total, gradient = float(np.vdot(power, gram[live])), np.zeros_like(blocks)
        gradient[live] = (power / total) @ blocks[live]
    return (log_scale + math.log(total)) / (2 ** (squarings + 1) + 2), gradient


def _times_transpose(blocks: Array) -> Array:
    """BLAS's symmetric product wins on one large matrix, its general one on many small ones."""
    flipped = blocks.transpose(0, 2, 1)
    return blocks @ (flipped if len(blocks) == 1 else np.ascontiguousarray(flipped))
