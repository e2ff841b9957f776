"""The L1 error of a continuous-time kernel, by adaptive quadrature."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np

from seqtheory.core.continuous import ContinuousKernel
from seqtheory.core.errors import InputError
from seqtheory.core.model import Model
from seqtheory.core.norm import Measurement, Norm
from seqtheory.core.problem import Problem
from seqtheory.core.target import Horizon
from seqtheory.families.continuous.architectures import why_not_continuous
from seqtheory.families.continuous.targets import KernelFunction
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.blocks import slices
from seqtheory.numerics.quadrature import evaluate, resolve
from seqtheory.numerics.systems.discretisation import Flow
from seqtheory.numerics.tap_norms import spectral_norms
from seqtheory.sequences.norms.kernel import EXACT, FLOOR

UNIFORM_PANELS, PANELS_AN_OCTAVE = 32, 16  # Panels then grow smoothly, from one step to 4.4% of their start.
LAST_STEP = 2.0**70  # Far past the slowest pole that the construction allows. What is left comes from the tail.
NEGLIGIBLE = 1e-13  # Of the target's norm: the rounding in a sum of its values.
ACCURACY = 1e-8  # Of the integral: a hundredth of the width up to which an error is called exact.
STEPS_OF_ALL = 2**14  # Over all time, these are probed one by one, at little cost. Later, the target's tail guides.
PROBES = (np.arange(8) + 0.5) / 8  # A pulse of time scale dt / 20 is within 1.25 time scales of one.


@dataclass(frozen=True)
class ContinuousL1(Norm):
    """The integral of |e(t)| in continuous time: the worst output error over inputs with |x(t)| <= 1."""

    family: ClassVar[str] = "l1"
    priority: ClassVar[int] = 30

    def declines(self, problem: Problem) -> str | None:
        return why_not_continuous(problem)

    def measure(self, problem: Problem, model: Model) -> Measurement:
        target = cast(ContinuousKernel, problem.target)
        flow = Flow(model.weights["W"], model.weights["U"], model.weights["C"])
        if math.isinf(flow.lifetime):
            return Measurement(math.inf)
        features = problem.shared("continuous features", lambda: _features(target, problem.horizon))
        size = problem.shared("continuous size", lambda: _size(target, problem.horizon, features))
        transient = 2.0 ** np.arange(math.log2(32 * flow.step), math.log2(target.dt))  # From the fastest time constant.
        edges, (under, over) = _panels(target, problem.horizon, flow.lifetime, np.r_[transient, features])
        value, uncertainty = _integral(lambda t: target.at(t) - flow(t), edges, NEGLIGIBLE * size)
        error, floor = value + over, FLOOR * size
        if uncertainty > EXACT * error + floor:
            return Measurement(error, "sampled", floor, se=uncertainty)
        is_exact = over - under <= EXACT * error + floor
        return Measurement(error, "exact" if is_exact else "enclosed", floor, value + under)


def _size(target: ContinuousKernel, horizon: Horizon, features: Array) -> float:
    """The target's norm. If that falls short of what its tail proves, the quadrature has stepped over a pulse."""
    edges, (_, over) = _panels(target, horizon, STEPS_OF_ALL * target.dt, features)
    value, uncertainty = _integral(target.at, edges, 0.0)
    proven, found = target.tail(0.0)[0], value + target.tail(edges[-1])[1]
    if found + uncertainty < (1 - EXACT) * proven:
        raise InputError(
            f"{target.label}: tail(0) gives an integral of at least {proven:.7g}, but the kernel's values give "
            f"{found:.7g}. Either the tail is wrong, or steps of dt={target.dt:g} miss a part of the kernel."
        )
    return value + over


def _panels(
    target: ContinuousKernel, horizon: Horizon, lifetime: float, features: Array
) -> tuple[Array, tuple[float, float]]:
    """Edges, and the target's tail past them. Over all time they outlast the model and the tail's uncertainty."""
    if isinstance(horizon, int):
        return np.union1d(_graded(target.dt, horizon * target.dt), features), (0.0, 0.0)
    end, whole = lifetime, target.tail(0.0)[1]
    while np.ptp(target.tail(end)) > NEGLIGIBLE * whole and end < LAST_STEP * target.dt:
        end *= 2
    return np.union1d(_graded(target.dt, end), features[features < end]), target.tail(end)


def _features(target: ContinuousKernel, horizon: Horizon) -> Array:
    """Edges at the parts of the target, such as a late and narrow echo, that graded panels would step over."""
    if isinstance(horizon, int):
        return _resolving_edges(target, horizon)
    return np.union1d(_resolving_edges(target, STEPS_OF_ALL), list(_drops(target)))


def _resolving_edges(target: ContinuousKernel, steps: int) -> Array:
    """The edges of the kernel's adaptive interpolant, and of the steps inside which the kernel departs from it."""
    edges = _graded(target.dt, steps * target.dt)
    if isinstance(target, KernelFunction) and target.edges is not None:  # It knows where it had to split a step.
        is_split = (np.diff(target.edges) < 0.75 * target.dt) & (target.edges[1:] < edges[-1])
        edges = np.union1d(edges, np.r_[target.edges[:-1][is_split], target.edges[1:][is_split]])
    pieces = resolve(target.at, edges[:-1], np.diff(edges), rtol=NEGLIGIBLE)
    level = 100 * NEGLIGIBLE * np.abs(pieces.integrals()).sum() / target.dt  # Well above the interpolant's own error.
    order, missed = np.argsort(pieces.starts), []
    edges, series = np.append(pieces.starts[order], edges[-1]), pieces.series[order]
    for part in slices(steps, STEPS_OF_ALL):
        block = np.arange(part.start, part.stop)
        times = target.dt * (block[:, None] + PROBES).ravel()
        misfits = np.abs(target.at(times) - evaluate(edges, series, times)).reshape(len(block), -1)
        missed.append(block[misfits.max(axis=1) > level])
    return np.union1d(edges, target.dt * (np.concatenate(missed)[:, None] + [0, 1]))


def _drops(target: ContinuousKernel) -> Iterator[float]:
    """Edges that halve the graded panels until none but a single step loses half of the proven tail."""
    level = NEGLIGIBLE * target.tail(0.0)[1]
    panels = list(itertools.pairwise(_graded(target.dt, LAST_STEP * target.dt).tolist()))
    while panels:
        start, stop = panels.pop()
        before, middle = target.tail(start)[1], (start + stop) / 2
        is_wide = stop - start > max(target.dt, 1e-12 * stop)  # Far out, rounding is coarser than a step.
        if is_wide and before > level and 2 * target.tail(stop)[1] < before:
            panels += [(start, middle), (middle, stop)]
            yield from (start, middle, stop)


def _graded(step: float, end: float) -> Array:
    """Edges a step apart, and then a fixed share of their distance from 0."""
    octaves = max(math.log2(end / step / UNIFORM_PANELS), 0.0)
    far = UNIFORM_PANELS * 2 ** np.arange(0, octaves, 1 / PANELS_AN_OCTAVE)
    edges = step * np.r_[np.arange(UNIFORM_PANELS), far]
    return np.append(edges[edges < end], end)


def _integral(kernel: Callable[[Array], Array], edges: Array, atol: float) -> tuple[float, float]:
    """The integral of the kernel's spectral norm, and an estimate of its error."""
    pieces = resolve(lambda t: spectral_norms(kernel(t)), edges[:-1], np.diff(edges), rtol=ACCURACY, atol=atol)
    return float(pieces.integrals().sum()), float(pieces.errors().sum())
