"""Compiled runs of a state-space network, with the derivatives of its outputs by its weights.

With v = [h(t-1); x(t)], one step is [h(t); y(t)] = linear v + correction tanh(hidden v). The caller appends a constant
channel to x for the biases. The state is updated in place, so that a run may continue an earlier one.
"""

import math

import numba
import numpy as np

from seqtheory.numerics.arrays import Array

FAST = {"reassoc", "contract"}  # Sums may be vectorised, while overflow still gives infinity or NaN.


@numba.njit(cache=True, fastmath=FAST, inline="always")
def _step(linear: Array, hidden: Array, correction: Array, v: Array, z: Array, out: Array) -> None:
    for k in range(len(z)):
        total = 0.0
        for j in range(len(v)):
            total += hidden[k, j] * v[j]
        z[k] = 1 - 2 / (1 + math.exp(2 * total))  # tanh
    for i in range(len(out)):
        total = 0.0
        for j in range(len(v)):
            total += linear[i, j] * v[j]
        for k in range(len(z)):
            total += correction[i, k] * z[k]
        out[i] = total


@numba.njit(cache=True, fastmath=FAST, nogil=True)
def run(linear: Array, hidden: Array, correction: Array, x: Array, state: Array) -> Array:
    """[h(t); y(t)] for every row of x (time, channels)."""
    n, channels = len(state), x.shape[1]
    path, v, z = np.empty((len(x), len(linear))), np.empty(n + channels), np.empty(len(hidden))
    for t in range(len(x)):
        for j in range(n + channels):
            v[j] = state[j] if j < n else x[t, j - n]
        _step(linear, hidden, correction, v, z, path[t])
        for j in range(n):
            state[j] = path[t, j]
    return path


@numba.njit(cache=True, fastmath=FAST, nogil=True)
def differentiate(
    linear: Array, hidden: Array, correction: Array, x: Array, state: Array, sensitivity: Array
) -> tuple[Array, Array]:
    """y (time, outputs) and its Jacobian (time, outputs, weights), by the three matrices flattened in their order.

    `sensitivity` (states, weights) is the state's derivative, and is updated with it.
    """
    n, size = sensitivity.shape
    rows, width = linear.shape
    neurons = len(hidden)
    y, jacobian = np.empty((len(x), rows - n)), np.empty((len(x), rows - n, size))
    v, z, out, moved = np.empty(width), np.empty(neurons), np.empty(rows), np.empty((rows, size))
    slope = np.empty(n)
    for t in range(len(x)):
        for j in range(width):
            v[j] = state[j] if j < n else x[t, j - n]
        _step(linear, hidden, correction, v, z, out)
        for i in range(rows):
            row = moved[i] if i < n else jacobian[t, i - n]
            for p in range(size):
                row[p] = 0.0
            for j in range(width):
                row[i * width + j] = v[j]
            for j in range(n):
                slope[j] = linear[i, j]
            for k in range(neurons):
                gain = correction[i, k] * (1 - z[k] * z[k])
                row[(rows + neurons) * width + i * neurons + k] = z[k]
                for j in range(width):
                    row[(rows + k) * width + j] = gain * v[j]
                for j in range(n):
                    slope[j] += gain * hidden[k, j]
            for j in range(n):
                factor, earlier = slope[j], sensitivity[j]
                for p in range(size):
                    row[p] += factor * earlier[p]
        for i in range(n):
            state[i] = out[i]
            for p in range(size):
                sensitivity[i, p] = moved[i, p]
        for i in range(rows - n):
            y[t, i] = out[n + i]
    return y, jacobian
