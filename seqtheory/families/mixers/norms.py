"""The distance between a mixer and a model's matrix."""

from abc import ABC
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from seqtheory.core.errors import Unmeasurable
from seqtheory.core.model import Model
from seqtheory.core.norm import Measurement, Norm
from seqtheory.core.problem import Details, Problem
from seqtheory.families.mixers.architectures import TimeVaryingRNN, unless_mixing
from seqtheory.families.mixers.targets import MixerTarget
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import unit_of
from seqtheory.sequences.norms.kernel import FLOOR


@dataclass(frozen=True)
class MixerNorm(Norm, ABC):
    """A norm of A - M, with the diagonal. `order` is NumPy's name for it."""

    priority: ClassVar[int] = 30
    order: ClassVar[Literal["fro", 2]]

    def declines(self, problem: Problem) -> str | None:
        return unless_mixing(problem, self.family)

    def measure(self, problem: Problem, model: Model) -> Measurement:
        assert isinstance(problem.target, MixerTarget)
        if not isinstance(model.architecture, TimeVaryingRNN):
            raise Unmeasurable(f"{self.name} needs a model with a matrix")
        A = problem.target.matrix
        size = problem.shared(self.name, lambda: self._of(A))
        # On a linear map, no constant beats 0.
        details: Details = {"target_norm": size, "constant_error": size, "constant_se": None}
        return Measurement(self._of(A - model.architecture.matrix(model.weights)), floor=FLOOR * size, details=details)

    def _of(self, matrix: Array) -> float:
        if not np.isfinite(matrix).all():
            return np.inf
        unit = unit_of(matrix)
        return unit * float(np.linalg.norm(matrix / unit, self.order))


@dataclass(frozen=True)
class MixerL2(MixerNorm):
    """The Frobenius norm: the RMS, under white unit-variance input, of the error's length over all steps."""

    family: ClassVar[str] = "l2"
    order = "fro"


@dataclass(frozen=True)
class MixerHinf(MixerNorm):
    """The spectral norm: the largest length of the error over all steps, for inputs of length at most 1."""

    family: ClassVar[str] = "hinf"
    order = 2
