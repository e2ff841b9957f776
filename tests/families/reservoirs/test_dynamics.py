import numba
import numpy as np
import pytest

from seqtheory.families.reservoirs.numerics import dynamics
from seqtheory.families.reservoirs.numerics.contraction import operator_norm, scaled_contraction
from seqtheory.families.reservoirs.numerics.dynamics import Affine, Leaky
from seqtheory.families.reservoirs.numerics.echo_state import FORGOTTEN, examine, observe, rest_state
from seqtheory.families.reservoirs.numerics.features import monomial_indices, monomials
from seqtheory.families.reservoirs.numerics.internal_approximation import closeness
from seqtheory.numerics.random_matrices import sparse_gaussian, sparse_orthogonal

NILPOTENT = np.array([[6.0, -2.0], [18.0, -6.0]])


def network(units=20, radius=0.8, connectivity=0.2, leak=0.7, saturate=True, seed=0):
    rng = np.random.default_rng(seed)
    W = radius * sparse_orthogonal(units, connectivity, rng)
    return Leaky(W, rng.uniform(-1, 1, (units, 2)), rng.uniform(-1, 1, units), leak, saturate)


def step_by_step(f, x, h):
    states = []
    for inputs in x.swapaxes(0, 1):
        z = h @ f.W.T + inputs @ f.U.T + f.b
        states.append(h := (1 - f.leak) * h + f.leak * (np.tanh(z) if f.saturate else z))
    return np.stack(states, 1)


def unforced(W):
    return Leaky(np.array(W, float), np.zeros((len(W), 1)), np.zeros(len(W)))


def status(f):
    return examine(f, np.zeros(f.units), np.ones((5, f.U.shape[1])), (-1, 1))


@pytest.mark.parametrize(("batch", "time"), [(1, 1), (1, 50), (3, 700), (1, 2051), (2, 4100), (37, 9)])
@pytest.mark.parametrize(
    "f",
    [network(), network(connectivity=1), network(radius=0.97, saturate=False), network(radius=0.9999, saturate=False)],
    ids=["sparse", "dense", "slow to forget", "too slow for pieces"],
)
def test_a_run_equals_the_plain_recursion(f, batch, time):
    rng = np.random.default_rng(1)
    x, h = rng.standard_normal((batch, time, 2)), rng.uniform(-1, 1, (batch, f.units))
    expected = step_by_step(f, x, h)
    np.testing.assert_allclose(f.run(x, h), expected, rtol=0, atol=1e-13 * np.abs(expected).max())


def test_a_latch_that_never_forgets_is_not_run_in_pieces():
    f, x = Leaky(np.array([[3.0]]), np.array([[5.0]]), np.zeros(1)), np.zeros((1, 5000, 1))
    x[0, 10], x[0, 3000] = 1, -1
    np.testing.assert_allclose(f.run(x, np.zeros((1, 1))), step_by_step(f, x, np.zeros((1, 1))), atol=1e-14)


def test_blocks_cover_every_step_within_the_limit(monkeypatch):
    monkeypatch.setattr(dynamics, "BLOCK_ROWS", 100)
    f, x = network(), np.random.default_rng(0).standard_normal((35, 41, 2))
    states = np.full((35, 41, f.units), np.nan)
    for place, block in f.blocks(x, np.zeros(f.units)):
        assert block[..., 0].size <= 100
        states[place] = block
    np.testing.assert_allclose(states, step_by_step(f, x, np.zeros((35, f.units))), atol=1e-13)


def test_threads_do_not_change_a_bit(monkeypatch):
    f, x = network(units=200), np.random.default_rng(0).standard_normal((32, 200, 2))
    runs = []
    for threads in (1, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        runs.append(f.run(x, np.zeros((32, 200))))
    assert np.array_equal(*runs)


def test_monomials_are_the_products_of_their_indices():
    h = np.random.default_rng(0).standard_normal((2, 5, 4))
    expected = np.concatenate([h[..., monomial_indices(4, p)].prod(-1) for p in (1, 2, 3)], -1)
    np.testing.assert_allclose(monomials(h, 3), expected)


@pytest.mark.parametrize("size", [1, 7, 150, 300])
def test_random_matrices_have_radius_one_and_the_asked_connectivity(size):
    for draw in (sparse_gaussian, sparse_orthogonal):
        W = draw(size, 0.1, np.random.default_rng(size))
        assert np.abs(np.linalg.eigvals(W)).max() == pytest.approx(1, abs=1e-5)
        assert size < 100 or np.count_nonzero(W) == size * size // 10


@pytest.mark.parametrize("scale", [0, 1e-200, 1, 1e200])
def test_operator_norm_is_a_tight_overestimate(scale):
    rng = np.random.default_rng(0)
    for matrix in (rng.standard_normal((9, 4)), sparse_orthogonal(12, 0.3, rng)):
        exact = scale * np.linalg.norm(matrix, 2)
        assert exact <= operator_norm(scale * matrix) <= exact * (1 + 1e-9)


def test_radius_zero_is_no_proof(reference):
    f = unforced(NILPOTENT)
    assert f.after(np.zeros((1, 200, 1)), np.ones(2))[0, 0] == reference("V3.nilpotent_fixed_point")
    assert status(f).status == "fails"


def test_a_diagonal_scaling_proves_what_the_plain_norm_cannot():
    rate, condition = scaled_contraction(np.array([[0.5, 40.0], [0.001, 0.5]]))
    assert rate == pytest.approx(0.7, abs=0.01) and condition == pytest.approx(200, rel=0.1)


def test_the_proven_washout_is_the_least_for_a_linear_rotation():
    f = network(radius=0.9, leak=1, saturate=False)
    echo = status(f)
    assert (echo.status, echo.proof.source, echo.proof.rate) == ("proven", "V3", pytest.approx(0.9))
    runs = f.run(np.ones((2, echo.washout, 2)), np.eye(2, f.units) * [[1], [0]])
    before, after = np.linalg.norm(runs[0] - runs[1], axis=-1)[-2:]
    assert after <= FORGOTTEN < before
    assert status(network(radius=0.9, leak=0.25)).proof.rate == pytest.approx(0.975)


def test_without_a_proof_the_property_is_only_watched():
    assert status(network(radius=1.05)).status == "observed"
    assert status(unforced([[1.0]])).status == "undecided"
    assert observe(Leaky(np.array([[3.0]]), np.ones((1, 1)), np.zeros(1), 1, False), np.zeros(1), np.ones((1, 1))) == (
        "fails",
        None,
        None,
    )


def test_a_shift_register_forgets_exactly():
    assert status(unforced(5 * np.eye(6, k=-2)))[:2] == ("proven", 3)


def test_rest_is_a_fixed_point():
    f = network()
    rest = rest_state(f, np.zeros(2))
    np.testing.assert_allclose(f.after(np.zeros((1, 1, 2)), rest)[0], rest, atol=1e-13)


def scalar_affine(p, q):
    return Affine(np.reshape(p, (-1, 1, 1)), np.reshape(q, (-1, 1)), np.zeros(1), np.ones(1), len(p) - 1)


def test_v4_is_attained_by_positive_coefficients_and_needs_bounded_inputs():
    f = scalar_affine([0.5, 0.2, 0.1], [0.0, 1.0, 2.0])
    contraction, push = f.constants(-1, 1)
    assert (contraction, push) == pytest.approx((0.8, 3))
    assert f.after(np.ones((1, 300, 1)), np.zeros(1)).item() == pytest.approx(push / (1 - contraction))
    assert f.proof(-1, 1).source == "V4"
    assert f.proof(-2, 1) is None and f.proof(-np.inf, np.inf) is None


def test_v5_is_sharp(reference):
    one, other = (Leaky(np.array([[0.75]]), np.ones((1, 1)), np.array([b]), saturate=False) for b in (0, 0.01))
    x, h = np.random.default_rng(0).uniform(-1, 1, (1, 200, 1)), np.zeros((1, 1))
    assert np.abs(one.run(x, h) - other.run(x, h)).max() == reference("V5.sharp")
    assert closeness(one, other, np.zeros((2, 1)), -1, 1).bound == reference("V5.sharp")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        [Leaky(np.array([[w]]), np.array([[u, u]]), np.ones(1), saturate=False) for w, u in [(0.5, 1.0), (0.6, 1.5)]],
        [scalar_affine([0.3, 0.2], [1.0, 1.0]), scalar_affine([0.4, 0.3], [1.0, 1.5])],
    ],
)
def test_v5_is_attained_when_every_weight_grows(one, other):
    x, h = np.ones((1, 300, 2 if isinstance(one, Leaky) else 1)), np.zeros((1, 1))
    distance = np.abs(one.run(x, h) - other.run(x, h)).max()
    assert closeness(one, other, np.zeros((2, 1)), -1, 1).bound == pytest.approx(distance)


@pytest.mark.parametrize("seed", range(12))
def test_v5_holds_for_disturbed_networks(seed):
    rng = np.random.default_rng(seed)
    one = network(units=1 + seed % 4, radius=rng.random(), leak=rng.uniform(0.1, 1), saturate=seed % 3 > 0, seed=seed)
    W, U, b = (a + 0.01 * rng.standard_normal(a.shape) for a in (one.W, one.U, one.b))
    other = Leaky(W, U, b, one.leak * (1, 0.9)[seed % 2], one.saturate)
    x, h = rng.choice([-2.0, 2.0], (16, 200, 2)), np.zeros((16, one.units))
    distance = np.linalg.norm(one.run(x, h) - other.run(x, h), axis=-1).max()
    assert 0 < distance <= closeness(one, other, h[:2], -2, 2).bound
