"""The compiled run of a state-affine system, and its adjoint.

The system is h(t) = matrices(t) @ [h(t-1); 1], from h = rest. `matrices` is (time, states, states + 1, runs). The runs
come last, so that the processor takes several at once.
"""

import numpy as np

from seqtheory.numerics.activations import compiled
from seqtheory.numerics.arrays import Array


@compiled
def states(matrices: Array, rest: Array) -> Array:
    """[h(t); 1] for t = -1, 0, 1, ...: (time + 1, states + 1, runs)."""
    time, size, _, runs = matrices.shape
    h, total = np.ones((time + 1, size + 1, runs)), np.empty(runs)
    for i in range(size):
        h[0, i] = rest[i]
    for t in range(time):
        for i in range(size):
            for run in range(runs):
                total[run] = matrices[t, i, size, run]
            for j in range(size):
                for run in range(runs):
                    total[run] += matrices[t, i, j, run] * h[t, j, run]
            for run in range(runs):
                h[t + 1, i, run] = total[run]
    return h


@compiled
def pull_back(matrices: Array, h: Array, pulls: Array) -> Array:
    """Overwrite `matrices` with the gradient in them of the sum of pulls . h, and return the gradient in rest.

    `h` is what `states` gave, and `pulls` is (last steps, states, runs).
    """
    time, size, _, runs = matrices.shape
    start = time - len(pulls)
    adjoint, earlier = np.zeros((size + 1, runs)), np.zeros((size + 1, runs))
    for t in range(time - 1, -1, -1):
        for i in range(size):
            for run in range(runs):
                adjoint[i, run] = earlier[i, run] + (pulls[t - start, i, run] if t >= start else 0.0)
        earlier[:] = 0.0
        for i in range(size):
            for j in range(size + 1):
                for run in range(runs):
                    earlier[j, run] += matrices[t, i, j, run] * adjoint[i, run]
                    matrices[t, i, j, run] = adjoint[i, run] * h[t, j, run]
    return earlier[:size].sum(axis=1)
