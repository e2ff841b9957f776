"""Spectral learning: read a state off the table of a filter's outputs, and regress the next state on it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.families.reservoirs.numerics.bilinear import LARGEST_RADIUS, System
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.realisation import Subspace, factorise, stabilised
from seqtheory.numerics.tall import thin_qr

SKETCH = 40  # The widest system's states, and the spare vectors of a randomised SVD.
PASSES = 3  # of subspace iteration: the states only start a fit
FAINTEST = 1e-7  # of the whole table; a state this faint is rounding, and stays unused
COLLINEAR = 1e-12  # of a Gram matrix: a smaller eigenvalue is rounding


class States(NamedTuple):
    """The states along one run (time, states), each of variance 1 or else 0, and the state at rest."""

    run: Array
    rest: Array


def leading_states(table: Array, from_rest: Array) -> States:
    """The leading left singular vectors of the centred table (time, columns), and the coordinates of one more row."""
    mean = table.mean(axis=0)
    centred = table - mean
    right = np.random.default_rng(0).standard_normal((table.shape[1], min(SKETCH, *table.shape)))
    for _ in range(PASSES):
        right = thin_qr(centred.T @ thin_qr(centred @ right)[0])[0]
    _, values, rotation = np.linalg.svd(centred @ right, full_matrices=False)
    is_used = values > FAINTEST * np.linalg.norm(table)
    projection = right @ rotation.T * (len(table) ** 0.5 / np.where(is_used, values, np.inf))
    projection = np.pad(projection, ((0, 0), (0, SKETCH - len(values))))
    return States(centred @ projection, (from_rest - mean) @ projection)


def regressed(states: States, width: int, terms: Array, y: Array) -> System:
    """The system of the first `width` states, or of as many as there are.

    `terms` and `y` are the basis and the outputs along the same run.
    """
    width = min(width, max(1, int(states.run.any(axis=0).sum())))
    h = np.column_stack([states.run[:, :width], np.ones(len(y))])
    products = (terms[1:, :, None] * h[:-1, None, :]).reshape(len(y) - 1, -1)
    gram = products.T @ products  # It is well conditioned, since the terms and the states are each orthonormal.
    coefficients = scipy.linalg.lstsq(gram, products.T @ h[1:, :width], COLLINEAR, lapack_driver="gelsy")[0]
    transitions = np.ascontiguousarray(coefficients.reshape(-1, width + 1, width).mT)
    readout = np.ascontiguousarray(np.linalg.lstsq(h, y)[0].T)
    return System(transitions, states.rest[:width].copy(), readout).stabilised()


def realised(taps: Array, width: int, inputs: Array, offset: Array) -> Iterator[System]:
    """The same for a linear target, whose table is a Hankel matrix: Kung's method, and balanced truncation.

    `inputs` (terms, inputs) writes the input in the basis, and `offset` is added to the outputs. The systems may have
    fewer states than `width`, but have at least one.
    """
    half = (len(taps) + 1) // 2
    for side, realise in ((half, Subspace.kung), (len(taps), Subspace.balanced)):
        values, subspaces = factorise(taps, side, side, width)
        states = max(1, int(np.sum(values > FAINTEST * values[0])))
        for subspace in subspaces:
            W, U, C = stabilised(realise(subspace, states), LARGEST_RADIUS)
            transitions = np.zeros((len(inputs), states, states + 1))
            transitions[0, :, :-1] = W
            transitions[..., -1] = inputs @ U.T
            yield System(transitions, np.zeros(states), np.column_stack([C, offset]))
