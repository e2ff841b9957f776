"""The worst error over bounded inputs and all steps, by search. Each is the error on one input: a value from below."""

from abc import ABC
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from seqtheory.core.component import Count
from seqtheory.core.model import Model
from seqtheory.core.norm import Measurement, Norm
from seqtheory.core.problem import Problem
from seqtheory.core.target import Filter, KernelTarget
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.ascent import PROGRESS, Box, Peak, Region, UnitBall, aligned, amplitudes, ascend, lengths
from seqtheory.numerics.tap_norms import spectral_norms, tap_norm
from seqtheory.sequences.norms.antipodes import at_least_the_bound
from seqtheory.sequences.norms.difference import window_of
from seqtheory.sequences.norms.runs import (
    errors,
    held_out,
    is_steady,
    not_runnable,
    rounding_floor,
    run_length,
    runs,
)
from seqtheory.sequences.norms.sampled import measured_on
from seqtheory.sequences.reach import SHORTEST_RUN, taps_from

CLIMBS = 4  # each gets a sixth of the steps, which leaves a third for choosing the starts
DISTINCT = 0.3  # in radii, averaged over the inputs that matter: closer starts would climb the same hill
LONG_PAST = 2**14  # lags put before the worst input: four times the longest run, and evaluated only twice


@dataclass(frozen=True, eq=False)
class Search:
    """Inputs of `length` steps within `region`, scored by the size of the error, which rounds at `epsilon`."""

    target: Filter
    model: Model
    region: Region
    length: int
    epsilon: float

    def sizes(self, x: Array) -> Array:
        """The size of the error at each step of each run; infinite where the model's output is not a number."""
        sizes = lengths(errors(self.target, self.model, x))
        return np.where(np.isnan(sizes), np.inf, sizes)

    def worst(self, steps: int) -> tuple[Peak, float]:
        """The worst input found for the last step, and the worst error at any step, in about `steps` of the model."""
        rng, linearised = held_out(), self._linearised()
        noise = self._random(rng, max(16, steps // max(self.length, SHORTEST_RUN) // 4))  # a quarter of the steps
        starts = np.concatenate([self._aligned(linearised), self._periodic(), noise])
        sizes = self.sizes(starts)
        if not np.isfinite(sizes).all():
            return Peak(starts[sizes.max(axis=1).argmax()], np.inf), np.inf
        gains, runs = spectral_norms(linearised), steps // self.length // (CLIMBS + 2)
        last = self._climb(self.length - 1, starts, sizes[:, -1], gains, runs, rng)
        starts, sizes = np.concatenate([starts, last.x[None]]), np.concatenate([sizes, self.sizes(last.x[None])])
        if not last.value * (1 + PROGRESS) < sizes.max() < np.inf:
            return last, float(max(last.value, sizes.max()))
        # An earlier step is worse. The inputs that were made for the last step are moved up to end there too.
        step = int(sizes.max(axis=0).argmax())
        moved = np.roll(starts, step + 1, axis=1)
        values = np.concatenate([sizes[:, step], self.sizes(moved)[:, step]])
        earlier = self._climb(step, np.concatenate([starts, moved]), values, gains, runs, rng)
        return last, float(self.sizes(earlier.x[None]).max())

    def _climb(self, step: int, starts: Array, values: Array, gains: Array, runs: int, rng: Generator) -> Peak:
        """The worst input for one step, from `starts` that err there by `values`."""
        if not np.isfinite(values).all():
            return Peak(starts[values.argmax()], np.inf)
        # A guess at how much each input matters: the linearised error's gain, and failing that, how recent it is.
        by_lag = gains + values.max() / np.arange(1, self.length + 1) ** 3
        weight = np.zeros(starts.shape[1:])
        weight[: step + 1] = by_lag[step::-1, None]
        chosen = [Peak(starts[index], values[index]) for index in self._distinct(starts, values, weight)]
        return ascend(lambda x: self.sizes(x)[:, step], self.region, chosen, weight, runs, rng, self.epsilon)

    def _linearised(self) -> Array:
        """The error's odd response to a full-sized pulse in each channel, as taps (length, outputs, inputs)."""
        inputs = self.target.signature.inputs
        pulses = np.zeros((inputs, self.length, inputs))
        pulses[:, 0] = self.region.radius * np.eye(inputs)
        up, down = np.split(errors(self.target, self.model, self.region.centre + np.concatenate([pulses, -pulses])), 2)
        return np.nan_to_num((up - down) / 2, posinf=0.0, neginf=0.0).transpose(1, 2, 0)

    def _aligned(self, linearised: Array) -> Array:
        """The worst inputs of the linearised error and of a linear target, with the unseen part in either sign (F1)."""
        starts = [aligned(linearised, self.region)]
        if isinstance(self.target, KernelTarget):
            taps = self.target.taps(self.length)
            starts.append(aligned(taps, self.region))
            if (seen := window_of(self.model) or self.length) < self.length:
                unseen = aligned(taps[seen:], self.region)
                starts += [np.concatenate([sign * unseen, starts[0][-seen:]]) for sign in (1, -1)]
        return np.concatenate([starts, 2 * self.region.centre - np.array(starts)])

    def _periodic(self) -> Array:
        """Constants, square waves and late switches, in both signs: they excite resonances and saturation."""
        age = np.arange(self.length)[::-1]
        periods = np.unique(np.geomspace(1, self.length, 16).round())[:, None]
        waves = np.concatenate([(-1.0) ** (age // periods), np.where(age < periods, 1.0, -1.0)])
        return self.region.farthest(np.multiply.outer([*waves, *-waves], np.ones(self.target.signature.inputs)))

    def _random(self, rng: Generator, count: int) -> Array:
        """Noise of several sizes and offsets, each value held for a random time, clipped to the region."""
        noise = rng.standard_normal((count, self.length, self.target.signature.inputs))
        changes = rng.random((count, self.length)) < rng.choice([1.0, 1.0, 0.5, 0.2], (count, 1))
        held = noise[np.arange(count)[:, None], changes.cumsum(axis=1) - 1]
        shifted = held + rng.choice([0.0, 0.0, -0.7, 0.7], (count, 1, 1))
        sizes = 2 ** rng.uniform(-1, 4, (count, 1, 1))  # from mostly inside the region to nearly always clipped
        return self.region.nearest(self.region.centre + self.region.radius * shifted * sizes)

    def _distinct(self, starts: Array, values: Array, weight: Array) -> list[int]:
        """The indices of the best few starts that differ from each other where it matters."""
        left = np.argsort(-values, kind="stable")
        chosen: list[int] = []
        while len(left) and len(chosen) < CLIMBS:
            chosen.append(left[0])
            apart = np.tensordot(np.abs(starts[left[1:]] - starts[left[0]]) / self.region.radius, weight)
            left = left[1:][apart >= DISTINCT * weight.sum()]
        return chosen


@dataclass(frozen=True)
class WorstCase(Norm, ABC):
    """A search that runs the model for about `steps` time steps in all."""

    priority: ClassVar[int] = 15
    revision: ClassVar[int] = 2
    steps: Count = 2**19  # what a sampled norm uses, with its repeats


@dataclass(frozen=True)
class WorstCaseL1(WorstCase):
    """The worst output error on a linear target over |x(t)| <= 1, by search: an estimate from below."""

    family: ClassVar[str] = "l1"

    def declines(self, problem: Problem) -> str | None:
        return not_runnable(problem) if isinstance(problem.target, KernelTarget) else "needs a linear target"

    def measure(self, problem: Problem, model: Model) -> Measurement:
        assert isinstance(problem.target, KernelTarget)
        search = Search(problem.target, model, UnitBall(), run_length(problem, model), model.epsilon)
        last, error = search.worst(self.steps)
        if problem.horizon == "all":
            error = max(error, _on_all_lags(search, problem.target, last))
        error = at_least_the_bound(problem, model, amplitudes, error)
        floor = rounding_floor(tap_norm(problem.target.taps(search.length), 1), float(error), model.epsilon)
        return Measurement(float(error), "sampled", floor, from_below=True, details={"run_length": search.length})


def _on_all_lags(search: Search, target: KernelTarget, peak: Peak) -> float:
    """The error on the last step's worst input, after a past that is aligned with the target's tail."""
    (x, error), steady = peak, is_steady(search.model.architecture)
    blind = not steady or (window_of(search.model) or np.inf) <= search.length
    if blind and target.signature.outputs == 1:
        return error + target.tail(search.length, 1)[0]
    if not steady:
        return error
    past = aligned(taps_from(target, search.length, LONG_PAST), search.region)
    return max(error, search.sizes(np.array([np.concatenate([sign * past, x]) for sign in (1, -1)])).max())


@dataclass(frozen=True)
class WorstCaseSup(WorstCase):
    """The worst output error over inputs within the law's range, by search: an estimate from below."""

    family: ClassVar[str] = "sup"

    def declines(self, problem: Problem) -> str | None:
        if isinstance(problem.target, Filter) and not np.isfinite(problem.target.law.support).all():
            return "needs bounded inputs"
        return not_runnable(problem)

    def measure(self, problem: Problem, model: Model) -> Measurement:
        assert isinstance(problem.target, Filter)
        low, high = problem.target.law.support
        region, length = Box((low + high) / 2, (high - low) / 2), run_length(problem, model)
        typical = runs(problem, length, 0)
        search = Search(problem.target, model, region, length, max(model.epsilon, typical.epsilon))
        error = max(search.worst(self.steps)[1], search.sizes(typical.x).max())
        return measured_on([typical], model, at_least_the_bound(problem, model, amplitudes, float(error)))
