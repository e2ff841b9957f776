import math

import numpy as np
import pytest

import seqtheory as st
from seqtheory.core.problem import Problem
from seqtheory.engine.choose import bounds_for
from seqtheory.numerics.tap_norms import tap_norm
from seqtheory.numerics.tensor_train import contract

POWER = st.targets.PowerLaw()
THREE_DELAYS = st.targets.Kernel(np.eye(8)[:, None, [0, 2, 4]])


def problem(target, norm, horizon, effort="standard"):
    return Problem(target, st.architectures.LinearCNN(), norm, horizon, effort)


def claims(problem, width, depth):
    found = {bound.source: bound.evaluate(problem, {"width": width, "depth": depth}) for bound in bounds_for(problem)}
    return {source: claim.value for source, claim in found.items() if claim}


def lower(problem, width, depth):
    return max(value for source, value in claims(problem, width, depth).items() if source in ("C2", "C4", "C5"))


@pytest.mark.parametrize(
    ("name", "norm", "horizon"),
    [("C2.power.window", "l2", 64), ("C3.power.window", "l2", 64), ("C2.power.all", "l2", "all"),
     ("C2.power.l1", "l1", "all")],
)  # fmt: skip
def test_the_bounds_on_a_power_law(reference, name, norm, horizon):
    assert claims(problem(POWER, norm, horizon), 2, 6)[name[:2]] == reference(name)


@pytest.mark.parametrize(
    ("name", "target", "width", "depth"),
    [("C2.two_layers", st.targets.Kernel([1, 2, 3, 4]), 1, 2), ("C2.three_channels", THREE_DELAYS, 2, 3)],
)
def test_the_bracket_closes(reference, name, target, width, depth):
    row = st.sweep(target, "linear_cnn", width=width, depth=depth).table.iloc[0]
    assert [row.lower, row.error, row.upper] == [reference(name)] * 3


@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_an_exponential_costs_only_its_tail(reference, norm):
    row = st.sweep(st.targets.Exponential(), "linear_cnn", width=1, depth=3, norm=norm).table.iloc[0]
    assert [row.lower, row.error, row.upper] == [reference(f"T1.geometric.{norm}")] * 3


@pytest.mark.parametrize("norm", ["l1", "l2", "hinf"])
def test_lags_past_the_horizon_are_not_taken_for_zeros(norm):
    assert lower(problem(st.targets.Kernel(0.99 ** np.arange(21)), norm, 21), 1, 7) == 0


def test_the_unseen_tail_in_hinf_is_nehari_s_distance():
    row = st.sweep(st.targets.Exponential(0.5), "linear_cnn", width=4, depth=4, norm="hinf", effort="tight").table.iloc[
        0
    ]
    assert (row.lower_source, row.lower) == ("C5", pytest.approx(0.5**16 / 0.75))
    assert row.error < 1.02 * row.lower


def test_the_published_estimate_is_loose_where_it_is_true():
    cosine = problem(st.targets.Kernel(np.cos(0.7 * np.arange(256))), "l2", 256)
    assert [claims(cosine, width, 8)["(4.6)"] for width in (2, 64)] == pytest.approx([14.9, 4.8], abs=0.06)
    assert claims(cosine, 2, 8)["C3"] < 1e-11


def test_the_published_estimate_is_left_out_where_it_is_false():
    assert "(4.6)" not in claims(problem(st.targets.Exponential(), "l1", "all"), 2, 3)
    assert "(4.6)" not in claims(problem(THREE_DELAYS, "l2", 8), 2, 3)


@pytest.mark.parametrize("seed", range(12))
def test_no_bound_exceeds_the_distance_to_a_planted_model(seed):
    rng = np.random.default_rng(seed)
    (outputs, inputs), width, lags = rng.integers(1, 4, 2), int(rng.integers(1, 3)), int(rng.integers(12, 45))
    sizes = [inputs, *[width] * 4, outputs]
    model = contract([rng.standard_normal((sizes[k + 1], 2, sizes[k])) for k in range(5)], lags)
    departure = np.linalg.svd(rng.standard_normal((lags, outputs, inputs)), full_matrices=False)
    departure = 0.01 * departure.U @ departure.Vh * np.isin(np.arange(lags), rng.integers(lags, size=2))[:, None, None]
    peak = np.linalg.svdvals(np.fft.rfft(departure, 4096, axis=0)).max()
    for norm, distance in {"l1": tap_norm(departure, 1), "l2": tap_norm(departure, 2), "hinf": peak}.items():
        assert 0.2 < lower(problem(st.targets.Kernel(model + departure), norm, lags), width, 5) / distance <= 1.0001


@pytest.mark.parametrize(("norm", "gain"), [("l1", 1), ("hinf", np.abs(np.fft.fft([1, -1, -1, 1], 8)).mean())])
def test_the_sketch_on_two_layers_pairs_the_kernel_with_its_signs(norm, gain):
    target = st.targets.Kernel(1 + 1e-5 * np.array([1, -1, -1, 1]))
    assert claims(problem(target, norm, 4, "tight"), 1, 2)["C4"] == pytest.approx(4e-5 / gain, rel=0.005)


def test_the_sketch_narrows_the_l1_bracket_and_is_rechecked():
    results = st.sweep(POWER, "linear_cnn", width=[1, 2, 3], norm="l1", horizon=1024)
    assert (results.table.error / results.table.lower).max() < 1.7
    trial, bound = results.table.trial[1], st.bounds.UnfoldingSketch()
    task, budget, certificate = (
        results.problem(trial),
        {"width": 2, "depth": 10},
        results.evidence(trial, f"{bound.name}/"),
    )
    assert bound.recheck(task, budget, certificate) == pytest.approx(results.table.lower[1], rel=1e-8)
    assert bound.recheck(task, budget | {"depth": 4}, certificate) is None


@pytest.mark.parametrize("norm", ["l1", "l2", "hinf"])
def test_bounds_scale_with_the_kernel(norm):
    taps = np.random.default_rng(0).standard_normal(40)
    plain = claims(problem(st.targets.Kernel(taps), norm, 40), 2, 5)
    for scale in (2.0**-500, 2.0**500):
        scaled = claims(problem(st.targets.Kernel(scale * taps), norm, 40), 2, 5)
        assert {source: value / scale for source, value in scaled.items()} == pytest.approx(plain)
    assert set(claims(problem(st.targets.Kernel(0 * taps), norm, 40), 2, 5).values()) == {0}


def test_a_delay_of_a_power_of_two_needs_one_more_layer():
    table = st.sweep(st.targets.Delay(16), "linear_cnn", width=1, depth=[4, 5]).table
    assert table.lower.tolist() == [1, 0] and math.isclose(table.error[0], 1) and table.error[1] < 1e-15


def test_rounding_is_never_taken_for_an_error():
    assert lower(problem(st.targets.Exponential(1.0), "l2", 5000), 1, 13) == 0
