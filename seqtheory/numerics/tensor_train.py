"""Tensor trains over the binary digits of the lag.

A train is a list of K cores; core k has shape (out, 2, in), and lag s with digits b_k has the tap
core[K-1][:, b_{K-1}] ... core[0][:, b_0]. Taps have shape (lags, outputs, inputs).
"""

import math
from collections.abc import Iterator

import numpy as np

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tall import column_basis, triangular_factor

Train = list[Array]


def depth_for(lags: int) -> int:
    """The least K >= 1 with 2^K >= lags."""
    return max(1, (lags - 1).bit_length())


def padded(taps: Array, lags: int) -> Array:
    """`taps`, followed by zeros up to `lags`."""
    return np.concatenate([taps, np.zeros((lags - len(taps), *taps.shape[1:]))])


def contract(train: Train, lags: int) -> Array:
    """The train's taps on lags 0..lags-1, zero from 2^K on. The two halves meet last, so memory is that of the taps."""
    outputs, inputs = train[-1].shape[0], train[0].shape[2]
    middle = min(len(train), depth_for(lags)) // 2
    low = np.eye(inputs)
    for core in train[:middle]:
        low = core.reshape(-1, core.shape[2]).dot(low).reshape(len(core), -1)
    high = np.eye(outputs)[:, None]
    for k in reversed(range(middle, len(train))):
        core = train[k]
        high = (high @ core.reshape(len(core), -1)).reshape(outputs, -1, core.shape[2])
        high = high[:, : math.ceil(lags / 2**k)]
    taps = (high @ low).reshape(outputs, -1, inputs).transpose(1, 0, 2)[:lags]
    return taps if len(taps) == lags else padded(taps, lags)


def unfolding(taps: Array, k: int, rows: int, columns: int) -> Array:
    """The leading `rows` x `columns` blocks of B_k, whose block (i, j) is the tap at lag i 2^k + j."""
    is_whole = columns == 1 << k
    places = slice(rows << k) if is_whole else (np.arange(rows)[:, None] << k) + np.arange(columns)
    blocks = taps[places].reshape(rows, columns, *taps.shape[1:])
    return blocks.transpose(0, 2, 1, 3).reshape(rows * taps.shape[1], columns * taps.shape[2])


def known_corners(lags: int, depth: int) -> Iterator[tuple[int, int, int]]:
    """(k, rows, columns) of the largest leading parts of B_1..B_{depth-1} that read only lags below `lags`."""
    for k in range(1, min(depth, depth_for(lags) + 1)):
        rows, rest = divmod(lags, 1 << k)
        if rows:
            yield k, rows, 1 << k
        if rest:
            yield k, rows + 1, rest


def spectra(taps: Array, depth: int) -> list[Array]:
    """The singular values of each known corner. If there are 2^depth taps, these are B_1..B_{depth-1}."""
    return [np.linalg.svdvals(unfolding(taps, *corner)) for corner in known_corners(len(taps), depth)]


def mode_spectrum(taps: Array, depth: int) -> Array:
    """The HOSVD spectrum of at most 2^depth taps, continued by zeros: two singular values a digit, descending."""
    used = depth_for(len(taps))
    whole = padded(taps, 2**used).reshape(2**used, -1)
    modes = (whole.reshape(-1, 2, whole.shape[1] << k).swapaxes(0, 1).reshape(2, -1) for k in range(used))
    values = [np.linalg.svdvals(mode.T) for mode in modes] + [np.full(depth - used, np.linalg.norm(whole))]
    return padded(np.sort(np.concatenate(values))[::-1], 2 * depth)


def tt_svd(taps: Array, width: int) -> Train:
    """Oseledets' TT-SVD of 2^K taps, at bond rank `width`. All cores but the last have orthonormal rows."""
    rest, train = taps.transpose(1, 0, 2), []
    for _ in range(depth_for(len(taps)) - 1):
        rest = rest.reshape(-1, 2 * rest.shape[-1])
        basis = _row_basis(rest, width)
        train.append(basis.reshape(len(basis), 2, -1))
        rest = rest @ basis.T
    return [*train, rest.reshape(taps.shape[1], 2, -1)]


def tt_svd_open(taps: Array, width: int) -> Train:
    """TT-SVD of any number of taps, with later lags left free: padding them with zeros would cost a unit of rank.

    The last, incomplete row of each unfolding is kept as a least-squares condition z @ seen = known on its
    coordinates z. It enters the choice of a core only where that lowers the step's error.
    """
    _, outputs, inputs = taps.shape
    rest, train = taps.transpose(1, 0, 2), []
    seen, known = np.zeros((inputs, 0)), np.zeros((outputs, 0))
    for _ in range(depth_for(len(taps)) - 1):
        rows, seen, known = _pair_rows(rest, seen, known)
        guess = _solve(seen, known)
        # At the small weight, the incomplete row decides only the directions that the others leave open.
        bases = [_row_basis(np.vstack([rows, weight * guess]), width) for weight in (1e-9, 1)]
        basis = min(bases, key=lambda basis: _misfit(basis, rows, seen, known))
        train.append(basis.reshape(len(basis), 2, -1))
        rest, seen = (rows @ basis.T).reshape(outputs, -1, len(basis)), basis @ seen
    rows, seen, known = _pair_rows(rest, seen, known)
    return [*train, (rows if len(rows) else _solve(seen, known)).reshape(outputs, 2, -1)]


def sweep(train: Train, taps: Array) -> Train:
    """One round of alternating least squares against 2^K taps, down and up the train. The l2 error cannot rise.

    All cores but the last must have orthonormal rows, and have them afterwards.
    """
    tensor = taps.transpose(1, 0, 2).reshape(taps.shape[1], *[2] * len(train), taps.shape[2])
    return _half_sweep(_mirrored(_half_sweep(_mirrored(train), tensor.T)), tensor)


def _half_sweep(train: Train, tensor: Array) -> Train:
    """Each core in turn, from the first, becomes the best one given the others."""
    above = [np.eye(len(tensor))]
    for core in train[:0:-1]:
        above.append(above[-1].dot(core.reshape(len(core), -1)).reshape(-1, core.shape[2]))
    rest, cores = tensor, []
    for interface in above[:0:-1]:
        rest = rest.reshape(len(interface), -1)
        basis = column_basis(rest.T.dot(interface))
        cores.append(basis.T.reshape(basis.shape[1], 2, -1))
        rest = rest.dot(basis)
    return [*cores, rest.reshape(len(tensor), 2, -1)]


def _mirrored(train: Train) -> Train:
    return [core.T for core in reversed(train)]


def _row_basis(matrix: Array, rank: int) -> Array:
    if matrix.shape[1] <= min(rank, len(matrix)):
        return np.eye(matrix.shape[1])
    is_tall = len(matrix) > 2 * matrix.shape[1]
    return np.linalg.svd(triangular_factor(matrix) if is_tall else matrix, full_matrices=False).Vh[:rank]


def _pair_rows(rest: Array, seen: Array, known: Array) -> tuple[Array, Array, Array]:
    """Join consecutive rows of (outputs, rows, rank); an odd one out joins the incomplete row."""
    _, count, rank = rest.shape
    rows = rest[:, : count - count % 2].reshape(-1, 2 * rank)
    if count % 2:
        seen = np.block([[np.eye(rank), np.zeros(seen.shape)], [np.zeros((rank, rank)), seen]])
        return rows, seen, np.hstack([rest[:, -1], known])
    return rows, np.vstack([seen, np.zeros(seen.shape)]), known


def _solve(seen: Array, known: Array) -> Array:
    return np.linalg.lstsq(seen.T, known.T, rcond=1e-10)[0].T  # Weaker directions would amplify rounding.


def _misfit(basis: Array, rows: Array, seen: Array, known: Array) -> float:
    complete = rows - rows @ basis.T @ basis
    incomplete = known - _solve(basis @ seen, known) @ basis @ seen
    return float(np.sum(complete**2) + np.sum(incomplete**2))
