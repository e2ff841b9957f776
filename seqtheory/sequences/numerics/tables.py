"""What a table loses at rank m, and the filters along its steps that make that the most.

A table is (pasts, futures, steps); several outputs count as futures. A bank is (filters, steps): each of its rows
combines the steps into one column. Its power at the frequency w is the sum over its rows of |sum_i row[i] exp(iwi)|^2.
"""

import math
import sys
from collections.abc import Sequence

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array

SEARCHED_FREQUENCIES = 8  # for each step: the power between two of them is at most 8% higher, and mostly far less
PROVEN_FREQUENCIES = 256  # the same for the proof, which loses less than 1e-4
SHARPNESS = (8, 64)  # The peak power is smoothed to these norms in turn: the first moves fast, the last is near.


def tails(matrix: Array) -> Array:
    """For m = 0, 1, ..., the sum of all but the m largest squared singular values, rounded down. The last is 0."""
    gram = matrix @ matrix.T if len(matrix) <= matrix.shape[1] else matrix.T @ matrix
    # Products and eigenvalues each move such a sum by less than a rounding of the trace for each row and column.
    rounding = 4 * sum(matrix.shape) * sys.float_info.epsilon * np.trace(gram)
    sums = np.append(np.cumsum(np.linalg.eigvalsh(gram))[::-1], 0.0)
    return np.maximum(sums - rounding, 0.0)


def beyond(sums: Array, rank: int) -> Array:
    """The entry of `tails` for this rank, which may be past their end. Several may be stacked."""
    return sums[..., min(rank, sums.shape[-1] - 1)]


def filtered_tail(table: Array, bank: Array, rank: int) -> float:
    """The tail of the table as the bank sees it. A table that is shorter than the filters goes on with zeros."""
    return float(beyond(tails(_filtered(table, bank[:, : table.shape[2]])), rank))


def peak_power(bank: Array) -> float:
    """An overestimate of the bank's largest power.

    The power is a trigonometric polynomial of a degree d below the steps. Within pi / N of its peak it keeps at least
    cos(pi d / N) of it (M. Riesz), and one of N equally spaced frequencies lies there.
    """
    power = (np.abs(np.fft.rfft(bank, PROVEN_FREQUENCIES * bank.shape[1])) ** 2).sum(axis=0)
    return float(power.max()) / math.cos(math.pi / PROVEN_FREQUENCIES)


def best_bank(tables: Sequence[Array], rank: int, evaluations: int) -> Array:
    """A bank under which the tables' tails are large against its peak power, in float32, so as to be stored.

    The tail is concave in bank' bank and the peak is convex in it, so a square bank has no false maximum.
    """
    steps = tables[0].shape[2]
    frequencies = SEARCHED_FREQUENCIES * steps
    best = np.diag(1 / np.sqrt(1 + np.arange(steps)))  # The first steps remember most.
    best, most = best / np.linalg.norm(best), 0.0

    def loss(entries: Array, sharpness: int) -> tuple[float, Array]:
        """log(peak / tail), with its gradient."""
        nonlocal best, most
        bank = entries.reshape(steps, steps)
        pull = bank @ sum(_missed(table, bank, rank) for table in tables)
        tail = float(np.sum(pull * bank))
        if not tail > 0:
            return 0.0, np.zeros_like(entries)
        spectra = np.fft.rfft(bank, frequencies)
        power = (np.abs(spectra) ** 2).sum(axis=0)
        peak = power.max()
        if tail / peak > most:
            best, most = bank.copy(), tail / peak
        relative = power / peak
        total = np.sum(relative**sharpness)
        shares = relative ** (sharpness - 1) / (total * peak)
        shares[1:-1] /= 2  # The inverse transform counts these twice.
        push = frequencies * np.fft.irfft(spectra * shares, frequencies)[:, :steps]
        return math.log(peak / tail) + math.log(total) / sharpness, 2 * (push - pull / tail).ravel()

    entries, options = best.ravel(), {"maxfun": evaluations // len(SHARPNESS)}
    for sharpness in SHARPNESS:
        entries = scipy.optimize.minimize(loss, entries, (sharpness,), "L-BFGS-B", jac=True, options=options).x
    return best.astype(np.float32)


def _filtered(table: Array, bank: Array) -> Array:
    return (table.reshape(-1, table.shape[2]) @ bank.T).reshape(len(table), -1)


def _missed(table: Array, bank: Array, rank: int) -> Array:
    """R'R along the steps, where R is what the filtered table's leading left singular vectors miss of the table."""
    missed = table.reshape(len(table), -1)
    if rank:
        matrix = _filtered(table, bank)
        leading = len(table) - min(rank, len(table)), len(table) - 1
        _, states = scipy.linalg.eigh(matrix @ matrix.T, subset_by_index=leading)
        missed = missed - states @ (states.T @ missed)
    missed = missed.reshape(-1, table.shape[2])
    return missed.T @ missed
