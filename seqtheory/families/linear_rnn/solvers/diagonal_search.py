"""The search for poles, restricted to those that an `ssm` has."""

from collections.abc import Callable
from operator import attrgetter

import numpy as np

from seqtheory.core.norm import Measurement
from seqtheory.families.linear_rnn.architectures.diagonal import SSM
from seqtheory.families.linear_rnn.numerics.diagonal_forms import FIRST_TURN
from seqtheory.families.linear_rnn.numerics.pole_fit.diagonal_projection import DiagonalProjection
from seqtheory.families.linear_rnn.numerics.pole_fit.new_modes import complex_poles, real_poles
from seqtheory.families.linear_rnn.numerics.pole_fit.variable_projection import Fit, Projection
from seqtheory.families.linear_rnn.numerics.pole_maps import POLE_MAPS
from seqtheory.families.linear_rnn.solvers.kernel_samples import KernelSamples
from seqtheory.families.linear_rnn.solvers.pole_search import PLANS, Plan, PoleSearch
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.state_space import System


def plan_for(effort: str, norm: str) -> Plan:
    """The dense search's plan, adapted to starts that were forced into the class, and so say less about their worth.

    For the same reason, effort=fast takes a few steps too.
    """
    if effort == "tight":
        return PLANS[effort, norm]._replace(cutoff=np.inf, tolerance=1e-4)
    plan = PLANS["standard", norm]._replace(modes=2, cutoff=np.inf)
    if effort == "fast":
        return plan._replace(trial_steps=0, finalists=1, steps=5)
    return plan._replace(trial_steps=4, finalists=2, steps=40, tolerance=1e-3)


class DiagonalSearch(PoleSearch):
    """Its starts may be any systems: each is first moved into the class."""

    def __init__(self, samples: KernelSamples, norm: str, effort: str, architecture: SSM) -> None:
        self._is_paired = architecture.modes == "complex"
        self._fastest = POLE_MAPS[architecture.parameterisation].fastest
        super().__init__(samples, norm, plan_for(effort, norm))

    def improve(self, width: int, realised: list[System], offer: Callable[[System], Measurement]) -> None:
        """Where steps cost too much, the best start is offered as it is."""
        if self._is_affordable(width):
            super().improve(width, realised, offer)
        elif fit := min(self._fits(realised), key=attrgetter("error"), default=None):
            offer(fit.system)

    def resume_from(self, system: System) -> None:
        """Let wider fits grow from a system that was found without this search."""
        if len(system.W) > len(self._recent[-1].system.W):
            self._recent = [self._recent[-1], *self._fits([system])]

    def _projection_of(self, values: Array) -> Projection:
        return DiagonalProjection(values, self._samples.radius, self._is_paired, self._fastest)

    def _new_poles(self, base: Fit, states: int) -> Array:
        """Positive poles; for two states, also pairs that barely turn, which the residual's spectrum does not show."""
        poles, count = real_poles(base), self._plan.modes
        positive = poles[poles > 0][:count]
        if states == 1:
            return positive
        slow_pairs = positive[:1] ** (1 - 1j * FIRST_TURN)
        return np.concatenate([slow_pairs, complex_poles(base)[: count if self._is_paired else 0]])
