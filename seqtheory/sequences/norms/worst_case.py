"""The worst output error over bounded inputs, by search. Each number is the error on one input: a value from below."""

import math
from abc import ABC
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from seqtheory.core.component import Count
from seqtheory.core.model import Model
from seqtheory.core.norm import Measurement, Norm
from seqtheory.core.problem import Problem
from seqtheory.core.target import Filter, KernelTarget
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.ascent import Box, Peak, Region, UnitBall, aligned, ascend, lengths
from seqtheory.numerics.tap_norms import spectral_norms, tap_norm
from seqtheory.sequences.norms.difference import window_of
from seqtheory.sequences.norms.runs import BATCH_STEPS, held_out, not_runnable, rounding_floor, run_length, runs
from seqtheory.sequences.norms.sampled import measured_on
from seqtheory.sequences.reach import SHORTEST_RUN, taps_from

CLIMBS = 4  # each gets a sixth of the steps, which leaves a third for choosing the starts
DISTINCT = 0.3  # in radii, averaged over the inputs that matter: closer starts would climb the same hill
LONG_PAST = 2**14  # lags put before the worst input: four times the longest run, and evaluated only twice


@dataclass(frozen=True, eq=False)
class Search:
    """Inputs of `length` steps within `region`, scored by the error at the last step, which rounds at `epsilon`."""

    target: Filter
    model: Model
    region: Region
    length: int
    epsilon: float

    def score(self, x: Array) -> Array:
        """The size of each run's last error; infinite where the model's output is not a number."""
        parts = np.array_split(x, min(len(x), math.ceil(x.shape[0] * x.shape[1] / BATCH_STEPS)))
        sizes = lengths(np.concatenate([self._error(part)[:, -1] for part in parts]))
        return np.where(np.isnan(sizes), np.inf, sizes)

    def worst(self, steps: int) -> Peak:
        """The worst input found, with about `steps` steps of the model."""
        rng, linearised = held_out(), self._linearised()
        noise = self._random(rng, max(16, steps // max(self.length, SHORTEST_RUN) // 4))  # a quarter of the steps
        starts = np.concatenate([self._aligned(linearised), self._periodic(), noise])
        values = self.score(starts)
        if not np.isfinite(values).all():
            return Peak(starts[values.argmax()], np.inf)
        # A guess at how much each step matters: the linearised error's gain, and failing that, how recent it is.
        gains = spectral_norms(linearised)[::-1] + values.max() / np.arange(self.length, 0, -1) ** 3
        weight = np.repeat(gains[:, None], starts.shape[2], axis=1)
        chosen = [Peak(starts[index], values[index]) for index in self._distinct(starts, values, weight)]
        return ascend(self.score, self.region, chosen, weight, steps // self.length // (CLIMBS + 2), rng, self.epsilon)

    def _error(self, x: Array) -> Array:
        return np.subtract(self.target.respond(x), self.model.predict(x), dtype=float)

    def _linearised(self) -> Array:
        """The error's odd response to a full-sized pulse in each channel, as taps (length, outputs, inputs)."""
        inputs = self.target.signature.inputs
        pulses = np.zeros((inputs, self.length, inputs))
        pulses[:, 0] = self.region.radius * np.eye(inputs)
        up, down = np.split(self._error(self.region.centre + np.concatenate([pulses, -pulses])), 2)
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

    def _random(self, rng: np.random.Generator, count: int) -> Array:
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
        peak = search.worst(self.steps)
        error = _on_all_lags(search, problem.target, peak) if problem.horizon == "all" else peak.value
        floor = rounding_floor(tap_norm(problem.target.taps(search.length), 1), float(error), model.epsilon)
        return Measurement(float(error), "sampled", floor, from_below=True, details={"run_length": search.length})


def _on_all_lags(search: Search, target: KernelTarget, peak: Peak) -> float:
    """The error on the peak's input after a past that is aligned with the target's tail."""
    (x, error), architecture = peak, search.model.architecture
    steady = architecture.is_time_invariant and architecture.is_causal
    blind = not steady or (window_of(search.model) or np.inf) <= search.length
    if blind and target.signature.outputs == 1:
        return error + target.tail(search.length, 1)[0]
    if not steady:
        return error
    past = aligned(taps_from(target, search.length, LONG_PAST), search.region)
    return max(error, search.score(np.array([np.concatenate([sign * past, x]) for sign in (1, -1)])).max())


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
        error = max(search.worst(self.steps).value, search.score(typical.x).max())
        return measured_on([typical], model, float(error))
