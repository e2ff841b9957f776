import numpy as np
import pytest

from seqtheory.families.linear_rnn.numerics.pole_fit.frequency_grid import FrequencyGrid, informative_frequencies
from seqtheory.families.linear_rnn.numerics.pole_fit.lag_grid import LagGrid
from seqtheory.families.linear_rnn.numerics.pole_fit.new_modes import complex_poles, real_poles
from seqtheory.families.linear_rnn.numerics.pole_fit.reweighting import Squares
from seqtheory.families.linear_rnn.numerics.pole_fit.variable_projection import Projection, _derivatives
from seqtheory.numerics.systems.realisation import Interpolation, modal, shift_register, stabilised
from seqtheory.numerics.systems.state_space import System, impulse_response
from seqtheory.numerics.tall import quick_factor

GRID = LagGrid(256, 32, 200)


def random_system(states, outputs, inputs):
    rng = np.random.default_rng(0)
    W = 0.9 * np.linalg.qr(rng.standard_normal((states, states)))[0]
    return System(W, rng.standard_normal((states, inputs)), rng.standard_normal((outputs, states)))


def test_derivatives_match_finite_differences():
    system = random_system(4, 2, 3)
    fit = Projection(impulse_response(*system, 200), 1.0).fit(system, Squares(GRID))
    W, U, C = fit.system
    K = 1e-6 * np.random.default_rng(1).standard_normal((4, 2))
    change = (impulse_response(W + K @ C, U, C, 200) - impulse_response(W - K @ C, U, C, 200)) / 2
    np.testing.assert_allclose(_derivatives(fit).reshape(200, 2, 3, 8) @ K.ravel(), change, atol=1e-12)


@pytest.mark.parametrize("rho", [0.9**GRID.lags * np.cos(0.3 * GRID.lags), GRID.lags * 0.8**GRID.lags])
def test_two_real_poles_become_a_complex_or_a_double_one(rho):
    projection = Projection(rho[:, None, None], 1.0)
    start = projection.fit(System(np.diag([0.5, 0.7]), np.ones((2, 1)), np.ones((1, 2))), Squares(GRID))
    assert projection.refined(start, 30, 1e-3).error < 1e-13


def test_dependent_states_give_no_fit():
    twins = System(0.5 * np.eye(2), np.ones((2, 1)), np.ones((1, 2)))
    assert Projection(np.ones((200, 1, 1)), 1.0).fit(twins, Squares(GRID)) is None


def test_new_poles_point_at_what_is_missing():
    def empty(rho):
        return Projection(rho[:, None, None], 1.0).empty(Squares(GRID))

    assert real_poles(empty((-0.9) ** GRID.lags))[0] == pytest.approx(-0.9, abs=0.02)
    assert complex_poles(empty(0.96**GRID.lags * np.cos(GRID.lags)))[0] == pytest.approx(0.96 * np.exp(1j), abs=0.02)


def test_changes_of_coordinates_keep_the_kernel():
    system = random_system(5, 2, 3)
    expected = impulse_response(*system, 50)
    for same in (modal(system), stabilised(system, 1.0), system.padded(9).trimmed(), shift_register(expected)):
        np.testing.assert_allclose(impulse_response(*same, 50), expected, atol=1e-12)
    assert not np.triu(modal(system).W, 2).any()


def test_stabilising_moves_only_the_poles_outside():
    W = np.array([[0.0, 2.0, 1.0], [-2.0, 0.0, 1.0], [0.0, 0.0, 0.5]])
    moved = stabilised(System(W, np.ones((3, 1)), np.ones((1, 3))), 0.9)
    np.testing.assert_allclose(np.sort_complex(np.linalg.eigvals(moved.W)), [-0.9j, 0.9j, 0.5], atol=1e-14)


@pytest.mark.parametrize("stop", [1, 37, 200])
def test_a_grid_of_frequencies_holds_the_transforms_of_the_taps(stop):
    """Seven states have both real and complex poles."""
    rng, grid = np.random.default_rng(0), FrequencyGrid(np.linspace(0.1, 3, 40), stop)
    W, U, C = stabilised(random_system(7, 2, 3)._replace(W=rng.standard_normal((7, 7)) / 2), 0.999)
    waves = np.exp(-1j * np.outer(grid.frequencies, np.arange(stop)))
    expected = np.tensordot(waves, impulse_response(W, U, C, stop), 1)
    np.testing.assert_allclose(grid.states(W, C) @ U, expected, atol=1e-10)
    np.testing.assert_allclose(grid.states(np.stack([W, W / 2]), np.stack([C, C]))[0] @ U, expected, atol=1e-10)


def test_telling_places_resolve_a_narrow_resonance():
    spectrum = 1 / (1 - 0.9995 * np.exp(1j * (1 - np.linspace(0, np.pi, 50000))))
    places = informative_frequencies([spectrum[:, None, None]], 200)
    assert len(places) < 220 and np.abs(spectrum).argmax() in places
    assert np.abs(np.diff(spectrum[places])).max() <= np.abs(np.diff(spectrum)).max()


def test_interpolation_converges_to_the_least_squares_fit():
    whole = System(np.diag([0.9, 0.5, -0.3, 0.7]), np.ones((4, 1)), np.ones((1, 4)))
    rho, system = impulse_response(*whole, 200), System(np.diag([0.8, 0.1]), np.ones((2, 1)), np.ones((1, 2)))
    projection = Projection(rho, 1.0)
    least = projection.refined(projection.fit(system, Squares(GRID)), 100, 0).error
    for _ in range(60):
        (system,) = Interpolation(whole, 256).step(system)
    assert np.linalg.norm(rho - impulse_response(*system, 200)) == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("gap", [1, 1e-1, 1e-7, 1e-12])
def test_a_quick_factor_orthonormalises_even_nearly_equal_columns(gap):
    matrix = np.random.default_rng(0).standard_normal((100, 2)) @ [[1, 1], [0, gap]]
    basis = matrix @ np.linalg.inv(quick_factor(matrix, 100))
    np.testing.assert_allclose(basis.T @ basis, np.eye(2), atol=1e-13 / gap)
