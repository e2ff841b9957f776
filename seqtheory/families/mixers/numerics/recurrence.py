"""Time-varying recurrences: y(t) = C[t] h + D[t] x(t), and then h <- W[t] h + U[t] x(t), from h = 0."""

from typing import NamedTuple

import numpy as np

from seqtheory.numerics.arrays import Array


class Recurrence(NamedTuple):
    """W is (..., steps, n, n), U and C are (..., steps, n), and D is (..., steps)."""

    W: Array
    U: Array
    C: Array
    D: Array

    def matrix(self) -> Array:
        """M[t, s] = C[t] W[t-1] ... W[s+1] U[s] below the diagonal, and D on it."""
        *heads, steps, states = self.U.shape
        M = np.zeros((*heads, steps, steps))
        pulses = np.zeros((*heads, steps, states))  # Row s is the state that a unit input at step s has left.
        for t in range(steps):
            M[..., t, :t] = np.matvec(pulses[..., :t, :], self.C[..., t, :])
            M[..., t, t] = self.D[..., t]
            pulses[..., :t, :] = pulses[..., :t, :] @ self.W[..., t, :, :].mT
            pulses[..., t, :] = self.U[..., t, :]
        return M
