import math
from dataclasses import dataclass

import numpy as np
import pytest
import scipy

import seqtheory as st
from seqtheory.core.model import Model
from seqtheory.core.problem import Problem
from seqtheory.engine import choose, registry
from seqtheory.engine.references import references


def columns(target, architecture, norm, horizon=None):
    target, architecture = registry.make("target", target), registry.make("architecture", architecture)
    norms = choose.candidates("norm", norm)
    problem = Problem(target, architecture, norms.family, target.horizon(horizon, norms.family))
    budget = {axis: ladder[0] for axis, (ladder, _) in architecture.axes.items()}
    return references(problem, norms.pick(problem)[0], Model(architecture, budget, target.signature, {}))


@dataclass(frozen=True)
class Squared(st.Filter):
    """x^2 for x uniform on [-1, 1]: its mean, median and midrange are 1/3, 1/4 and 1/2."""

    signature = st.Signature(1, 1)
    law = registry.make("law", {"name": "uniform", "low": -1, "high": 1})

    def respond(self, x):
        return x**2


def best_level(p):
    x = np.linspace(0, 1, 10_001)
    return scipy.optimize.minimize_scalar(lambda c: np.mean(np.abs(x**2 - c) ** p) ** (1 / p), bounds=(0, 1)).fun


@pytest.mark.parametrize(
    ("target", "architecture", "norm", "horizon", "expected"),
    [
        ("power_law", "linear_rnn", "l2", None, math.sqrt(scipy.special.zeta(3))),
        ("power_law", "linear_cnn", "l1", 2, 1 + 2**-1.5),
        ("power_law", "linear_rnn", "hinf", None, scipy.special.zeta(1.5)),
        ("power_law", "gru", "l2", 2, math.sqrt(1 + 2**-3)),
        ("power_law", "gru", "l1", None, scipy.special.zeta(1.5)),
        ("copying", "encoder_decoder", "hinf", None, 1.0),
        ("square", "relu_network", "l2", None, math.sqrt(4 / 45)),
        ("square", "relu_network", "l1", None, 0.25),
        ("square", "polynomial", "sup", None, 0.5),
        (Squared(), "gru", "l2", 8, math.sqrt(4 / 45)),
        (Squared(), "gru", "sup", 8, 0.5),
        (Squared(), "gru", {"name": "sampled_lp", "p": 8}, 8, best_level(8)),
    ],
)
def test_the_best_constant_has_its_known_error(target, architecture, norm, horizon, expected):
    found = columns(target, architecture, norm, horizon)
    assert found["constant_error"] == pytest.approx(expected, rel=1e-4, abs=4 * (found["constant_se"] or 0))


def test_in_continuous_time_the_best_constant_misses_the_whole_kernel():
    target = registry.make("target", "continuous_oscillation")
    t = np.linspace(0, 100, 10**6)
    whole = np.trapezoid(np.abs(target.at(t)).ravel(), t)
    assert columns(target, "continuous_rnn", "l1")["constant_error"] == pytest.approx(whole, rel=1e-4)


def test_on_a_recording_the_best_constant_is_the_mean_of_the_test_rows_in_the_users_units():
    x = np.random.default_rng(0).standard_normal(500)
    recording = st.targets.Recording(x, 7 + 3 * x + np.arange(500) / 100)
    (test,) = recording.segments("test")
    found = columns(recording, "gru", "l2")
    assert found["constant_error"] == pytest.approx(test.y[test.start :].std() * recording.units.y_scale[0])
    assert found["run_length"] == len(test.x)


def test_a_norm_that_cannot_measure_a_constant_costs_no_trial():
    @dataclass(frozen=True)
    class Size(st.Norm):
        family = "l2"

        def declines(self, problem):
            return None

        def measure(self, problem, model):
            return st.Measurement(1.0 + model.budget["width"])

    (row,) = st.sweep("power_law", "linear_rnn", width=1, horizon=8, norm=Size()).rows
    assert row["status"] == "ok" and "constant_error" not in row
