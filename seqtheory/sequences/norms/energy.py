"""The worst energy of the error over inputs of energy at most 1, by search. It is that on one input: from below."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from seqtheory.core.model import Model
from seqtheory.core.norm import Measurement
from seqtheory.core.problem import Details, Problem
from seqtheory.core.target import KernelTarget
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.ascent import PROGRESS, Peak, UnitBall, ascend, energies
from seqtheory.numerics.tap_norms import tap_norm
from seqtheory.sequences.norms.antipodes import at_least_the_bound
from seqtheory.sequences.norms.runs import errors, held_out, is_steady, not_runnable, rounding_floor, run_length
from seqtheory.sequences.norms.worst_case import CLIMBS, LONG_PAST, WorstCase
from seqtheory.sequences.numerics.toeplitz import strongest_input, transposed
from seqtheory.sequences.reach import SHORTEST_RUN, reach

# Rules of thumb. A weaker search finds less, and what it finds is still an error.
PULSES = (1.0, 2**-2, 2**-4, 2**-7)  # the amplitudes of an input whose energy fills 1, 16, 256 or 16,384 steps
STRIDES = (2.0**40, 2.0, 0.5, 2**-3, 2**-6)  # along a unit gradient; the first is a step of the power method
GRADIENT_CLIMBS, FEWEST_ROUNDS = 8, 4
GRADIENT_COST = 3  # in runs: one for the error, and one each forward and back through the module
DISTINCT = 0.9  # Starts with a larger cosine between them would climb the same hill.
LONG_TAIL = 1e-3  # the share of the target's l1 norm that half of the long run may miss

Pullback = Callable[[Array, Array], Array]
"""Inputs and a direction of the outputs to the gradient of the outputs along it."""


@dataclass(frozen=True, eq=False)
class EnergySearch:
    """Inputs of `length` steps and of energy at most 1, scored by the root of the error's energy."""

    target: KernelTarget
    model: Model
    length: int

    def score(self, x: Array) -> Array:
        """Infinite where the model's output is not a number."""
        values = energies(errors(self.target, self.model, x))
        return np.where(np.isnan(values), np.inf, values)

    def worst(self, steps: int) -> Peak:
        """The worst input found, with about `steps` steps of the model."""
        rng, runs = held_out(), steps // max(self.length, SHORTEST_RUN)
        starts = np.concatenate([self.singular(PULSES), self._pulses(), self._bursts(rng, max(8, runs // 16))])
        starts = np.concatenate([starts, -starts])
        values = self.score(starts)
        if not np.isfinite(values).all():
            return Peak(starts[values.argmax()], np.inf)
        chosen = _distinct(starts, values)
        if pullback := _pullback(self.model, starts[:1]):
            return self._climb(starts[chosen], values[chosen], pullback, runs - len(starts))
        return self._climb_by_differences(starts[chosen[:CLIMBS]], values[chosen[:CLIMBS]], runs - len(starts), rng)

    def singular(self, amplitudes: tuple[float, ...]) -> Array:
        """The strongest inputs of the target, and of the error as it is linearised at each amplitude."""
        kernels = [self.target.taps(self.length), *map(self._linearised, amplitudes)]
        return np.array([strongest_input(taps) for taps in kernels])

    def _linearised(self, amplitude: float) -> Array:
        """The error's odd response to a pulse in each channel, as taps. A small pulse waits for the model to settle."""
        inputs, step = self.target.signature.inputs, 0 if amplitude > PULSES[2] else self.length // 8
        pulses = np.zeros((inputs, self.length, inputs))
        pulses[:, step] = amplitude * np.eye(inputs)
        up, down = np.split(errors(self.target, self.model, np.concatenate([pulses, -pulses])), 2)
        taps = np.nan_to_num(up - down, posinf=0.0, neginf=0.0).transpose(1, 2, 0)
        return np.pad(taps[step:], ((0, step), (0, 0), (0, 0)))

    def _pulses(self) -> Array:
        """No input, and all of the energy in one step, where a nonlinearity shows most."""
        steps = np.array([0, self.length // 8, self.length // 2, self.length - 1, self.length])
        at_step = np.arange(self.length) == steps[:, None]
        return _unit(np.multiply.outer(at_step, np.ones(self.target.signature.inputs)))

    def _bursts(self, rng: Generator, count: int) -> Array:
        """Tones and noise that last from one step to the whole run. A few have less than the full energy."""
        inputs, time = self.target.signature.inputs, np.arange(self.length)[:, None]
        frequencies = np.pi * rng.random((count, 1, 1)) ** rng.choice([1, 4], (count, 1, 1))
        tones = np.cos(frequencies * time + rng.uniform(0, 2 * np.pi, (count, 1, inputs)))
        carriers = np.where(rng.random((count, 1, 1)) < 0.75, tones, rng.standard_normal(tones.shape))
        durations = self.length ** rng.random((count, 1, 1))
        onsets = (self.length - durations) * rng.random((count, 1, 1)) ** 2  # Early ones leave time for the response.
        bursts = _unit(carriers * ((onsets <= time) & (time < onsets + durations)))
        return bursts * rng.choice([1.0, 1.0, 1.0, 0.5], (count, 1, 1))

    def _climb(self, x: Array, values: Array, pullback: Pullback, runs: int) -> Peak:
        """Projected gradient ascent from each of `x`. A climb ends once no stride gains."""
        taps, active = self.target.taps(self.length), np.arange(len(x))
        runs = max(runs, FEWEST_ROUNDS * len(x) * (GRADIENT_COST + len(STRIDES)))
        while len(active) and runs > 0 and np.isfinite(values).all():
            error = _unit(errors(self.target, self.model, x[active]))
            gradient = _unit(np.nan_to_num(transposed(taps, error) - pullback(x[active], error)))
            trials = x[active] + np.multiply.outer(STRIDES, gradient)
            trials /= np.maximum(energies(trials), 1.0)[..., None, None]
            found = self.score(trials.reshape(-1, *x.shape[1:])).reshape(len(STRIDES), -1)
            runs -= len(active) * (GRADIENT_COST + len(STRIDES))
            gains = found.max(axis=0) > values[active] * (1 + PROGRESS)
            strides, active = found.argmax(axis=0)[gains], active[gains]
            x[active], values[active] = trials[strides, gains], found[strides, gains]
        return Peak(x[values.argmax()], values.max())

    def _climb_by_differences(self, x: Array, values: Array, runs: int, rng: Generator) -> Peak:
        """For a model without gradients. A whole input is one point of the unit ball."""

        def score(points: Array) -> Array:
            return self.score(points.reshape(-1, *x.shape[1:]))

        starts = [Peak(start.reshape(1, -1), value) for start, value in zip(x, values, strict=True)]
        peak = ascend(score, UnitBall(), starts, np.abs(starts[0].x), runs // len(starts), rng, self.model.epsilon)
        return Peak(peak.x.reshape(x.shape[1:]), peak.value)


def _unit(x: Array) -> Array:
    """Each run scaled to the energy 1, unless it is 0."""
    return UnitBall().farthest(x.reshape(len(x), -1)).reshape(x.shape)


def _distinct(starts: Array, values: Array) -> list[int]:
    """The indices of the best few starts that point in different directions."""
    left, flat = np.argsort(-values, kind="stable"), starts.reshape(len(starts), -1)
    chosen: list[int] = []
    while len(left) and len(chosen) < GRADIENT_CLIMBS:
        chosen.append(left[0])
        left = left[1:][flat[left[1:]] @ flat[left[0]] < DISTINCT]
    return chosen


def _pullback(model: Model, probe: Array) -> Pullback | None:
    """Automatic differentiation of the model's module; None if it has none, or one without gradients."""
    try:
        module = model.module()
    except NotImplementedError:
        return None
    import torch

    def pullback(x: Array, direction: Array) -> Array:
        with torch.enable_grad():
            inputs = torch.tensor(x, requires_grad=True)
            return torch.autograd.grad(module(inputs), inputs, torch.tensor(direction))[0].numpy()

    try:
        pullback(probe, np.zeros((*probe.shape[:2], model.signature.outputs)))
    except RuntimeError:  # Its forward pass detaches the input, or leaves torch.
        return None
    return pullback


@dataclass(frozen=True)
class WorstCaseHinf(WorstCase):
    """The worst root energy of the error on a linear target, over inputs of energy at most 1, from below."""

    family: ClassVar[str] = "hinf"

    def declines(self, problem: Problem) -> str | None:
        return not_runnable(problem) if isinstance(problem.target, KernelTarget) else "needs a linear target"

    def measure(self, problem: Problem, model: Model) -> Measurement:
        target = problem.target
        assert isinstance(target, KernelTarget)
        search = EnergySearch(target, model, run_length(problem, model))
        x, error = search.worst(self.steps)
        if problem.horizon == "all" and is_steady(model.architecture):
            search = EnergySearch(target, model, _long_run(target, search.length))
            smooth, known = search.singular(PULSES[-1:]), np.pad(x, ((0, search.length - len(x)), (0, 0)))
            error = max(error, search.score(np.array([*smooth, *-smooth, known])).max())
        elif problem.horizon == "all":  # The model misses the response to a pulse, in some channel, once that is older.
            error = max(error, target.tail(search.length, 2)[0] / np.sqrt(target.signature.inputs))
        error = at_least_the_bound(problem, model, energies, float(error))
        resting = search.score(np.zeros((1, search.length, target.signature.inputs)))[0]
        floor = rounding_floor(tap_norm(target.taps(search.length), 1), error, model.epsilon)
        details: Details = {"run_length": search.length, "resting_error": float(resting)}
        return Measurement(error, "sampled", floor, from_below=True, details=details)


def _long_run(target: KernelTarget, length: int) -> int:
    """A run that holds the target's gain at every frequency, and the model's memory several times over."""
    wanted = max(4 * length, 2 * reach(target, LONG_TAIL, 1, longest=LONG_PAST // 2))
    return max(length, min(wanted, LONG_PAST))
