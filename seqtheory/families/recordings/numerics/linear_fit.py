"""Linear state-space models of measured rows: realised from estimated kernels, then refined on the free-run error."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from seqtheory.families.recordings.numerics.output_error import Network, Penalty, Runs, descend
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.realisation import factorise, stabilised
from seqtheory.numerics.systems.state_space import System
from seqtheory.numerics.tensor_train import padded

TRIAL_STEPS, STEPS = 8, 60  # Every start gets a few steps, and only the best one the rest.
TOLERANCE = 1e-3  # Of the squared error: far below what held-out rows can tell apart.
LARGEST_POLE = 0.999  # A start must lie inside the unit circle, where the barrier is finite.
GROWN_STATES = 8  # Up to here a fit also starts from the next smaller one, which costs all the smaller fits.
NEW_POLES = (0.3, 0.95)  # A fast one and a slow one.
IDLE_POLES = (0.6, 0.3, 0.8, -0.3)  # Distinct, so that the states are independent; and none slow.


class LinearFits:
    """The fits of each order to `runs`, started from `kernels`, which are rival estimates (lags, outputs, inputs).

    Without `affine`, feedthrough and biases stay zero.
    """

    def __init__(self, kernels: Sequence[Array], runs: Runs, affine: bool) -> None:
        self.kernels, self.runs, self.affine = kernels, runs, affine
        self._fits: dict[int, Network] = {}

    def __getitem__(self, states: int) -> Network:
        if states not in self._fits:
            starts = [_realised(taps, states) for taps in self.kernels]
            if 1 < states <= GROWN_STATES:
                starts += [_grown(self[states - 1], states - 1, pole) for pole in NEW_POLES]
            precision = np.zeros(starts[0].linear.shape)
            if not self.affine:
                precision[states:, states:] = precision[:, -1] = np.inf
            penalty = Penalty(np.zeros(precision.size), precision.ravel())
            tried = [descend(start, self.runs, TRIAL_STEPS, penalty, TOLERANCE) for start in starts]
            best = min(tried, key=lambda fit: fit.cost)
            self._fits[states] = descend(best.network, self.runs, STEPS, penalty, TOLERANCE).network
        return self._fits[states]

    def with_idle_states(self, states: int) -> Network:
        """The fit of half the order, with the other states unread.

        A full fit to a nonlinear system spends states on slow modes that are not there, and a network stays with them.
        """
        network = self[(states + 1) // 2]
        for order, pole in zip(range((states + 1) // 2, states), cycle(IDLE_POLES)):
            network = _grown(network, order, pole)
        return network


def _realised(taps: Array, states: int) -> Network:
    """The first tap as the feedthrough, and Kung's realisation of the others, made stable and nearly balanced."""
    rows = max(len(taps) // 2, states + 1)
    values, (section, _) = factorise(padded(taps[1 : 2 * rows], 2 * rows - 1), rows, rows, states)
    W, U, C = section.kung(states)
    root = np.sqrt(values + 1e-6 * values[0] + 1e-12)  # The floors keep a state of no energy invertible.
    W, U, C = stabilised(System(W * root / root[:, None], U / root[:, None], C * root), LARGEST_POLE)
    return Network.affine(np.pad(np.block([[W, U], [C, taps[0]]]), ((0, 0), (0, 1))))


def _grown(network: Network, states: int, pole: float) -> Network:
    """The same map with one more state, which the inputs drive and nothing reads yet."""
    linear = np.insert(np.insert(network.linear, states, 0.0, axis=0), states, 0.0, axis=1)
    linear[states, states] = pole
    linear[states, states + 1 : -1] = 0.3 * np.sqrt(1 - pole**2)  # A white input gives it the deviation 0.3.
    return Network.affine(linear)
