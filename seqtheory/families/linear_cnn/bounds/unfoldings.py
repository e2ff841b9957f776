"""C2, C3 and the published estimate: the singular values of a kernel's unfoldings bracket a CNN's error."""

import math
from abc import ABC
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Bound, Claim
from seqtheory.core.problem import Problem
from seqtheory.core.target import KernelTarget
from seqtheory.families.linear_cnn.architectures import LinearCNN
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import EPSILON, Interval, tap_norm, unit_of
from seqtheory.numerics.tensor_train import depth_for, mode_spectrum, padded, spectra


@dataclass(frozen=True)
class Window:
    """The lags that a model of `depth` layers sees and that the horizon counts. `taps` are in multiples of `unit`."""

    target: KernelTarget
    horizon: int | Literal["all"]
    depth: int
    taps: Array
    unit: float

    @staticmethod
    def of(problem: Problem, depth: int) -> "Window":
        """The problem's window, made once for all widths."""
        target, horizon = problem.target, problem.horizon
        assert isinstance(target, KernelTarget) and horizon is not None

        def make() -> Window:
            taps = target.taps(2**depth if horizon == "all" else min(2**depth, horizon))
            return Window(target, horizon, depth, taps / unit_of(taps), unit_of(taps))

        return problem.shared(("window", depth), make)

    @property
    def tap_rank(self) -> int:
        """The largest rank that a tap can have."""
        return min(self.taps.shape[1:])

    @cached_property
    def spectra(self) -> list[Array]:
        """The singular values of the unfoldings, or of their largest known corners."""
        return spectra(self.taps, self.depth)

    @cached_property
    def padded_spectra(self) -> list[Array]:
        """Those of the unfoldings once the taps are continued by zeros: for upper bounds only."""
        span = 2 ** depth_for(len(self.taps))
        return self.spectra if span == len(self.taps) else spectra(padded(self.taps, span), self.depth)

    def tail(self, start: int, p: int) -> Interval:
        """The lp norm of the kernel from `start` to the horizon, in the kernel's own units."""
        if self.horizon == "all":
            return Interval(*self.target.tail(start, p))
        value = tap_norm(self.target.at(np.arange(start, self.horizon)), p) if start < self.horizon else 0.0
        return Interval(value, value)

    @cached_property
    def tails(self) -> dict[int, Interval]:
        """`tail` past the window, in l1 and l2."""
        return {p: self.tail(len(self.taps), p) for p in (1, 2)}

    def lower(self, width: int, norm: str) -> float:
        """C2 on the window alone, in multiples of `unit`."""
        dropped = [np.maximum(values[width:] - self._rounding(values), 0) for values in self.spectra]
        l2 = max((float(np.linalg.norm(values)) for values in dropped), default=0.0)
        if norm == "l2":
            return l2
        spectral = max((float(values.max(initial=0)) for values in dropped), default=0.0)
        if norm == "hinf":
            return max(spectral, l2 / math.sqrt(self.tap_rank))
        return max([spectral, *(float(values.sum()) / self.tap_rank for values in dropped)])

    def upper(self, width: int) -> float:
        """C3 in l2 on the window alone, in multiples of `unit`."""
        return math.sqrt(sum(np.sum((values[width:] + self._rounding(values)) ** 2) for values in self.padded_spectra))

    def _rounding(self, values: Array) -> float:
        """The rounding of an unfolding's singular values grows with its rows and columns."""
        return (2 * self.taps.size / len(values) + len(values) + 8) * EPSILON * float(values[0])


@dataclass(frozen=True)
class TrainBound(Bound, ABC):
    """A theorem about tensor trains against a linear target, in the operator norms `norms`."""

    norms: ClassVar[tuple[str, ...]] = ("l1", "l2", "hinf")

    def declines(self, problem: Problem) -> str | None:
        if not (isinstance(problem.target, KernelTarget) and isinstance(problem.architecture, LinearCNN)):
            return "needs a linear target and a linear CNN"
        return None if problem.norm in self.norms else f"holds in {', '.join(self.norms)} only"


@dataclass(frozen=True)
class UnfoldingRank(TrainBound):
    """C2: every unfolding of a linear CNN's kernel has rank at most its width M.

    With eps_k^2 = sum_{j>M} sigma_j(B_k)^2 and q = min(inputs, outputs): l2^2 >= max_k eps_k^2 + tail_2^2,
    l1 >= max_k max(sigma_{M+1}(B_k), sum_{j>M} sigma_j(B_k) / q) + tail_1, and
    hinf >= max(sigma_{M+1}(B_k), l2 / sqrt q).
    """

    side = "lower"
    source = "C2"

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        window = Window.of(problem, budget["depth"])
        inside = window.unit * window.lower(budget["width"], problem.norm)
        if problem.norm == "l1":
            return Claim(inside + window.tails[1].low)
        l2 = math.hypot(window.unit * window.lower(budget["width"], "l2"), window.tails[2].low)
        return Claim(l2 if problem.norm == "l2" else max(inside, l2 / math.sqrt(window.tap_rank)))


@dataclass(frozen=True)
class SuccessiveTruncation(TrainBound):
    """C3: the error of TT-SVD, which truncates the unfoldings one after another (Oseledets 2011).

    l2^2 <= sum_k eps_k^2 + tail_2^2, and hinf <= l1 <= sqrt(n sum_k eps_k^2) + tail_1 for a window of n lags.
    """

    side = "upper"
    source = "C3"

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        window = Window.of(problem, budget["depth"])
        inside = window.unit * window.upper(budget["width"])
        if problem.norm == "l2":
            return Claim(math.hypot(inside, window.tails[2].high))
        return Claim(math.sqrt(len(window.taps)) * inside + window.tails[1].high)


@dataclass(frozen=True)
class PublishedEstimate(TrainBound):
    """(4.6) of Jiang, Li, Li and Wang (2023): l2 <= G(K M^(1/K) - K) C_1 + tail_2, for one input and one output.

    C_1 G(s) must dominate the root sum of squares of the 2K mode-wise singular values from number K + s on. The value
    here is for the non-increasing G that makes the estimate smallest. In l1, or with several inputs, it is false.
    """

    side = "upper"
    source = "(4.6)"
    norms = ("l2",)
    always_drawn = True

    def declines(self, problem: Problem) -> str | None:
        scalar = problem.target.signature.channels == (1, 1)
        return super().declines(problem) or (None if scalar else "holds for one input and one output only")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        width, depth = budget["width"], budget["depth"]
        window = Window.of(problem, depth)
        values = problem.shared((self.name, depth), lambda: mode_spectrum(window.taps, depth))
        first = math.ceil(depth * width ** (1 / depth) - 1e-9)  # Rounding must not lift a whole number.
        dropped = np.linalg.norm(values[first - 1 :] + (len(window.taps) + 8) * EPSILON * values[0])
        return Claim(window.unit * float(dropped) + window.tails[2].high)
