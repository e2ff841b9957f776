"""V5, watched: disturb a reservoir's weights, and compare how far its states move with delta / (1 - r)."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from seqtheory.analysis.reservoirs import internal_approximation, states
from seqtheory.analysis.tables import finished
from seqtheory.core.errors import BoundViolation
from seqtheory.core.model import Model
from seqtheory.core.study import Chart, Panel, Series, Study, Trials
from seqtheory.families.reservoirs.architectures.reservoir import Reservoir
from seqtheory.families.reservoirs.numerics.contraction import operator_norm
from seqtheory.numerics.arrays import Array

SIZES = 10.0 ** np.arange(-6, -1)  # of a disturbance: far above rounding, and mostly too small to end the contraction
RATES = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98)  # so that 1 / (1 - r) spreads from 1 to 50
STEPS = 1024  # 20 time constants at the slowest rate
RANDOM_INPUTS = 14  # of each kind; with the four regular ones, 32 inputs in all
PUSH = 1e-3  # of the bias: small enough that tanh responds linearly to it
ROUNDING = 1e-6  # relative: a linear reservoir attains the bound, and a distance is a difference of larger states


class Comparison(NamedTuple):
    """V5's delta and bound, and the largest distance that the test inputs gave."""

    delta: float
    bound: float
    measured: float


def _inputs(channels: int) -> Array:
    """Constants, alternations, random signs and uniform noise, all within [-1, 1]."""
    rng, shape = np.random.default_rng(0), (RANDOM_INPUTS, STEPS, channels)
    regular = np.array([sign * base ** np.arange(STEPS) for sign in (1, -1) for base in (1.0, -1.0)])
    return np.concatenate([np.dstack([regular] * channels), rng.choice([-1.0, 1.0], shape), rng.uniform(-1, 1, shape)])


def _compare(model: Model, **changes: Array) -> Comparison:
    other = replace(model, weights=model.weights | {name: model.weights[name] + d for name, d in changes.items()})
    x, closeness = _inputs(model.signature.inputs), internal_approximation(model, other)
    measured = float(np.linalg.norm(states(model, x) - states(other, x), axis=-1).max())
    if measured > closeness.bound * (1 + ROUNDING):
        raise BoundViolation(f"two reservoirs are {measured:.9g} apart, beyond V5's {closeness.bound:.9g}")
    return Comparison(closeness.delta, closeness.bound, measured)


def _noisy(model: Model, size: float) -> Comparison:
    """Move every entry of the state map by up to `size` / 4."""
    rng = np.random.default_rng(0)
    shapes = {name: model.weights[name].shape for name in sorted(model.weights.keys() & {"W", "U", "b", "P", "Q"})}
    return _compare(model, **{name: size * rng.uniform(-0.25, 0.25, shape) for name, shape in shapes.items()})


def _pushed(model: Model, rate: float) -> Comparison:
    """Rescale W to norm `rate`, and move b along the direction that a linear reservoir amplifies most."""
    W = model.weights["W"] * rate / operator_norm(model.weights["W"])
    direction = np.linalg.svd(np.eye(len(W)) - W)[0][:, -1]
    return _compare(replace(model, weights=model.weights | {"W": W}), b=PUSH * direction)


@dataclass(frozen=True)
class InternalApproximation(Study):
    """The measured distance between a contracting reservoir and a disturbed copy, against V5."""

    revision: ClassVar[int] = 2

    def charts(self, results: Trials) -> list[Chart]:
        rows = finished(results).drop_duplicates("architecture", keep="last")
        fitted = [results.fitted(trial) for trial in rows["trial"]]
        reservoirs = [model for model in fitted if isinstance(model.architecture, Reservoir)]
        models = [model for model in reservoirs if math.isfinite(internal_approximation(model, model).bound)]
        leaky = [model for model in models if model.weights.get("W", np.zeros(())).any()]
        return [chart(some) for chart, some in ((self._by_delta, models), (self._by_rate, leaky)) if some]

    def _by_delta(self, models: list[Model]) -> Chart:
        panels, shares = [], []
        for model in models:
            found = [each for size in SIZES if math.isfinite((each := _noisy(model, size)).bound)]
            delta, bound, measured = ([each[i] for each in found] for i in range(3))
            series = [Series("V5: delta / (1 - r)", delta, bound, "dashed"), Series("measured", delta, measured)]
            title = f"{model.architecture.name}, r = {internal_approximation(model, model).rate:.2f}"
            panels.append(Panel(title, "delta", "distance of the states", series))
            shares += [each.measured / each.bound for each in found]
        caption = (
            "In one reservoir of each kind, every weight of the state map is moved by one random draw. The largest "
            f"distance over {len(_inputs(1))} bounded inputs is {min(shares, default=0):.2g} to "
            f"{max(shares, default=0):.2g} of the bound, which must cover every state of an invariant set, and every "
            "direction."
        )
        return Chart("Close state maps give close filters", caption, panels)

    def _by_rate(self, models: list[Model]) -> Chart:
        series, findings = [], []
        for model in models:
            found = [_pushed(model, rate) for rate in RATES]
            ceilings = [each.bound / each.delta for each in found]
            series.append(Series(model.architecture.name, ceilings, [each.measured / each.delta for each in found]))
            share = found[-1].measured / found[-1].bound
            findings.append(f"{model.architecture.name} reaches {share:.2g} of the bound")
        reach = sorted(x for each in series for x in each.x)
        series.append(Series("V5: 1 / (1 - r)", reach, reach, "dashed"))
        caption = (
            "W is rescaled, and the bias moved along the direction that W amplifies most. "
            f"At norm {RATES[-1]}, {'; '.join(findings)}."
        )
        return Chart("How sharp V5 is", caption, [Panel("a shifted bias", "1 / (1 - r)", "distance / delta", series)])
