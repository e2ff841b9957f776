import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import linalg, optimize

import seqtheory as st
from seqtheory.core.architecture import Architecture
from seqtheory.core.problem import Problem
from seqtheory.engine.choose import bounds_for
from seqtheory.families.linear_rnn.numerics.sketches.flat_spectra import tiled_bound, wide_squares, wide_weights
from seqtheory.families.linear_rnn.numerics.sketches.sections import Consecutive, binomial_weights
from seqtheory.families.linear_rnn.numerics.sketches.sketch import Sketch
from seqtheory.numerics.tap_norms import tap_norm

POWER = st.targets.PowerLaw()


def problem(target, norm, horizon, effort="standard"):
    return Problem(target, st.architectures.LinearRNN(), norm, horizon, effort)


def claims(problem, width):
    found = {bound.source: bound.evaluate(problem, {"width": width}) for bound in bounds_for(problem)}
    return {source: claim.value for source, claim in found.items() if claim}


def lower(problem, width):
    return max(value for source, value in claims(problem, width).items() if source in ("R1", "R2", "R3", "R5"))


@pytest.mark.parametrize(
    ("name", "norm", "width"),
    [("R1.power.m1", "hinf", 1), ("R1.power.m4", "l1", 4), ("R2.power.m4", "l2", 4), ("R3.power.l1.m4", "l1", 4),
     ("R3.power.l2.m4", "l2", 4)],
)  # fmt: skip
def test_the_bounds_on_a_32_by_32_section(reference, name, norm, width):
    section = Consecutive(POWER.taps(63))
    basis = section.basis(0.5 if norm == "l2" else 0, 32)
    exact = {"R1": basis.triplets.values[width], "R2": np.linalg.norm(basis.triplets.values[width:])}.get(name[:2])
    claimed = claims(problem(POWER, norm, 63), width)[name[:2]]
    assert (exact or claimed) == reference(name)
    assert not exact or exact - 1e-12 < claimed < exact


def test_the_nuclear_form_of_r2(reference):
    exact = Consecutive(POWER.taps(63)).basis(1, 32).triplets.values[4:].sum()
    assert exact == reference("R2.power.nuclear.m4")
    assert exact - 1e-12 < claims(problem(POWER, "l1", 63), 4)["R2"] < exact


def test_r1_reaches_the_infinite_hankel_operator(reference):
    target = st.targets.ExponentialSum((1.0, 1.0), (-1 / math.log(0.9), -1 / math.log(0.5)))
    assert claims(problem(target, "hinf", "all"), 1)["R1"] == reference("R1.expsum.infinite")


def test_r4_is_twice_the_dropped_singular_values(reference):
    target = st.targets.Echoes(tuple(range(32)), tuple(POWER.taps(32).ravel()))
    assert claims(problem(target, "hinf", "all"), 4)["R4"] == reference("R4.power32.m4")
    assert claims(problem(target, "l2", "all"), 4)["R4"] == pytest.approx(POWER.tail(4, 2)[0], rel=0.03)


def test_r4_follows_a_long_kernel_to_its_order():
    bounds = [claims(problem(st.targets.ExponentialSum(), "l2", 1024), width)["R4"] for width in (2, 8)]
    singular = np.abs(linalg.eigvalsh(linalg.hankel(st.targets.ExponentialSum().taps(1024).ravel())))
    assert bounds[0] == pytest.approx(2 * np.sort(singular)[:-2].sum(), rel=0.01) and bounds[1] < 1e-2 * bounds[0]


def test_r4_is_not_claimed_for_a_subfamily_of_linear_systems():
    @dataclass(frozen=True)
    class Diagonal(Architecture):
        build = None

        def states(self, budget):
            return budget["width"]

        def state_space(self, budget, weights):
            return np.diag(weights["w"]), weights["U"], weights["C"]

    assert set(claims(Problem(POWER, Diagonal(), "l2", 64), 2)) == {"N3", "R2", "R3"}


def test_r5_recognises_a_delay_from_its_taps(reference):
    target = st.targets.Kernel(np.eye(200)[32])
    assert claims(problem(target, "l2", 200), 16)["R5"] == reference("R5.delay.l2.lower")
    assert [claims(problem(target, "l1", 200), width)["R5"] for width in (1, 32, 33)] == [1, 1, 0]
    assert claims(problem(st.targets.Delay(100_000), "hinf", "all", "fast"), 5)["R5"] == 1
    assert "R5" not in claims(problem(st.targets.Echoes((32, 60), (1.0, 1e-9)), "l1", "all"), 1)


def test_a_delay_at_the_end_of_the_horizon_is_easy():
    """The kernel 1000^(s - 8) has one state, and misses by 0.001."""
    assert lower(problem(st.targets.Delay(8), "l1", 9), 1) < 1e-3


def test_r5_counts_each_gain_of_a_matrix_delay():
    taps = np.zeros((9, 2, 2))
    taps[3] = np.diag([3.0, 1.0])
    assert [round(claims(problem(st.targets.Kernel(taps), "l1", 9), m)["R5"], 9) for m in (3, 4, 7, 8)] == [3, 1, 1, 0]
    assert claims(problem(st.targets.Kernel(taps), "l2", 9), 2)["R5"] == pytest.approx(math.sqrt(9 / 2 + 1))


@pytest.mark.parametrize("norm", ["l1", "l2", "hinf"])
def test_unknown_lags_are_not_taken_for_zeros(norm):
    assert lower(problem(st.targets.Kernel(0.9 ** np.arange(16)), norm, 16, "tight"), 1) == 0


def test_the_polished_bound_meets_the_best_single_pole(reference):
    best = reference("R4.power.best_l2.m1").expected
    assert 0.995 * best < lower(problem(POWER, "l2", "all", "tight"), 1) < best


def test_the_polished_l1_bound_sees_the_infinite_tail():
    """0.132 is reached by a model of four states."""
    assert 0.132 / 1.7 < lower(problem(POWER, "l1", "all", "tight"), 4) < 0.132
    assert lower(problem(POWER, "l1", 2**14), 12) < 0.2 * lower(problem(POWER, "l1", "all"), 12)


def test_the_hankel_spectrum_of_a_power_law_falls_like_the_root_of_the_width():
    widths, everything = np.arange(8, 21, 2), problem(POWER, "hinf", "all")
    slope = np.polyfit(np.sqrt(widths), np.log([lower(everything, width) for width in widths]), 1)[0]
    assert slope == pytest.approx(-3.12, abs=0.1)


@pytest.mark.parametrize("norm", ["l1", "l2", "hinf"])
def test_bounds_scale_with_the_kernel(norm):
    taps = np.random.default_rng(0).standard_normal((40, 2, 1))
    plain = claims(problem(st.targets.Kernel(taps), norm, 40), 3)
    for scale in (1e-150, 1e150):
        scaled = claims(problem(st.targets.Kernel(scale * taps), norm, 40), 3)
        assert {source: value / scale for source, value in scaled.items()} == pytest.approx(plain, rel=1e-6)
    assert set(claims(problem(st.targets.Kernel(0 * taps), norm, 40, "tight"), 3).values()) == {0}


def random_model(rng, lags, states, outputs, inputs):
    W = rng.standard_normal((states, states))
    W *= rng.uniform(0.6, 1.05) / np.abs(np.linalg.eigvals(W)).max()
    U, C = rng.standard_normal((states, inputs)), rng.standard_normal((outputs, states))
    return np.array([C @ np.linalg.matrix_power(W, s) @ U for s in range(lags)])


@pytest.mark.parametrize("p", [1, 2])
def test_no_sketch_beats_a_planted_model_however_it_is_chosen(p):
    """The bound is maximised directly. Without the factor for several channels it would exceed 1 in l1."""
    rng = np.random.default_rng(p)
    departure = np.eye(5)[2, :, None, None] * np.eye(2)
    section = Consecutive(departure + 1e-3 * random_model(rng, 5, 1, 2, 2))

    def loss(point):
        X, Y = point.reshape(2, 2, 2, 3)
        return -Sketch(section, X, Y).proof(1, p).value / tap_norm(departure, p)

    start = section.basis(0, 2)
    point = np.concatenate(start.vectors(start.triplets.left, start.triplets.right)).ravel()
    best = -optimize.minimize(loss, point, method="Powell", options={"maxfev": 2500}).fun
    assert (0.7 if p == 1 else 0.5) < best <= 1


def test_a_certificate_is_rechecked_and_a_false_one_proves_less():
    task, bound, budget = problem(st.targets.Kink(), "l2", 256, "tight"), st.bounds.HankelSketch(), {"width": 2}
    claim = bound.evaluate(task, budget)
    assert bound.recheck(task, budget, claim.certificate) == pytest.approx(claim.value, rel=1e-9)
    assert bound.recheck(task, budget, claim.certificate | {"X": claim.certificate["X"][..., ::-1]}) < claim.value / 2
    assert bound.recheck(task, budget, claim.certificate | {"start": np.array([200])}) is None


@pytest.mark.parametrize("horizon", [1024, "all"])
def test_higher_precision_confirms_a_bound_near_the_floor(horizon):
    task, bound, budget = problem(POWER, "l2", horizon), st.bounds.HankelSketch(), {"width": 16}
    claim = bound.evaluate(task, budget)
    assert 0 < claim.value <= bound.recheck(task, budget, claim.certificate) < 1.01 * claim.value


def test_weights_count_no_lag_twice():
    a = binomial_weights(np.arange(5000))
    for counts in (np.convolve(a, a)[:5000], np.convolve(*wide_weights(200, 5000))[:5000]):
        assert 0.99 < counts.min() <= counts.max() <= 1 + 1e-14


def test_the_bounds_for_noise_against_dense_matrices():
    taps = np.random.default_rng(0).standard_normal((60, 2, 3))
    a, b = wide_weights(8, 53)
    wide = np.block([[math.sqrt(a[i] * b[j]) * taps[i + j] for j in range(53)] for i in range(8)])
    assert wide_squares(taps, 8) == pytest.approx(linalg.svdvals(wide) ** 2)
    tiles = [np.block([[taps[s + i + j] for j in range(4)] for i in range(4)]) for s in range(0, 54, 7)]
    assert tiled_bound(taps, 4, 3) == pytest.approx(sum(linalg.svdvals(tile)[3] for tile in tiles))


def test_long_noise_keeps_most_of_its_energy():
    noise = np.random.default_rng(0).standard_normal(8000)
    assert 0.85 < lower(problem(st.targets.Kernel(noise), "l2", 8000), 8) / np.linalg.norm(noise) < 1


@pytest.mark.parametrize(
    "target", [POWER, st.targets.Delay(), st.targets.ExponentialSum(), st.targets.Kink(), st.targets.Airy()]
)
def test_the_standard_bracket_is_narrow(target):
    table = st.sweep(target, "linear_rnn", width=[1, 3, 5, 7], horizon=1024).table
    assert (table.error / table.lower).max() <= 1.7


def test_a_bound_does_not_depend_on_the_other_widths():
    shared = problem(st.targets.Kink(), "l2", 1024)
    together = [claims(shared, width) for width in (2, 9, 30)]
    assert together == [claims(problem(st.targets.Kink(), "l2", 1024), width) for width in (2, 9, 30)]


def test_a_gain_of_rank_one_changes_no_sketch_bound():
    taps = POWER.taps(63)
    spread = st.targets.Kernel(taps * np.outer([0.6, 0.8], [2 / 3, 1 / 3, 2 / 3]))
    for norm in ("l1", "l2"):
        assert claims(problem(spread, norm, 63), 3)["R3"] == pytest.approx(claims(problem(POWER, norm, 63), 3)["R3"])


def test_r4_of_a_slow_system_uses_its_own_singular_values(tmp_path):
    poles = np.array([0.9999, 0.999, 0.99])
    np.savez(tmp_path / "slow.npz", A=np.diag(poles), B=np.ones((3, 1)), C=np.ones((1, 3)), D=np.zeros((1, 1)))
    target = st.targets.StateSpace(tmp_path / "slow.npz")
    W, U, C = target.system
    gramians = linalg.solve_discrete_lyapunov(W, U @ U.T) @ linalg.solve_discrete_lyapunov(W.T, C.T @ C)
    values = np.sort(np.sqrt(np.linalg.eigvals(gramians).real))
    assert claims(problem(target, "hinf", "all"), 2)["R4"] == pytest.approx(2 * values[:-2].sum(), rel=1e-4)


def test_a_far_echo_is_seen_over_all_lags():
    assert lower(problem(st.targets.Echoes((0, 50_000), (1.0, 2.0)), "l1", "all", "fast"), 3) == pytest.approx(2)
