"""The best `ssm` of each width: the best of every candidate of that width or less, so errors never rise."""

import dataclasses
import math
from functools import cached_property
from typing import cast

import numpy as np

from seqtheory.core.norm import Measurement
from seqtheory.core.problem import Problem
from seqtheory.families.linear_rnn.architectures.dense import LinearRNN
from seqtheory.families.linear_rnn.architectures.diagonal import SSM
from seqtheory.families.linear_rnn.numerics.diagonal_forms import cluster, ring
from seqtheory.families.linear_rnn.solvers.diagonal_search import DiagonalSearch
from seqtheory.families.linear_rnn.solvers.kernel_samples import KernelSamples
from seqtheory.families.linear_rnn.solvers.width_ladder import LEAST_GAIN, NORMS, WidthLadder, is_tried
from seqtheory.numerics.arrays import Arrays
from seqtheory.numerics.systems.state_space import System

MATCHED = 1.001  # Within this factor of the dense model's error, a search in the smaller class has little to gain.
PROGRESS, PATIENCE = 0.99, 16  # The search pauses once this many widths for each output have gained under 1%.


class DiagonalLadder:
    """Walks up the widths beside the dense construction, and searches only where that one's models do not fit."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._architecture = problem, cast(SSM, problem.architecture)
        self._samples, self._norm = KernelSamples(problem), NORMS[problem.norm]()
        self._dense = WidthLadder(dataclasses.replace(problem, architecture=LinearRNN()))
        self._channels = self._samples.taps.shape[1:]
        self._width, self._measured = 1, Measurement(math.inf)
        self._best = self._last_dense = System.empty(*self._channels).padded(1)
        self._waiting: list[System] = []  # Dense models that may fit a greater width, where real poles can take pairs.
        self._floor = self._offer(self._best).floor
        self._last_progress, self._errors_then = 1, np.full(2, math.inf)
        self._try()

    def weights(self, width: int) -> Arrays:
        """The tensors for `width`. Widths must be asked for in ascending order."""
        while self._width < width:
            self._width += 1
            if is_tried(self._width) and self._measured.error:
                self._try()
        return cast(Arrays, self._weights(self._best, width))

    @np.errstate(over="ignore", invalid="ignore")
    def _try(self) -> None:
        error, dense = self._dense.best(self._width)
        if dense is not self._last_dense:
            self._waiting.append(dense)
        self._last_dense = dense
        self._waiting = [system for system in self._waiting if not self._is_placed(system)]
        if self._is_stalled(error) or self._measured.error <= MATCHED * error + self._floor:
            return
        self._search.resume_from(self._best)
        starts = [dense] if dense.C.any() else []
        if self._architecture.modes == "complex":
            starts.append(ring(self._width, *self._channels))
        elif self._samples.support:
            starts.append(cluster(self._width, self._samples.taps))
        self._search.improve(self._width, starts, self._offer)

    def _is_stalled(self, dense_error: float) -> bool:
        """Whether many widths have gained little, here and in the dense model. More modes then only cancel more."""
        errors = np.array([self._measured.error, dense_error])
        if (errors < PROGRESS * self._errors_then).any():
            self._last_progress, self._errors_then = self._width, errors
        return self._width > self._last_progress + PATIENCE * self._channels[0]

    def _is_placed(self, system: System) -> bool:
        """Offer the system if its poles fit. Whether that is the end of it, as it is with real modes in any case."""
        return self._offer(system).error < math.inf or self._architecture.modes == "real"

    @cached_property
    def _search(self) -> DiagonalSearch:
        return DiagonalSearch(self._samples, self._problem.norm, self._problem.effort, self._architecture)

    def _weights(self, system: System, width: int) -> Arrays | None:
        return self._architecture.weights_of(System(**self._samples.weights(system, len(system.W))), width)

    def _offer(self, system: System) -> Measurement:
        """Measure a system as the `ssm` that it becomes, and keep it if it gains more than it adds in rounding."""
        if (weights := self._weights(system, self._width)) is None:
            return Measurement(math.inf)
        model = self._problem.model({"width": self._width}, weights)
        measured, best = self._norm.measure(self._problem, model), self._measured
        if measured.error + max(measured.floor - best.floor, 0.0) < (1 - LEAST_GAIN) * best.error:
            self._best, self._measured = system, measured
        return measured
