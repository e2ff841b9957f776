"""Errors of any model of a filter, from fresh inputs drawn from the target's law.

On the horizon T, target and model start from rest and read T inputs. The last output depends on lags 0..T-1 and on no
later input, whether or not the model is causal. But a model with a clock can be right at that one step alone. So a mean
error is the larger of the last step's and that over steps T//2..T-1, and a worst error is taken over all steps.
"""

import math
from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import pydantic

from seqtheory.core.component import Count, Fraction
from seqtheory.core.model import Model
from seqtheory.core.norm import STANDARD_ERRORS, Measurement, Norm
from seqtheory.core.problem import Details, Problem
from seqtheory.core.target import KernelTarget
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.ascent import lengths
from seqtheory.numerics.estimates import Estimate, largest, pooled_power_mean, power_mean
from seqtheory.sequences.norms.runs import (
    FEWEST_RUNS,
    Runs,
    not_runnable,
    require_settled,
    rounding_floor,
    run_length,
    runs,
)

ROUGH = 0.1  # a mean of error^p less certain than this rests on a few large errors, and so does its standard error
ROUGH_STEPS = 8  # times `steps`: cuts that uncertainty to about a third


@dataclass(frozen=True)
class SampledMean(Norm, ABC):
    """(E |error|^p)^(1/p), at the last step or over the later half if that is larger. By default p is 2.

    Draws runs until the standard error is below `precision` times the error, or `steps` inputs are used. An estimate
    that is still rough by then may use ROUGH_STEPS times as many.
    """

    priority: ClassVar[int] = 10
    revision: ClassVar[int] = 2
    precision: Fraction = 0.01
    steps: Count = 2**18  # 1,024 runs of the default length

    def declines(self, problem: Problem) -> str | None:
        return not_runnable(problem)

    def measure(self, problem: Problem, model: Model) -> Measurement:
        length, p = run_length(problem, model), self.parameters().get("p", 2)
        batches: list[Runs] = []
        errors: list[tuple[Array, Array | None]] = []
        while True:
            batch = runs(problem, length, len(batches))
            batches.append(batch)
            short = batch.short_y - model.predict(batch.short_x) if model.architecture.is_causal else None
            errors.append(_sizes(batch, batch.y - model.predict(batch.x), short))
            count = len(batches) * len(batch.x)
            if count >= FEWEST_RUNS:
                error, se = _estimate(errors, p)
                allowed = self.steps * (ROUGH_STEPS if p * se > ROUGH * error else 1)
                if not se > self.precision * error or count * length >= allowed:
                    require_settled(problem, model, length, error)
                    return measured_on(batches, model, error, se)


def _sizes(batch: Runs, whole: Array, short: Array | None) -> tuple[Array, Array | None]:
    """The Euclidean sizes of a signal over the later half of each run, and at the end of each short run."""
    paired = None if short is None else lengths(short[np.arange(len(short)), batch.last])
    return lengths(whole[:, whole.shape[1] // 2 :]), paired


def _estimate(parts: Sequence[tuple[Array, Array | None]], p: float) -> Estimate:
    sizes, paired = zip(*parts, strict=True)
    later_half = np.concatenate(sizes)
    last_step = power_mean(later_half, p, None if paired[0] is None else np.concatenate(paired))
    return largest([last_step, pooled_power_mean(later_half, p)], STANDARD_ERRORS)


def measured_on(batches: Sequence[Runs], model: Model, error: float, se: float | None = None) -> Measurement:
    """The error, with its floor and the target's size on these runs. Without `se` it is a value from below."""
    length = batches[0].y.shape[1]

    def rms_about(level: Array | float) -> float:
        return _estimate([_sizes(batch, batch.y - level, batch.short_y - level) for batch in batches], 2).value

    mean = np.mean([batch.y[:, length // 2 :].mean(axis=(0, 1)) for batch in batches], axis=0)
    rms = rms_about(0.0)
    floor = rounding_floor(rms, error, max(model.epsilon, batches[0].epsilon))
    details: Details = {"target_rms": rms, "target_std": rms_about(mean), "run_length": length}
    return Measurement(error, "sampled", floor, se=se, from_below=se is None, details=details)


@dataclass(frozen=True)
class SampledL2(SampledMean):
    """The RMS output error under the target's input law, with a standard error."""

    family: ClassVar[str] = "l2"


@dataclass(frozen=True)
class SampledLp(SampledMean):
    """(E |error|^p)^(1/p) under the target's input law, with a standard error."""

    family: ClassVar[str] = "lp"
    p: Annotated[float, pydantic.Field(ge=1, le=16)] = 4.0  # higher moments rest on too few samples

    def declines(self, problem: Problem) -> str | None:
        if problem.horizon == "all" and problem.target.signature.outputs > 1:
            return "needs a finite horizon where there are several outputs"
        return super().declines(problem)


@dataclass(frozen=True)
class SampledSup(Norm):
    """The largest output error at any step of `runs` draws from the target's law: an estimate from below."""

    family: ClassVar[str] = "sup"
    priority: ClassVar[int] = 10
    revision: ClassVar[int] = 2
    runs: Annotated[int, pydantic.Field(ge=1, le=2**20)] = 1024

    def declines(self, problem: Problem) -> str | None:
        if isinstance(problem.target, KernelTarget):
            return "is infinite on a linear target, whose worst error over bounded inputs is norm=l1"
        return not_runnable(problem)

    def measure(self, problem: Problem, model: Model) -> Measurement:
        length = run_length(problem, model)
        size = len(runs(problem, length, 0).x)
        batches = [runs(problem, length, index) for index in range(math.ceil(self.runs / size))]
        errors = np.concatenate([lengths(batch.y - model.predict(batch.x)).max(axis=1) for batch in batches])
        return measured_on(batches, model, float(errors[: self.runs].max()))
