from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from scipy.signal import lfilter

import seqtheory as st
from seqtheory.numerics.convolution import convolve
from seqtheory.numerics.estimates import largest, pooled_power_mean, power_mean

T, N = st.targets, st.norms


@dataclass(frozen=True)
class Function(st.Architecture):
    """The model is the function under "f" in its weights."""

    axes: ClassVar = {}
    causal: bool = True
    sees: int | None = None

    def build(self, budget, signature):
        raise NotImplementedError

    def restore(self, budget, signature, weights):
        raise NotImplementedError

    @property
    def is_causal(self):
        return self.causal

    def window(self, budget):
        return self.sees

    def predict(self, budget, signature, weights, x):
        return weights["f"](x)


def measure(norm, target, f, horizon, **kind):
    problem = st.Problem(target, Function(**kind), norm.family, horizon)
    assert norm.declines(problem) is None
    return norm.measure(problem, problem.model({}, {"f": f}))


def pole(a):
    return lambda x: lfilter([1], [1, -a], x, axis=1)


@pytest.mark.parametrize(("horizon", "lags"), [(1, 1), (2, 2), (7, 7), (100, 100), ("all", 10**6)])
def test_l2_estimates_the_kernel_norm_on_exactly_the_horizon(horizon, lags):
    s = np.arange(lags)
    exact = np.linalg.norm((1.0 + s) ** -0.7 - 0.5 * 0.9**s)
    found = measure(N.SampledL2(), T.PowerLaw(0.7), lambda x: 0.5 * pole(0.9)(x), horizon)
    assert abs(found.error - exact) < 4 * found.se < 0.2 * exact


def test_the_last_lag_of_the_horizon_counts_and_the_next_does_not():
    assert measure(N.SampledL2(), T.Delay(31), np.zeros_like, 32).error == pytest.approx(1, abs=0.04)
    assert measure(N.SampledL2(), T.Delay(32), np.zeros_like, 32).error < 1e-14


def test_all_lags_follow_a_model_with_a_longer_memory_than_the_target():
    found = measure(N.SampledL2(), T.Exponential(0.5), lambda x: pole(0.5)(x) + pole(0.997)(x), "all")
    assert found.details["run_length"] > 1000
    assert abs(found.error - (1 - 0.997**2) ** -0.5) < 4 * found.se


def test_a_model_gains_nothing_from_reading_the_future():
    found = measure(N.SampledL2(), T.Delay(0), lambda x: np.roll(x, -1, axis=1), 16, causal=False)
    assert abs(found.error - np.sqrt(2)) < 4 * found.se


@pytest.mark.parametrize("memory", [0.0, 0.9, 0.995])
def test_the_standard_error_is_calibrated_under_correlation(memory):
    rng, scores = np.random.default_rng(0), []
    exact = np.linalg.norm(memory ** np.arange(64))
    for _ in range(200):
        x, last = rng.standard_normal((128, 64)), rng.integers(32, 64, 128)
        short = pole(memory)(x * (np.arange(64) >= 63 - last[:, None]))[:, -1]
        value, se = power_mean(np.abs(pole(memory)(x))[:, 32:], 2, np.abs(short))
        scores.append((value - exact) / se)
    assert abs(np.mean(scores)) < 0.3
    assert np.std(scores) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("last", [0.5, 0.95, 1.0, 1.05, 2.0])
def test_the_larger_of_a_rough_and_a_fine_estimate_is_covered(last):
    """The last step has the deviation `last` and the others 1. Near a tie, the rough estimate often loses by chance."""
    rng, deviations = np.random.default_rng(0), np.append(np.ones(63), last)
    exact, scores = max(last, np.sqrt(np.mean(deviations**2))), []
    for _ in range(300):
        sizes = np.abs(rng.standard_normal((128, 64))) * deviations
        value, se = largest([power_mean(sizes, 2), pooled_power_mean(sizes, 2)], 6)
        scores.append((value - exact) / se)
    assert abs(np.mean(scores)) < 0.5
    assert np.std(scores) < 1.15
    if not 0.9 < last < 1.1:  # Only near a tie is the standard error widened.
        assert np.std(scores) > 0.85
    assert np.abs(scores).max() < 4


def clocked(target, horizon):
    """A clock and an accumulator, which holds the target's last output once the run ends."""
    return lambda x: np.cumsum(target.taps(horizon)[::-1, 0] * x, axis=1)


def test_a_clock_and_an_accumulator_do_not_game_the_mean_error():
    target = T.Delay(4)
    x = np.random.default_rng(0).standard_normal((3, 32, 1))
    assert clocked(target, 32)(x)[:, -1] == pytest.approx(target.respond(x)[:, -1])
    found = measure(N.SampledL2(), target, clocked(target, 32), 32)
    # Of the later half, 11 steps give 0 for x(t-4), 4 give another input, and only the last is right.
    assert abs(found.error - np.sqrt((11 + 4 * 2) / 16)) < 4 * found.se < 0.05
    found = measure(N.SampledLp(p=4), target, clocked(target, 32), 32)
    assert abs(found.error - (3 * (11 + 4 * 4) / 16) ** 0.25) < 4 * found.se < 0.06


def test_a_clock_and_an_accumulator_do_not_game_the_worst_error():
    delay, bounded = T.Delay(4), T.Wiener(T.Delay(4), "identity")
    assert measure(N.WorstCaseL1(2**14), delay, clocked(delay, 32), 32).error == pytest.approx(2)
    assert measure(N.WorstCaseSup(2**14), bounded, clocked(delay, 32), 32).error == pytest.approx(2)
    assert 1.9 < measure(N.SampledSup(), bounded, clocked(delay, 32), 32).error <= 2


def test_the_search_climbs_at_an_early_step():
    weights = np.random.default_rng(0).standard_normal(20)

    def early(x):
        return (x[:, :20, 0] @ weights)[:, None, None] * (np.arange(64) == 19)[:, None]

    found = measure(N.WorstCaseL1(2**16), T.Kernel(np.zeros(64)), early, 64)
    assert found.error == pytest.approx(np.abs(weights).sum())


@pytest.mark.parametrize(("lag", "window", "length"), [(1, 3, 256), (1, 129, 512), (300, 3, 512), (1, 700, 2048)])
def test_a_run_on_all_lags_is_a_power_of_two_that_holds_both_memories(lag, window, length):
    found = measure(N.SampledL2(precision=0.5), T.Delay(lag), np.zeros_like, "all", sees=window)
    assert found.details["run_length"] == length


@pytest.mark.parametrize("scale", [1e-150, 1.0, 1e150])
def test_lp_of_a_gaussian_error_at_any_scale(scale):
    found = measure(N.SampledLp(p=4), T.Kernel(scale * np.array([3.0, 4.0])), np.zeros_like, 2)
    assert abs(found.error / scale - 5 * 3**0.25) < 4 * found.se / scale < 0.3
    assert found.details["target_rms"] / scale == pytest.approx(5, rel=0.03)


def test_several_outputs_add_in_squares():
    target = T.Multichannel(T.Exponential(0.5), inputs=2, outputs=3)
    found = measure(N.SampledL2(), target, lambda x: np.zeros((*x.shape[:2], 3)), 32)
    assert abs(found.error - np.linalg.norm(target.taps(32))) < 4 * found.se


def test_errors_follow_the_law_and_details_tell_rms_from_spread():
    target = T.Wiener(T.Delay(1), "identity", st.laws.Uniform(2, 5))
    found = measure(N.SampledL2(), target, lambda x: np.full_like(x, 3.5), 16)
    assert found.error == pytest.approx(np.sqrt(9 / 12), rel=0.01)
    assert found.details["target_std"] == pytest.approx(np.sqrt(9 / 12), rel=0.01)
    assert found.details["target_rms"] == pytest.approx(np.sqrt(13), rel=0.01)


@pytest.mark.parametrize("norm", [N.SampledL2(), N.SampledSup(), N.WorstCaseSup()], ids=lambda norm: norm.name)
def test_exact_and_broken_models(norm):
    assert measure(norm, T.Wiener(), T.Wiener().respond, 16).error < 1e-14
    assert not np.isfinite(measure(norm, T.Wiener(), lambda x: x * np.nan, 16).error)


def test_the_search_finds_the_l1_norm_that_sampling_misses():
    target = T.Wiener(T.DampedOscillation(), "identity")
    exact = np.abs(target.linear.taps(128)[:, 0, 0] - 0.5 ** np.arange(128)).sum()
    searched, drawn = (measure(norm, target, pole(0.5), 128) for norm in (N.WorstCaseSup(), N.SampledSup()))
    assert searched.from_below and drawn.from_below
    assert searched.error == pytest.approx(exact, rel=1e-12)
    assert drawn.error < 0.7 * exact


def test_the_search_climbs_to_a_peak_inside_the_box():
    peak = np.random.default_rng(0).uniform(-0.8, 0.8, 12)

    def hill(x):
        return np.exp(-np.sum((x[:, -12:, 0] - peak) ** 2, axis=1))[:, None, None] + 0 * x

    assert measure(N.WorstCaseL1(), T.Kernel(np.zeros(32)), hill, 32).error == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("horizon", [64, "all"])
@pytest.mark.parametrize("channels", [(1, 1), (3, 1), (2, 3)])
def test_the_search_reaches_f1_for_the_truncated_kernel(horizon, channels):
    target = T.Multichannel(T.PowerLaw(), *channels)
    found = measure(N.WorstCaseL1(), target, lambda x: convolve(target.taps(8), x), horizon, sees=8)
    lower = st.bounds.UnseenTail().evaluate(st.Problem(target, Function(sees=8), "l1", horizon), {}).value
    assert found.error == pytest.approx(lower, rel=1e-3)


def test_sup_is_declined_where_it_is_infinite_or_the_search_has_no_box():
    assert "norm=l1" in N.SampledSup().declines(st.Problem(T.Delay(), Function(), "sup", 64))
    unbounded = st.Problem(T.Wiener(law=st.laws.Gaussian()), Function(), "sup", 64)
    assert "bounded" in N.WorstCaseSup().declines(unbounded)


@dataclass(frozen=True)
class SingleWiener(st.Filter):
    """`wiener`, with outputs rounded to float32."""

    law = st.laws.Uniform()
    signature = st.Signature(1, 1)

    def respond(self, x):
        return T.Wiener().respond(x).astype(np.float32)


@pytest.mark.parametrize(
    "norm", [N.SampledL2(), N.SampledLp(p=16), N.SampledSup(), N.WorstCaseSup(2**14)], ids=lambda norm: norm.name
)
def test_the_rounding_of_a_float32_target_lies_under_the_floor(norm):
    found = measure(norm, SingleWiener(), T.Wiener().respond, 16)
    assert 1e-9 < found.error < found.floor < 1e-5
    assert measure(norm, T.Wiener(), T.Wiener().respond, 16).floor < 1e-12


@dataclass(frozen=True)
class SingleGain(st.Architecture):
    """y = w x, computed in float32."""

    axes: ClassVar = {}

    def build(self, budget, signature):
        import torch

        class Gain(torch.nn.Linear):
            def forward(self, x):
                return x.float() @ self.weight.float()

        return Gain(1, 1, bias=False)

    def kernel(self, budget, weights, lags):
        return (np.eye(lags, 1)[..., None] * weights["weight"]).astype(np.float32)


@pytest.mark.parametrize("norm", [N.SampledL2(), N.WorstCaseL1(2**12), N.KernelL2()], ids=lambda norm: norm.name)
def test_the_rounding_of_a_float32_model_lies_under_the_floor(norm):
    problem = st.Problem(T.Kernel(np.array([1 / 3, 0.0])), SingleGain(), norm.family, 2)
    found = norm.measure(problem, problem.model({}, {"weight": np.array([[1 / 3]])}))
    assert 1e-9 < found.error < found.floor < 1e-5


def test_runs_that_would_not_fit_in_memory_are_declined():
    problem = st.Problem(T.Multichannel(inputs=255, outputs=1), Function(), "l2", 4097)
    assert "at most 4,096 lags" in N.SampledL2().declines(problem)


def test_a_memory_longer_than_any_run_is_declined_and_not_charged_to_the_model():
    slow = st.targets.Exponential(decay=0.999)
    (row,) = st.sweep(slow, "linear_rnn", width=1, effort="fast", norm="sampled_l2").rows
    assert row["status"] == "declined" and "Give a horizon" in row["reason"]
    (row,) = st.sweep(slow, "linear_rnn", width=1, effort="fast", norm="sampled_l2", horizon=4096).rows
    assert row["error"] < 1e-6
