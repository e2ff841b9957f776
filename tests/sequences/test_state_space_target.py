import numpy as np
import pytest
from scipy import io, linalg, signal, sparse

import seqtheory as st
from seqtheory.numerics.tap_norms import tap_norm

StateSpace = st.targets.StateSpace
RNG = np.random.default_rng(0)
B, C, D = RNG.standard_normal((3, 2)), RNG.standard_normal((2, 3)), RNG.standard_normal((2, 2))
DISCRETE = np.array([[0.9, 0.3, 0], [-0.3, 0.9, 1], [0, 0, -0.5]])
CONTINUOUS = np.array([[-1.0, 4, 0], [-4, -1, 1], [0, 0, -3]])


@pytest.fixture
def saved(tmp_path):
    def save(**matrices):
        np.savez(tmp_path / "system.npz", **{"B": B, "C": C} | matrices)
        return tmp_path / "system.npz"

    return save


def scipy_taps(A, B, C, D, lags):
    return np.stack(signal.dimpulse((A, B, C, D, 1), n=lags)[1], axis=2)


def test_the_kernel_starts_at_d_only_if_d_is_not_zero(saved):
    expected = scipy_taps(DISCRETE, B, C, D, 41)
    assert StateSpace(saved(A=DISCRETE, D=D)).taps(41) == pytest.approx(expected)
    assert StateSpace(saved(A=DISCRETE)).taps(40) == pytest.approx(expected[1:])
    assert StateSpace(saved(A=DISCRETE, D=0)).taps(40) == pytest.approx(expected[1:])


def test_a_continuous_system_gets_a_zero_order_hold(saved):
    expected = scipy_taps(*signal.cont2discrete((CONTINUOUS, B, C, D), 0.1)[:4], 30)
    assert StateSpace(saved(A=CONTINUOUS, D=D), dt=0.1).taps(30) == pytest.approx(expected)
    E = np.eye(3) + 0.2 * DISCRETE
    assert StateSpace(saved(A=E @ CONTINUOUS, B=E @ B, D=D, E=E), dt=0.1).taps(30) == pytest.approx(expected)


def test_sparse_integer_matrices_in_a_struct(tmp_path):
    system = {"a": sparse.csc_matrix([[-200.0]]), "b": np.uint8([[200]]), "c": np.uint8([[200]]), "Ts": 0}
    io.savemat(tmp_path / "s.mat", {"sys": system})
    assert StateSpace(tmp_path / "s.mat", dt=0.01).hankel_singular_values() == pytest.approx([100])


def test_hankel_singular_values_of_a_discrete_system(saved):
    gramians = linalg.solve_discrete_lyapunov(DISCRETE, B @ B.T) @ linalg.solve_discrete_lyapunov(DISCRETE.T, C.T @ C)
    expected = np.sqrt(np.sort(np.linalg.eigvals(gramians).real))[::-1]
    assert StateSpace(saved(A=DISCRETE)).hankel_singular_values() == pytest.approx(expected)


def test_tails_and_far_lags(saved):
    target = StateSpace(saved(A=CONTINUOUS, D=D), dt=1e-4)
    taps = target.taps(400_000)
    assert target.at(np.array([70_001, 3, 10**13])) == pytest.approx(np.stack([taps[70_001], taps[3], 0 * D]))
    for p in (1, 2):
        under, over = target.tail(5, p)
        assert under * (1 - 1e-10) <= tap_norm(taps[5:], p) <= over * (1 + 1e-10) <= under * (1 + 1e-6)


def test_the_time_domain_is_stated_or_unambiguous(saved):
    both = -0.5 * np.eye(3)
    with pytest.raises(st.InputError, match="stable both as a continuous and as a discrete"):
        StateSpace(saved(A=both))
    assert not StateSpace(saved(A=both), time="discrete").is_continuous
    assert not StateSpace(saved(A=both, dt=0.1)).is_continuous
    assert not StateSpace(saved(A=both, Ts=-1)).is_continuous
    assert StateSpace(saved(A=both), dt=0.1).is_continuous


@pytest.mark.parametrize(
    ("matrices", "options", "message"),
    [
        ({"A": CONTINUOUS}, {}, "needs a sampling step"),
        ({"A": -0.5 * np.eye(3), "Ts": 0}, {}, "needs a sampling step"),
        ({"A": 2 * DISCRETE}, {}, "unstable.*real part 1.8.*modulus"),
        ({"A": np.eye(3)}, {}, "unstable"),
        ({"A": DISCRETE}, {"dt": 0.1}, "If it is discrete, leave target.dt out"),
        ({"A": DISCRETE, "dt": 0.5}, {"dt": 0.1}, "states the step 0.5"),
        ({"A": DISCRETE, "B": B.T}, {}, "B has shape"),
        ({"A": DISCRETE, "D": np.ones(3)}, {}, "D has shape"),
        ({"A": 1j * DISCRETE}, {}, "complex"),
        ({"A": np.nan * DISCRETE}, {}, "NaN"),
        ({"A": DISCRETE, "E": np.ones((3, 3))}, {}, "singular"),
        ({}, {}, "no matrix A"),
    ],
)
def test_bad_systems_are_refused(saved, matrices, options, message):
    with pytest.raises(st.InputError, match=message):
        StateSpace(saved(**matrices), **options)


@pytest.mark.parametrize(("name", "count"), [("building.mat", 16), ("heat-cont.mat", 10)])
def test_published_hankel_singular_values(public_data, name, count):
    published = io.loadmat(public_data / name, spmatrix=False)["hsv"].ravel()[:count]
    computed = StateSpace(public_data / name, dt=0.01).hankel_singular_values()
    assert computed[:count] == pytest.approx(published, rel=1e-6, abs=0)


def test_a_narrow_filter_in_companion_form_has_the_kernel_of_its_recursion(tmp_path):
    numerator, denominator = signal.butter(8, 0.05)
    np.savez(tmp_path / "filter.npz", **dict(zip("ABCD", signal.tf2ss(numerator, denominator), strict=True)))
    target = st.targets.StateSpace(tmp_path / "filter.npz", time="discrete")
    expected = signal.lfilter(numerator, denominator, np.eye(1, 4000)[0])
    assert np.abs(target.taps(4000)[:, 0, 0] - expected).sum() < 1e-6
    assert target.tail(0, 1) == pytest.approx([np.abs(expected).sum()] * 2, rel=1e-6)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_the_tail_of_a_system_with_feedthrough_scales_with_its_input_matrix(tmp_path, scale):
    np.savez(tmp_path / "scaled.npz", A=[[0.9]], B=[[scale]], C=[[1.0]], D=[[scale]])
    target = st.targets.StateSpace(tmp_path / "scaled.npz", time="discrete")
    assert target.tail(9, 1) == pytest.approx([10 * scale * 0.9**8] * 2, rel=1e-9, abs=0)
