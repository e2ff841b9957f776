"""A recurrence near A in the spectral norm, by projected gradient descent from the Frobenius fit."""

import numpy as np

from seqtheory.families.mixers.numerics.fit import greedy, recurrence, swept
from seqtheory.families.mixers.numerics.recurrence import Recurrence
from seqtheory.numerics.arrays import Array

FIRST_SHARE, LAST_SHARE = 0.7, 0.95  # Of the largest singular value; the descent pushes on those above it.
MOMENTUM = 0.8  # The projection undoes most of each step, so steps must add up.


def spectral_fit(A: Array, states: int, sweeps: int, rounds: int) -> Recurrence:
    """Never worse than `fit`. A is one matrix, as a stack of one.

    A round moves the model's matrix by the part of the error's singular values above a threshold, and one sweep
    brings it back to n states.
    """
    found = swept(A, greedy(A, states), sweeps)
    best = model = recurrence(A, found)
    least, previous = np.inf, model.matrix()
    for share in np.linspace(FIRST_SHARE, LAST_SHARE, rounds):
        M = model.matrix()
        U, values, Vt = np.linalg.svd(A - M)
        if values.max() < least:
            best, least = model, values.max()
        excess = np.maximum(values - share * values.max(), 0)
        goal = np.tril(M + U * excess[:, None] @ Vt + MOMENTUM * (M - previous))
        found = swept(goal, found.rotations, 1)
        model, previous = recurrence(goal, found), M
    return best
