"""The grid on which poles are refined, and how it is made finer when it misjudges an error."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from seqtheory.families.linear_rnn.numerics.pole_fit.frequency_grid import FrequencyGrid, telling_places
from seqtheory.families.linear_rnn.numerics.pole_fit.grid import Grid
from seqtheory.families.linear_rnn.numerics.pole_fit.lag_grid import LagGrid
from seqtheory.families.linear_rnn.solvers.kernel_samples import FIRST_HEAD, KernelSamples
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.realisation import stabilised
from seqtheory.numerics.systems.state_space import System, impulse_response

MAX_ROWS = 2**15
"""A grid of lags whose least-squares problem has more rows is made no denser."""

MAX_HEAD = 2**14
"""Over all lags, a spectrum takes the kernel to be smooth from this lag on at the latest."""

MAX_EXCHANGES = 2


class Sampled(NamedTuple):
    """A grid, and the kernel on it."""

    grid: Grid
    values: Array


class Grids(ABC):
    """A supply of grids. Each method returns None if the last grid stands."""

    def __init__(self, samples: KernelSamples, density: int) -> None:
        self._samples, self._density = samples, density

    @abstractmethod
    def first(self) -> Sampled:
        """The grid for the model with no states."""

    def for_width(self, width: int, guides: list[System]) -> Sampled | None:
        """The grid on which to start a width, given the best models known."""
        return None

    @abstractmethod
    def finer(self, misjudged: System) -> Sampled | None:
        """A grid that sees this model's error better."""


class Lags(Grids):
    """For l1 and l2: graded lags, whose dense part doubles."""

    def first(self) -> Sampled:
        return self._use(FIRST_HEAD)

    def finer(self, misjudged: System) -> Sampled | None:
        grid, taps = self._grid, self._samples.taps
        is_densest = len(grid.lags) * taps[0].size > MAX_ROWS or grid.dense >= min(grid.stop, 4 * len(taps))
        return None if is_densest else self._use(2 * grid.head)

    def _use(self, head: int) -> Sampled:
        self._grid = LagGrid(head, self._density, self._samples.stop)
        return Sampled(self._grid, self._samples.on(self._grid))


class Frequencies(Grids):
    """For hinf: those frequencies of a fine spectrum that tell most about the errors of the latest models.

    The spectrum of an endless kernel is approximate. So it is taken of a good model's error, which scales its fault
    down, and the model's exact response is added.
    """

    def first(self) -> Sampled:
        samples = self._samples
        lags = max(len(samples.taps), FIRST_HEAD) if samples.is_finite else min(2 * len(samples.taps), MAX_HEAD)
        self._fine = LagGrid(1 << (lags - 1).bit_length(), self._density, samples.stop)
        self._values = samples.on(self._fine)
        return self.for_width(0, [System.empty(*samples.taps.shape[1:]).padded(1)])

    def for_width(self, width: int, guides: list[System]) -> Sampled:
        self._count, self._exchanges, self._places = self._density * (6 + width // 2), 0, np.arange(0)
        return self._guided(guides)

    def finer(self, misjudged: System) -> Sampled | None:
        self._exchanges += 1
        return self._guided([misjudged]) if self._exchanges <= MAX_EXCHANGES else None

    def _guided(self, guides: list[System]) -> Sampled:
        guides = [stabilised(guide, self._samples.radius) for guide in guides]
        residuals = [self._fine.spectrum(self._values - self._kernel(guide)) for guide in guides]
        self._places = np.union1d(self._places, telling_places(residuals, self._count))
        grid = FrequencyGrid(self._fine.frequencies[self._places], self._fine.stop)
        (W, U, C), residual = min(zip(guides, residuals, strict=True), key=lambda pair: np.abs(pair[1]).max())
        return Sampled(grid, residual[self._places] + grid.states(W, C) @ U)

    def _kernel(self, system: System) -> Array:
        if self._samples.is_finite:
            return impulse_response(*system, self._fine.stop)
        return self._fine.states(system.W, system.C) @ system.U
