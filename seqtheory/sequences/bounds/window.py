"""What a model that sees only a window of recent inputs must miss, whatever it computes from them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from seqtheory.core.architecture import Budget, HasKernel, HasWindow
from seqtheory.core.bound import Bound, Claim
from seqtheory.core.laws import Gaussian, Moments
from seqtheory.core.problem import Problem
from seqtheory.core.target import Filter, KernelTarget
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.ascent import UnitBall, aligned, lengths
from seqtheory.numerics.tap_norms import tap_norm
from seqtheory.sequences.reach import taps_from
from seqtheory.sequences.volterra import HasVolterra

SUMMED_LAGS = 2**14  # of an endless tail, in case its proven underestimate is loose; fewer cost only tightness
QUADRATIC_LAGS = 2048  # the quadratic kernel then fills 32 MB
ROUNDED_DOWN = 1 - 1e-12  # allows for the rounding of sums of positive terms


@dataclass(frozen=True)
class WindowBound(Bound, ABC):
    """A lower bound on every model, nonlinear ones included, that sees only lags below its window."""

    side = "lower"

    @abstractmethod
    def beyond(self, problem: Problem, window: int) -> float:
        """The bound, for a window shorter than the horizon."""

    def declines(self, problem: Problem) -> str | None:
        return None if isinstance(problem.architecture, HasWindow) else "needs a model of finite memory"

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        assert isinstance(problem.architecture, HasWindow)
        window = problem.architecture.window(budget)
        if window is None or (isinstance(problem.horizon, int) and window >= problem.horizon):
            return None
        return Claim(ROUNDED_DOWN * self.beyond(problem, window))


@dataclass(frozen=True)
class UnseenTail(WindowBound):
    """A model that sees only lags below R misses a linear target by the kernel's norm on the later lags.

    In l2, the unseen inputs are independent of the model's output. In l1, flipping their sign moves the target and
    not the model. With several outputs that reaches max_u sum_s |rho(s)'u|, which may be less than the sum of spectral
    norms, so the sum is claimed only for linear models, whose l1 error is defined by it.
    """

    source = "F1"

    def declines(self, problem: Problem) -> str | None:
        if not isinstance(problem.target, KernelTarget) or problem.norm not in ("l1", "l2"):
            return "needs a linear target, in l1 or l2"
        if problem.norm == "l2" and problem.target.law != Gaussian():
            return "needs white inputs of unit variance"
        return super().declines(problem)

    def beyond(self, problem: Problem, window: int) -> float:
        target, p = problem.target, 1 if problem.norm == "l1" else 2
        assert isinstance(target, KernelTarget)
        taps = taps_from(target, window, problem.horizon - window if isinstance(problem.horizon, int) else SUMMED_LAGS)
        tail = max(tap_norm(taps, p), target.tail(window, p)[0] if problem.horizon == "all" else 0.0)
        if p == 2 or target.signature.outputs == 1 or isinstance(problem.architecture, HasKernel):
            return tail
        reached = np.einsum("soi,si->o", taps[::-1], aligned(taps, UnitBall()))
        return max(float(lengths(reached)), tail / target.signature.outputs)


@dataclass(frozen=True)
class UnseenVolterraTerms(WindowBound):
    """A model that sees only lags below N misses a Volterra target of order 2 by the terms that hold a later lag.

    For i.i.d. inputs, symmetric about their mean, of variance v and fourth central moment u:
    MSE >= v sum_{s>=N} h1(s)^2 + 4 v^2 sum_{s>=N, r<s} h2(s,r)^2 + (u - v^2) sum_{s>=N} h2(s,s)^2, where h1 is the
    linear kernel about the mean. The conditional expectation attains it. A sup error is at least the RMS.
    """

    source = "V2"

    def declines(self, problem: Problem) -> str | None:
        target = problem.target
        if not (isinstance(target, Filter) and isinstance(target, HasVolterra) and target.volterra_order() in (1, 2)):
            return "needs a Volterra target of order 1 or 2"
        if problem.norm not in ("l2", "sup") or not isinstance(problem.horizon, int):
            return "needs l2 or sup, on a finite horizon"
        if (moments := target.law.iid_moments) is None:
            return "needs i.i.d. inputs that are symmetric about their mean"
        if moments.mean and problem.horizon > QUADRATIC_LAGS:
            return f"needs centred inputs on a horizon above {QUADRATIC_LAGS} lags"
        return super().declines(problem)

    def beyond(self, problem: Problem, window: int) -> float:
        target = problem.target
        assert isinstance(target, Filter) and isinstance(target, HasVolterra) and isinstance(problem.horizon, int)
        lags, moments = min(problem.horizon, QUADRATIC_LAGS), target.law.iid_moments
        assert moments
        shares = problem.shared(self.source, lambda: _shares(target, lags, moments))
        return float(lengths(shares[window:]))


def _shares(target: HasVolterra, lags: int, moments: Moments) -> Array:
    """For each lag, the RMS of the centred terms whose largest lag it is. These are uncorrelated across lags."""
    mean, deviation, kurtosis = moments
    quadratic = target.volterra_kernel(2, lags)
    linear = target.volterra_kernel(1, lags) + 2 * mean * quadratic.sum(axis=1)
    parts = (
        linear,
        2 * deviation * lengths(np.tril(quadratic, -1)),
        math.sqrt(max(kurtosis - 1, 0.0)) * deviation * np.diagonal(quadratic),
    )
    return deviation * lengths(np.stack(parts, axis=-1))
