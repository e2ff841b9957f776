import numpy as np
import pytest

from seqtheory.families.recordings.numerics.kernel_prior import Posterior, Prior
from seqtheory.families.recordings.numerics.lagged import autoregression, filtered, moments, whitening_filter
from seqtheory.families.recordings.numerics.output_error import Network, free_run_error, normal_equations

LAGS = 5


@pytest.fixture
def regression():
    rng = np.random.default_rng(0)
    pairs = [(rng.normal(size=(rows, 2)) + 1, rng.normal(size=(rows, 1)) + 3) for rows in (40, 40, 17, 3)]
    design = np.array([x[t - LAGS + 1 : t + 1][::-1].T.ravel() for x, _ in pairs for t in range(LAGS - 1, len(x))])
    y = np.concatenate([y[LAGS - 1 :] for _, y in pairs])
    return moments(pairs, LAGS), design - design.mean(axis=0), y - y.mean()


def test_moments_are_those_of_the_explicit_regression(regression):
    data, design, y = regression
    assert data.rows == len(y)
    for ours, explicit in zip(data[:3], (design.T @ design, design.T @ y, y.T @ y), strict=True):
        assert ours == pytest.approx(explicit, abs=1e-10)


def test_posterior_is_the_gaussian_process_one(regression):
    data, design, y = regression
    posterior = Posterior(data, Prior("exponential", (0, 0), np.tile([0.2, np.log(0.4), np.arctanh(0.6)], (2, 1))))
    s = np.arange(LAGS)
    prior = np.kron(np.eye(2), np.exp(0.4 - 0.4 * (s + s[:, None])) * 0.6 ** abs(s - s[:, None]))
    marginal = design @ prior @ design.T + np.eye(len(y))
    gain, misfit = prior @ design.T @ np.linalg.inv(marginal), (y.T @ np.linalg.solve(marginal, y)).item()
    mean, deviation, freedom = posterior.summary()
    assert posterior.cost == pytest.approx(len(y) * np.log(misfit) + np.linalg.slogdet(marginal)[1])
    assert mean.ravel() == pytest.approx((gain @ y).ravel())
    assert deviation.ravel() ** 2 == pytest.approx(np.diag(prior - gain @ design @ prior) * misfit / len(y))
    assert freedom == pytest.approx(np.trace(design @ gain))


@pytest.mark.parametrize("envelope", ["exponential", "power_law"])
def test_evidence_gradient(regression, envelope):
    def at(parameters):
        return Posterior(regression[0], Prior(envelope, (1, 0), parameters.reshape(2, 3)))

    point = np.random.default_rng(1).normal(size=6) / 2
    differences = [(at(point + step).cost - at(point - step).cost) / 2e-6 for step in 1e-6 * np.eye(6)]
    assert at(point).gradient().ravel() == pytest.approx(differences, abs=1e-5)


def test_autoregressions_recover_a_first_order_system():
    x = np.random.default_rng(0).normal(size=(5000, 1))
    y = np.convolve(x[:, 0], 0.7 ** np.arange(99))[:5000, None]
    assert whitening_filter([y]) == pytest.approx([1, -0.7], abs=0.03)
    assert whitening_filter([x]).tolist() == [1]
    assert filtered(y, np.array([1, -0.7])) == pytest.approx(x[1:])
    assert autoregression([(x, y)]).kernel(20).ravel() == pytest.approx(0.7 ** np.arange(20), abs=1e-6)


def test_network_sensitivities_give_the_gradient_across_chunks():
    rng = np.random.default_rng(0)
    network = Network(*(0.3 * rng.normal(size=shape) for shape in ((4, 5), (3, 5), (4, 3))))
    runs = [(rng.normal(size=(3000, 3)), rng.normal(size=(3000, 2)), 7)]
    steps = 1e-6 * np.eye(len(network.flat()))
    up, down = ([free_run_error(network.like(network.flat() + s * step), runs) for step in steps] for s in (1, -1))
    assert -2 * normal_equations(network, runs)[1] == pytest.approx(np.subtract(up, down) / 2e-6, abs=1e-3)
