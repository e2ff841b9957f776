"""The recurrence of n states whose matrix is near A in the Frobenius norm: one greedy pass, then sweeps.

The state is P' x, for n orthonormal combinations P of the past. Each step adds its input as one more, rotates the
n + 1, and drops the last. The best readout is then C[t] = A[t, :t] P, and the squared error is the sum of what the
dropped combinations would have given to the later outputs. So only the rotations are searched.
"""

from typing import NamedTuple

import numpy as np

from seqtheory.families.mixers.numerics.recurrence import Recurrence
from seqtheory.numerics.arrays import Array


class Pass(NamedTuple):
    """A pass over a stack of matrices. Each array begins with the axes (heads, steps)."""

    rotations: Array
    """Orthogonal, n + 1 by n + 1: they act on the state and, last, the step's input."""
    readouts: Array
    """A[t, :t] P."""
    dropped: Array
    """Row t is what the combination dropped at step t gives to each later output."""


def fit(A: Array, states: int, sweeps: int) -> Recurrence:
    """A greedy pass, and so many sweeps back and forth, none of which raises the error. A is (heads, steps, steps)."""
    return recurrence(A, swept(A, greedy(A, states), sweeps))


def swept(A: Array, found: Pass, sweeps: int) -> Pass:
    """`found`, a pass over A, after so many sweeps back and forth."""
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


def greedy(A: Array, states: int, rotations: Array | None = None) -> Pass:
    """At each step, drop the combination that matters least to all later outputs; or follow the given rotations."""
    heads, steps, _ = A.shape
    found = _blank(heads, steps, states)
    future = np.zeros((heads, steps, states + 1))  # A[t:, :t] P, and a spare column
    for t in range(steps):
        found.readouts[:, t] = future[:, 0, :states]
        future = future[:, 1:]
        future[..., states] = A[:, t + 1 :, t]
        found.rotations[:, t] = _singular_vectors(future) if rotations is None else rotations[:, t]
        future = future @ found.rotations[:, t]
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


def _singular_vectors(block: Array) -> Array:
    """The right ones, the leading first. The sweeps mend what the Gram matrix loses to rounding."""
    return np.linalg.eigh(block.mT @ block).eigenvectors[..., ::-1]


def _blank(heads: int, steps: int, states: int) -> Pass:
    shapes = (states + 1, states + 1), (states,), (steps,)
    return Pass(*(np.zeros((heads, steps, *shape)) for shape in shapes))
