"""Enclosed errors of nearly linear models: the linearisation's exact error, give or take a proven distance.

A norm is picked for a problem, and only the weights say whether a model is nearly linear. So each norm here extends
the one that samples or searches, and leaves to it every model that it cannot enclose narrowly.
"""

import math
from abc import ABC
from dataclasses import dataclass, replace
from typing import ClassVar, NoReturn

from seqtheory.core.architecture import Architecture, Budget, HasStateSpace
from seqtheory.core.laws import Gaussian
from seqtheory.core.linearisation import HasLinearisation
from seqtheory.core.model import Model
from seqtheory.core.norm import Measurement, Norm
from seqtheory.core.problem import Problem
from seqtheory.core.target import KernelTarget, Signature
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.convolution import convolve
from seqtheory.numerics.systems.state_space import System, impulse_response
from seqtheory.numerics.tap_norms import tap_norm
from seqtheory.sequences.norms.energy import WorstCaseHinf
from seqtheory.sequences.norms.kernel import NEAR_FLOOR, SAFETY, KernelHinf, KernelL1, KernelL2, KernelNorm
from seqtheory.sequences.norms.sampled import SampledL2
from seqtheory.sequences.norms.worst_case import WorstCaseL1
from seqtheory.sequences.numerics.small_gain import distance
from seqtheory.sequences.numerics.toeplitz import strongest_input
from seqtheory.sequences.reach import LONGEST_RUN

NEAR = 1e-3  # Of the error: a tenth of what sampling resolves. A wider enclosure would say less than a sample.
ROUNDED = 0.1  # Of the error: with more rounding than this, only a run shows what the model computes.


@dataclass(frozen=True)
class _Linear(Architecture, HasStateSpace, ABC):
    """A linearisation, as a model that the kernel norms can measure."""

    def build(self, budget: Budget, signature: Signature) -> NoReturn:
        raise NotImplementedError("a linearisation has no torch module")

    def states(self, budget: Budget) -> int:
        return budget["states"]

    def state_space(self, budget: Budget, weights: Arrays) -> tuple[Array, Array, Array]:
        return weights["W"], weights["U"], weights["C"]

    def kernel(self, budget: Budget, weights: Arrays, lags: int) -> Array:
        return impulse_response(*System(**weights).trimmed(), lags)


@dataclass(frozen=True)
class NearLinear(Norm, ABC):
    """Comes before a sampling or searching norm among a class's bases."""

    priority: ClassVar[int] = 20
    exact: ClassVar[KernelNorm]

    def declines(self, problem: Problem) -> str | None:
        if not (isinstance(problem.target, KernelTarget) and isinstance(problem.architecture, HasLinearisation)):
            return "needs a linear target and a model that can be linearised"
        return super().declines(problem)  # type: ignore[safe-super]

    def measure(self, problem: Problem, model: Model) -> Measurement:
        return self.enclosed(problem, model) or super().measure(problem, model)  # type: ignore[safe-super]

    def enclosed(self, problem: Problem, model: Model) -> Measurement | None:
        """The enclosure, or None if the model is too far from linear."""
        architecture, steps = model.architecture, problem.horizon if isinstance(problem.horizon, int) else math.inf
        if not isinstance(architecture, HasLinearisation) or model.units or model.diverged:
            return None
        linearisation = architecture.linearisation(model.budget, model.weights)
        if linearisation is None or (gap := distance(linearisation, self.family, steps)) is None:
            return None
        system = linearisation.system
        linear = Model(_Linear(), {"states": len(system.W)}, model.signature, system._asdict())
        exact = self.exact.measure(problem, linear)
        rounding = SAFETY * gap.rounding * (math.sqrt(min(steps, LONGEST_RUN)) if self.exact.spectral else 1)
        size = exact.error + NEAR_FLOOR * exact.floor
        if not (gap.bound <= NEAR * size and rounding <= ROUNDED * size < math.inf):
            return None
        low = max(self.least(problem, system, exact) - gap.bound, 0.0)
        return replace(exact, error=exact.error + gap.bound, kind="enclosed", low=low, floor=exact.floor + rounding)

    def least(self, problem: Problem, system: System, exact: Measurement) -> float:
        """A value that the linear system's error on runs reaches."""
        return exact.low or 0.0


@dataclass(frozen=True)
class NearLinearL2(NearLinear, SampledL2):
    """The RMS output error on a linear target: enclosed for a nearly linear model, and otherwise sampled."""

    family: ClassVar[str] = "l2"
    exact: ClassVar[KernelNorm] = KernelL2()

    def declines(self, problem: Problem) -> str | None:
        if isinstance(problem.target, KernelTarget) and problem.target.law != Gaussian():
            return "needs standard normal inputs"
        return super().declines(problem)


@dataclass(frozen=True)
class NearLinearL1(NearLinear, WorstCaseL1):
    """The worst output error over |x(t)| <= 1: enclosed for a nearly linear model, and otherwise searched."""

    family: ClassVar[str] = "l1"
    exact: ClassVar[KernelNorm] = KernelL1()

    def least(self, problem: Problem, system: System, exact: Measurement) -> float:
        """The rows' l1 norms add up to at least the kernel's, and each is the worst error of one output."""
        return super().least(problem, system, exact) / len(system.C)


@dataclass(frozen=True)
class NearLinearHinf(NearLinear, WorstCaseHinf):
    """The worst root energy of the error: enclosed for a nearly linear model, and otherwise searched."""

    family: ClassVar[str] = "hinf"
    exact: ClassVar[KernelNorm] = KernelHinf()

    def least(self, problem: Problem, system: System, exact: Measurement) -> float:
        """A run of finite length need not reach the kernel's peak gain, so it is the gain on one input."""
        if not isinstance(problem.horizon, int):
            return super().least(problem, system, exact)
        assert isinstance(problem.target, KernelTarget)
        taps = problem.target.taps(problem.horizon) - impulse_response(*system, problem.horizon)
        return min(tap_norm(convolve(taps, strongest_input(taps)[None]), 2), exact.error)
