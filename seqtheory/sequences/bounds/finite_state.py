"""N2 on linear targets: a state of B bits. docs/bits.md has the proofs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from seqtheory.core.architecture import Budget, HasKernel
from seqtheory.core.bound import Bound, Claim
from seqtheory.core.laws import Binary, Gaussian
from seqtheory.core.problem import Problem
from seqtheory.core.target import KernelTarget
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.hankel import Hankel
from seqtheory.sequences.norms.runs import shortest_run
from seqtheory.sequences.numerics.rate_distortion import (
    best_weighted,
    binary_distortion,
    gaussian_distortion,
    variances_of,
    water_filling,
)

MOST_ROWS, MOST_COLUMNS = 256, 4096  # Of a Hankel section, which is then factorised in a tenth of a second.
MOST_WEIGHTED_ROWS = 64  # Weights take many SVDs for each budget. Longer windows gain more by tiling.
LENGTH_RATIO = 2 ** (1 / 8)  # Between the tiles that are tried: the bound is flat near its best length.
ROUNDED_DOWN = 1 - 1e-11  # The water level is an exponential of up to a thousand, which magnifies its rounding.


@dataclass(frozen=True)
class FiniteState(Bound):
    """N2: B bits of state leave the error that Shannon's rate-distortion function gives the outputs after a cut.

    For white Gaussian input, let H map the inputs before a cut to the next L outputs, and lambda_k be the squared
    singular values of diag(sqrt a) H, for step weights a. Then sum_i a_i MSE_i >= sum_k min(lambda_k, theta), where
    sum_k max(0, log2(lambda_k / theta)) / 2 = B. A delay of binary inputs has its own form. Such windows are laid over
    the later half of the run, and over its last step.
    """

    side = "lower"
    source = "N2"

    @classmethod
    def example(cls) -> dict[str, Any]:
        return {"target": "power_law", "architecture": "esn", "norm": "l2", "bits": 2}

    def declines(self, problem: Problem) -> str | None:
        if not (isinstance(problem.target, KernelTarget) and problem.norm == "l2"):
            return "needs a linear target, in l2"
        if type(problem.target.law) not in (Gaussian, Binary):
            return "needs white inputs that are Gaussian or binary"
        return "needs a rounded state: see budget.bits" if isinstance(problem.architecture, HasKernel) else None

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        target = cast(KernelTarget, problem.target)
        state = problem.architecture.carried_state(budget, target.signature)
        if state is None or state.bits is None:
            return None
        steps = shortest_run(problem)
        numbers = state.size if problem.horizon == "all" else state.numbers(steps - 1)
        if numbers is None:
            return None
        run, bits = problem.shared(self.name, lambda: Run(target.taps(steps))), numbers * state.bits
        if isinstance(target.law, Gaussian):
            scale, square = target.law.scale, problem.shared((self.name, bits), lambda: run.gaussian(bits))
        elif run.lag is not None:
            scale, square = 1.0, run.delayed(binary_distortion, bits)
        else:
            return None
        return Claim(ROUNDED_DOWN * scale * run.size * math.sqrt(square)) if square else None


class Run:
    """A run from rest of as many steps as a kernel has `taps`. Its mean squares are in units of `size` squared."""

    def __init__(self, taps: Array) -> None:
        self.size = float(np.abs(taps[1:]).max(initial=0))  # Lag 0 needs no memory.
        self.taps = taps[1:] / (self.size or 1)
        self.past = len(taps) // 2
        self.later = len(taps) - self.past
        self._variances: dict[int, Array] = {0: np.zeros(0)}

    @cached_property
    def lag(self) -> int | None:
        """The only positive lag at which a scalar kernel is not zero, if there is one."""
        lags = 1 + np.flatnonzero(self.taps)
        return int(lags[0]) if len(lags) == 1 and self.taps[0].size == 1 else None

    def delayed(self, distortion: Callable[[float], float], bits: int) -> float:
        """For a pure delay. Outputs are zero before step `lag`; any later `lag` of them are independent past inputs."""
        assert self.lag
        tiles, rest = divmod(self.past + self.later - max(self.past, self.lag), self.lag)
        total = tiles * self.lag * distortion(bits / self.lag) + (rest * distortion(bits / rest) if rest else 0.0)
        return max(distortion(bits), total / self.later)

    def gaussian(self, bits: int) -> float:
        """The best bound on the scored mean square, for standard Gaussian inputs."""
        if not self.size:
            return 0.0
        if self.lag:
            return self.delayed(gaussian_distortion, bits)
        return max(self.last_step(bits), self.tiled(bits), self.sliding(bits))

    def last_step(self, bits: int) -> float:
        """With the cut just before it."""
        return float(water_filling(self._last_variances, bits).sum())

    def tiled(self, bits: int) -> float:
        """The later half, cut into windows of one length and a shorter one for the rest."""
        longest = len(self._rows)
        lengths = {round(longest / LENGTH_RATIO**k) for k in range(math.ceil(math.log(longest, LENGTH_RATIO)) + 1)}
        splits = ((length, *divmod(self.later, length)) for length in lengths)
        totals = (tiles * self.window(length, bits) + self.window(rest, bits) for length, tiles, rest in splits)
        return max(totals) / self.later

    def sliding(self, bits: int) -> float:
        """A weighted window at each of its places in the later half. No step's weights add up to more than 1."""
        rows, best = self._rows, 0.0
        steps, outputs, _ = rows.shape
        for length in (2**k for k in range(1, min(steps, MOST_WEIGHTED_ROWS // outputs).bit_length())):
            places = self.later - length + 1
            best = max(best, best_weighted(rows[:length, :, : length * outputs], bits) * places / self.later)
        return best

    def window(self, length: int, bits: int) -> float:
        """The least sum of the mean squared errors of `length` steps in a row, anywhere in the later half."""
        if length not in self._variances:
            self._variances[length] = variances_of(np.linalg.svdvals(np.concatenate(self._rows[:length])))
        return float(water_filling(self._variances[length], bits).sum())

    @cached_property
    def _last_variances(self) -> Array:
        return variances_of(np.linalg.svdvals(self.taps.transpose(1, 0, 2).reshape(self.taps.shape[1], -1)))

    @cached_property
    def _rows(self) -> Array:
        """H at the earliest cut, (steps, outputs, columns), made lower triangular by a rotation of the white past."""
        _, outputs, inputs = self.taps.shape
        steps, past = min(self.later, max(1, MOST_ROWS // outputs)), min(self.past, max(1, MOST_COLUMNS // inputs))
        hankel = Hankel(self.taps[: steps + past - 1], steps, past).dense()
        return np.linalg.qr(hankel.T, mode="r").T.reshape(steps, outputs, -1)
