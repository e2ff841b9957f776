"""The survey's estimate (4.6) for linear CNNs, in the one case where it is true."""

import math
from dataclasses import dataclass

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Claim
from seqtheory.core.problem import Problem
from seqtheory.families.linear_cnn.bounds.unfoldings import TrainBound, Window
from seqtheory.numerics.tap_norms import EPSILON
from seqtheory.numerics.tensor_train import mode_spectrum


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
        first = math.ceil(depth * width ** (1 / depth) - 1e-9)
        dropped = np.linalg.norm(values[first - 1 :] + (len(window.taps) + 8) * EPSILON * values[0])
        return Claim(window.unit * float(dropped) + window.tails[2].high)
