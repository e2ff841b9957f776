"""State-affine systems in an orthonormal basis of the input, and their second moments."""

import math
from dataclasses import dataclass

import numpy as np

from seqtheory.numerics.arrays import Array

LARGEST_RADIUS = 1 - 1e-6  # below 1 by more than the rounding of an eigenvalue
SAFE_RADIUS = 0.99  # leaves a fit room to move, and keeps a long memory
DENSE_STATES = 8  # up to here, the second moments' map is small enough to take all its eigenvalues


@dataclass(frozen=True, eq=False)
class System:
    """h(t) = sum_k terms_k(t) transitions[k] @ [h(t-1); 1] and y(t) = readout @ [h(t); 1], from h = rest."""

    transitions: Array
    rest: Array
    readout: Array

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.transitions.size + self.rest.size + self.readout.size

    def moved(self, step: Array) -> "System":
        """With `step` added to the coefficients."""
        transitions, rest, readout = self.parts(step)
        return System(self.transitions + transitions, self.rest + rest, self.readout + readout)

    def parts(self, vector: Array) -> list[Array]:
        """A vector with an entry for each coefficient, in the order and the shapes of the fields."""
        fields = (self.transitions, self.rest, self.readout)
        parts = np.split(vector, np.cumsum([field.size for field in fields[:-1]]))
        return [part.reshape(field.shape) for part, field in zip(parts, fields, strict=True)]

    def with_terms(self, count: int) -> "System":
        """The same map, in a basis that goes on to `count` terms."""
        missing = count - len(self.transitions)
        return System(np.pad(self.transitions, ((0, missing), (0, 0), (0, 0))), self.rest, self.readout)

    def with_states(self, count: int) -> "System":
        """The same map, with further states that stay at 0."""
        states = len(self.rest)
        before_constant = [states] * (count - states)
        transitions = np.pad(np.insert(self.transitions, before_constant, 0, -1), ((0, 0), (0, count - states), (0, 0)))
        return System(
            transitions, np.pad(self.rest, (0, count - states)), np.insert(self.readout, before_constant, 0, -1)
        )

    def radius(self) -> float:
        """The factor by which a step shrinks the mean square distance of two runs, in the long run.

        For independent inputs and orthonormal terms, the distance's second moment moves by S -> sum_k A_k S A_k'.
        """
        A, states = self.transitions[..., :-1], len(self.rest)
        if states <= DENSE_STATES:
            return float(np.abs(np.linalg.eigvals(self._moment_map())).max())
        moment, logarithms = np.eye(states), []
        for _ in range(512):  # The power method. The later half of its steps evens out a rotation.
            moment = (A @ moment @ A.mT).sum(axis=0)
            if not (size := np.trace(moment)):
                return 0.0
            moment /= size
            logarithms.append(math.log(size))
        return math.exp(np.mean(logarithms[256:]))

    def stabilised(self) -> "System":
        """If the system is not stable, with the state's own coefficients scaled down."""
        if (radius := self.radius()) <= LARGEST_RADIUS:
            return self
        transitions = self.transitions.copy()
        transitions[..., :-1] *= math.sqrt(SAFE_RADIUS / radius)
        return System(transitions, self.rest, self.readout)

    def observability(self, discount: float) -> Array:
        """W, where a change v of the state adds v' W v to the outputs' energy. Each later step is discounted."""
        C, states = self.readout[:, :-1], len(self.rest)
        lyapunov = np.eye(states**2) - discount * self._moment_map().T
        return np.linalg.solve(lyapunov, (C.T @ C).ravel()).reshape(states, states)

    def _moment_map(self) -> Array:
        A = self.transitions[..., :-1]
        return np.tensordot(A, A, (0, 0)).transpose(0, 2, 1, 3).reshape(len(self.rest) ** 2, -1)
