"""The recurrence of n states whose matrix is near A in the Frobenius norm: one greedy pass, then sweeps.

The state is P' x, for n orthonormal combinations P of the past. Each step adds its input as one more, rotates the
n + 1, and drops the last. The best readout is then C[t] = A[t, :t] P, and the squared error is the sum of what the
dropped combinations would have given to the later outputs. So only the rotations are searched.
"""

import bisect
from typing import NamedTuple

import numpy as np

from seqtheory.families.mixers.numerics.overlap import best_levels, passed_on
from seqtheory.families.mixers.numerics.recurrence import Recurrence
from seqtheory.numerics.arrays import Array

GUIDING_ROUNDS = 2  # On attention heads, more no longer lower the error that the sweeps end at.
TIE_BREAK = 1e-4  # The weight of all later outputs, which decide where the bound finds nothing worth keeping.


class Pass(NamedTuple):
    """A pass over a stack of matrices. Each array begins with the axes (heads, steps)."""

    rotations: Array
    """Orthogonal, n + 1 by n + 1: they act on the state and, last, the step's input."""
    readouts: Array
    """A[t, :t] P."""
    dropped: Array
    """Row t is what the combination dropped at step t gives to each later output."""


def fit(A: Array, states: int, sweeps: int, levels: Array | None = None) -> Recurrence:
    """A greedy pass, and so many sweeps back and forth. A is (heads, steps, steps)."""
    return recurrence(A, swept(A, greedy(A, states, levels), sweeps))


def swept(A: Array, rotations: Array, sweeps: int) -> Pass:
    """The pass that so many sweeps back and forth make of the rotations. No sweep raises the error."""
    found = followed(A, rotations)
    for _ in range(sweeps):
        found = improved(A, improved(mirrored(A), found))
    return found


def recurrence(A: Array, found: Pass) -> Recurrence:
    """The weights of a pass over A."""
    kept = found.rotations[..., :-1].mT
    return Recurrence(kept[..., :-1], kept[..., -1], found.readouts, np.diagonal(A, axis1=1, axis2=2))


def mirrored(A: Array) -> Array:
    """The transpose in reversed time: lower triangular again, and served by the same number of states."""
    return A[:, ::-1, ::-1].mT


def greedy(A: Array, states: int, levels: Array | None = None) -> Array:
    """Rotations that drop, at each step, the combination that matters least to the later outputs.

    Much of what those need could not be kept until then anyway. The lower bound of the mirrored matrix says what
    could, and so stands for the rows beyond its next cut. Its `levels` are searched unless they are given.
    """
    heads, steps, _ = A.shape
    if levels is None:
        levels = best_levels(mirrored(A), states, GUIDING_ROUNDS)
    worth = {steps - t: left[:, ::-1].mT for t, left in passed_on(mirrored(A), states, levels).items()}
    worth[steps] = A[:, :0]
    cuts = sorted(worth)
    rotations = np.zeros((heads, steps, states + 1, states + 1))
    past = np.zeros((heads, steps, states + 1))  # P, and a spare column
    future = np.zeros((heads, steps, states + 1))  # A[t:, :t] P, likewise
    for t in range(steps):
        future = future[:, 1:]
        future[..., states] = A[:, t + 1 :, t]
        past[..., states] = np.arange(steps) == t
        cut = cuts[bisect.bisect_right(cuts, t)]
        near, far = future[:, : cut - t - 1], worth[cut][..., : t + 1] @ past[:, : t + 1]
        gram = near.mT @ near + far.mT @ far + TIE_BREAK * future.mT @ future
        rotations[:, t] = np.linalg.eigh(gram).eigenvectors[..., ::-1]
        future = future @ rotations[:, t]
        past[:, : t + 1] = past[:, : t + 1] @ rotations[:, t]
    return rotations


def followed(A: Array, rotations: Array) -> Pass:
    """The pass over A with the given rotations."""
    heads, steps, _ = A.shape
    states = rotations.shape[2] - 1
    found = _blank(heads, steps, states)._replace(rotations=rotations)
    future = np.zeros((heads, steps, states + 1))
    for t in range(steps):
        found.readouts[:, t] = future[:, 0, :states]
        future = future[:, 1:]
        future[..., states] = A[:, t + 1 :, t]
        future = future @ rotations[:, t]
        found.dropped[:, t, t + 1 :] = future[..., states]
    return found


def improved(A: Array, opposite: Pass) -> Pass:
    """A pass of alternating least squares, given a pass over the mirrored matrix.

    That pass holds, for each step, n orthonormal combinations Q of the later outputs. With Q fixed, it is best to
    drop the combination of the past that Q does not see. Q itself is never formed: Q' A P loses a row and gains a
    column at each step, and the opposite rotation gives the new one from the old one and from what it dropped.
    """
    heads, steps, states = opposite.readouts.shape
    found = _blank(heads, steps, states)
    rotations, columns = opposite.rotations[:, ::-1], opposite.readouts[:, ::-1]
    unseen = opposite.dropped[:, ::-1, ::-1]
    future = np.zeros((heads, 2 * steps, states + 1))  # The rows of A P and of unseen P, in turn, and a spare column
    seen = np.zeros((heads, states + 1, states + 1))  # Q' A P, and a spare row and column
    for t in range(steps):
        found.readouts[:, t] = future[:, 0, :states]
        seen[:, states] = future[:, 1]
        later = rotations[:, t, :states] @ seen
        later[..., states] = columns[:, t]
        found.rotations[:, t], triangle = np.linalg.qr(later.mT, mode="complete")
        seen[:, :states] = triangle.mT

        future = future[:, 2:]
        future[:, 0::2, states] = A[:, t + 1 :, t]
        future[:, 1::2, states] = unseen[:, t + 1 :, t]
        future = future @ found.rotations[:, t]
        found.dropped[:, t, t + 1 :] = future[:, 0::2, states]
    return found


def _blank(heads: int, steps: int, states: int) -> Pass:
    shapes = (states + 1, states + 1), (states,), (steps,)
    return Pass(*(np.zeros((heads, steps, *shape)) for shape in shapes))
