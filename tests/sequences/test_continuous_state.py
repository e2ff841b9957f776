from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from scipy import linalg, signal

import seqtheory as st
from seqtheory.core.architecture import State
from seqtheory.numerics.ascent import amplitudes, energies
from seqtheory.sequences.cuts.choice import spheres
from seqtheory.sequences.norms.antipodes import Antipodes

T, A, N, L = st.targets, st.architectures, st.norms, st.laws


@dataclass(frozen=True)
class Declared(st.Architecture):
    """The function under "f" in the weights, with a declared state."""

    axes: ClassVar = {}
    size: int | None = None
    per_step: int | None = None
    feedthrough: bool = False
    continuous: bool = True
    invariant: bool = True

    def build(self, budget, signature):
        raise NotImplementedError

    def restore(self, budget, signature, weights):
        raise NotImplementedError

    @property
    def is_time_invariant(self):
        return self.invariant

    def carried_state(self, budget, signature):
        return State(size=self.size, per_step=self.per_step, continuous=self.continuous, feedthrough=self.feedthrough)

    def predict(self, budget, signature, weights, x):
        return weights["f"](x)


def n1(target, norm, horizon, size=None, **state):
    problem, bound = st.Problem(target, Declared(size, **state), norm, horizon), st.bounds.ContinuousState()
    assert bound.declines(problem) is None
    claim = bound.evaluate(problem, {})
    return claim and claim.value


def test_the_singular_values_of_a_power_law_from_lag_one():
    values = [n1(T.PowerLaw(1.5), "hinf", 256, size, feedthrough=True) for size in range(5)]
    assert values == pytest.approx([0.63943979, 0.16106615, 0.04586869, 0.01158574, 0.00260873], abs=5e-9)


@pytest.mark.parametrize("norm", ["hinf", "l1"])
@pytest.mark.parametrize(
    ("lag", "horizon", "state", "enough"),
    [
        (5, 64, {}, 6),  # A shift register holds the present input too,
        (5, 64, {"feedthrough": True}, 5),  # unless that can pass it by.
        (5, 8, {}, 3),  # Only three inputs are ever due.
        (5, 8, {"feedthrough": True}, 3),
        (0, 1, {}, 1),
        (20, "all", {}, 21),
        (250, "all", {"invariant": False}, 6),  # Its run has 256 steps.
    ],
)
def test_a_delay_costs_everything_until_a_register_fits(norm, lag, horizon, state, enough):
    assert 1 - 1e-9 < n1(T.Delay(lag), norm, horizon, enough - 1, **state) <= 1
    assert n1(T.Delay(lag), norm, horizon, enough, **state) is None


@pytest.mark.parametrize("norm", ["hinf", "l1"])
def test_a_delay_past_every_section_is_found(norm):
    assert n1(T.Delay(70_000), norm, "all", 3) == pytest.approx(1)
    assert n1(T.Delay(0), norm, 1, 0, feedthrough=True) is None


@pytest.mark.parametrize("scale", [1e-150, 1.0, 1e150])
def test_no_state_misses_the_past_of_an_exponential(scale):
    target = T.Kernel(scale * 0.5 ** np.arange(128))
    assert n1(target, "l1", 128, 0, feedthrough=True) == pytest.approx(scale, rel=1e-9, abs=0)
    assert n1(target, "hinf", 128, 0, feedthrough=True) == pytest.approx(scale * 0.5 / 0.75, rel=1e-9, abs=0)
    assert n1(target, "l1", 128, 1) is None and n1(target, "hinf", 128, 1) is None


def test_channels_are_measured_in_the_euclidean_norm():
    taps = np.zeros((8, 2, 2))
    taps[3] = np.outer([0.6, 0.8], [3.0, 4.0])
    assert n1(T.Kernel(taps), "l1", 8, 3) == pytest.approx(5)
    assert n1(T.Kernel(taps), "hinf", 8, 3) == pytest.approx(5)
    assert n1(T.Wiener(T.Kernel(taps), "identity"), "sup", 8, 3) == pytest.approx(0.8 * 7)


@pytest.mark.parametrize("norm", ["hinf", "l1"])
def test_a_cache_is_bound_only_if_it_grows_slower_than_the_input(norm):
    taps = np.zeros((16, 2, 2))
    taps[4] = np.eye(2)
    assert n1(T.Kernel(taps), norm, 16, per_step=1, feedthrough=True) >= (0.99 if norm == "hinf" else 0.7)
    assert n1(T.Kernel(taps), norm, 16, per_step=2, feedthrough=True) is None
    assert n1(T.Kernel(taps), norm, 16) is None


def test_it_says_nothing_without_its_hypotheses():
    assert n1(T.Delay(5), "l1", 64, 2, continuous=False) is None
    assert n1(T.PowerLaw(), "l1", "all", 10**6) is None and n1(T.PowerLaw(), "hinf", 1024, 400) is None
    for target, architecture, norm, reason in [
        (T.Delay(), A.GRU(), "l2", "hinf and l1"),
        (T.Delay(), A.LinearRNN(), "hinf", "linear models"),
        (T.Wiener(law=L.Gaussian()), A.GRU(), "sup", "bounded"),
        (T.Volterra((0, 1, 1, 1)), A.GRU(), "sup", "order 1 or 2"),
    ]:
        assert reason in st.bounds.ContinuousState().declines(st.Problem(target, architecture, norm, 64))


@pytest.mark.parametrize("width", [2, 16])
def test_on_all_lags_it_is_as_strong_as_the_bound_on_linear_models(width):
    target = T.PowerLaw(1.3)
    linear = st.bounds.HankelRank().evaluate(st.Problem(target, A.LinearRNN(), "hinf", "all"), {"width": width})
    assert 0.995 < n1(target, "hinf", "all", width) / linear.value < 1.1


def test_graded_cells_come_just_under_the_hankel_value_of_a_slow_pole():
    pole = 1 - 1e-7
    assert 0.995 < n1(T.Exponential(pole), "hinf", "all", 0) * (1 - pole**2) <= 1
    assert 0.995 < n1(T.Exponential(pole), "l1", "all", 0) * (1 - pole) <= 1


SQUARE_OF_A_DELAY = T.VolterraKernels((np.zeros(()), np.zeros(4), np.diag([0, 0, 0, 1.0])), L.Uniform(-2, 2))


@pytest.mark.parametrize(
    ("target", "half_range"),
    [
        (T.Wiener(T.Delay(3), "tanh", L.Uniform(-2, 2)), np.tanh(2)),
        (T.Wiener(T.Delay(3), "relu", L.Uniform(-1, 2)), 1),
        (T.Wiener(T.Delay(3), "cube", L.Uniform(1, 2)), 3.5),
        (T.Wiener(T.Delay(3), "square", L.Uniform(-2, 2)), 2),
        (T.Hammerstein(T.Delay(3), "square", L.Uniform(-3, 2)), 4.5),
        (T.Hammerstein(T.Delay(3), "relu", L.Uniform(-3, 2)), 1),
        (T.Hammerstein(T.Delay(3), "tanh", L.Uniform(0, 1)), np.tanh(1) / 2),
        (SQUARE_OF_A_DELAY, 2),
    ],
)
def test_a_small_state_does_no_better_on_a_delayed_function_than_the_best_constant(target, half_range):
    assert half_range * (1 - 1e-9) < n1(target, "sup", 32, 2, feedthrough=True) <= half_range


SLOW = T.PowerLaw(1.2)


@pytest.mark.parametrize(
    ("target", "norm", "horizon"),
    [
        (T.Multichannel(SLOW, 2, 3), "hinf", 40),
        (T.Multichannel(SLOW, 2, 3), "l1", 40),
        (SLOW, "l1", 1000),
        (T.Wiener(T.Multichannel(SLOW, 2, 2), "tanh", L.Uniform(-0.2, 0.5)), "sup", 40),
        (T.Hammerstein(SLOW, "square", L.Uniform(-2, 1)), "sup", 40),
        (T.Volterra(law=L.Uniform(-0.5, 1)), "sup", 40),
    ],
)
def test_the_target_itself_separates_opposite_points_of_each_sphere(target, norm, horizon):
    problem = st.Problem(target, Declared(), norm, horizon)
    found = spheres(problem, State(size=2, continuous=True))
    points, size = np.random.default_rng(0).standard_normal((200, 3)), energies if norm == "hinf" else amplitudes
    assert found
    for sphere in found:
        x, opposite = sphere.inputs(points), sphere.inputs(-points)
        past, low, high = sphere.layout.past[-1], *target.law.support
        assert x.shape[1] <= horizon and np.array_equal(x[:, past:], opposite[:, past:])
        assert low - 1e-12 <= x.min() <= x.max() <= high + 1e-12 if norm == "sup" else np.allclose(size(x), 1)
        gaps = size((target.respond(x) - target.respond(opposite))[:, past:])
        assert gaps.min() >= 2 * sphere.value > 0


def queue(x, digits=6):
    """Three ReLUs that delay an input of zeros and ones by digits - 1 steps."""
    W, U, b = np.array([[4, -2, 2], [16, -8, 8], [16, -8, 8]]), 4.0**-digits * np.array([2, 8, 8]), [0, -1, -2]
    states = [np.zeros((len(x), 3))]
    for current in x.swapaxes(0, 1):
        states.append(np.maximum(states[-1] @ W.T + current * U + b, 0))
    return np.stack(states[1:], axis=1) @ np.array([[0], [1], [-1]])


def test_a_queue_that_is_exact_on_bits_fails_between_them():
    target = T.Wiener(T.Delay(5), "identity", L.Uniform(0, 1))
    bits = np.random.default_rng(0).integers(0, 2, (8, 24, 1)).astype(float)
    assert queue(bits) == pytest.approx(target.respond(bits))
    problem = st.Problem(target, Declared(3), "sup", 24)
    assert n1(target, "sup", 24, 3) == pytest.approx(0.5)
    assert N.WorstCaseSup(1).measure(problem, problem.model({}, {"f": queue})).error >= 0.5


def test_newton_finds_the_one_direction_that_a_bent_register_forgets():
    """Of three inputs, the model recalls all but one curved combination. Only near that does it err by 1."""
    hidden = np.array([0.48, -0.6, 0.64])

    def recall(x):
        past = x[:, :3, 0]
        bent = past + 0.3 * np.roll(past, 1, axis=1) ** 3
        kept = bent - np.outer(bent @ hidden, hidden)
        return np.concatenate([0 * x[:, :3], kept[..., None]], axis=1)

    problem = st.Problem(T.Delay(3), Declared(2, feedthrough=True), "hinf", 6)
    (sphere,) = spheres(problem, problem.architecture.carried_state({}, None))
    x = sphere.inputs(np.random.default_rng(0).standard_normal((20, 3)))
    assert np.median(energies(problem.target.respond(x) - recall(x))) < 0.7
    search = Antipodes(problem.target, problem.model({}, {"f": recall}), sphere, energies)
    assert search.search() >= sphere.value == pytest.approx(1)


def measured(target, f, horizon, steps=2**15, **state):
    problem = st.Problem(target, Declared(**state), "hinf", horizon)
    return N.WorstCaseHinf(steps).measure(problem, problem.model({}, {"f": f}))


@pytest.mark.parametrize("horizon", [1, 7, 200])
@pytest.mark.parametrize("channels", [(1, 1), (2, 3)])
def test_hinf_of_a_linear_error_is_the_norm_of_its_toeplitz_matrix(horizon, channels):
    target = T.Multichannel(T.DampedOscillation(), *channels)
    shifts = [np.eye(horizon, k=-lag) for lag in range(horizon)]
    exact = linalg.norm(np.einsum("ltu,loi->toui", shifts, target.taps(horizon)).reshape(horizon * channels[1], -1), 2)
    found = measured(target, lambda x: np.zeros((*x.shape[:2], channels[1])), horizon)
    assert found.from_below and exact * (1 - 1e-4) <= found.error <= exact * (1 + 1e-12)


def test_hinf_on_all_lags_is_the_peak_gain():
    found = measured(T.Exponential(0.9), lambda x: signal.lfilter([1], [1, 0.95], x, axis=1), "all")
    assert 0.995 < found.error / (1 / 0.05 - 1 / 1.9) <= 1
    assert measured(T.Delay(300), np.zeros_like, "all", invariant=False).error == pytest.approx(1)


def test_hinf_counts_an_offset_and_a_broken_model():
    found = measured(T.Delay(0), lambda x: 0.5 + 0 * x, 16)
    assert found.error == pytest.approx(0.5 * 4 + 1, rel=1e-3) and found.details["resting_error"] == pytest.approx(2)
    assert measured(T.Delay(0), lambda x: x * np.nan, 16).error == np.inf
    assert measured(T.Delay(2), T.Delay(2).respond, 16).error == 0


@dataclass(frozen=True)
class Product(st.Architecture):
    """y(t) = x(t) x(t-3) x(t-7), which no pulse or linearisation shows."""

    axes: ClassVar = {}

    def build(self, budget, signature):
        import torch

        class Module(torch.nn.Module):
            def forward(self, x):
                return x * x.roll(3, 1) * x.roll(7, 1) * (torch.arange(x.shape[1]) == 20)[:, None]

        return Module()


def test_gradients_climb_to_an_input_that_no_linearisation_shows():
    problem = st.Problem(T.Kernel(np.zeros(32)), Product(), "hinf", 32)
    assert N.WorstCaseHinf().measure(problem, problem.model({}, {})).error == pytest.approx(3**-1.5, rel=1e-3)


@pytest.mark.parametrize("inputs", [1, 2, 16])
def test_a_loose_expansion_gives_no_bound_on_a_box_where_one_state_is_exact(inputs):
    @dataclass(frozen=True)
    class Loose(st.KernelTarget):
        """0.5^s, expanded with a spurious slow mode that the remainder covers."""

        def kernel(self, lags):
            return 0.5**lags

        def tail(self, start, p):
            return (0.5**start / (1 - 0.5**p) ** (1 / p),) * 2

        def expansion(self, start, stop):
            rate, size = 2e-4, 1e-5
            modes = st.Modes(np.array([np.log(2), rate]), np.array([1, size])[:, None, None]).after(start)
            first = size * np.exp(-rate * start)
            return st.Expansion(modes, l1=first / -np.expm1(-rate), l2=first / np.sqrt(-np.expm1(-2 * rate)))

    target = T.Wiener(T.Multichannel(Loose(), inputs=inputs, outputs=1), "identity")
    assert st.bounds.ContinuousState().evaluate(st.Problem(target, A.LinearRNN(), "sup", 2**15), {"width": 1}) is None


def test_a_subclass_that_builds_another_module_inherits_no_promise():
    class Renamed(A.TCN):
        pass

    class Rebuilt(A.TCN):
        def build(self, budget, signature):
            return super().build(budget, signature)

    class Vouched(Rebuilt):
        carried_state, window = A.TCN.carried_state, A.TCN.window

    budget, signature = {"width": 2, "depth": 2}, st.Signature(1, 1)
    assert Rebuilt().carried_state(budget, signature) is None and Rebuilt().window(budget) is None
    for kept in (Renamed(), Vouched()):
        assert kept.carried_state(budget, signature).size == 6 and kept.window(budget) == 4
