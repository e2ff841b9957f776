"""The sup, L1 and L2 norms of a static error, under the probability of the target's region."""

from abc import ABC
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from seqtheory.core.function import POWERS, Function, as_function
from seqtheory.core.model import Model
from seqtheory.core.norm import Measurement, Norm
from seqtheory.core.problem import Problem
from seqtheory.families.static.norms.interval import interval_error
from seqtheory.families.static.norms.sampled import sampled_error

TEST_STREAM = np.random.SeedSequence(0, spawn_key=(0x57A71C,))
"""The source of the test points, which no solver's seed reproduces."""


def static_error(problem: Problem, model: Model, rng: np.random.Generator) -> Measurement:
    """The error in the problem's norm, by the most exact method that the target and the model allow."""
    target, power = as_function(problem.target), POWERS[problem.norm]
    on_interval = interval_error(target, model, power, rng) if target.interval else None
    return on_interval or sampled_error(target, model, power, rng)


@dataclass(frozen=True)
class FunctionNorm(Norm, ABC):
    """A norm of target minus model."""

    revision: ClassVar[int] = 2

    def declines(self, problem: Problem) -> str | None:
        return None if isinstance(problem.target, Function) else "needs a static function"

    def measure(self, problem: Problem, model: Model) -> Measurement:
        return static_error(problem, model, np.random.default_rng(TEST_STREAM))


@dataclass(frozen=True)
class FunctionSup(FunctionNorm):
    """The largest error against a static function: exact or enclosed on an interval, else searched from below."""

    family = "sup"


@dataclass(frozen=True)
class FunctionL1(FunctionNorm):
    """The mean absolute error against a static function: exact for piecewise polynomials, else sampled."""

    family = "l1"


@dataclass(frozen=True)
class FunctionL2(FunctionNorm):
    """The root mean square error against a static function: exact for piecewise polynomials, else sampled."""

    family = "l2"
