"""Searches for violations of N1.

An error from below cannot refute a lower bound. So the bound is held to models whose error is known exactly, and the
searches are held to finding an error that reaches the bound.
"""

import numpy as np
import pytest
from scipy import linalg, optimize

import seqtheory as st
from seqtheory.numerics.ascent import amplitudes, energies
from seqtheory.sequences.cuts.choice import spheres
from seqtheory.sequences.norms.antipodes import at_least_the_bound
from tests.sequences.test_continuous_state import Declared, n1

T, N = st.targets, st.norms
slow = pytest.mark.slow


def seeds(quick, wide):
    return pytest.mark.parametrize("seed", [pytest.param(n, marks=slow if n >= quick else ()) for n in range(wide)])


def random_kernel(rng, lags, outputs=1, inputs=1):
    smooth = (1.0 + np.arange(lags)) ** -rng.uniform(0.3, 2) * np.cos(rng.choice([0, 0.4, 3]) * np.arange(lags))
    noise = rng.choice([0, 0.02, 1]) * rng.normal(size=(lags, outputs, inputs))
    return smooth[:, None, None] * (rng.normal(size=(outputs, inputs)) + noise)


def best_linear(target, norm, horizon, width):
    results = st.sweep(target, "linear_rnn", width=width, norm=norm, horizon=horizon)
    return results.table.error[0], results.fitted(results.table.trial[0])


@seeds(1, 16)
@pytest.mark.parametrize("norm", ["hinf", "l1"])
def test_no_linear_model_beats_it_on_a_short_run(seed, norm):
    """The run's own error is minimised, over all systems of that size, with or without a direct path."""
    rng = np.random.default_rng(seed)
    lags, width, feedthrough = int(rng.integers(5, 12)), int(rng.integers(1, 3)), bool(seed % 2)
    taps = random_kernel(rng, lags)[:, 0, 0]
    first = int(feedthrough)

    def error(parameters):
        kernel = np.append(parameters[:width], np.zeros(lags))[: lags - first]
        for lag in range(width, len(kernel)):
            kernel[lag] = kernel[lag - width : lag] @ parameters[width:]
        rest = taps[first:] - kernel
        return np.abs(rest).sum() if norm == "l1" else linalg.norm(linalg.toeplitz(rest, 0 * rest), 2)

    starts = [np.append(taps[first : first + width], rng.normal(size=width) / 2) for _ in range(4)]
    least = min(optimize.minimize(error, start, method="Nelder-Mead").fun for start in starts)
    assert (n1(T.Kernel(taps), norm, lags, width, feedthrough=feedthrough) or 0) <= least


@seeds(0, 12)
@pytest.mark.parametrize("norm", ["hinf", "l1"])
def test_a_bent_optimal_model_is_shown_to_err_by_the_bound(seed, norm):
    rng = np.random.default_rng(seed)
    lags, width, channels = 48, int(rng.integers(1, 6)), rng.integers(1, 3, 2)
    target = T.Kernel(random_kernel(rng, lags, *channels))
    exact, model = best_linear(target, norm, lags, width)
    W, U, C = model.architecture.state_space(model.budget, model.weights)
    bend = 10.0 ** rng.uniform(-4, -1)

    def bent(x):
        states = [np.zeros((len(x), width))]
        for current in x.swapaxes(0, 1):
            states.append(np.tanh(states[-1] @ W.T + bend * current @ U.T))
        return np.stack(states[1:], axis=1) @ C.T / bend

    bound = n1(target, norm, lags, width) or 0
    assert bound <= exact + 1e-12
    problem = st.Problem(target, Declared(width), norm, lags)
    size = energies if norm == "hinf" else amplitudes
    assert at_least_the_bound(problem, problem.model({}, {"f": bent}), size, 0.0) >= bound


@seeds(0, 8)
@pytest.mark.parametrize("cascade", [T.Wiener, T.Hammerstein])
def test_a_cascade_around_the_best_linear_model_is_shown_to_err_by_the_bound(seed, cascade):
    rng = np.random.default_rng(seed)
    name, width = ("tanh", "square", "cube", "relu")[seed % 4], int(rng.integers(1, 4))
    linear, law = T.Kernel(random_kernel(rng, 32)), st.laws.Uniform(-1, rng.choice([1.0, 0.4]))
    model = best_linear(linear, "l1", 32, width)[1]
    planted = cascade(T.Kernel(model.architecture.kernel(model.budget, model.weights, 32)), name, law)
    problem = st.Problem(cascade(linear, name, law), Declared(width), "sup", 32)
    assert spheres(problem, problem.architecture.carried_state({}, None))
    found = at_least_the_bound(problem, problem.model({}, {"f": planted.respond}), amplitudes, 0.0)
    assert found >= n1(problem.target, "sup", 32, width)


@slow
@pytest.mark.parametrize("architecture", ["rnn", "gru", "lstm", "esn"])
def test_trained_models_are_shown_to_err_by_the_bound(architecture):
    solver = "ridge" if architecture == "esn" else {"name": "gradient", "steps": 300}
    for target, norms in [("power_law", ["hinf", "l1"]), ("volterra", ["sup"])]:
        table = st.sweep(target, architecture, width=1, norm=norms, horizon=32, solver=solver).table
        assert (table.status == "ok").all() and table.from_below.all()
        assert (table.lower_source == "N1").all() and (table.error >= table.lower).all()
