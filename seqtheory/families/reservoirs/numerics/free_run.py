"""The compiled run of a state-affine system, and its derivatives in the system's coefficients.

The system is h(t) = sum_k terms_k(t) transitions[k] @ [h(t-1); 1] and y(t) = readout @ [h(t); 1], from h = rest.
`terms` is (runs, time, terms), `transitions` (terms, states, states + 1) and `readout` (outputs, states + 1).
"""

import numpy as np

from seqtheory.numerics.activations import compiled
from seqtheory.numerics.arrays import Array


@compiled
def _mix(transitions: Array, terms: Array, matrix: Array) -> None:
    """matrix = sum_k terms[k] transitions[k], each flattened."""
    matrix[:] = 0.0
    for k in range(len(terms)):
        term = terms[k]
        for entry in range(len(matrix)):
            matrix[entry] += term * transitions[k, entry]


@compiled
def states(transitions: Array, rest: Array, terms: Array) -> Array:
    """[h(t); 1] for t = -1, 0, 1, ...: (runs, time + 1, states + 1)."""
    count, size, _ = transitions.shape
    flat, matrix = transitions.reshape(count, -1), np.empty(size * (size + 1))
    h = np.ones((terms.shape[0], terms.shape[1] + 1, size + 1))
    for run in range(terms.shape[0]):
        h[run, 0, :size] = rest
        for t in range(terms.shape[1]):
            _mix(flat, terms[run, t], matrix)
            for i in range(size):
                total = 0.0
                for j in range(size + 1):
                    total += matrix[i * (size + 1) + j] * h[run, t, j]
                h[run, t + 1, i] = total
    return h


@compiled
def adjoints(transitions: Array, terms: Array, pulls: Array) -> Array:
    """The gradient in each h(t), t = -1, 0, 1, ..., of the sum of pulls . h over the last steps.

    `pulls` is (runs, last steps, states), and the result (runs, time + 1, states).
    """
    count, size, _ = transitions.shape
    runs, time, _ = terms.shape
    flat, matrix = transitions.reshape(count, -1), np.empty(size * (size + 1))
    out = np.zeros((runs, time + 1, size))
    out[:, time + 1 - pulls.shape[1] :] = pulls
    for run in range(runs):
        for t in range(time - 1, -1, -1):
            _mix(flat, terms[run, t], matrix)
            for j in range(size):
                total = 0.0
                for i in range(size):
                    total += matrix[i * (size + 1) + j] * out[run, t + 1, i]
                out[run, t, j] += total
    return out


@compiled
def jacobian(transitions: Array, readout: Array, terms: Array, h: Array, start: int) -> Array:
    """The derivatives of the outputs from step `start` on: (runs, time - start, outputs, coefficients).

    `h` is what `states` gave. The coefficients are those of the transitions, of rest and of the readout, in that order.
    """
    count, size, _ = transitions.shape
    runs, time, _ = terms.shape
    inner = transitions.size + size
    flat, matrix = transitions.reshape(count, -1), np.empty((size, size + 1))
    out = np.zeros((runs, time - start, len(readout), inner + readout.size))
    slopes, advanced = np.empty((size, inner)), np.empty((size, inner))
    linear, reading = np.empty((size, size)), np.ascontiguousarray(readout[:, :size])
    seen = np.empty((len(readout), inner))
    for run in range(runs):
        slopes[:] = 0.0
        for i in range(size):
            slopes[i, transitions.size + i] = 1.0
        for t in range(time):
            _mix(flat, terms[run, t], matrix.reshape(-1))
            for i in range(size):
                for j in range(size):
                    linear[i, j] = matrix[i, j]
            np.dot(linear, slopes, advanced)
            slopes, advanced = advanced, slopes
            for k in range(count):
                for i in range(size):
                    for j in range(size + 1):
                        slopes[i, (k * size + i) * (size + 1) + j] += terms[run, t, k] * h[run, t, j]
            if t >= start:
                np.dot(reading, slopes, seen)
                for output in range(len(readout)):
                    row = out[run, t - start, output]
                    for entry in range(inner):
                        row[entry] = seen[output, entry]
                    for j in range(size + 1):
                        row[inner + output * (size + 1) + j] = h[run, t + 1, j]
    return out
