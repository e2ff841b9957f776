"""Rows of a matrix with a small right inverse: a subspace on which its gain in the maximum norm is large.

The columns come in steps of `channels`, and the size of a vector x is its largest Euclidean norm over a step. If
A Z = I for some rows A, then x = Z a has A x = a, and a size of at most max |a| times max_j sum_k |Z[j, k]|.
"""

from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import EPSILON

# Any rows and any Z prove a bound, so these constants only trade its tightness against time.
REWEIGHTINGS = 12  # between two exchanges of rows; the weights have then settled to a few per cent
EXCHANGES = 4  # passes over all rows; later ones seldom move any
WORK = 3e8  # multiplications for one pass, or for one series of reweightings: about a tenth of a second
LARGEST_PROGRAMME = 2400  # entries of Z, which HiGHS solves for in a fraction of a second
WIDEST_SCALES = 1e8  # columns that are scaled further apart cost the QR factorisation half its digits


class RightInverse(NamedTuple):
    """max |matrix[rows] x| >= gain size(x) for every x in the range of Z. `scales` are the columns' weights."""

    rows: Array
    Z: Array
    gain: float
    scales: Array


def proven_gain(A: Array, Z: Array, channels: int = 1) -> float:
    """One over the largest size of a step, less the share by which A Z, with its rounding, misses the identity."""
    residual = np.abs(A @ Z - np.eye(len(A))) + len(Z) * EPSILON * np.abs(A) @ np.abs(Z)
    missed = residual.sum(axis=1).max()
    return float((1 - missed) / _step_sizes(Z, channels).max()) if missed < 1 else 0.0


def pivoted(matrix: Array, left: Array, channels: int = 1) -> RightInverse:
    """A first choice of as many rows as `left` has leading left singular vectors, by a pivoted QR of those."""
    _, pivots = scipy.linalg.qr(left.T, mode="r", pivoting=True)
    return _reweighted(matrix, pivots[: left.shape[1]], np.ones(matrix.shape[1]), channels)


def improved(matrix: Array, start: RightInverse, channels: int = 1) -> RightInverse:
    """Rows and weights are improved in turn. Then, with one channel, a linear programme gives the best Z."""
    best = latest = start
    can_exchange = matrix.size * len(start.rows) ** 2 <= WORK
    for _ in range(EXCHANGES if can_exchange and start.gain else 0):
        rows = _exchanged(matrix * latest.scales, latest.rows)
        is_settled = np.array_equal(rows, latest.rows)
        latest = _reweighted(matrix, rows, latest.scales, channels)
        best = max(best, latest, key=lambda inverse: inverse.gain)
        if is_settled or not latest.gain:
            break
    if channels > 1 or best.Z.size > LARGEST_PROGRAMME or not best.gain:
        return best
    A = matrix[best.rows]
    Z = _programmed(A, best.Z)
    return max(best, best._replace(Z=Z, gain=proven_gain(A, Z)), key=lambda inverse: inverse.gain)


def _step_sizes(Z: Array, channels: int) -> Array:
    """For each step, a bound on its norm in Z a for max |a| <= 1. With one channel, it is attained."""
    if channels == 1:
        return np.abs(Z).sum(axis=1)
    return np.sqrt([np.abs(step.T @ step).sum() for step in Z.reshape(-1, channels, Z.shape[1])])


def _reweighted(matrix: Array, rows: Array, scales: Array, channels: int) -> RightInverse:
    """Lawson's iteration: weighted least-norm inverses, which give more room to the steps where Z is still small."""
    A = matrix[rows]
    best = RightInverse(rows, A.T, 0.0, scales)
    for _ in range(int(np.clip(WORK / (A.size * len(A)), 1, REWEIGHTINGS))):
        Q, R = np.linalg.qr((A * scales).T)
        if np.abs(R.diagonal()).min() <= EPSILON * np.abs(R).max():
            break
        Z = scales[:, None] * scipy.linalg.solve_triangular(R, Q.T).T
        if (gain := proven_gain(A, Z, channels)) > best.gain:
            best = RightInverse(rows, Z, gain, scales)
        sizes = _step_sizes(Z, channels)
        scales = scales / np.sqrt(np.maximum(sizes / sizes.max(), EPSILON)).repeat(channels)
        scales = np.minimum(scales / scales.min(), WIDEST_SCALES)
    return best


def _exchanged(matrix: Array, rows: Array) -> Array:
    """Each row in turn gives way to the one that makes the pseudo-inverse least in the Frobenius norm.

    A row that is the combination w of the others plus a part of length d adds (1 + |w|^2) / d^2 to its square.
    """
    rows = rows.copy()
    for place in range(len(rows)):
        others = np.delete(rows, place)
        Q, R = np.linalg.qr(matrix[others].T)
        within = matrix @ Q
        outside = np.sum((matrix - within @ Q.T) ** 2, axis=1)
        outside[others] = 0.0
        combinations = scipy.linalg.solve_triangular(R, within.T)
        rows[place] = np.argmax(outside / (1 + np.sum(combinations**2, axis=0)))
    return rows


def _programmed(A: Array, Z: Array) -> Array:
    """The right inverse of A with the least max_j sum_k |Z[j, k]|; the given one if the solver fails.

    The unknowns are the positive and negative parts of its entries, and that maximum. They must agree with Z on an
    orthonormal basis of the rows, which is well conditioned where A is not.
    """
    (steps, count), size = Z.shape, np.abs(Z).max()
    basis = np.linalg.qr(A.T)[0].T
    products = scipy.sparse.kron(basis, scipy.sparse.eye_array(count))
    sums = scipy.sparse.kron(scipy.sparse.eye_array(steps), np.ones((1, count)))
    result = scipy.optimize.linprog(
        np.append(np.zeros(2 * Z.size), 1.0),
        A_ub=scipy.sparse.hstack([sums, sums, -np.ones((steps, 1))]),
        b_ub=np.zeros(steps),
        A_eq=scipy.sparse.hstack([products, -products, np.zeros((count**2, 1))]),
        b_eq=(basis @ Z).ravel() / size,
        method="highs-ipm",
    )
    if not result.success:
        return Z
    positive, negative = result.x[:-1].reshape(2, steps, count)
    found = size * (positive - negative)
    return found + basis.T @ (basis @ (Z - found))  # Removes what the solver's tolerance left.
