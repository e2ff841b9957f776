"""Errors on a two-time target: exact for a linear model, and from inputs for any other."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from seqtheory.core.model import Model
from seqtheory.core.norm import Measurement, Norm
from seqtheory.core.problem import Problem
from seqtheory.core.two_time import TwoTimeTarget
from seqtheory.families.encoder_decoder.architectures import LinearEncoderDecoder
from seqtheory.families.encoder_decoder.numerics.matrix_norms import matrix_norm
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.ascent import Box, Peak, Region, Score, UnitBall, ascend, lengths
from seqtheory.numerics.estimates import power_mean
from seqtheory.numerics.tap_norms import unit_of
from seqtheory.sequences.norms.kernel import FLOOR
from seqtheory.sequences.norms.runs import held_out, rounding_floor
from seqtheory.sequences.norms.worst_case import CLIMBS

RUNS = 4096  # a Gaussian error's RMS then has a standard error of at most 1.1%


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
        if isinstance(model.architecture, LinearEncoderDecoder):
            error = matrix_norm(R - model.architecture.two_time_kernel(model.weights, *R.shape), self.family)
            return Measurement(error, floor=FLOOR * size, details={"target_norm": size})
        error, se = self.sampled(problem.target, model)
        floor = max(FLOOR * size, rounding_floor(size, error, model.epsilon))
        return Measurement(error, "sampled", floor, se=se, from_below=se is None, details={"target_norm": size})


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
        return _worst(target, model, lengths, UnitBall(), directions), None


@dataclass(frozen=True)
class TwoTimeL1(TwoTimeNorm):
    """max_t sum_s |error[t, s]|: the largest error of any output, for inputs with |x(s)| <= 1."""

    family: ClassVar[str] = "l1"

    def sampled(self, target: TwoTimeTarget, model: Model) -> tuple[float, None]:
        directions = np.concatenate([_linearised(target, model), target.matrix[:, ::-1]])
        return _worst(target, model, lambda errors: np.abs(errors).max(axis=1), Box(0.0, 1.0), directions), None


def _errors(target: TwoTimeTarget, model: Model, x: Array) -> Array:
    """(runs, output steps) for inputs (runs, input steps)."""
    return (target.respond(x[..., None]) - model.predict(x[..., None]))[..., 0]


def _linearised(target: TwoTimeTarget, model: Model) -> Array:
    """The error's odd response to a unit pulse at each input step, (output steps, input steps), up to scale."""
    pulses = np.eye(target.matrix.shape[1])
    odd = np.nan_to_num(_errors(target, model, pulses) - _errors(target, model, -pulses)).T
    return odd / unit_of(odd)


def _worst(target: TwoTimeTarget, model: Model, size: Score, region: Region, directions: Array) -> float:
    """Climb from the best of the given and some random directions. A whole input is one point of the region."""

    def score(x: Array) -> Array:
        return size(_errors(target, model, x[:, 0]))

    rng = held_out()
    noise = rng.standard_normal((RUNS // 4, directions.shape[1]))
    starts = region.farthest(np.concatenate([directions, -directions, noise])[:, None])
    values = score(starts)
    if not np.isfinite(values).all():
        return np.inf
    best = [Peak(starts[index], values[index]) for index in np.argsort(-values)[:CLIMBS]]
    return float(ascend(score, region, best, np.ones_like(starts[0]), RUNS // 2, rng, model.epsilon).value)
