import itertools

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp
from scipy.signal import lfilter
from scipy.stats import norm

import seqtheory as st
from seqtheory.engine import registry

T = st.targets
X = np.random.default_rng(0).uniform(-1, 1, (2, 9, 1))
ARRAYS = [np.random.default_rng(order).normal(size=(4,) * order) for order in range(4)]
SERIES = [
    T.Volterra((0.3, 2.0, -1.0, 0.5), decay=-0.7, coupling=0.6),
    T.Volterra((0.0, 0.0, 1.0), coupling=0.0),
    T.Wiener(T.DampedOscillation(), "cube"),
    T.Wiener(T.PowerLaw(), "identity"),
    T.Hammerstein(T.Exponential(-0.5), "square"),
    T.VolterraKernels(ARRAYS),
]


def test_wiener_and_hammerstein_apply_the_nonlinearity_on_opposite_sides():
    def filtered(u):
        return lfilter([1], [1, -0.8], u, axis=1)

    np.testing.assert_allclose(T.Wiener().respond(X), np.tanh(filtered(X)), atol=1e-14)
    np.testing.assert_allclose(T.Hammerstein().respond(X), filtered(np.tanh(X)), atol=1e-14)


@pytest.mark.parametrize("target", SERIES, ids=lambda target: target.label)
def test_volterra_kernels_sum_to_the_response(target):
    past, total = X[0, ::-1, 0], 0.0
    for order in range(target.volterra_order() + 2):
        kernel = target.volterra_kernel(order, 9)
        np.testing.assert_allclose(kernel, kernel.T, atol=1e-15)
        total += sum(kernel[lags] * past[list(lags)].prod() for lags in itertools.product(range(9), repeat=order))
    assert total == pytest.approx(target.respond(X)[0, -1, 0], rel=1e-12)


@pytest.mark.parametrize("target", SERIES, ids=lambda target: target.label)
@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_volterra_mass_sums_the_kernel_by_largest_lag(target, order):
    inside = [np.abs(target.volterra_kernel(order, 6)[(slice(n),) * order]).sum() for n in range(7)]
    np.testing.assert_allclose(target.volterra_mass(order, 6, 0.5), 0.5**order * np.diff(inside), atol=1e-12)


def test_only_polynomial_scalar_cascades_are_volterra_series():
    assert T.Wiener().volterra_order() is None
    assert T.Wiener(T.Multichannel(), "square").volterra_order() is None


def test_narma_is_the_usual_recurrence_of_order_10():
    u = np.random.default_rng(1).uniform(0, 0.5, 300)
    padded, y = np.append(np.zeros(10), u), np.zeros(311)
    for t in range(10, 310):
        y[t + 1] = 0.3 * y[t] + 0.05 * y[t] * y[t - 9 : t + 1].sum() + 1.5 * padded[t - 9] * padded[t] + 0.1
    np.testing.assert_allclose(T.NARMA().respond(u[None, :, None])[0, :, 0], y[11:], rtol=1e-12)


def test_narma_recovers_from_the_input_that_blows_it_up():
    x = np.random.default_rng(0).uniform(0, 0.5, (1, 1000, 1))
    burst = np.where(np.arange(1000)[:, None] < 100, 0.5, x)
    assert T.NARMA(ceiling=1e100).respond(burst)[0, -1, 0] == 1e100
    assert T.NARMA().respond(burst)[0, -1, 0] == pytest.approx(T.NARMA().respond(x)[0, -1, 0])


def held(field, state, step):
    for x in X[0, :, 0]:
        state = solve_ivp(field, (0, step), state, args=(x,), rtol=1e-10, atol=1e-12).y[:, -1]
        yield state


def test_oscillator_follows_its_equation():
    states = held(lambda _, h, x: [h[1], x - 0.4 * h[1] - h[0] - h[0] ** 3], [0, 0], 0.5)
    np.testing.assert_allclose(T.ForcedOscillator().respond(X)[0, :, 0], [h[0] for h in states], atol=2e-5)


def test_lorenz96_follows_its_equation():
    def field(_, h, x):
        return (np.roll(h, -1) - np.roll(h, 2)) * np.roll(h, 1) - h + 0.5 + 4 * x * np.eye(5)[0]

    expected = [h[-1] - 0.5 for h in held(field, np.full(5, 0.5), 0.25)]
    np.testing.assert_allclose(T.Lorenz96().respond(X)[0, :, 0], expected, atol=1e-4)


def test_an_overflowing_system_is_refused_before_any_work():
    with pytest.raises(st.InputError, match="overflows"):
        st.sweep(T.ForcedOscillator(law=st.laws.Gaussian(1e6)), "esn", width=2)


def test_the_default_horizon_holds_the_memory():
    assert T.Wiener(T.Delay(300)).horizon(None, "l2") == 512
    assert T.Hammerstein(T.Kernel(np.ones(20))).horizon(None, "l2") == 20
    with pytest.raises(st.InputError, match="only 20 lags"):
        T.Wiener(T.Kernel(np.ones(20))).horizon(21, "l2")
    with pytest.raises(st.InputError, match="horizon=all"):
        T.Wiener().horizon("all", "l2")


def test_volterra_arrays_must_be_cubes_of_rising_order():
    with pytest.raises(st.InputError, match=r"kernels\[0\]"):
        T.VolterraKernels([np.ones(3), np.ones((3, 3))])


@pytest.mark.parametrize("scale", [0.1, 1.0, 100.0])
def test_tanh_gaussian_moments(scale):
    moments = registry.make("law", {"name": "tanh_gaussian", "scale": scale}).iid_moments
    for power, value in ((2, moments.deviation**2), (4, moments.kurtosis * moments.deviation**4)):
        exact = quad(lambda z, p: 2 * np.tanh(scale * z) ** p * norm.pdf(z), 0, 12, (power,), points=[0.1])[0]
        assert value == pytest.approx(exact, rel=1e-8)


def test_sinusoids_are_bounded_and_have_no_independence_to_claim():
    law = registry.make("law", "sinusoids")
    x = law.draw(np.random.default_rng(0), (8, 4096, 2))
    assert np.abs(x).max() <= 1
    assert x.var() == pytest.approx(1 / 10, rel=0.02)
    assert law.iid_moments is None


@pytest.mark.parametrize(
    "target", [st.targets.ForcedOscillator(damping=0.005), st.targets.Lorenz96(step=0.005)], ids=lambda t: t.name
)
def test_the_default_horizon_holds_a_slow_system_s_memory(target):
    pulse = 1e-6 * np.eye(2**14, 1)[None]
    response, horizon = target.respond(pulse).ravel(), target.horizon(None, "l2")
    assert np.linalg.norm(response[horizon:]) < 0.05 * np.linalg.norm(response) < np.linalg.norm(response[256:])
