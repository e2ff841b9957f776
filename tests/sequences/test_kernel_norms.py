import math
from dataclasses import dataclass

import mpmath
import numpy as np
import pytest
from scipy import linalg, signal

import seqtheory as st
from seqtheory.numerics.systems.system_tail import LinearSystem

T = st.targets
NORMS = {"l1": st.norms.KernelL1(), "l2": st.norms.KernelL2(), "hinf": st.norms.KernelHinf()}
each_norm = pytest.mark.parametrize("norm", NORMS)


def measured(target, system, norm, horizon="all", how="measure"):
    problem = st.Problem(target, st.architectures.LinearRNN(), norm, horizon)
    weights = dict(zip("WUC", (np.atleast_2d(np.array(matrix, float)) for matrix in system), strict=True))
    return getattr(NORMS[norm], how)(problem, problem.model({"width": len(weights["W"])}, weights))


def stepped(system, lags):
    W, state, C = system
    taps = []
    for _ in range(lags):
        taps.append(C @ state)
        state = W @ state
    return np.array(taps)


def plain(error, norm):
    """By the definition. For hinf it is a maximum over a fine grid, so up to 1e-4 too low."""
    if norm == "l2":
        return np.linalg.norm(error)
    if norm == "l1":
        return np.linalg.norm(error, 2, axis=(1, 2)).sum()
    response = np.fft.rfft(error, 2**16, axis=0)
    near = np.argsort(np.linalg.norm(response, axis=(1, 2)))[-4000:]
    return np.linalg.norm(response[near], 2, axis=(1, 2)).max()


def assert_encloses(measurement, value, norm):
    assert measurement.kind == "exact"
    assert measurement.error >= value * (1 - 1e-11)
    assert measurement.low <= value * (1 + (1e-4 if norm == "hinf" else 1e-11))


def random_system(rng, target, radius):
    W = rng.standard_normal((5, 5))
    inputs, outputs = target.signature.channels
    return W * radius / np.abs(linalg.eigvals(W)).max(), rng.normal(size=(5, inputs)), rng.normal(size=(outputs, 5)) / 4


def quadrature_model(exponent, step=1.1, slowest=-17):
    """A diagonal RNN for (1+s)^-exponent, with a pole within 1e-7 of 1."""
    logs = np.arange(2, slowest, -step)
    residues = step * np.exp(exponent * logs - np.exp(logs)) / math.gamma(exponent)
    return np.diag(np.exp(-np.exp(logs))), np.ones((len(logs), 1)), residues[None]


def test_reference_model_tail(reference):
    system = LinearSystem(np.array([[0.5, 0.4], [-0.3, 0.8]]), np.array([[1.0], [2]]), np.array([[1.0, 0]]))
    assert system.after(10).norm(2) == (reference("T2.model_tail.l2"),) * 2
    first_ten = T.Kernel(stepped(system, 10), zero_tail=True)
    assert measured(first_ten, system, "l2").error == reference("T2.model_tail.l2")


@each_norm
@pytest.mark.parametrize(
    "target",
    [T.Kink(), T.Delay(300), T.Exponential(-0.99), T.PowerLaw(6), T.Multichannel(T.Airy(), inputs=3)],
    ids=lambda target: target.label,
)
def test_against_plain_sums(target, norm):
    rng = np.random.default_rng(1)
    for radius in (0.5, 0.99):
        system = random_system(rng, target, radius)
        error = target.taps(4000) - stepped(system, 4000)
        assert_encloses(measured(target, system, norm, 100), plain(error[:100], norm), norm)
        assert_encloses(measured(target, system, norm), plain(error, norm), norm)


@each_norm
@pytest.mark.parametrize("horizon", [200, "all"])
def test_any_scale(norm, horizon):
    W, U, C = random_system(np.random.default_rng(2), T.Kink(), 0.999)

    def at(scale):
        target = T.ExponentialSum(weights=(scale, -scale), timescales=(3, 3000))
        return measured(target, (W, U * scale, C), norm, horizon)

    for scale in (1e-150, 1e150):
        assert at(scale).kind == "exact"
        assert at(scale).error / scale == pytest.approx(at(1).error, rel=1e-8)
        assert at(scale).floor / scale == pytest.approx(at(1).floor, rel=0.1)


@each_norm
def test_zero_kernels_and_unstable_models(norm):
    zero = T.Kernel(np.zeros(4), zero_tail=True)
    assert measured(zero, (0.5, 0, 1), norm).error == 0
    assert measured(zero, (0.5, 1, 1), norm).error == pytest.approx(2 if norm != "l2" else (4 / 3) ** 0.5)
    for pole in (1.0, -1.0001, 30.0):
        assert measured(zero, (pole, 1, 1), norm).error == math.inf
    assert measured(zero, (1.0, 1, 1), norm, 9).error == pytest.approx(3 if norm == "l2" else 9)


def test_a_peak_between_grid_points_is_found():
    radius, angle = 1 - 1e-7, 1.2345
    W = radius * np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    result = measured(T.Delay(0), (W, [[1], [0]], [[1, 0]]), "hinf")
    assert result.kind == "exact"
    assert result.error == pytest.approx(0.5 / (1 - radius), rel=1e-6)


@pytest.mark.parametrize("gap", [1e-9, 1e-12])
def test_poles_near_the_circle_and_far_from_1_keep_their_digits(gap):
    with mpmath.workdps(50):
        pole = (1 - gap) * mpmath.expj(2)
        l2 = float(mpmath.sqrt((1 / (1 - abs(pole) ** 2) + (1 / (1 - pole**2)).real) / 2))
    target, height = T.DampedOscillation(1 - gap, 2.0), 1 / (1 - (1 - gap))
    assert target.tail(0, 2) == pytest.approx((l2, l2), rel=1e-14)
    peak = measured(target, (0, 0, 0), "hinf")
    assert peak.low - peak.floor <= height / 2 <= peak.ceiling <= 1.01 * height / 2
    assert measured(T.Kernel([0.0], zero_tail=True), (gap - 1, 1, 1), "l1").error == pytest.approx(height, rel=1e-12)


def test_an_oscillation_too_long_to_sum_is_enclosed():
    radius = 1 - 1e-8
    W = radius * np.array([[math.cos(1), -math.sin(1)], [math.sin(1), math.cos(1)]])
    result = measured(T.Delay(0), (W, [[1], [0]], [[1, 0]]), "l1")
    assert result.kind == "enclosed"
    assert result.low <= 2 / math.pi / (1 - radius) <= result.error <= 1.5 * result.low


@each_norm
def test_slow_modes_that_cancel(norm):
    decay, frequency = 1 - 1e-6, 0.3
    W = decay * np.array([[math.cos(frequency), -math.sin(frequency)], [math.sin(frequency), math.cos(frequency)]])
    result = measured(T.DampedOscillation(decay, frequency), (W, [[1], [0]], [[1, 0]]), norm)
    assert result.kind == "exact"
    assert result.error < result.floor < 1e-2
    target = T.ExponentialSum(weights=(1, 1e-3, 1e-7), timescales=(3, 1e3, 1e7))
    W = np.diag(np.exp(-1 / np.array(target.timescales)))
    result = measured(target, (W, np.ones((3, 1)), [target.weights]), norm)
    assert result.kind == "exact"
    assert result.error < result.floor < 1e-8


@pytest.mark.parametrize(
    "target", [T.ExponentialSum((1e10, -1e10), (10, 10 + 1e-9)), T.DampedOscillation(0.9, math.pi, math.pi / 2)]
)
def test_the_floor_covers_a_target_whose_terms_cancel(target):
    """Two states are exact, so what is left of the error and of the lower bound is the target's own rounding."""
    (row,) = (results := st.sweep(target, "linear_rnn", width=2, norm="l1")).rows
    assert max(row["lower"], row["error"]) < row["floor"] < 0.01
    assert st.verify(results) == []


@pytest.mark.parametrize("exponent", [1.1, 1.5])
def test_a_power_law_over_all_lags_against_closed_forms(exponent):
    """Between sign changes, sums of the error are differences of zeta functions and of geometric series."""
    target, system = T.PowerLaw(exponent), quadrature_model(exponent)
    with mpmath.workdps(30):
        modes = [
            (mpmath.mpf(pole), mpmath.mpf(gain)) for pole, gain in zip(system[0].diagonal(), system[2][0], strict=True)
        ]

        def is_positive(s):
            return (1.0 + s) ** -exponent > system[2][0] @ system[0].diagonal() ** s

        def sum_from(s):
            return mpmath.zeta(exponent, s + 1) - sum(gain * pole**s / (1 - pole) for pole, gain in modes)

        grid, sums = np.unique(np.geomspace(1, 1e11, 3000).astype(int)).tolist(), [sum_from(0)]
        for low, high in zip([0, *grid], grid, strict=False):
            if is_positive(low) != is_positive(high):
                while high - low > 1:
                    middle = (low + high) // 2
                    low, high = (middle, high) if is_positive(middle) == is_positive(low) else (low, middle)
                sums.append(sum_from(high))
        l1 = float(np.abs(np.diff([*sums, 0])).sum())
        cross = sum(gain * mpmath.polylog(exponent, pole).real / pole for pole, gain in modes[5:])
        cross += sum(gain * pole**s * mpmath.mpf(1 + s) ** -exponent for pole, gain in modes[:5] for s in range(800))
        own = sum(g * h / (1 - a * b) for a, g in modes for b, h in modes)
        l2 = float(mpmath.sqrt(mpmath.zeta(2 * exponent) - 2 * cross + own))
    assert_encloses(measured(target, system, "l1"), l1, "l1")
    assert_encloses(measured(target, system, "l2"), l2, "l2")
    hinf = measured(target, system, "hinf")
    assert hinf.kind == "exact"
    assert max(l2, abs(sums[0])) * (1 - 1e-9) <= hinf.error <= l1


def test_the_peak_of_a_power_laws_error_against_the_polylogarithm():
    W, U, C = quadrature_model(1.5)

    def gain(frequency):
        z = mpmath.expj(-frequency)
        return float(abs(mpmath.polylog(1.5, z) / z - (C[0] / (1 - W.diagonal() * complex(z))).sum()))

    sampled = max(gain(frequency) for frequency in np.geomspace(1e-3, math.pi, 40))
    assert sampled <= measured(T.PowerLaw(), (W, U, C), "hinf").error <= 1.02 * sampled


@dataclass(frozen=True)
class OnlyATail(st.KernelTarget):
    def kernel(self, lags):
        return T.PowerLaw().kernel(lags)

    def tail(self, start, p):
        return T.PowerLaw().tail(start, p)


@pytest.mark.parametrize("norm", ["l1", "l2", pytest.param("hinf", marks=pytest.mark.slow)])
def test_a_target_with_only_a_tail_gets_a_valid_enclosure(norm):
    system = quadrature_model(1.5)
    wide, tight = measured(OnlyATail(), system, norm), measured(T.PowerLaw(), system, norm)
    assert wide.low <= tight.low * (1 + 1e-9) <= wide.error * (1 + 2e-9) <= 4 * tight.error
    assert wide.kind == ("exact" if norm == "l2" else "enclosed")


@each_norm
def test_a_shift_register_before_a_slow_pole(norm):
    W = np.eye(40, k=-1)
    W[-1, -1] = 1 - 2.0**-24
    expected = 1 / math.sqrt(1 - W[-1, -1] ** 2) if norm == "l2" else 2.0**24
    result = measured(T.Kernel([0.0], zero_tail=True), (W, np.eye(40, 1), np.eye(1, 40, 39)), norm)
    assert result.kind == "exact"
    assert result.error == pytest.approx(expected, rel=1e-6)


@each_norm
def test_a_slow_jordan_block_is_enclosed(norm):
    a = 0.9999
    expected = math.sqrt((1 + a**2) / (1 - a**2) ** 3) if norm == "l2" else (1 - a) ** -2
    result = measured(T.Kernel([0.0], zero_tail=True), ([[a, 1], [0, a]], [[0], [1]], [[1, 0]]), norm)
    assert result.low <= expected * (1 + 1e-9)
    assert expected * (1 - 1e-9) <= result.error <= expected * (1 + 1e-6)


@each_norm
def test_a_cnn_pays_the_targets_tail(norm):
    target, architecture = T.PowerLaw(), st.architectures.LinearCNN()
    problem = st.Problem(target, architecture, norm, "all")
    weights = architecture.from_train({"width": 1, "depth": 1}, [target.taps(2).transpose(1, 0, 2)])
    result = NORMS[norm].measure(problem, problem.model({"width": 1, "depth": 1}, weights))
    assert result.kind == "exact"
    assert result.error == pytest.approx(target.tail(2, 2 if norm == "l2" else 1)[0], rel=1e-8)


@each_norm
def test_the_floor_covers_cancellation_and_remeasure_removes_it(norm):
    """A companion form with eight close poles loses most of its digits in float64."""
    W, U, C, _ = signal.tf2ss([1.0], np.poly(np.linspace(0.8, 0.9, 8)))
    with mpmath.workdps(60):
        exact = stepped([np.vectorize(mpmath.mpf)(matrix) for matrix in (W, U, C)], 300).astype(float)
    rough, fine = (measured(T.Kernel(exact), (W, U, C), norm, 300, how) for how in ("measure", "remeasure"))
    assert 1e-9 * plain(exact, norm) < rough.error < rough.floor
    assert fine.error < min(fine.floor, 1e-4 * rough.error)
