"""Filters with a hidden state: a nonlinear recurrence, or h' = f(h, x), y = g(h)."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pydantic

from seqtheory.core.component import NonNegative, Positive
from seqtheory.core.errors import InputError
from seqtheory.core.laws import InputLaw, Uniform
from seqtheory.core.target import Filter, Horizon, Signature
from seqtheory.numerics.arrays import Array

LONGEST_SUBSTEP = 0.125
Step = Annotated[float, pydantic.Field(gt=0, le=100)]


@dataclass(frozen=True)
class HiddenSystem(Filter):
    """One input drives a state that starts at rest, and one output is read from it."""

    @abstractmethod
    def simulate(self, x: Array) -> Array:
        """The output for inputs of shape (batch, time)."""

    @property
    def signature(self) -> Signature:
        return Signature(1, 1)

    def respond(self, x: Array) -> Array:
        y = self.simulate(np.array(x[..., 0], float))
        if not np.isfinite(y).all():
            raise InputError(f"The state of {self.label} overflows under these inputs. Drive it more weakly.")
        return y[..., None]

    def horizon(self, requested: Horizon, norm: str) -> Horizon:
        lags = super().horizon(requested, norm)
        self.sample(np.random.default_rng(0), 4, 256)
        return lags


@dataclass(frozen=True)
class NARMA(HiddenSystem):
    """The NARMA recurrence of the given order, clipped to [-ceiling, ceiling] so that it cannot blow up.

    y(t) = y(t-1) (0.3 + 0.5 mean(y(t-order..t-1))) + 1.5 x(t) x(t-order+1) + 0.1, which at order 10 is the usual
    benchmark. Unclipped, a long enough stretch of large inputs sends it to infinity. The default ceiling lies just
    below the unstable level of the mean dynamics, so the output always comes back.
    """

    order: Annotated[int, pydantic.Field(ge=1, le=4096)] = 10
    ceiling: Positive = 1.0
    law: InputLaw = Uniform(0.0, 0.5)

    def simulate(self, x: Array) -> Array:
        from seqtheory.sequences.numerics.driven import narma

        return narma(x, self.order, self.ceiling)

    def horizon(self, requested: Horizon, norm: str) -> Horizon:
        return super().horizon(requested or max(256, 16 * self.order), norm)


@dataclass(frozen=True)
class ForcedOscillator(HiddenSystem):
    """A damped Duffing oscillator: y'' + 2 damping y' + y + cubic y^3 = x, each input held for the time `step`."""

    damping: Annotated[float, pydantic.Field(gt=0, le=5)] = 0.2
    cubic: NonNegative = 1.0
    step: Step = 0.5
    law: InputLaw = Uniform()

    def simulate(self, x: Array) -> Array:
        from seqtheory.sequences.numerics.driven import duffing

        return duffing(x, self.damping, self.cubic, self.step, math.ceil(self.step / LONGEST_SUBSTEP))


@dataclass(frozen=True)
class Lorenz96(HiddenSystem):
    """A Lorenz-96 ring whose first site is driven by gain * x; y is the last site's distance from equilibrium.

    h_i' = (h_{i+1} - h_{i-2}) h_{i-1} - h_i + forcing, from h = forcing, each input held for the time `step`. The
    equilibrium is stable for forcing below 8/9. Near 8 the ring is chaotic, and has no fading memory.
    """

    sites: Annotated[int, pydantic.Field(ge=4, le=1024)] = 5
    forcing: Annotated[float, pydantic.Field(ge=0, le=16)] = 0.5
    gain: Positive = 4.0
    step: Step = 0.25
    law: InputLaw = Uniform()

    def simulate(self, x: Array) -> Array:
        from seqtheory.sequences.numerics.driven import lorenz96

        substeps = math.ceil(self.step / LONGEST_SUBSTEP * max(1.0, self.forcing))
        return lorenz96(self.gain * x, self.sites, self.forcing, self.step, substeps)
