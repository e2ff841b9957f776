"""Errors on a two-time target: exact for a linear model, and from inputs for any other."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from seqtheory.core.model import Model
from seqtheory.core.norm import Measurement, Norm
from seqtheory.core.problem import Problem
from seqtheory.core.two_time import HasTwoTimeKernel, TwoTimeTarget
from seqtheory.families.encoder_decoder.numerics.matrix_norms import matrix_norm
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.ascent import Box, Score, UnitBall, ascend, lengths
from seqtheory.numerics.estimates import power_mean
from seqtheory.numerics.tap_norms import unit_of
from seqtheory.sequences.norms.runs import held_out

ROUNDING = 1e-9
RUNS = 4096
CLIMBS = 4


@dataclass(frozen=True)
class TwoTimeNorm(Norm, ABC):
    """A norm of R - R_hat where the model has a kernel, and the error that it stands for where not."""

    priority: ClassVar[int] = 30

    @abstractmethod
    def sampled(self, target: TwoTimeTarget, model: Model) -> tuple[float, float | None]:
        """The error of any model, with its standard error; None there for a value from below."""

    def declines(self, problem: Problem) -> str | None:
        return None if isinstance(problem.target, TwoTimeTarget) else "needs a two-time target"

    def measure(self, problem: Problem, model: Model) -> Measurement:
        assert isinstance(problem.target, TwoTimeTarget)
        R = problem.target.matrix
        size = problem.shared(self.name, lambda: matrix_norm(R, self.family))
        if isinstance(model.architecture, HasTwoTimeKernel):
            error = matrix_norm(R - model.architecture.two_time_kernel(model.weights, *R.shape), self.family)
            return Measurement(error, floor=ROUNDING * size, details={"target_norm": size})
        error, se = self.sampled(problem.target, model)
        return Measurement(
            error, "sampled", ROUNDING * size, se=se, from_below=se is None, details={"target_norm": size}
        )


@dataclass(frozen=True)
class TwoTimeL2(TwoTimeNorm):
    """The Hilbert-Schmidt norm: the RMS, under white unit-variance input, of the error's length over all outputs."""

    family: ClassVar[str] = "l2"

    def sampled(self, target: TwoTimeTarget, model: Model) -> tuple[float, float]:
        x = held_out().standard_normal((RUNS, target.matrix.shape[1]))
        return power_mean(lengths(_errors(target, model, x))[:, None], 2)


@dataclass(frozen=True)
class TwoTimeHinf(TwoTimeNorm):
    """The spectral norm: the largest length of the error over all outputs, for inputs of length at most 1."""

    family: ClassVar[str] = "hinf"

    def sampled(self, target: TwoTimeTarget, model: Model) -> tuple[float, None]:
        directions = np.linalg.svd(_linearised(target, model), full_matrices=False).Vh
        return _worst(lambda x: lengths(_errors(target, model, x[:, 0])), UnitBall(), directions), None


@dataclass(frozen=True)
class TwoTimeL1(TwoTimeNorm):
    """max_t sum_s |error[t, s]|: the largest error of any output, for inputs with |x(s)| <= 1."""

    family: ClassVar[str] = "l1"

    def sampled(self, target: TwoTimeTarget, model: Model) -> tuple[float, None]:
        directions = np.concatenate([_linearised(target, model), target.matrix[:, ::-1]])
        return _worst(lambda x: np.abs(_errors(target, model, x[:, 0])).max(axis=1), Box(0.0, 1.0), directions), None


def _errors(target: TwoTimeTarget, model: Model, x: Array) -> Array:
    """(runs, output steps) for inputs (runs, input steps)."""
    return (target.respond(x[..., None]) - model.predict(x[..., None]))[..., 0]


def _linearised(target: TwoTimeTarget, model: Model) -> Array:
    """The error's odd response to a unit pulse at each input step, (output steps, input steps), up to scale."""
    pulses = np.eye(target.matrix.shape[1])
    odd = np.nan_to_num(_errors(target, model, pulses) - _errors(target, model, -pulses)).T
    return odd / unit_of(odd)


def _worst(score: Score, region: Box | UnitBall, directions: Array) -> float:
    """Climb from the best of the given and some random directions. A whole input is one point of the region."""
    rng = held_out()
    noise = rng.standard_normal((RUNS // 4, directions.shape[1]))
    starts = region.farthest(np.concatenate([directions, -directions, noise])[:, None])
    values = score(starts)
    if not np.isfinite(values).all():
        return np.inf
    best = np.argsort(-values)[:CLIMBS]
    return float(ascend(score, region, starts[best], values[best], np.ones_like(starts[0]), RUNS // 2, rng).value)
