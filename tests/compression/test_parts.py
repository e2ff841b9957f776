"""The numerical parts, each against a plain computation."""

import itertools

import numpy as np
import pytest

from seqtheory.compression.lattice import Lattice, angles_of, in_sections, responses
from seqtheory.compression.orbits import Orbits
from seqtheory.compression.sections import Section, SignedSketch, _compression
from seqtheory.compression.splitting import best_split
from seqtheory.families.linear_rnn.numerics.sketches.sections import Consecutive
from seqtheory.families.linear_rnn.numerics.sketches.sketch import Sketch
from seqtheory.numerics.systems.hankel import Hankel

POLES = in_sections(np.array([[0.3, 0.5 - 0.6j, 0.5 + 0.6j, -0.8, 0.0, -0.2 + 0.1j, -0.2 - 0.1j]]))


def states_of(lattice, lags):
    return np.array([lattice.u[0] @ np.linalg.matrix_power(lattice.A[0], s) for s in range(lags)])


def test_a_lattice_has_its_poles_and_orthonormal_responses():
    lattice = Lattice.of(angles_of(POLES))
    assert np.poly(lattice.A[0]) == pytest.approx(np.poly(POLES[0]))
    states = states_of(lattice.doubled(), 400)
    assert states.T @ states == pytest.approx(np.eye(14))
    z = 0.3 + 0.8j
    assert responses(angles_of(POLES), np.array([[z]]))[0][0, :, 0] == pytest.approx(
        z ** np.arange(400) @ states[:, :7]
    )


def test_repeated_pairs_stay_paired():
    poles = in_sections(np.array([[0.5 + 0.5j, 0.5 - 0.5j] * 2]))
    assert np.poly(Lattice.of(angles_of(poles)).A[0]) == pytest.approx(np.poly(poles[0]))


def test_the_hankel_operator_is_that_of_the_taps():
    lattice, readout = Lattice.of(angles_of(POLES)), np.arange(7.0)
    states, lags = states_of(lattice, 400), np.arange(200)
    expected = states[:200].T @ (states @ readout)[lags[:, None] + lags] @ states[:200]
    assert lattice.hankel(readout[None], lattice.A[None])[0] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("lags", [1, 2, 3, 16, 37])
def test_orbits_are_the_powers(lags):
    """Slow poles on few lags need the QR."""
    lattice = Lattice.of(angles_of(in_sections(np.array([[0.999, 0.99, 0.98 + 0.01j, 0.98 - 0.01j]]))))
    orbits, states = Orbits(lattice, lags), states_of(lattice, lags)
    readout, signal = np.arange(4.0), np.cos(np.arange(lags))
    assert orbits.combined(readout[None])[0] == pytest.approx(states @ readout)
    assert orbits.correlated(signal[None])[0] == pytest.approx(signal @ states)
    values = np.linalg.svdvals(orbits.factor(np.array([1e-13]))[0][0])
    assert values[:lags] == pytest.approx(np.linalg.svdvals(states), rel=1e-5, abs=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_the_signed_sketch_is_r3(seed):
    rng = np.random.default_rng(seed)
    taps, lags = rng.standard_normal(23), np.arange(12)
    values, vectors = np.linalg.eigh(taps[lags[:, None] + lags])
    X, scales = vectors.T[[0, 11, 1, 10, 9]] + 0.05 * rng.standard_normal((5, 12)), rng.uniform(0.5, 1, 4)
    signs = np.sign(values[[0, 11, 1, 10, 9]])
    general = Sketch(Consecutive(taps[:, None, None]), X[:, None], (signs[:, None] * X)[:, None])
    assert 0 < SignedSketch(taps, X, signs).lower(2, scales) == pytest.approx(general.proof(2, 2, scales).value)


def test_the_bound_is_attained_near_an_exact_model():
    """To first order, the best error beside the kernel a^s is the distance from its tangent plane."""
    s = np.arange(41)
    tangents, change = np.array([0.7**s, s * 0.7**s]).T, 1e-5 * 0.2**s
    best = np.linalg.norm(change - tangents @ np.linalg.lstsq(tangents, change)[0])
    assert 0.8 * best < Section(0.7**s + change, 1).lower_bounds(3, [1])[1] <= best


@pytest.mark.parametrize("seed", range(30))
def test_the_split_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    costs = rng.integers(0, 6, (4, 5)) * 10.0 ** rng.integers(-9, 9, (4, 1)) if seed % 2 else rng.random((4, 5))
    costs[:, 1:][rng.random((4, 4)) < 0.3] = np.inf
    splits = np.array(list(itertools.product(range(5), repeat=4)))
    for total in (0, 1, 3, 6, 9, 20):
        split, least = best_split(costs, total), costs[range(4), splits[splits.sum(axis=1) <= total]].sum(axis=1).min()
        assert split.sum() <= total and costs[range(4), split].sum() == pytest.approx(least, rel=1e-14, abs=0)


@pytest.mark.parametrize("taps", [np.ones(401), np.eye(401)[-1], np.eye(401)[200], 0.99 ** np.arange(401)])
def test_lanczos_stays_orthonormal_once_the_rank_is_used_up(taps):
    matrix = Hankel(taps[:, None, None], 201, 201)
    basis, core = _compression(matrix, 48)
    assert basis @ basis.T == pytest.approx(np.eye(48), abs=1e-14)
    assert np.linalg.norm(core, 2) == pytest.approx(np.linalg.norm(matrix.dense(), 2))
