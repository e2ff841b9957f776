"""Fit a matrix R[t, s] by kernels C V^t G W^s U with W and V of size m and G of low rank.

The sequences c W^t x, for all x, form an m-dimensional space of solutions of one linear recurrence. Given such a space
for each side, the best G is a truncated SVD. What remains is to choose the two spaces.
"""

from typing import NamedTuple

import numpy as np

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.least_squares import Damping, RidgePath, Trial, levenberg_marquardt_step
from seqtheory.numerics.random_matrices import orthogonal
from seqtheory.numerics.systems.state_space import impulse_response

DRIFT = 1e-10
"""A space whose basis is reproduced less well than this, as when a mode grows a millionfold, is not used."""

DAMPING = Damping(growth=100, first_retry=1e-12, tries=9)
"""In units of the Jacobian's squared norm: a step is first undamped, and at last a hundredth of a gradient step."""

UNDAMPED = 1e-26  # It damps only singular values at the level of rounding, 1e-13 of the largest.
HANKEL_ROWS = 192  # A start costs the square of this; it need only be near the answer.
SCOUTING_ROUNDS = 8  # Every start gets these few rounds, and only the best one the rest.
STALLED = 1e-5  # A round that gains less than this share of the error is the last.


class Space(NamedTuple):
    """The span of the orthonormal columns of `basis` (steps, m), whose rows are c W^t."""

    W: Array
    c: Array
    basis: Array


class Pair(NamedTuple):
    """A space for the outputs, one for the inputs, and the Frobenius error of the best fit within them."""

    error: float
    left: Space
    right: Space


def best_pair(R: Array, width: int, rank: int, rounds: int) -> Pair:
    """Spaces of at most `width` states for a fit of R of the given rank: several starts, the best refined further.

    There is one more start, with random poles on the unit circle, for every ten rounds.
    """
    U, values, Vt = np.linalg.svd(R, full_matrices=False)
    enough = float(np.linalg.norm(values[rank:]) * (1 + 1e-6) + 1e-13 * values[0])  # Eckart-Young, and rounding.
    sides = [_starts(vectors[:, :rank] * values[:rank], width, rounds // 10) for vectors in (U, Vt.T)]
    pairs = [_pair(R, left, right, rank) for left, right in zip(*sides, strict=True) if left and right]
    if (best := _least(pairs)).error > enough:
        best = _least([_refined(R, pair, rank, min(rounds, SCOUTING_ROUNDS), enough) for pair in pairs])
    return _refined(R, best, rank, rounds, enough)


def shift_register(steps: int, width: int) -> Space:
    """The sequences that vanish after `width` steps."""
    size = min(width, steps)
    return Space(np.eye(size, k=1), np.eye(size)[0], np.eye(steps, size))


def factors(R: Array, left: Space, right: Space, rank: int) -> tuple[Array, Array]:
    """P and Q, of at most `rank` columns and rows, that bring left.basis P Q right.basis' nearest to R."""
    U, values, Vt = np.linalg.svd(left.basis.T @ R @ right.basis, full_matrices=False)
    root = np.sqrt(values[:rank])
    return U[:, :rank] * root, root[:, None] * Vt[:rank]


def missed(R: Array, left: Space, right: Space, rank: int) -> Array:
    """R minus its nearest matrix of the given rank within the two spaces."""
    P, Q = factors(R, left, right, rank)
    return R - (left.basis @ P) @ (Q @ right.basis.T)


def _least(pairs: list[Pair]) -> Pair:
    return min(pairs, key=lambda pair: pair.error)


def _pair(R: Array, left: Space, right: Space, rank: int) -> Pair:
    return Pair(float(np.linalg.norm(missed(R, left, right, rank))), left, right)


def _refined(R: Array, pair: Pair, rank: int, rounds: int, enough: float) -> Pair:
    """Move each space in turn towards the signals that the other side's present fit asks of it."""
    for _ in range(rounds):
        error, left, right = pair
        if error <= enough:
            break
        left = _improved(left, R @ _kept(R.T, right, left, rank))
        right = _improved(right, R.T @ _kept(R, left, right, rank))
        pair = _least([pair, _pair(R, left, right, rank)])
        if pair.error > error * (1 - STALLED):
            break
    return pair


def _kept(R: Array, left: Space, right: Space, rank: int) -> Array:
    """The left singular vectors of the best fit."""
    return left.basis @ np.linalg.svd(left.basis.T @ R @ right.basis, full_matrices=False).U[:, :rank]


def _improved(space: Space, signals: Array) -> Space:
    """One damped Gauss-Newton step on the distance from `signals` (steps, count) to the space.

    W + k c reaches every recurrence as k varies, and the derivative of a fitted signal in k_i is its convolution with
    basis vector i, one step late. Poles may thus merge, vanish or leave the unit circle.
    """
    W, c, basis = space
    steps, width = basis.shape
    if width == steps:
        return space
    fitted = basis @ (basis.T @ signals)
    spectra = np.fft.rfft(fitted, 2 * steps, axis=0)[..., None] * np.fft.rfft(basis, 2 * steps, axis=0)[:, None]
    slopes = np.zeros((steps, signals.shape[1] * width))
    slopes[1:] = np.fft.irfft(spectra, axis=0)[: steps - 1].reshape(steps - 1, -1)
    jacobian = (slopes - basis @ (basis.T @ slopes)).reshape(-1, width)
    path, distance = RidgePath(jacobian, (signals - fitted).ravel()), _distance(signals, space)
    if not path.values[0] > 1e-100:  # The signals vanish, and squares could underflow.
        return space

    def attempt(damping: float) -> Trial[Space]:
        k = path.solution(damping * path.values[0] ** 2)
        moved = _space(W + np.outer(k, c), c, steps)
        return Trial(moved, distance - _distance(signals, moved)) if moved else Trial()

    return levenberg_marquardt_step(attempt, UNDAMPED, DAMPING)[0] or space


def _distance(signals: Array, space: Space) -> float:
    return float(np.linalg.norm(signals - space.basis @ (space.basis.T @ signals)))


def _starts(signals: Array, size: int, random: int) -> list[Space | None]:
    """A shift register, slow cosines, the signals' realisations, unpadded and padded, a cycle, and random rotations."""
    steps, rng = len(signals), np.random.default_rng(0)
    shift = shift_register(steps, size)
    if size >= steps:
        return [shift] * (5 + random)
    rotations = [np.roll(np.eye(size), 1, axis=1), *(orthogonal(size, rng) for _ in range(random))]
    slow = _realised(np.cos(np.pi * np.outer(np.arange(steps) + 0.5, np.arange(size)) / steps), steps)
    rows = max(size + 1, min(HANKEL_ROWS, steps * signals.shape[1] // (signals.shape[1] + 1)))
    padded = np.pad(signals, ((0, rows - 1), (0, 0)))
    realised = [_realised(_leading(each, rows, size), steps) for each in (signals, padded)]
    return [shift, slow, *realised, *(_space(W, shift.c, steps) for W in rotations)]


def _leading(signals: Array, rows: int, count: int) -> Array:
    """The leading left singular vectors of the signals' Hankel matrices, side by side."""
    windows = np.lib.stride_tricks.sliding_window_view(signals, rows, axis=0).reshape(-1, rows)
    return np.linalg.svd(np.linalg.qr(windows, mode="r")).Vh[:count].T


def _realised(vectors: Array, steps: int) -> Space | None:
    """The recurrence that the columns of `vectors` follow most nearly."""
    return _space(np.linalg.lstsq(vectors[:-1], vectors[1:])[0], vectors[0], steps)


def _space(W: Array, c: Array, steps: int) -> Space | None:
    """The space of (W, c) in coordinates where its basis is orthonormal; None if float64 cannot hold it."""
    with np.errstate(all="ignore"):
        basis, triangle = np.linalg.qr(_rows(W, c, steps))
        if not (np.isfinite(triangle).all() and np.diagonal(triangle).all()):
            return None
        W = np.linalg.solve(triangle.T, (triangle @ W).T).T
        return Space(W, basis[0], basis) if np.abs(_rows(W, basis[0], steps) - basis).max() < DRIFT else None


def _rows(W: Array, c: Array, steps: int) -> Array:
    return impulse_response(W, np.eye(len(W)), c[None], steps)[:, 0]
