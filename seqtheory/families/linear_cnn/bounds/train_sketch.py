"""C4 and C5: the lower bounds on a linear CNN that are made for l1 and hinf."""

from dataclasses import dataclass

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Claim
from seqtheory.core.problem import Problem
from seqtheory.families.linear_cnn.bounds.unfoldings import TrainBound, Window
from seqtheory.families.linear_cnn.numerics.train_sketch import (
    Gain,
    JointSearch,
    Test,
    frequency_gain,
    lag_gain,
    proven,
)
from seqtheory.numerics.arrays import Arrays
from seqtheory.numerics.systems.hankel import Hankel
from seqtheory.numerics.tap_norms import EPSILON, unit_of
from seqtheory.numerics.tensor_train import depth_for

# Each of these trades time against tightness; none bears on validity.
EVALUATIONS = {"standard": 80, "tight": 800}  # of the objective
WORK = {"standard": 2e6, "tight": 6e7}  # evaluations x numbers in the window x test vectors
FEWEST_EVALUATIONS = 16  # four for each stage of smoothing
SMOOTHING = {"l1": (8, 32, 128, 512), "hinf": (1,)}  # orders of the norms that stand in for the maximum over lags
TAIL_SIDES = {"fast": 2**10, "standard": 2**15, "tight": 2**18}  # side x channels of the tail's Hankel section


@dataclass(frozen=True)
class UnfoldingSketch(TrainBound):
    """C4: test matrices X_k, Y_k on all the unfoldings, optimised together.

    With N = sum_k sum_{j>M} sigma_j(X_k' B_k Y_k): l1 >= N / max_s sum_k |X_k[i]| |Y_k[j]| + tail_1, where
    s = i 2^k + j, and hinf >= N / mean_w sum_k |X_k^(2^k w)| |Y_k^(w)| - tail_1(L) on a grid of L frequencies.
    """

    side = "lower"
    source = "C4"
    norms = ("l1", "hinf")

    def declines(self, problem: Problem) -> str | None:
        return super().declines(problem) or ("is left out at effort=fast" if problem.effort == "fast" else None)

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        window, width = Window.of(problem, budget["depth"]), budget["width"]
        cost = window.taps.size * (width + 1) * (1 if problem.norm == "l1" else 4)  # hinf needs FFTs
        evaluations = min(EVALUATIONS[problem.effort], int(WORK[problem.effort] / cost))
        if evaluations < FEWEST_EVALUATIONS:
            return None
        search = JointSearch(window.taps, window.depth, width, _gain(problem, window))
        tests = search.tests(SMOOTHING[problem.norm], evaluations)
        if not tests:
            return None
        certificate = {"k": np.array([test.k for test in tests])}
        for index, (_, X, Y) in enumerate(tests):
            certificate |= {f"X{index}": X, f"Y{index}": Y}
        return Claim(_value(problem, window, width, tests), certificate)

    def recheck(self, problem: Problem, budget: Budget, certificate: Arrays) -> float | None:
        window = Window.of(problem, budget["depth"])
        tests = [
            Test(int(k), *(certificate[f"{name}{index}"].astype(np.longdouble) for name in "XY"))
            for index, k in enumerate(certificate.get("k", []))
        ]
        inside = all(0 < k < window.depth and _fits(len(X), len(Y), k, len(window.taps)) for k, X, Y in tests)
        return _value(problem, window, budget["width"], tests) if tests and inside else None


def _fits(rows: int, columns: int, k: int, lags: int) -> bool:
    """Whether that corner of the unfolding B_k reads only lags below `lags`."""
    return columns <= 2**k and (rows - 1) * 2**k + columns <= lags


def _grid(window: Window) -> int:
    return 2 << depth_for(len(window.taps))


def _gain(problem: Problem, window: Window) -> Gain:
    return lag_gain if problem.norm == "l1" else frequency_gain(_grid(window))


def _value(problem: Problem, window: Window, width: int, tests: list[Test]) -> float:
    inside = window.unit * proven(window.taps, width, tests, _gain(problem, window))
    if problem.norm == "l1":
        return inside + window.tails[1].low
    return max(0.0, inside - window.tail(_grid(window), 1).high)


@dataclass(frozen=True)
class UnseenHankel(TrainBound):
    """C5: hinf >= sigma_1 of the Hankel matrix of the lags from 2^depth on, which no model can change (Nehari 1957)."""

    side = "lower"
    source = "C5"
    norms = ("hinf",)

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        window = Window.of(problem, budget["depth"])
        if window.tails[2].high == 0:
            return None
        return Claim(problem.shared((self.name, window.depth), lambda: _nehari(window, TAIL_SIDES[problem.effort])))


def _nehari(window: Window, longest: int) -> float:
    """Past a finite horizon the error is zero by definition, so there the section may be padded."""
    start = len(window.taps)
    side = max(1, min(longest // window.taps[0].size, max(64 * start, 4096)))  # long beside the window
    stop = start + 2 * side - 1 if window.horizon == "all" else min(start + 2 * side - 1, window.horizon)
    taps = window.target.at(np.arange(start, stop))
    side, unit = min(side, len(taps)), unit_of(taps)
    section = Hankel(taps / unit, side, side)
    return unit * float(section.svd(1).values[0]) * (1 - (sum(section.shape) + 32) * EPSILON)
