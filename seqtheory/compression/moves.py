"""Moves between sizes: add the mode that the residual calls for most, or drop the one that is missed least."""

import numpy as np

from seqtheory.compression.lattice import Lattice, angles_of
from seqtheory.compression.objectives import Fits, Objective, in_parts
from seqtheory.compression.refinement import with_poles
from seqtheory.numerics.arrays import Array


@in_parts
def grown(objective: Objective, fits: Fits, states: int) -> Fits:
    """The models with one more real pole, or for two `states` one more conjugate pair."""
    candidates, gains = objective.gains(fits)
    angles = np.s_[:: gains.shape[2] - 1] if states == 1 else np.s_[1:-1]
    best = gains[..., angles].reshape(len(gains), -1).argmax(axis=1)
    rate, angle = np.unravel_index(best, gains[..., angles].shape[1:])
    pole = candidates[..., angles][np.arange(len(best)), rate, angle]
    return with_poles(objective, fits, np.column_stack([fits.poles, pole, pole.conj()][: states + 1]))


@in_parts
def pruned(objective: Objective, fits: Fits, states: int, place: int = 0) -> Fits:
    """The models without one or two `states`: those that are missed least, or at a later `place` in that order."""
    poles, losses = _losses(objective, fits)
    rows, is_real = np.arange(len(poles)), poles.imag == 0
    reals = np.where(is_real, losses, np.inf)
    weakest = np.argsort(reals, axis=1)[:, :states]
    options = np.column_stack([np.where(poles.imag > 0, losses, np.inf), reals[rows[:, None], weakest].sum(axis=1)])
    order = np.argsort(options, axis=1)
    chosen = order[rows, np.minimum(place, np.isfinite(options).sum(axis=1) - 1)]
    is_pair = chosen < poles.shape[1]
    first = chosen[is_pair]
    if states == 1:  # A pair gives way to the nearest real pole.
        poles[is_pair, first + 1] = np.copysign(abs(poles[is_pair, first]), poles[is_pair, first].real)
    weakest[is_pair] = first[:, None] + np.arange(states)  # LAPACK puts a pole's conjugate right after it.
    kept = np.ones(poles.shape, bool)
    kept[rows[:, None], weakest] = False
    return with_poles(objective, fits, poles[kept].reshape(len(poles), -1))


def _losses(objective: Objective, fits: Fits) -> tuple[Array, Array]:
    """The poles, and what dropping each with its conjugate adds to the squared cost if only the readout adapts.

    A kernel lacks a pole if its readout is orthogonal to that left eigenvector; the loss is the distance to those.
    """
    lattice = Lattice.of(angles_of(fits.poles))
    poles, vectors = np.linalg.eig(lattice.A.mT)
    normals = np.linalg.solve(objective.factor(fits, lattice).mT, vectors)
    residues = np.matvec(vectors.mT, fits.readout)
    length, square = (abs(normals) ** 2).sum(axis=1), (normals**2).sum(axis=1)
    paired = 2 * (length * abs(residues) ** 2 - (square.conj() * residues**2).real)
    paired /= np.maximum(length**2 - abs(square) ** 2, 1e-15 * length**2)
    return poles.astype(complex), np.where(poles.imag == 0, abs(residues) ** 2 / length, paired)
