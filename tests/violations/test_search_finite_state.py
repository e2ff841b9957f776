"""Models that are planted or optimised for their few bits try to beat N2."""

import numpy as np
import pytest

import seqtheory as st

from ..sequences.test_finite_state import bound

pytestmark = pytest.mark.slow


def best_machine(decay, bits, rng):
    """The error of a finite-state machine for rho(s) = decay^s, whose levels are found by Lloyd's algorithm."""
    x = rng.standard_normal((64, 4000))
    levels = np.linspace(-2, 2, 2**bits) / np.sqrt(1 - decay**2)
    for _ in range(30):
        true, state, visits = np.zeros(x.shape[1]), np.zeros(x.shape[1], int), []
        for time, current in enumerate(x):
            true = decay * true + current
            guess = current + (decay * levels[state] if time else 0)
            state = np.abs(guess[:, None] - levels).argmin(1)
            visits.append((state, true))
        states, trues = (np.concatenate(each) for each in zip(*visits[32:], strict=True))
        levels = np.bincount(states, trues, len(levels)) / np.maximum(np.bincount(states, None, len(levels)), 1)
    return decay * np.sqrt(np.mean((trues - levels[states]) ** 2))


@pytest.mark.parametrize("decay", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("bits", [1, 2, 3])
def test_optimised_machines(decay, bits):
    ratio = best_machine(decay, bits, np.random.default_rng(0)) / bound(st.targets.Exponential(decay), bits, 64)
    assert ratio > 1
    if decay == 0.1:  # Nearly one Gaussian to remember, whose best scalar quantiser is Lloyd and Max's.
        assert ratio == pytest.approx(np.sqrt({1: 0.3634, 2: 0.1175, 3: 0.03455}[bits] * 4**bits), rel=0.1)


@pytest.mark.parametrize("seed", range(12))
def test_rounded_constructions_on_random_kernels(seed):
    rng = np.random.default_rng(seed)
    lags, horizon = rng.integers(2, 12), int(rng.integers(2, 24))
    taps = rng.standard_normal((lags, *rng.integers(1, 3, 2))) * (rng.random((lags, 1, 1)) < 0.7)
    taps[1] += 1
    target = st.targets.Kernel(taps, zero_tail=True)
    results = st.sweep(target, ["linear_rnn", "linear_cnn"], width=[1, 3], bits=[1, 3], horizon=horizon, effort="fast")
    assert all(0 < row["bound.finite_state"] < row["error"] for row in results.rows)


@pytest.mark.parametrize("target", [st.targets.Delay(2), st.targets.BinaryDelay(5), st.targets.Exponential(0.7)])
def test_trained_models(target):
    solver = {"name": "gradient", "steps": 200}
    results = st.sweep(target, "rnn", solver=solver, width=[1, 2], bits=[1, 2], horizon=16)
    assert all(0 < row["bound.finite_state"] < row["error"] for row in results.rows)
