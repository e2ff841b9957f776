import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import integrate, linalg

import seqtheory as st
from seqtheory.analysis.curves import curves
from seqtheory.analysis.verdicts import verdict
from seqtheory.core.continuous import ContinuousKernel
from seqtheory.core.problem import Problem
from seqtheory.engine.verify import verify
from seqtheory.numerics.systems.discretisation import Flow, continuous_form, zero_order_hold
from seqtheory.numerics.systems.state_space import System

T = st.targets
RNN = st.architectures.ContinuousRNN()


@dataclass(frozen=True)
class Decay(ContinuousKernel):
    rate: float = 1.0

    def kernel(self, t):
        return np.exp(-self.rate * t)


def error_of(target, W, U, C):
    problem = st.Problem(target, RNN, "l1", target.horizon(None, "l1"))
    weights = {name: np.atleast_2d(value) * 1.0 for name, value in zip("WUC", (W, U, C), strict=True)}
    return st.norms.ContinuousL1().measure(problem, problem.model({"width": len(weights["W"])}, weights))


def test_the_norm_against_closed_forms():
    # exp(-t) - 2 exp(-2t) changes sign at log 2, and has the integral 1/4 on either side.
    assert error_of(T.DelayedGamma(order=0, delay=0), -2, 1, 2).error == pytest.approx(0.5, rel=1e-8)
    assert error_of(Decay(duration=1), -2, 1, 0).error == pytest.approx(1 - math.exp(-1), rel=1e-8)
    assert error_of(T.ContinuousPowerLaw(1.1), -1e-9, 1, 0).error == pytest.approx(10, rel=1e-8)
    rate, frequency = 0.5, 3.0
    lobes = (rate + frequency / math.sinh(math.pi * rate / 2 / frequency)) / (rate**2 + frequency**2)
    assert error_of(T.ContinuousOscillation(rate, frequency), -1, 0, 0).error == pytest.approx(lobes, rel=1e-8)


def test_the_norm_sees_a_jump_a_fast_mode_and_a_slow_one():
    jump = T.DelayedGamma(order=0, delay=1.2345)
    assert error_of(jump, -1e7, 1e7, -1).error == pytest.approx(2, rel=1e-7)
    assert error_of(jump, -1e-9, 1e-9, -1).error == pytest.approx(2, rel=1e-7)


def test_the_norm_sees_a_fast_transient_that_starts_from_zero():
    """1e7 (exp(-1e7 t) - exp(-2e7 t)) has the integral 1/2, and is over before the first node of a step."""
    W, U = np.diag([-1e7, -2e7, -1]), np.ones((3, 1))
    assert error_of(T.DelayedGamma(0, 0), W, U, [[1e7, -1e7, 1]]).error == pytest.approx(0.5, rel=1e-7)


@pytest.mark.parametrize("W", [0.0, 0.1, [[0, 1], [-1, 0]]])
def test_a_matrix_that_is_not_hurwitz_has_no_finite_error(W):
    states = len(np.atleast_2d(W))
    assert error_of(T.GaussianBump(), W, np.ones((states, 1)), np.ones((1, states))).error == math.inf


def test_the_flow_and_the_way_back_from_sampling():
    rng = np.random.default_rng(0)
    A, B, C = rng.normal(size=(4, 4)) - 3 * np.eye(4), rng.normal(size=(4, 2)), rng.normal(size=(3, 4))
    times = np.array([0, 0.013, 1.7, 4.0])
    expected = np.array([C @ linalg.expm(A * t) @ B for t in times])
    assert Flow(A, B, C)(times) == pytest.approx(expected, abs=1e-13)
    W, U, _ = zero_order_hold(A, B, C, 0.1)
    mixing = rng.normal(size=(5, 5))
    W = mixing @ linalg.block_diag(W, -0.5) @ np.linalg.inv(mixing)
    with_a_negative_pole = System(W, mixing @ np.r_[U, np.ones((1, 2))], np.c_[C, np.ones(3)] @ np.linalg.inv(mixing))
    assert Flow(*continuous_form(with_a_negative_pole, 0.1))(times) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "target", [T.ContinuousPowerLaw(), T.GaussianBump(), T.DelayedGamma(1, 1.003), T.DelayedGamma(0)]
)
def test_taps_are_integrals_over_steps(target):
    lags = np.array([0, 99, 100, 350])
    drops = [target.tail(s * target.dt)[0] - target.tail((s + 1) * target.dt)[0] for s in lags]
    assert target.sampled.at(lags).ravel() == pytest.approx(drops, rel=1e-9, abs=1e-13)
    assert target.tail(2.0)[1] == pytest.approx(integrate.quad(target.kernel, 2, np.inf)[0])


def test_the_sampled_power_law_has_its_expansion_and_tail():
    target = T.ContinuousPowerLaw(1.5)
    lags = np.array([0, 5, 10**7])
    assert target.sampled.expansion(3, math.inf).modes.at(lags) == pytest.approx(target.sampled.at(lags + 3), rel=1e-11)
    assert target.sampled.tail(300, 1) == pytest.approx((1, 1), rel=1e-6)


def test_regularity():
    assert Decay(2.0).regularity == pytest.approx((4, 1, 16), rel=0.03)
    assert Decay(2.0, duration=4).regularity == pytest.approx((4, 1, 16), rel=0.03)
    assert [T.DelayedGamma(order).regularity.alpha for order in range(6)] == [0, 1, 2, 3, 4, 4]
    assert T.ContinuousPowerLaw().regularity is None
    assert T.ContinuousPowerLaw(8).regularity is None
    assert T.GaussianBump().regularity.alpha == 4


def test_two_states_are_exact_and_the_module_is_the_sampled_system():
    import torch

    target = T.ContinuousOscillation(dt=0.1)
    results = st.sweep(target, RNN, width=[2, 3], effort="fast")
    assert (results.table.error < 1e-10).all()
    x = np.random.default_rng(0).standard_normal((2, 50, 1))
    for trial in results.table.trial:
        assert linalg.eigvals(results.fitted(trial).weights["W"]).real.max() < 0
        assert results.fitted(trial).predict(x) == pytest.approx(target.sampled.respond(x), abs=1e-10)
        assert results.model(trial)(torch.tensor(x)).detach().numpy() == pytest.approx(
            target.sampled.respond(x), abs=1e-10
        )


def test_results_converge_as_the_step_shrinks():
    tables = [st.sweep(T.DelayedGamma(1, dt=dt), RNN, width=4).table for dt in (0.2, 0.1, 0.025, 0.0125)]
    errors, lowers = ([table[column].item() for table in tables] for column in ("error", "lower"))
    assert abs(errors[3] - errors[2]) < min(0.01 * errors[3], 0.2 * abs(errors[1] - errors[0]))
    assert max(lowers) <= min(errors) <= 3 * min(lowers)


def test_the_lower_bound_has_the_right_constant():
    """Against a bump far narrower than its delay one state achieves nothing, and the bound nearly says so."""
    row = st.sweep(T.GaussianBump(centre=10.05, spread=0.01, dt=0.1), RNN, width=1).table.iloc[0]
    assert row.error == pytest.approx(0.01 * math.sqrt(2 * math.pi), rel=1e-6)
    assert 0.999 * row.error <= row.lower <= row.error * (1 + 1e-9)


@pytest.mark.parametrize("order", [1, 2])
def test_errors_fall_at_least_as_fast_as_the_guide(order):
    results = st.sweep(T.DelayedGamma(order, dt=0.05), RNN, width=[4, 8])
    guide = [results.record(trial)["bounds"]["smoothness_rate"]["value"] for trial in results.table.trial]
    assert guide[0] / guide[1] == pytest.approx(2**order)
    assert results.table.error[0] / results.table.error[1] > 2**order
    assert results.table.upper.isna().all()


def test_a_python_function_is_keyed_by_its_values_and_verified_without_it(tmp_path):
    def make(function):
        return T.KernelFunction(function, duration=5, dt=0.05)

    target = make(lambda t: math.exp(-t) if t < 2.01 else 0.0)
    assert target.at(np.array([0.3, 2.009, 2.011, 5.0])).ravel() == pytest.approx([*np.exp([-0.3, -2.009]), 0, 0])
    assert make(lambda t: np.exp(-t)).spec == make(lambda u: np.exp(-u)).spec != target.spec
    assert st.sweep(target, RNN, width=2, out=tmp_path).table.status.item() == "ok"
    assert verify(st.load(tmp_path)) == []


def test_the_key_follows_what_the_function_gave_when_the_target_was_made():
    settings, times = {"rate": 1.0}, np.array([0.5, 2.0])

    def kernel(t):
        return np.exp(-settings["rate"] * t)

    first = T.KernelFunction(kernel, duration=2)
    settings["rate"] = 2.0
    second = T.KernelFunction(kernel, duration=2)
    assert first.spec != second.spec
    assert first.at(times).ravel() == pytest.approx(np.exp(-times))
    assert second.at(times).ravel() == pytest.approx(np.exp(-2 * times))


def test_a_function_may_be_constant_or_change_its_argument():
    def shifted(t):
        t += 1
        return math.exp(-t)

    assert T.KernelFunction(lambda t: 3.0, duration=1).at(np.array([0.5])).item() == pytest.approx(3)
    assert T.KernelFunction(shifted, duration=1).at(np.array([0.5])).item() == pytest.approx(math.exp(-1.5))


def test_several_channels():
    def kernel(t):
        return np.exp(-np.multiply.outer(t, [[1, 2], [2, 3], [1, 1]]))

    table = st.sweep(T.KernelFunction(kernel, duration=4, dt=0.1), RNN, width=[2, 6], effort="fast").table
    assert 0 < table.lower[0] <= table.error[0]
    assert table.error[1] < 1e-8


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Decay().horizon(None, "l1"), "Give it a duration"),
        (lambda: T.ContinuousPowerLaw(1).horizon("all", "l1"), "no proven, integrable tail"),
        (lambda: Decay(duration=1, dt=0.3).horizon(None, "l1"), "whole steps"),
        (lambda: Decay(duration=1).horizon(101, "l1"), "past the duration"),
        (lambda: T.KernelFunction(lambda t: np.where(t > 0, 1, np.inf), duration=1), "infinite at t = 0"),
        (lambda: T.KernelFunction(lambda t: 1j * t, duration=1), "expected real numbers"),
        (lambda: T.KernelFunction("exp(-t)", duration=1), "Python function"),
        (lambda: replace(T.KernelFunction(np.cos, duration=1), duration=2), "only up to t = 1"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(st.InputError, match=message):
        make()


@pytest.mark.slow
def test_the_experiment(tmp_path):
    results = st.experiment("continuous_time", out=tmp_path)
    assert (results.table.status == "ok").all()
    assert len(results.store.read_json("studies/continuous_time.json")["charts"]) == 2


@pytest.mark.parametrize("duration", [None, 2000.0])
def test_a_late_narrow_echo_is_not_stepped_over(duration):
    echo = st.targets.GaussianBump(1000.3, 0.05, dt=0.05, duration=duration)
    (row,) = st.sweep(echo, "continuous_rnn", width=1, effort="fast").rows
    assert row["error"] == pytest.approx(echo.tail(0.0)[1], rel=1e-6)


def test_a_narrow_echo_counts_beside_a_smooth_kernel():
    target = st.targets.KernelFunction(
        lambda t: np.exp(-t) + 1e-3 * np.exp(-(((t - 71.3) / 0.02) ** 2)), duration=100, dt=0.05
    )
    (row,) = st.sweep(target, "continuous_rnn", width=1).rows
    assert row["error"] == pytest.approx(2e-5 * np.sqrt(np.pi), rel=0.02)


@dataclass(frozen=True)
class Spiked(ContinuousKernel):
    """exp(-t), and a spike of area 0.01 that no point of a step of 0.1 sees."""

    def kernel(self, t):
        return np.exp(-t) + 1e4 * ((t >= 0.7371) & (t < 0.7371 + 1e-6))

    def tail(self, start):
        return (math.exp(-start) + 1e4 * np.clip(0.7371 + 1e-6 - start, 0, 1e-6),) * 2


@pytest.mark.parametrize("horizon", ["all", 20])
def test_no_error_is_given_if_the_tail_proves_that_a_spike_was_missed(horizon):
    problem = Problem(Spiked(dt=0.1), RNN, "l1", horizon)
    model = problem.model({"width": 1}, {"W": -np.eye(1), "U": np.eye(1), "C": np.eye(1)})
    with pytest.raises(st.InputError, match=r"at least 1\.01, but the kernel's values give 1\."):
        st.norms.ContinuousL1().measure(problem, model)


def test_a_pulse_that_could_fall_inside_a_step_is_refused():
    with pytest.raises(st.InputError, match=r"dt at most 0\.02"):
        st.targets.GaussianBump(0.37, 1e-3, dt=1.0)


def test_a_spike_in_a_function_is_measured_or_refused():
    def spiked(centre):
        return lambda t: np.exp(-t) + np.exp(-(((t - centre) / 3e-5) ** 2)) / 3e-5 / math.sqrt(math.pi)

    with pytest.raises(st.InputError, match=r"miss a spike near t = 1\.005"):
        T.KernelFunction(spiked(1.0052), duration=5)
    results = st.sweep(T.KernelFunction(spiked(1.01), duration=2), RNN, width=1, effort="fast")
    (row,) = results.rows
    W, U, C = (results.fitted(row["trial"]).weights[name].item() for name in "WUC")
    t = np.linspace(0, 2, 10**6)
    assert row["error"] == pytest.approx(np.trapezoid(np.abs(spiked(1.01)(t) - C * U * np.exp(W * t)), t), rel=1e-5)
    assert "an interpolant of the function, read every 7.6e-06" in verdict(curves(results))
