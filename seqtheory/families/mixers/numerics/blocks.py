"""Lower bounds from whole blocks below the diagonal, where every recurrence of n states has rank at most n.

Each function takes a stack (heads, steps, steps) and gives a bound for every n < steps: (heads, steps).
"""

import numpy as np

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import EPSILON

STAIRS = 12  # Corners lie on a grid of so many parts; the SVDs grow with its square. It never bears on validity.
MAX_CUTS = 256  # The same for the spectral bound, which takes one SVD a cut.
CUT_WORK = 2**36  # Cuts times steps^3: a few seconds.


def staircase(A: Array) -> Array:
    """In the Frobenius norm: the best sum of tails over disjoint blocks A[t_k : t_{k+1}, : t_k]."""
    steps = A.shape[1]
    corners = np.unique(np.linspace(0, steps, STAIRS + 1).round().astype(int))[1:]
    best = {corners[0]: np.zeros(A.shape[:2])}  # By the row at which the staircase ends.
    for stop in corners[1:]:
        extended = [above + tails(_safe_values(A[:, cut:stop, :cut]) ** 2, steps) for cut, above in best.items()]
        best[stop] = np.max(extended, axis=0)
    return np.sqrt(best[steps])


def largest_block(A: Array) -> Array:
    """In the spectral norm: the largest sigma_{n+1}(A[t:, :t]) over the cuts t."""
    steps = A.shape[1]
    count = min(MAX_CUTS, max(STAIRS, CUT_WORK // steps**3))
    bound = np.zeros(A.shape[:2])
    for cut in range(1, steps, -(-steps // count)):
        values = _safe_values(A[:, cut:, :cut])
        known = bound[:, : values.shape[1]]
        np.maximum(known, values, out=known)
    return bound


def tails(energies: Array, count: int) -> Array:
    """The sums of all but the first n of each row, for n < count. No row is longer than `count`."""
    sums = np.cumsum(energies[:, ::-1], axis=1)[:, ::-1]
    return np.pad(sums, ((0, 0), (0, count - sums.shape[1])))


def svd_rounding(block: Array) -> Array:
    """For each matrix, more than the Frobenius norm of the change in it that a computed SVD is exact for."""
    return 4 * sum(block.shape[1:]) * EPSILON * np.linalg.norm(block, axis=(1, 2))


def _safe_values(block: Array) -> Array:
    """Singular values that are not above the true ones."""
    return np.maximum(np.linalg.svdvals(block) - svd_rounding(block)[:, None], 0)
