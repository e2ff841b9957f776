"""The linear RNN of continuous time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from seqtheory.core.architecture import Architecture, Axis, Budget
from seqtheory.core.continuous import ContinuousKernel
from seqtheory.core.problem import Problem
from seqtheory.core.target import Signature
from seqtheory.families.linear_rnn.architectures.dense import LinearRNN
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.convolution import convolve
from seqtheory.numerics.systems.discretisation import zero_order_hold

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class ContinuousRNN(Architecture):
    """h' = W h + U x, y = C h in continuous time, with `width` real states and a Hurwitz matrix W.

    The kernel is C exp(W t) U. The tensor `dt` is no parameter: it is the step at which the module reads sequences.
    """

    axes: ClassVar[Mapping[str, Axis]] = {"width": Axis((1, 2, 3, 4, 6, 8, 12), 64)}
    domains: ClassVar[tuple[str, ...]] = ("continuous",)
    untrainable: ClassVar[str] = "it acts in continuous time; train a discrete model on target=sampled"

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.continuous.modules import ContinuousRNNModule

        return ContinuousRNNModule(budget["width"], signature.inputs, signature.outputs)

    def parameter_count(self, budget: Budget, signature: Signature) -> int:
        return budget["width"] * (budget["width"] + signature.inputs + signature.outputs)

    def count(self, budget: Budget, weights: Arrays) -> int:
        return super().count(budget, weights) - weights["dt"].size

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        return {"width": len(weights["W"])}

    def predict(self, budget: Budget, signature: Signature, weights: Arrays, x: Array) -> Array:
        held = zero_order_hold(weights["W"], weights["U"], weights["C"], weights["dt"].item())
        return convolve(held.at(np.arange(x.shape[1])), x)


def why_not_continuous(problem: Problem) -> str | None:
    """The reason to decline, unless the problem is a continuous kernel against a continuous linear RNN, in L1."""
    if not (isinstance(problem.target, ContinuousKernel) and isinstance(problem.architecture, ContinuousRNN)):
        return "needs a linear target and a linear RNN of continuous time"
    return None if problem.norm == "l1" else "works in l1 only"


def sampled_problem(problem: Problem) -> Problem:
    """The discrete problem of the steps' integrals, made once, so that the solver and the bounds share their work."""
    target = cast(ContinuousKernel, problem.target).sampled
    return problem.shared("sampled", lambda: Problem(target, LinearRNN(), "l1", problem.horizon, problem.effort))
