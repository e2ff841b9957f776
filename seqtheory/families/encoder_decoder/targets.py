"""Two-time kernels: targets for encoder-decoders."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from seqtheory.core.component import Natural, NonNegative, RealArray
from seqtheory.core.two_time import MAX_STEPS, TwoTimeTarget
from seqtheory.numerics.arrays import Array

Steps = Annotated[int, pydantic.Field(ge=1, le=MAX_STEPS)]


@dataclass(frozen=True)
class TwoTime(TwoTimeTarget):
    """A two-time kernel with singular values exp(-rate k) or (1 + k)^-rate, for k = 0, 1, ...

    The singular vectors are cosines of rising frequency, which few states can produce, or random vectors, which need
    about as many states as steps.
    """

    decay: Literal["exponential", "power"] = "exponential"
    rate: NonNegative = 1.0
    basis: Literal["cosine", "random"] = "cosine"
    input_steps: Steps = 32
    output_steps: Steps = 32
    seed: Natural = 0

    def kernel(self) -> Array:
        k = np.arange(min(self.input_steps, self.output_steps))
        values = np.exp(-self.rate * k) if self.decay == "exponential" else (1.0 + k) ** -self.rate
        rng = np.random.default_rng(self.seed)
        left, right = (self._vectors(steps, len(k), rng) for steps in (self.output_steps, self.input_steps))
        return left * values @ right.T

    def _vectors(self, steps: int, count: int, rng: np.random.Generator) -> Array:
        if self.basis == "random":
            return np.linalg.qr(rng.standard_normal((steps, count))).Q
        cosines = np.cos(np.pi * np.outer(np.arange(steps) + 0.5, np.arange(count)) / steps)
        return cosines / np.linalg.norm(cosines, axis=0)


@dataclass(frozen=True)
class Hilbert(TwoTimeTarget):
    """R[t, s] = 1 / (1 + t + s): long memory, and yet a low temporal rank."""

    input_steps: Steps = 32
    output_steps: Steps = 32

    def kernel(self) -> Array:
        return 1 / (1.0 + np.add.outer(np.arange(self.output_steps), np.arange(self.input_steps)))


@dataclass(frozen=True)
class Reversal(TwoTimeTarget):
    """Read `steps` inputs, then give them back last first: full temporal rank."""

    steps: Steps = 32

    def kernel(self) -> Array:
        return np.eye(self.steps)


@dataclass(frozen=True)
class Copying(TwoTimeTarget):
    """Read `steps` inputs, then give them back in their order: full temporal rank."""

    steps: Steps = 32

    def kernel(self) -> Array:
        return np.eye(self.steps)[::-1]


@dataclass(frozen=True)
class TwoTimeKernel(TwoTimeTarget):
    """A two-time kernel given as an array R, (output steps, input steps); column 0 weighs the last input."""

    R: RealArray

    @classmethod
    def example(cls) -> dict[str, Any]:
        return {"target": TwoTimeKernel(np.tri(6))}

    def kernel(self) -> Array:
        return self.R
