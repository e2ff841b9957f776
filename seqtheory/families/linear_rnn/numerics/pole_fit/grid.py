"""What a fit needs of the nodes, lags or frequencies, on which it compares two kernels."""

from abc import ABC, abstractmethod

import numpy as np

from seqtheory.numerics.arrays import Array


class Grid(ABC):
    """Nodes that stand for the lags below `stop`."""

    stop: int

    @property
    @abstractmethod
    def weights(self) -> Array:
        """How much each node counts in a sum."""

    @abstractmethod
    def states(self, W: Array, C: Array) -> Array:
        """C W^s at every node: (..., nodes, outputs, n), for stacks W (..., n, n) and C (..., outputs, n)."""

    @abstractmethod
    def gains(self, states: Array) -> Array:
        """For each of the states (nodes, outputs, n), about the most that a convolution with it amplifies."""

    @property
    @abstractmethod
    def decays(self) -> Array:
        """The kernels of the poles exp(-r), and then of -exp(-r), for r in `decay_rates(stop)`: (nodes, poles)."""

    @abstractmethod
    def oscillations(self, residual: Array, count: int) -> tuple[Array, Array]:
        """Complex poles (angles, rates) at up to `count` peaks of the spectrum of `residual` (nodes, inputs).

        With them come their two real kernels: (nodes, 2, angles, rates).
        """


def decay_rates(longest: int) -> Array:
    """Rates from 3 down to 1 / longest, a factor 3 apart: near enough to any rate for refinement to find it."""
    return 3.0 ** -np.arange(-1, np.log(longest) / np.log(3))


def local_maxima(scores: Array) -> Array:
    """The flat indices of each row's local maxima, highest first."""
    is_maximum = np.ones(scores.shape, dtype=bool)
    is_maximum[:, 1:] &= scores[:, 1:] > scores[:, :-1]
    is_maximum[:, :-1] &= scores[:, :-1] >= scores[:, 1:]
    return np.flatnonzero(is_maximum)[np.argsort(-scores[is_maximum], kind="stable")]
