"""How tight the bracket of a constructed state-affine system is on black-box filters. This takes about four minutes.

The method was tuned on the parts `tuned_on` and `built_in`. The filters of `held_out` played no part in it.
`python bench_affine.py [PART or FILTER ...]` prints each width of just those.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy
from harness import Goal

import seqtheory as st
from seqtheory.core.problem import Problem
from seqtheory.sequences.bounds.affine_state import AffineTable

WIDTHS = (1, 2, 4, 8)
VISIBLE = 1e-3  # of the output's deviation: smaller errors do not count


@dataclass(frozen=True)
class Plant(st.Filter):
    """One input and one output, and a state of three numbers that `advance` moves. The output is the first."""

    signature = st.Signature(1, 1)
    law = st.laws.Uniform()

    def advance(self, h: tuple[np.ndarray, ...], x: np.ndarray) -> tuple[np.ndarray, ...]:
        raise NotImplementedError

    def respond(self, x: np.ndarray) -> np.ndarray:
        inputs = np.ascontiguousarray(x[..., 0].T)
        h, y = (np.zeros(len(x)),) * 3, np.empty_like(inputs)
        for t, current in enumerate(inputs):
            h = self.advance(h, current)
            y[t] = h[0]
        return y.T[..., None]


@dataclass(frozen=True)
class RationalPlant(Plant):
    """The plant y' = y / (1 + y^2) + x^3."""

    def advance(self, h, x):
        return h[0] / (1 + h[0] * h[0]) + x * x * x, h[1], h[2]


@dataclass(frozen=True)
class Tanks(Plant):
    """Two tanks in series that drain by the root of their level."""

    def advance(self, h, x):
        lower, upper = np.sqrt(h[0] + 0.05), np.sqrt(h[1] + 0.05)
        return np.maximum(h[0] + 0.3 * (upper - lower), 0), np.maximum(h[1] + 0.2 * (x + 1) - 0.3 * upper, 0), h[2]


@dataclass(frozen=True)
class Neurons(Plant):
    """Three coupled tanh units."""

    def advance(self, h, x):
        a, b, c = h
        return np.tanh(0.5 * a + 0.7 * b + 0.3 * x), np.tanh(0.4 * b - 0.6 * c + x + 0.2), np.tanh(0.8 * a - 0.5 * x)


@dataclass(frozen=True)
class Envelope(Plant):
    """A follower of x^2 with a quick attack and a slow release."""

    def advance(self, h, x):
        excess = x * x - h[0]
        return h[0] + np.where(excess > 0, 0.5, 0.1) * excess, h[1], h[2]


@dataclass(frozen=True)
class Amplifier(Plant):
    """A resonance, a soft limiter and a low-pass filter, under Gaussian input."""

    law = st.laws.Gaussian(0.5)

    def advance(self, h, x):
        resonance = 1.1 * h[1] - 0.6 * h[2] + x
        return 0.6 * h[0] + resonance / np.sqrt(1 + resonance * resonance), resonance, h[1]


@dataclass(frozen=True)
class Friction(Plant):
    """A mass on a spring, with quadratic drag."""

    def advance(self, h, x):
        speed = (h[1] + 0.6 * (2 * x - h[0])) / (1.15 + 0.4 * np.abs(h[1]))
        return h[0] + 0.6 * speed, speed, h[2]


@dataclass(frozen=True)
class Modulator(st.Filter):
    """One of two inputs sets the phase by which the other, filtered, is multiplied."""

    signature = st.Signature(2, 1)
    law = st.laws.Uniform()

    def respond(self, x: np.ndarray) -> np.ndarray:
        carrier = scipy.signal.lfilter([1, 0.5], [1, -0.6], x[..., 0])
        phase = scipy.signal.lfilter([0.8], [1, -0.7], x[..., 1])
        return (carrier * np.cos(phase + 0.5))[..., None]


@dataclass(frozen=True)
class Backlash(Plant):
    """A gear with play, whose shaft creeps back to rest, and a low-pass filter."""

    def advance(self, h, x):
        shaft = np.clip(0.9 * h[1], x - 0.4, x + 0.4)
        return 0.5 * h[0] + shaft, shaft, h[2]


@dataclass(frozen=True)
class Population(Plant):
    """Ricker's map in a changing environment. The output is the population's excess over 1."""

    def advance(self, h, x):
        return (1 + h[0]) * np.exp(0.6 * x - 0.5 * h[0]) - 1, h[1], h[2]


@dataclass(frozen=True)
class Pendulum(Plant):
    """A damped pendulum under a Gaussian torque. A spring keeps it from turning over."""

    law = st.laws.Gaussian()

    def advance(self, h, x):
        speed = 0.6 * h[1] + 0.5 * (x - np.sin(h[0]) - 0.5 * h[0])
        return h[0] + 0.7 * speed, speed, h[2]


@dataclass(frozen=True)
class GatedUnit(st.Filter):
    """One input is written to a tanh unit, as far as the other and the unit itself open its gate."""

    signature = st.Signature(2, 1)
    law = st.laws.Uniform()

    def respond(self, x: np.ndarray) -> np.ndarray:
        h, y = np.zeros(len(x)), np.empty(x.shape[1::-1])
        for t, (value, key) in enumerate(np.ascontiguousarray(x.transpose(1, 2, 0))):
            y[t] = h = h + (np.tanh(1.5 * value + 0.8 * h) - h) / (1 + np.exp(h - 2 * key))
        return y.T[..., None]


PARTS = {
    "tuned_on": (RationalPlant(), Tanks(), Neurons(), Envelope(), Amplifier(), Friction(), Modulator()),
    "held_out": (Backlash(), Population(), Pendulum(), GatedUnit()),
    "built_in": (st.targets.NARMA(), st.targets.Wiener(), st.targets.ForcedOscillator(), st.targets.Lorenz96()),
}


def bracket(target: st.Filter) -> pd.DataFrame:
    """A row for each width. `seconds` is the CPU time of the whole sweep."""
    start = time.process_time()
    table = st.sweep(target, "state_affine", width=WIDTHS, solver="construct").table
    table["ratio"] = (table.error / table.lower.fillna(0)).where(table.error > VISIBLE * table.target_std)
    return table.assign(filter=target.name, seconds=time.process_time() - start)


def bound_seconds(target: st.Filter) -> float:
    problem = Problem(target, st.architectures.StateAffine(), "l2", target.horizon(None, "l2"))
    start = time.process_time()
    for width in WIDTHS:
        AffineTable().evaluate(problem, {"width": width})
    return time.process_time() - start


def goals() -> Iterator[Goal]:
    tables = {part: pd.concat(map(bracket, targets)) for part, targets in PARTS.items()}
    for part, table in tables.items():
        label = f"state_affine, constructed, {len(PARTS[part])} filters ({part.replace('_', ' ')}), up to 8 states"
        yield Goal(f"{label}: median error / lower", table.ratio.median(), "<=", 2)
        yield Goal(f"{label}: worst error / lower", table.ratio.max(), "<=", 3)
    seconds = tables["built_in"].query("filter == 'narma'").seconds.max()
    yield Goal("state_affine, constructed: CPU seconds for the default sweep of narma", seconds, "<=", 20)
    slowest = st.targets.ForcedOscillator()
    yield Goal("N3 on the slowest of these black boxes: CPU seconds for four widths", bound_seconds(slowest), "<=", 10)


def main() -> None:
    choices = PARTS | {target.name: (target,) for targets in PARTS.values() for target in targets}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=choices, help="default: all parts")
    for name in parser.parse_args().names or PARTS:
        for table in map(bracket, choices[name]):
            columns = ["filter", "width", "order", "target_std", "lower", "error", "ratio", "seconds"]
            print(table[columns].to_string(index=False, float_format="{:.3g}".format), flush=True)


if __name__ == "__main__":
    main()
