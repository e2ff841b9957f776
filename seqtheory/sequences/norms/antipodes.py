"""The input that N1 proves to exist: one of two opposite pasts after which a model gives the same outputs."""

from collections.abc import Callable
from typing import cast

import numpy as np

from seqtheory.core.model import Model
from seqtheory.core.problem import Problem
from seqtheory.core.target import Filter
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.ascent import UnitBall, lengths
from seqtheory.sequences.cuts.choice import spheres
from seqtheory.sequences.cuts.spheres import Sphere
from seqtheory.sequences.norms.runs import MAX_RUN, held_out, in_batches

STARTS, ITERATIONS = 4, 12  # Newton's method needs one iteration for a linear model, and a few for a smooth one.
DAMPING = 2.0 ** -np.arange(5)  # shares of a Newton step
MOST_STEPS = 2**24  # of the model: some thirty times a usual search, and spent only while the bound is not reached

Size = Callable[[Array], Array]
"""Errors (runs, time, outputs) to their norms (runs,)."""


def at_least_the_bound(problem: Problem, model: Model, size: Size, error: float) -> float:
    """`error`, or a larger one from each of N1's spheres that promises more and is short enough to run."""
    state = model.architecture.carried_state(model.budget, model.signature)
    for sphere in spheres(problem, state):
        if error < sphere.value and sphere.layout.steps <= MAX_RUN:
            error = max(error, Antipodes(cast(Filter, problem.target), model, sphere, size).search())
    return error


class Antipodes:
    """Newton's method for a zero of the odd part of the model's future on a sphere. It records the largest error."""

    def __init__(self, target: Filter, model: Model, sphere: Sphere, size: Size) -> None:
        self.target, self.model, self.sphere, self.size = target, model, sphere, size
        self.worst, self.steps = 0.0, 0

    def search(self) -> float:
        """The largest error met, until it reaches the sphere's value."""
        axes, rng = np.eye(len(self.sphere.directions)), held_out()
        jacobian = self._odd(axes)  # exact for a linear model
        for start in range(STARTS):
            if self._is_done():
                break
            self._descend(rng.standard_normal(len(axes)) if start else _least_direction(jacobian))
        return self.worst

    def _descend(self, point: Array) -> None:
        """The odd part has degree 1, so Newton's step is to a null vector of its Jacobian."""
        probe = np.sqrt(self.model.epsilon)
        odd = self._odd(point[None])[0]
        for _ in range(ITERATIONS):
            if self._is_done():
                return
            nearby = self._odd(point + probe * np.eye(len(point)))
            if self._is_done():
                return
            null = _least_direction(nearby - odd)
            trials = UnitBall().farthest(point + np.outer(DAMPING, null * np.copysign(1, null @ point) - point))
            odds = self._odd(trials)
            best = lengths(odds).argmin()
            point, odd = trials[best], odds[best]

    def _odd(self, points: Array) -> Array:
        """The difference between the model's futures after each point and its opposite, times the point's norm."""
        x = self.sphere.inputs(np.concatenate([points, -points]))
        y = in_batches(self.model.predict, x)
        errors = self.size(in_batches(self.target.respond, x) - y)
        self.worst = max(self.worst, float(np.where(np.isnan(errors), np.inf, errors).max()))
        self.steps += x.shape[0] * x.shape[1]
        after_point, after_opposite = np.split(y[:, self.sphere.layout.first_output :].reshape(len(y), -1), 2)
        return (after_point - after_opposite) * self.sphere.norms(points)[:, None]

    def _is_done(self) -> bool:
        return self.worst >= self.sphere.value or self.steps > MOST_STEPS


def _least_direction(rows: Array) -> Array:
    """The unit combination of the rows that is shortest."""
    return np.linalg.svd(rows, full_matrices=False).U[:, -1]
