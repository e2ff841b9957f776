"""How tight the bracket of a constructed state-affine system is on black-box filters. This takes about seven minutes.

The method was tuned on the built-in filters. Those below were written before it, and played no part in it.
"""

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
class Fresh(st.Filter):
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
class RationalPlant(Fresh):
    """The plant y' = y / (1 + y^2) + x^3."""

    def advance(self, h, x):
        return h[0] / (1 + h[0] * h[0]) + x * x * x, h[1], h[2]


@dataclass(frozen=True)
class Tanks(Fresh):
    """Two tanks in series that drain by the root of their level."""

    def advance(self, h, x):
        lower, upper = np.sqrt(h[0] + 0.05), np.sqrt(h[1] + 0.05)
        return np.maximum(h[0] + 0.3 * (upper - lower), 0), np.maximum(h[1] + 0.2 * (x + 1) - 0.3 * upper, 0), h[2]


@dataclass(frozen=True)
class Neurons(Fresh):
    """Three coupled tanh units."""

    def advance(self, h, x):
        a, b, c = h
        return np.tanh(0.5 * a + 0.7 * b + 0.3 * x), np.tanh(0.4 * b - 0.6 * c + x + 0.2), np.tanh(0.8 * a - 0.5 * x)


@dataclass(frozen=True)
class Envelope(Fresh):
    """A follower of x^2 with a quick attack and a slow release."""

    def advance(self, h, x):
        excess = x * x - h[0]
        return h[0] + np.where(excess > 0, 0.5, 0.1) * excess, h[1], h[2]


@dataclass(frozen=True)
class Amplifier(Fresh):
    """A resonance, a soft limiter and a low-pass filter, under Gaussian input."""

    law = st.laws.Gaussian(0.5)

    def advance(self, h, x):
        resonance = 1.1 * h[1] - 0.6 * h[2] + x
        return 0.6 * h[0] + resonance / np.sqrt(1 + resonance * resonance), resonance, h[1]


@dataclass(frozen=True)
class Friction(Fresh):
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


FRESH = (RationalPlant(), Tanks(), Neurons(), Envelope(), Amplifier(), Friction(), Modulator())
TUNED_ON = (st.targets.NARMA(), st.targets.Wiener(), st.targets.ForcedOscillator(), st.targets.Lorenz96())


def bracket(target: st.Filter) -> pd.DataFrame:
    table = st.sweep(target, "state_affine", width=WIDTHS, solver="construct").table
    table["ratio"] = (table.error / table.lower.fillna(0)).where(table.error > VISIBLE * table.target_std)
    return table


def bound_seconds(target: st.Filter) -> float:
    problem = Problem(target, st.architectures.StateAffine(), "l2", target.horizon(None, "l2"))
    start = time.process_time()
    for width in WIDTHS:
        AffineTable().evaluate(problem, {"width": width})
    return time.process_time() - start


def goals() -> Iterator[Goal]:
    for name, targets in {"seven fresh": FRESH, "four built-in": TUNED_ON}.items():
        ratios = pd.concat(map(bracket, targets)).ratio.dropna()
        label = f"state_affine, constructed, {name} filters, up to 8 states"
        yield Goal(f"{label}: median error / lower", ratios.median(), "<=", 2)
        yield Goal(f"{label}: worst error / lower", ratios.max(), "<=", 3)
    yield Goal(
        "N3 on a black box: most CPU seconds for four widths", max(map(bound_seconds, FRESH + TUNED_ON)), "<=", 10
    )
