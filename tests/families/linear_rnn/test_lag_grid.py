import numpy as np
import pytest

from seqtheory.families.linear_rnn.numerics.pole_fit.lag_grid import LagGrid
from seqtheory.numerics.systems.state_space import impulse_response


@pytest.mark.parametrize("stop", [1, 64, 65, 68, 69, 70, 128, 129, 1000, 4096])
def test_nodes_carry_the_kernel_and_weights_count_the_lags(stop):
    rng = np.random.default_rng(0)
    W, U, C = 0.999 * np.linalg.qr(rng.standard_normal((4, 4)))[0], rng.random((4, 3)), rng.random((2, 4))
    grid = LagGrid(64, 16, stop)
    np.testing.assert_allclose(grid.states(W, C) @ U, impulse_response(W, U, C, stop)[grid.lags], atol=1e-11)
    assert grid.weights.sum() == stop and grid.weights.min() > 0 and (np.diff(grid.lags) > 0).all()


def test_sum_of_a_slow_tail():
    grid = LagGrid(256, 32, 2**44)
    assert grid.weights @ (1.0 + grid.lags) ** -2 == pytest.approx(np.pi**2 / 6, rel=1e-6)
    assert len(grid.lags) < 1500


def test_a_negative_pole_is_told_from_a_positive_one():
    grid = LagGrid(256, 32, 2**30)
    assert abs(grid.weights @ (-1 + 1e-6) ** grid.lags) < 0.02 * (grid.weights @ (1 - 1e-6) ** grid.lags)


@pytest.mark.parametrize(("pole", "peak"), [(1 - 1e-7, 1e7), (0.999, 1e3), (-0.9, 10.0)])
def test_peak_of_the_spectrum(pole, peak):
    grid = LagGrid(256, 32, 2**34)
    values = (pole**grid.lags)[:, None, None]
    assert np.abs(grid.spectrum(values)).max() == pytest.approx(peak, rel=1e-3)
