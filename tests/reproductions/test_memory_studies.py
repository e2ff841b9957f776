import json

import numpy as np
import pytest

import seqtheory as st
from seqtheory.analysis.perturbation import crossing, perturbation_curve
from seqtheory.analysis.tables import finished, still_improving, tuned
from seqtheory.families.linear_rnn.studies import CurseOfMemory, memory_length

T = st.targets


def charts(name, out, steps, **overrides):
    results = st.experiment(name, out=out, solver={"name": "auto", "steps": steps}, seeds=[0], **overrides)
    assert (results.table.status == "ok").all()
    return results, [st.Chart.from_json(c) for c in json.loads((out / f"studies/{name}.json").read_text())["charts"]]


def test_memory_length_is_what_truncation_needs():
    assert memory_length(T.Exponential(0.5).taps(100), 0.1) == 4
    assert memory_length(T.Delay(7).taps(100), 0.1) == 8


def test_curse_of_memory_brackets_the_width(tmp_path):
    targets = [T.PowerLaw(2.0), T.PowerLaw(0.8)]
    options = {"target": targets, "budget": {"width": [1, 2, 3, 4]}, "horizon": 256}
    results, (chart,) = charts("curse_of_memory", tmp_path, 2, **options)
    widths = {series.label: series.y for series in chart.panels[0].series}
    assert widths == {"proven: no fewer": [2, 4], "constructed": [2, 4], "Adam then BFGS": [], "tuned Adam": []}
    assert "tuned Adam -, -" in chart.caption and "about gradient descent" in chart.caption
    for panel in chart.panels:
        assert "optimiser Adam then BFGS, rate 0.01, steps 2, length 256, 1 seed" in panel.note
        assert "optimiser Adam, rate searched, steps 2, length 256, 1 seed." in panel.note
    widest = results.table.query("width == 4 and solver == 'gradient' and `target.exponent` == 2")
    size = np.linalg.norm(targets[0].taps(256))
    drawn = {series.label: series.y[0] * size for series in chart.panels[2].series}
    errors = widest.set_index("optimizer").error
    assert drawn == pytest.approx({"Adam then BFGS": errors["bfgs"], "tuned Adam": errors["adam"]})


def test_settings_are_chosen_by_validation_error_and_never_pooled():
    solvers = [st.solvers.Gradient(steps=2, learning_rate=rate) for rate in (0.01, 0.1)]
    results = st.sweep("power_law", "linear_rnn", solver=solvers, width=[1, 2], horizon=16, seeds=[0, 1], effort="fast")
    for row in results.rows:  # Validation prefers the lower rate at width 1 only, and the test error says the opposite.
        is_preferred = (row["width"] == 1) == (row["learning_rate"] == 0.01)
        row["validation_error"], row["error"] = (1.0, 2.0) if is_preferred else (2.0, 1.0)
    assert [point.error for point in tuned(results)[0].points] == [1.0, 1.0]  # An exact error is no test sample.
    for row in results.rows:
        row["output_scale"] = 1.0  # As on a recording.
    (curve,) = tuned(results)
    assert [[row["learning_rate"] for row in point.rows] for point in curve.points] == [[0.01] * 2, [0.1] * 2]
    assert all(words in curve.protocol for words in ("rate 0.01", "rate 0.1,", "by validation error"))
    assert len(finished(results)) == 4


def test_horizons_are_never_pooled_and_an_untrained_study_says_nothing_of_training(tmp_path):
    for horizon in (16, 64):
        st.sweep(T.PowerLaw(0.8), "linear_rnn", width=[1, 2], horizon=horizon, effort="fast", out=tmp_path)
    results = st.load(tmp_path)
    assert finished(results).target.nunique() == 2
    found = CurseOfMemory().charts(results)
    assert [len(chart.panels) for chart in found] == [1, 1]
    assert not any("train" in (chart.caption + chart.panels[0].note).lower() for chart in found)


def test_stable_approximation_draws_both_protocols(tmp_path):
    architectures = ["ssm", "linear_rnn"]
    options = {"target": T.PowerLaw(), "architecture": architectures, "budget": {"width": [1, 2]}, "horizon": 64}
    results, (memory, poles, *perturbed, optimisers) = charts("stable_approximation", tmp_path, 3, **options)
    target = memory.panels[0].series[0]
    np.testing.assert_allclose(target.y, np.array(target.x) ** -1.5, rtol=1e-8)
    models = ["exp poles", "exp poles, constructed", "linear_rnn", "linear_rnn, constructed"]
    assert [panel.title for panel in poles.panels] == models
    curves = [series.y for chart in perturbed for panel in chart.panels for series in panel.series]
    assert len(curves) == 16 and all(curve == sorted(curve) for curve in curves)
    (table,) = optimisers.panels
    assert (table.rows, table.columns) == (["exp poles", "linear_rnn"], ["Adam then BFGS", "tuned Adam"])
    (error,) = results.table.query("architecture == 'linear_rnn' and width == 2 and optimizer == 'adam'").error
    assert table.values[1][1] == error


def test_a_directed_move_of_a_direct_pole_has_the_closed_form():
    problem = st.Problem(T.Exponential(np.exp(-0.1)), st.architectures.SSM("direct"), "l2", "all")
    model = problem.model({"width": 1}, {"w": np.array([-0.1]), "U": np.ones((1, 1)), "C": np.ones((1, 1))})
    betas, s = np.array([0.01, 0.05, 0.2]), np.arange(2000)

    def error(moved):
        return st.norms.KernelL2().measure(problem, moved).error

    expected = [np.linalg.norm(np.exp((beta - 0.1) * s) - np.exp(-0.1 * s)) for beta in betas[:2]]
    curve = perturbation_curve(model, error, "directed", betas)
    np.testing.assert_allclose(curve, [*expected, np.inf], rtol=1e-6)
    assert crossing(np.ones(3), curve, betas) == 0.05


def test_a_study_keeps_optimisers_apart_only_if_it_asks():
    solvers = [st.solvers.Gradient(steps=2, optimizer="adam", learning_rate=rate) for rate in (0.01, 0.1)]
    solvers.append(st.solvers.Gradient(steps=2))
    results = st.sweep("power_law", "linear_rnn", solver=solvers, width=1, horizon=16, effort="fast")
    assert len(tuned(results)) == 1
    assert sorted(finished(results, by_optimiser=True).maker) == ["Adam", "Adam then BFGS"]


def test_a_study_counts_the_trainings_that_were_best_at_their_end():
    solver = st.solvers.Gradient(steps=2)
    results = st.sweep("power_law", "linear_rnn", solver=solver, width=[1, 2], horizon=16, effort="fast")
    for row in results.rows:
        row["steps"], row["best_step"] = 1000, 900
    assert still_improving(tuned(results)) == ""
    results.rows[0]["best_step"] = 1000
    assert still_improving(tuned(results) * 2).startswith(" 1 of 2 trainings")


def test_architecture_matrix_has_a_row_for_each_architecture_at_equal_size(tmp_path):
    results, (errors,) = charts("architecture_matrix", tmp_path, 2, target=T.Delay(3), horizon=16, effort="fast")
    assert results.table.parameters.between(250, 350).all()
    (heatmap,) = errors.panels
    cells = {row.rpartition(" (")[0]: value for row, (value,) in zip(heatmap.rows, heatmap.values, strict=True)}
    assert len(cells) == 11
    assert "Constructed: linear_cnn, linear_rnn." in errors.caption
    assert "optimiser Adam then BFGS, rate 0.01, steps 2, length 16, 1 seed" in errors.caption
    assert cells["linear_cnn"] == cells["linear_rnn"] == 1e-6
    assert cells["lstm"] == pytest.approx(1, abs=0.2)


def test_temporal_rank_tells_low_from_full_rank(tmp_path):
    _, (chart,) = charts("temporal_rank", tmp_path, 1, budget={"context": [4]})
    built = {p.title: s.y[0] for p in chart.panels for s in p.series if s.label.endswith("construct")}
    assert built["copying(steps=16)"] == pytest.approx(np.sqrt(12 / 16))
    assert min(built.values()) == pytest.approx(np.exp(-4), rel=1e-6)
