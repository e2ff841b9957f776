"""The search for the poles of one size: a start, and then moves out of its local minimum while there may be a better.

A channel is left alone once its lower bound shows that no model is much better, or once several moves have failed.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from seqtheory.compression.moves import grown, pruned
from seqtheory.compression.objectives import Fits, Objective
from seqtheory.compression.refinement import EXACT, refined, with_poles
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.realisation import Subspace

PROVEN = 1.1  # An error within this factor of its lower bound needs no more work.
TOLERANCE = 3e-3  # As at effort=standard, steps go on until they gain less.
PROGRESS = 0.96  # A move has failed if it leaves more of the cost.
STEPS, BRIEF = 16, 2  # To converge, and to adapt a realisation before its size is changed.
PATIENCE = 5  # Failures in a row that end a search. Each move mends about two poor minima in three.
NEARLY_PROVEN, SHORT_PATIENCE = 1.3, 2  # So near its bound, a model was never found to be 10% from the best.
SUSPECT_SHARE = 0.08  # Of the models, those furthest from their bounds try every move: poor minima gather there.
RINGING, CALMING_COST = 3.0, 1.005  # Past this multiple of its kernel's norm, a model is damped at this cost in error.
DAMPINGS = 0.3 * 0.1 ** np.arange(7)  # Of a mode over the window. Its norm past the window goes as their root.
RESTRAINT_GROWTH = 3.0  # Between the penalties that are tried on a model's norm past the window.

Move = Callable[[Fits], Fits]


class Search:
    """The moves on an objective whose channels have the given Hankel subspaces."""

    def __init__(self, objective: Objective, subspaces: Sequence[Subspace]) -> None:
        self._objective, self._subspaces = objective, subspaces

    def realised(self, fits: Fits, states: int, mirrored: bool = False) -> Fits:
        """Kung's realisations, with unstable poles drawn in to the circle or `mirrored` in it.

        Where the section has too few rows, poles at 0 make up the number.
        """
        systems = [self._subspaces[channel].kung(states).W for channel in fits.channel]
        poles = np.linalg.eigvals(np.array([np.pad(W, (0, states - len(W))) for W in systems]))
        return with_poles(self._objective, fits, poles / np.maximum(abs(poles), 1) ** 2 if mirrored else poles)

    def resized(self, fits: Fits, states: int, place: int = 0) -> Fits:
        """The models grown or pruned to so many states, two at a time. `place` is that of `pruned`."""
        while gap := states - fits.poles.shape[1]:
            count = min(abs(gap), 2)
            fits = grown(self._objective, fits, count) if gap > 0 else pruned(self._objective, fits, count, place)
            fits = self.refined(fits, 1) if abs(gap) > 2 else fits
        return fits

    def refined(self, fits: Fits, steps: int = STEPS) -> Fits:
        """The models after so many steps, at most."""
        return refined(self._objective, fits, steps, TOLERANCE)

    def improved(self, fits: Fits, lower: Array, enough: Array) -> Fits:
        """The best models that the moves find. One stays if its error is near its `lower` bound, or is `enough`."""
        fits, failures = fits.take(np.arange(len(enough))), np.zeros(len(enough), int)
        enough = np.max([enough, PROVEN * lower, 10 * EXACT * self._objective.norms[fits.channel]], axis=0)
        for move in self._moves(fits.poles.shape[1]):
            gaps = np.where(fits.error > enough, fits.error / np.maximum(lower, EXACT * fits.error + 1e-300), 1)
            is_suspect = gaps >= max(np.quantile(gaps, 1 - SUSPECT_SHARE), NEARLY_PROVEN)
            is_hopeful = failures < np.where(gaps < NEARLY_PROVEN, SHORT_PATIENCE, PATIENCE)
            rows = np.flatnonzero((fits.error > enough) & (is_hopeful | is_suspect))
            if not len(rows):
                break
            moved = refined(self._objective, move(fits.take(rows)), STEPS, TOLERANCE, rivals=fits.cost[rows])
            failures[rows] = np.where(moved.cost < PROGRESS * fits.cost[rows], 0, failures[rows] + 1)
            fits.keep_better(rows, moved)
        return fits

    def calmed(self, fits: Fits) -> Fits:
        """The models that ring long past the window, with the most damping that costs next to no error."""
        fits, lags = fits.take(np.arange(len(fits.cost))), self._objective.lags
        rows = np.flatnonzero(np.linalg.norm(fits.readout, axis=1) > RINGING * self._objective.norms[fits.channel])
        for damping in DAMPINGS:
            if not len(rows := rows[fits.radius[rows] > 1 - damping / lags]):
                break
            wild = fits.take(rows)._replace(radius=np.full(len(rows), 1 - damping / lags))
            calm = with_poles(self._objective, wild, wild.poles)
            is_cheap = calm.error <= CALMING_COST * wild.error
            fits.put(rows[is_cheap], calm.take(is_cheap))
            rows = rows[~is_cheap]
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
            fits.put(rows, self.refined(with_poles(self._objective, wild._replace(restraint=restraint), wild.poles)))
        return fits

    def _moves(self, states: int) -> list[Move]:
        """Each leads to `states` by way of another size. Those that most often found a better minimum come first."""

        def through(size: int, place: int = 0) -> Move:
            return lambda fits: self.resized(self.refined(self.resized(fits, size, place), 1), states)

        def afresh(size: int, mirrored: bool = False) -> Move:
            return lambda fits: self.resized(self.refined(self.realised(fits, size, mirrored), BRIEF), states)

        def through_reals(size: int) -> Move:
            return lambda fits: through(size)(self.resized(fits, size - 1))

        mirrored, past_the_weakest = partial(afresh, mirrored=True), partial(through, place=1)
        plan: list[tuple[Callable[[int], Move], int]] = [(afresh, 4), (through, -2), (afresh, -4), (through, 2)]
        plan += [(afresh, 2), (afresh, -2), (mirrored, -4), (through_reals, 2), (afresh, -8), (past_the_weakest, -2)]
        plan += [(mirrored, 4), (through, 4), (afresh, -1), (through, -4)]
        return [move(states + change) for move, change in plan if states + change > 0]
