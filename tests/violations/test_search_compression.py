"""A seeded search for a wrong number from `compress`, against errors that are computed here."""

import itertools

import numpy as np
import pytest
from scipy import optimize, signal

from seqtheory import compress

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error", "ignore:.*(keep ringing|do not reach)")]


def drawn(rng, lags):
    s = np.arange(lags)
    tones = rng.standard_normal(9) @ (rng.uniform(0.3, 1.01, (9, 1)) ** s * np.cos(rng.uniform(0, 3, (9, 1)) * s))
    noise = rng.standard_normal(lags)
    smooth = (1 + s) ** -rng.uniform(0, 2), np.exp(-(((s - lags / 3) / 9) ** 2)), (s / lags) ** 2, s * 0 + 1.0
    bank = [tones, noise, noise * 0.9**s, *smooth, s == rng.integers(lags), s < rng.integers(lags)]
    return np.array(bank) * 10.0 ** rng.integers(-3, 3, (len(bank), 1))


@pytest.mark.parametrize("seed", range(40))
def test_the_table_is_true_of_the_layer(seed):
    rng = np.random.default_rng(seed)
    lags, states = int(rng.choice([2, 3, 7, 16, 50, 129, 400])), int(rng.integers(1, 12))
    bank, skip, is_open = drawn(rng, lags), rng.choice([None, 0.5]), seed % 4 == 0 and lags < 100
    budget = [
        {"states": states},
        {"error": 0.5**states, "max_states": 12},
        {"total_states": 3 * states, "max_states": 9},
    ]
    result = compress(bank, skip=skip, horizon="all" if is_open else None, **budget[seed % 3])
    bank[:, 0] += skip or 0
    bank = np.pad(bank, ((0, 0), (0, 2**15 * is_open)))
    errors = np.linalg.norm(result.layer.kernel(bank.shape[1]).detach().numpy() - bank, axis=1)
    rounding = 1e-13 * result.table.kernel_norm * (1e3 + result.table.growth)
    assert (abs(errors - result.table.error) <= 1e-6 * errors + rounding).all()
    assert (result.table.lower <= errors + rounding).all() and result.lower <= result.error
    assert (result.candidates.lower <= result.candidates.error).all()


@pytest.mark.parametrize("seed", range(60))
def test_no_bound_passes_the_distance_to_a_known_model(seed):
    """The model may be unstable. Its change is orthogonal to its tangent plane, so it is locally the best."""
    rng = np.random.default_rng(seed)
    lags, states = int(rng.choice([12, 40, 300, 1000])), int(rng.integers(1, 6))
    poles, s = np.linspace(-0.9, 1 + rng.uniform(-3, 2) / lags, states + 1)[1:, None], np.arange(lags)
    model, tangents = rng.uniform(1, 2, states) @ poles**s, np.linalg.qr(np.vstack([poles**s, s * poles**s]).T)[0]
    change = [rng.standard_normal(lags), 0.2**s, s == 0, np.cos(s) * 0.8**s][seed % 4] * 10 ** rng.uniform(-14, -1)
    taps = model + (change - tangents @ (tangents.T @ change))
    result = compress(taps, states=states)
    assert result.candidates.lower.iloc[-1] <= np.linalg.norm(taps - model) + 1e-15 * np.linalg.norm(model)


def best_found(taps, states, rng):
    """The least error of a free search over numerators and denominators, stable or not."""

    def residual(x):
        return signal.lfilter(x[:states], [1, *x[states:]], np.eye(len(taps))[0]) - taps

    if not states:
        return np.linalg.norm(taps)
    return min(np.linalg.norm(optimize.least_squares(residual, rng.normal(0, 0.4, 2 * states)).fun) for _ in range(4))


@pytest.mark.parametrize("seed", range(6))
def test_no_split_beats_the_bound_on_all_splits(seed):
    rng = np.random.default_rng(seed)
    bank = rng.standard_normal((3, 14)) * rng.uniform(0.3, 1, (3, 1)) ** np.arange(14)
    errors = np.array([[best_found(taps, states, rng) for states in range(5)] for taps in bank])
    splits = [split for split in itertools.product(range(5), repeat=3) if sum(split) <= 4]
    least = min(np.linalg.norm(errors[range(3), split]) for split in splits)
    assert 0 < compress(bank, total_states=4, max_states=rng.integers(1, 5)).lower <= least
