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
from seqtheory.sequences.reach import SHORTEST_RUN, reach
from seqtheory.sequences.targets.kernels import Exponential

LONGEST_SUBSTEP = 0.125  # RK4 is then stable at rates up to 22; the most damped oscillator has 10
MAX_UPDATES = 2**17  # sites x substeps for one input: about a millisecond, and a norm reads 2^19 inputs
Step = Annotated[float, pydantic.Field(gt=0, le=100)]


@dataclass(frozen=True)
class HiddenSystem(Filter):
    """One input drives a state that starts at rest, and one output is read from it."""

    signature = Signature(1, 1)

    @abstractmethod
    def simulate(self, x: Array) -> Array:
        """The output for inputs of shape (batch, time)."""

    @abstractmethod
    def memory(self) -> int:
        """The default horizon: lags enough for the state to forget its start."""

    def respond(self, x: Array) -> Array:
        y = self.simulate(np.array(x[..., 0], float))
        if not np.isfinite(y).all():
            raise InputError(f"The state of {self.label} overflows under these inputs. Drive it more weakly.")
        return y[..., None]

    def horizon(self, requested: Horizon, norm: str) -> Horizon:
        lags = super().horizon(requested or self.memory(), norm)
        self.sample(np.random.default_rng(0), 4, SHORTEST_RUN)  # An overflow is refused here, before any work.
        return lags


@dataclass(frozen=True)
class NARMA(HiddenSystem):
    """The NARMA recurrence of the given order, clipped to [-ceiling, ceiling] so that it cannot blow up.

    y(t) = y(t-1) (0.3 + 0.5 mean(y(t-order..t-1))) + 1.5 x(t) x(t-order+1) + 0.1, which at order 10 is the usual
    benchmark. Unclipped, a long enough stretch of large inputs sends it to infinity. The default ceiling lies just
    below the unstable level of the mean dynamics, so the output always comes back.
    """

    order: Annotated[int, pydantic.Field(ge=1, le=4096)] = 10  # 16 times this is the longest test run
    ceiling: Positive = 1.0
    law: InputLaw = Uniform(0.0, 0.5)

    def simulate(self, x: Array) -> Array:
        from seqtheory.sequences.numerics.driven import narma  # imports numba

        return narma(x, self.order, self.ceiling)

    def memory(self) -> int:
        return max(SHORTEST_RUN, 16 * self.order)


@dataclass(frozen=True)
class ForcedOscillator(HiddenSystem):
    """A damped Duffing oscillator: y'' + 2 damping y' + y + cubic y^3 = x, each input held for the time `step`."""

    damping: Annotated[float, pydantic.Field(gt=0, le=5)] = 0.2
    cubic: NonNegative = 1.0
    step: Step = 0.5
    law: InputLaw = Uniform()

    def simulate(self, x: Array) -> Array:
        from seqtheory.sequences.numerics.driven import duffing  # imports numba

        return duffing(x, self.damping, self.cubic, self.step, math.ceil(self.step / LONGEST_SUBSTEP))

    def memory(self) -> int:
        growth = np.roots([1, 2 * self.damping, 1]).real.max()  # of the slowest mode at rest
        return reach(Exponential(math.exp(growth * self.step)))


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

    def __post_init__(self) -> None:
        super().__post_init__()
        if (updates := self.sites * self._substeps()) > MAX_UPDATES:
            raise InputError(f"{self.label}: sites x substeps = {updates:,} is past the limit of {MAX_UPDATES:,}.")

    def simulate(self, x: Array) -> Array:
        from seqtheory.sequences.numerics.driven import lorenz96  # imports numba

        return lorenz96(self.gain * x, self.sites, self.forcing, self.step, self._substeps())

    def memory(self) -> int:
        angles = 2 * np.pi * np.arange(self.sites) / self.sites
        growth = self.forcing * (np.cos(angles) - np.cos(2 * angles)).max() - 1  # of the slowest wave at rest
        return reach(Exponential(math.exp(growth * self.step))) if growth < 0 else SHORTEST_RUN

    def _substeps(self) -> int:
        return math.ceil(self.step / LONGEST_SUBSTEP * max(1.0, self.forcing))
