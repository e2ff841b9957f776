"""The search for the poles of one size: a start, and then moves out of its local minimum while there may be a better.

A channel is left alone once its lower bound shows that no model is much better, or once several moves have failed.
"""

from collections.abc import Callable, Sequence

import numpy as np

from seqtheory.compression.moves import grown, pruned
from seqtheory.compression.objectives import Fits, Objective
from seqtheory.compression.refinement import EXACT, refined, with_poles
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.realisation import Subspace

PROVEN = 1.1  # An error within this factor of its lower bound needs no more work.
TOLERANCE = 3e-3  # As at effort=standard, steps go on until they gain less.
PROGRESS = 0.98  # A move has failed if it leaves more of the cost.
STEPS, BRIEF = 16, 2  # To converge, and to adapt between two changes of size.
PATIENCE = 4
MAX_MOVES = 12
RESTRAINT_GROWTH = 3.0  # Between the penalties that are tried on a model's norm past the window.

Move = Callable[[Fits], Fits]


class Search:
    """The moves on an objective whose channels have the given Hankel subspaces."""

    def __init__(self, objective: Objective, subspaces: Sequence[Subspace]) -> None:
        self._objective, self._subspaces = objective, subspaces

    def realised(self, fits: Fits, states: int) -> Fits:
        """Kung's realisations. Where the section has too few rows, poles at 0 make up the number."""
        systems = [self._subspaces[channel].kung(states).W for channel in fits.channel]
        poles = np.linalg.eigvals(np.array([np.pad(W, (0, states - len(W))) for W in systems]))
        return with_poles(self._objective, fits, poles)

    def resized(self, fits: Fits, states: int) -> Fits:
        """The models grown or pruned to so many states, two at a time."""
        while gap := states - fits.poles.shape[1]:
            fits = (grown if gap > 0 else pruned)(self._objective, fits, min(abs(gap), 2))
            fits = self.refined(fits, BRIEF) if abs(gap) > 2 else fits
        return fits

    def refined(self, fits: Fits, steps: int = STEPS) -> Fits:
        """The models after so many steps, at most."""
        return refined(self._objective, fits, steps, TOLERANCE)

    def improved(self, fits: Fits, enough: Array) -> Fits:
        """The best models that the moves find. A model whose error is `enough` stays."""
        fits, failures = fits.take(np.arange(len(enough))), np.zeros(len(enough), int)
        enough = np.maximum(enough, 10 * EXACT * self._objective.norms[fits.channel])
        moves = self._moves(fits.poles.shape[1])
        for turn in range(MAX_MOVES):
            rows = np.flatnonzero((fits.error > enough) & (failures < min(PATIENCE, len(moves))))
            if not len(rows):
                break
            moved = moves[turn % len(moves)](fits.take(rows))
            moved = refined(self._objective, moved, STEPS, TOLERANCE, rivals=fits.cost[rows])
            failures[rows] = np.where(moved.cost < PROGRESS * fits.cost[rows], 0, failures[rows] + 1)
            fits.keep_better(rows, moved)
        return fits

    def restrained(self, fits: Fits, limits: Array) -> Fits:
        """The models with a rising penalty on their norm past the window, until that on all lags is within `limits`.

        Under the penalty 1 a model is a projection of its kernel, so any limit from the kernel's norm up is met.
        """
        fits = fits.take(np.arange(len(limits)))
        while len(rows := np.flatnonzero((np.linalg.norm(fits.readout, axis=1) > limits) & (fits.restraint < 1))):
            wild = fits.take(rows)
            least = wild.error / np.linalg.norm(wild.readout, axis=1) / RESTRAINT_GROWTH  # A smaller one has no effect.
            restraint = np.maximum(RESTRAINT_GROWTH * wild.restraint, least).clip(max=1)
            fits.put(rows, self.refined(self._objective.solved(wild._replace(restraint=restraint))))
        return fits

    def _moves(self, states: int) -> list[Move]:
        def through(size: int) -> Move:
            return lambda fits: self.resized(self.refined(self.resized(fits, size), BRIEF), states)

        def afresh(size: int) -> Move:
            return lambda fits: self.resized(self.refined(self.realised(fits, size), BRIEF), states)

        plan = [(through, states - 2), (through, states + 2), (afresh, states + 4), (afresh, states // 2)]
        plan += [(through, states + 1), (through, states - 1)]
        return [move(size) for move, size in plan if size > 0]
