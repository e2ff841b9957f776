import numpy as np
import pytest
import scipy.linalg
import scipy.optimize

import seqtheory as st
from seqtheory.analysis.rates import fit_rate
from seqtheory.core.errors import InputError
from seqtheory.families.linear_rnn.solvers.width_ladder import is_tried
from seqtheory.numerics.systems.state_space import impulse_response

NORMS = ["l2", "l1", "hinf"]
LAGS = np.arange(256.0)
KINK = np.exp(-np.abs(LAGS - 20) / 15) * np.cos(0.4 * LAGS)

pytestmark = pytest.mark.filterwarnings("error")


def sweep(target, width, **options):
    target = st.targets.Kernel(target) if isinstance(target, np.ndarray) else target
    return st.sweep(target, st.architectures.LinearRNN(), width=width, **options)


def errors(target, width, **options):
    return sweep(target, width, **options).table.error.to_numpy()


def weights(results):
    return [results.fitted(trial).weights for trial in results.table.trial]


def random_system(seed, states, outputs, inputs, lags):
    rng = np.random.default_rng(seed)
    W = rng.standard_normal((states, states))
    W *= 0.9 / np.abs(np.linalg.eigvals(W)).max()
    return impulse_response(W, rng.standard_normal((states, inputs)), rng.standard_normal((outputs, states)), lags)


def test_best_single_pole_over_all_lags(reference):
    assert errors(st.targets.Delay(32), 1)[0] == reference("R5.delay.l2.m1")
    assert errors(st.targets.PowerLaw(1.5), 1)[0] == reference("R4.power.best_l2.m1")


@pytest.mark.parametrize("norm", ["l1", "hinf"])
def test_nothing_beats_the_zero_model_on_a_delay(norm, reference):
    assert list(errors(st.targets.Delay(32), [1, 3], norm=norm)) == [reference("R5.delay.l1")] * 2


@pytest.mark.parametrize("effort", ["fast", "standard"])
@pytest.mark.parametrize(("lag", "horizon"), [(0, "all"), (32, "all"), (32, 33), (200, 1024)])
def test_a_delay_is_exact_with_one_more_state(lag, horizon, effort):
    assert errors(st.targets.Delay(lag), lag + 1, horizon=horizon, effort=effort)[0] == 0


@pytest.mark.parametrize("channels", [(1, 1), (1, 3), (3, 1), (3, 2)])
@pytest.mark.parametrize("lags", [24, 600])
def test_a_system_is_recovered_at_its_order(channels, lags):
    rho = random_system(0, 5, *channels, lags)
    short, exact = errors(rho, [4, 5], effort="fast") / np.linalg.norm(rho)
    assert short > 1e-5 and exact < 1e-12


@pytest.mark.parametrize("seed", range(9))
def test_errors_never_rise_and_models_are_stable(seed):
    rng = np.random.default_rng(seed)
    lags, norm = rng.integers(2, 60), NORMS[seed % 3]
    rho = rng.standard_normal((lags, *rng.integers(1, 3, 2))) * rng.uniform(0.7, 1.1) ** np.arange(lags)[:, None, None]
    results = sweep(rho, range(1, 7), norm=norm)
    error, upper = results.table.error.to_numpy(), results.table.upper.to_numpy()
    assert (np.diff(error) <= 0).all() and (error <= upper * (1 + 1e-9) + 1e-12).all()
    assert all(np.abs(np.linalg.eigvals(w["W"])).max() < 1 for w in weights(results))


@pytest.mark.parametrize("rho", [np.ones(100), 1.05 ** LAGS[:100], np.sin(LAGS[:100]), LAGS[:100]])
@pytest.mark.parametrize("effort", ["fast", "standard"])
def test_kernels_that_do_not_decay_get_stable_models(rho, effort):
    results = sweep(rho, [1, 2, 4], effort=effort)
    assert all(np.abs(np.linalg.eigvals(w["W"])).max() < 1 for w in weights(results))
    assert results.table.error.iloc[-1] < 0.8 * np.linalg.norm(rho)


@pytest.mark.parametrize(("effort", "widths"), [("fast", [3, 17, 20]), ("standard", [2, 5])])
def test_a_model_does_not_depend_on_the_ladder(effort, widths):
    together = weights(sweep(KINK, widths, effort=effort))
    for width, expected in zip(widths, together, strict=True):
        np.testing.assert_equal(weights(sweep(KINK, width, effort=effort))[0], expected)


@pytest.mark.parametrize("norm", NORMS)
def test_scale_does_not_matter(norm):
    plain = errors(KINK, 2, norm=norm)
    for scale in (1e-150, 1e150):
        assert errors(scale * KINK, 2, norm=norm) / scale == pytest.approx(plain, rel=1e-3)
    assert not errors(np.zeros((50, 2, 3)), [1, 4], norm=norm).any()


@pytest.mark.parametrize("norm", NORMS)
def test_tight_matches_a_derivative_free_search(norm):
    """Two states with two inputs and outputs, so that the spectral norms matter."""
    rho = random_system(1, 4, 2, 2, 24)
    results = sweep(rho, 2, norm=norm, effort="tight")

    def error(x):
        e = rho - impulse_response(*x.reshape(3, 2, 2), len(rho))
        sizes = np.linalg.norm(np.fft.rfft(e, 512, axis=0) if norm == "hinf" else e, 2, axis=(1, 2))
        return {"l2": np.linalg.norm(e), "l1": sizes.sum(), "hinf": sizes.max()}[norm]

    found = weights(results)[0]
    start = np.concatenate([found[name].ravel() for name in "WUC"])
    polished = scipy.optimize.minimize(error, start, method="Nelder-Mead", options={"maxfev": 1200}).fun
    assert error(start) <= 1.003 * polished


@pytest.mark.parametrize("norm", NORMS)
def test_refinement_gains_on_the_realisation(norm):
    assert errors(KINK, 3, norm=norm)[0] < 0.97 * errors(KINK, 3, norm=norm, effort="fast")[0]


def test_fast_is_no_worse_than_dense_balanced_truncation():
    basis = np.linalg.svd(scipy.linalg.hankel(KINK)).U
    for width, error in enumerate(errors(KINK, range(1, 11), effort="fast"), 1):
        left = basis[:, :width]
        kernel = impulse_response(left[:-1].T @ left[1:], left.T @ KINK[:, None], left[:1], len(KINK))
        assert error <= 1.01 * np.linalg.norm(KINK - kernel[:, 0, 0])


def test_an_echo_between_the_graded_nodes_is_not_overlooked():
    rho = 0.99 ** np.arange(2048) + 0.02 * np.cos(2.0 * np.arange(2048)) * (np.arange(2048) > 600)
    assert errors(rho, 3)[0] < 0.7 * errors(rho, 1)[0]


def test_power_law_is_fitted_on_its_whole_tail():
    results = sweep(st.targets.PowerLaw(1.5), [4, 8], norm="l1")
    np.testing.assert_allclose(results.table.error, [0.13195, 0.017704], rtol=2e-3)
    assert (results.table.horizon == "all").all()


def test_a_pole_far_slower_than_the_window_is_found():
    target = st.targets.ExponentialSum(weights=(1, 1e-7), timescales=(3, 1e7))
    results = sweep(target, 2, norm="l1")
    assert results.table.error[0] < 1e-7
    assert 1 - np.linalg.eigvals(weights(results)[0]["W"]).max() == pytest.approx(1e-7, rel=1e-4)


def test_power_law_error_falls_like_exp_of_minus_root_width():
    widths = np.arange(4, 15)
    logs = np.log(errors(st.targets.PowerLaw(1.5), widths))
    (slope, _), (misfit,), *_ = np.polyfit(np.sqrt(widths), logs, 1, full=True)
    assert slope == pytest.approx(-np.pi * np.sqrt(2), rel=0.15)  # A plain fit keeps the lower-order terms.
    assert fit_rate(widths, np.exp(logs)).c == pytest.approx(np.pi * np.sqrt(2), rel=0.03)
    assert misfit < np.polyfit(np.log(widths), logs, 1, full=True)[1][0] / 10


def test_powers_of_two_are_always_tried():
    assert all(is_tried(2**k) for k in range(11)) and sum(map(is_tried, range(513, 1025))) == 16


def test_a_section_past_the_limit_is_refused():
    with pytest.raises(InputError, match="lags that matter"):
        sweep(st.targets.PowerLaw(), 1024, horizon=2**20)


@pytest.mark.slow
def test_power_law_reaches_a_pole_within_1e_7_of_one():
    results = sweep(st.targets.PowerLaw(1.5), 16, norm="l1")
    assert results.table.error[0] < 0.00081
    assert 1 - np.abs(np.linalg.eigvals(weights(results)[0]["W"])).max() < 1e-7


@pytest.mark.slow
def test_room_response_improves_to_width_128(public_data):
    error = errors(st.targets.KernelFile(public_data / "rir_clap.wav"), [1, 32, 64, 128])
    assert (np.diff(error) < 0).all() and error[-1] < 0.7 * error[0]


@pytest.mark.slow
def test_widths_that_cannot_reach_the_far_tail_are_padded():
    narrow, wide = weights(sweep(st.targets.PowerLaw(1.5), [64, 1024], effort="fast"))
    assert np.array_equal(narrow["W"], wide["W"][:64, :64]) and not wide["C"][:, 64:].any()
