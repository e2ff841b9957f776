"""Improve a sketch by L-BFGS. Nothing here is trusted: `Sketch` alone says what the result proves."""

import math

import numpy as np
from scipy.optimize import minimize

from seqtheory.families.linear_rnn.numerics.sketches.sections import Basis, as_columns, packing
from seqtheory.families.linear_rnn.numerics.sketches.sketch import Proof, Sketch, l1_blocks, l2_blocks
from seqtheory.numerics.arrays import Array

STAGES = (3, 4, 5, 6, 7)
"""The squarings of each stage's Schatten norm."""

CONTEST = 2
"""After this many stages, only the best of the starts goes on."""

WORK = 2.4e7
"""A stage's evaluations times the entries of the convolutions."""

MAX_EVALUATIONS = 150
MIN_EVALUATIONS = 4


def polish(basis: Basis, width: int, counts: list[int], p: int) -> Proof:
    """The best lp bound at `width` reached from the starting sketches with these numbers of vectors."""
    searches = [Search(basis, width, count, p) for count in counts]
    proofs = []
    for stage, squarings in enumerate(STAGES):
        reached = [search.advance(squarings) for search in searches]
        proofs += reached
        if stage + 1 == CONTEST:
            searches = [searches[int(np.argmax([proof.value for proof in reached]))]]
    return max(proofs, key=lambda proof: proof.value)


class Search:
    """Minimises minus the logarithm of the bound, with a Schatten norm in place of the largest singular value.

    A point holds the two test matrices, in coordinates that shrink the section's first `width` singular values to the
    next one. Any point is made feasible by the triangular map that turns the symmetric part of X'HY into
    diag(1, ..., 1, mu), with width + 1 ones and mu = 1 / (1 + t^2); the t are the point's last entries.
    """

    def __init__(self, basis: Basis, width: int, count: int, p: int) -> None:
        self.basis, self.width, self.count, self.p = basis, width, count, p
        self.section, self.matrix = basis.section.thinned(np.arange(0)), basis.section.matrix(basis.weights)
        left, values, right = basis.triplets
        self.level, self.shrink = values[width], 1 - basis.scales(width, width)[:, None]
        self.leading = left[:, :width], right[:, :width]
        ratios = np.clip(values[width + 1 : count] / self.level, 1e-3, 0.95)
        columns = np.vstack([left[:, :count], right[:, :count]])
        self.peaks = np.arange(0)
        self.point = np.concatenate([columns.ravel(), np.sqrt(1 / ratios - 1)])

    def advance(self, squarings: int) -> Proof:
        """One stage. In l1 on a thinned section, the points that the result leaves worst join the next stage."""
        entries = len(self.section.points) * math.prod(self.section.channels) * self.count**2
        limit = int(np.clip(WORK / entries, MIN_EVALUATIONS, MAX_EVALUATIONS))
        options = {"maxfun": limit, "maxiter": limit, "ftol": 1e-7, "gtol": 1e-6}
        self.point = minimize(self.objective, self.point, (squarings,), "L-BFGS-B", jac=True, options=options).x
        left, right, t = self._split(self.point)
        turn = self._whitening(left.T @ (self.matrix @ right) / self.level) * self._scales(t)
        sketch = Sketch(self.basis.section, *self.basis.vectors(left @ turn, right @ turn))
        if self.p == 1 and self.section is not self.basis.section:
            self.peaks = np.concatenate([self.peaks, sketch.peaks()])
            self.section = self.basis.section.thinned(self.peaks)
        return sketch.proof(self.width, self.p)

    def objective(self, point: Array, squarings: int) -> tuple[float, Array]:
        """The value and its gradient."""
        left, right, t = self._split(point)
        forward, backward = (self.matrix @ right) / self.level, (self.matrix.T @ left) / self.level
        try:
            whitening = self._whitening(left.T @ forward)
        except np.linalg.LinAlgError:
            return 1e3, np.zeros_like(point)
        scales = self._scales(t)
        turn = whitening * scales
        value, to_left, to_right = self._log_gain(left @ turn, right @ turn, squarings)
        to_turn = left.T @ to_left + right.T @ to_right
        pulled = np.triu(turn.T @ to_turn * scales / scales[:, None])
        to_core = -whitening @ (pulled + pulled.T - np.diag(np.diagonal(pulled))) @ whitening.T / 2
        to_left, to_right = self._shrunk(to_left @ turn.T + forward @ to_core, to_right @ turn.T + backward @ to_core)
        missed = np.sum(scales[self.width :] ** 4)
        to_log_scales = (np.diagonal(pulled) - 2 * scales**4 / missed)[self.width + 1 :]
        gradient = np.concatenate([to_left.ravel(), to_right.ravel(), -to_log_scales * t / (1 + t**2)])
        return value - math.log(missed) / 2, gradient

    def _split(self, point: Array) -> tuple[Array, Array, Array]:
        entries, t = np.split(point, [len(point) - (self.count - self.width - 1)])
        return *self._shrunk(*np.split(entries.reshape(-1, self.count), [len(self.leading[0])])), t

    def _shrunk(self, left: Array, right: Array) -> tuple[Array, Array]:
        U, V = self.leading
        return left - U @ (self.shrink * (U.T @ left)), right - V @ (self.shrink * (V.T @ right))

    def _scales(self, t: Array) -> Array:
        return np.concatenate([np.ones(self.width + 1), (1 + t**2) ** -0.5])

    @staticmethod
    def _whitening(core: Array) -> Array:
        return np.linalg.inv(np.linalg.cholesky((core + core.T) / 2)).T

    def _log_gain(self, left: Array, right: Array, squarings: int) -> tuple[float, Array, Array]:
        X, Y = (vectors.astype(np.float32) for vectors in self.basis.vectors(left, right))
        convolutions, pullback = self.section.convolve(X, Y)
        if self.p == 1:
            value, slope = log_schatten(l1_blocks(convolutions), squarings)
            slope = packing(self.count).pack(
                slope.reshape(len(slope), self.count, -1, self.count).transpose(1, 3, 2, 0)
            )
        else:
            value, slope = log_schatten(l2_blocks(convolutions, self.section), squarings)
            slope = l2_blocks(slope.reshape(convolutions.shape), self.section).reshape(convolutions.shape)
        to_X, to_Y = pullback(slope)
        return value, as_columns(to_X * self.basis.weights), as_columns(to_Y * self.basis.weights)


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
        kept = traces > top * 1e-6 ** (0.5**remaining) / power.shape[1] ** 0.5
        power, live = (power[kept], live[kept]) if kept.mean() < 0.75 else (power, live)
        power = power * (1 / top)
        power += 1e-15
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
