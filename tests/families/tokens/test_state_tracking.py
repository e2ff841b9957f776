"""The study `state_tracking`: its counts, its words, and its conclusions."""

import json
from dataclasses import replace

import numpy as np
import pytest
import scipy

import seqtheory as st
from seqtheory.families.tokens.studies import state_tracking
from seqtheory.families.tokens.studies.state_tracking import StateTracking, interval, mistakes_by_step

A = st.architectures
QUICK = {"solver": st.solvers.Gradient(steps=1, length=2, batch_size=2), "norm": st.norms.ErrorRate(steps=1)}
SHOWN = "These runs show the published pattern: "


def stored_chart(out):
    (chart,) = json.loads((out / "studies/state_tracking.json").read_text())["charts"]
    return st.Chart.from_json(chart)


def planted(monkeypatch, first_wrong):
    """Let each model be right until the step that `first_wrong` gives for it, and from there wrong half the time."""

    def mistakes(task, model, sequences, steps):
        return (np.arange(1, steps + 1) >= first_wrong(model.architecture)) * (sequences // 2)

    monkeypatch.setattr(state_tracking, "mistakes_by_step", mistakes)


@pytest.fixture(scope="module")
def four_combinations():
    layers = [A.DeltaNet(bare=True, reflections=n, negative_eigenvalues=sign) for n in (1, 2) for sign in (False, True)]
    return st.sweep("group_product", layers, width=2, horizon=2, **QUICK)


@pytest.mark.parametrize("mistakes", [0, 1, 37, 200])
def test_the_interval_is_clopper_and_pearsons(mistakes):
    assert interval(mistakes, 200) == pytest.approx(tuple(scipy.stats.binomtest(mistakes, 200).proportion_ci()))


def test_mistakes_are_counted_at_each_step():
    layer = A.MinGRU(negative_eigenvalues=True)
    results = st.sweep("parity", layer, width=1, solver="construct", horizon=2, norm=QUICK["norm"])
    exact, task = results.fitted(results.table.trial[0]), st.targets.Parity(scored="last")
    assert not mistakes_by_step(task, exact, 2000, 10).any()  # Two batches.
    broken = replace(exact, weights=exact.weights | {"c": np.full(2, np.nan)})
    assert (mistakes_by_step(task, broken, 2000, 10) == 2000).all()
    # With its gate always open, h <- 1 - h: it answers "odd" and "even" in turn, whatever it reads.
    gate = np.abs(exact.weights["mixer.gate.weight"])
    deaf = replace(exact, weights=exact.weights | {"mixer.gate.weight": gate})
    assert mistakes_by_step(task, deaf, 2000, 10) / 2000 == pytest.approx(0.5, abs=0.05)


@pytest.mark.slow
def test_the_pattern_is_claimed_only_where_the_rows_show_it(four_combinations, monkeypatch):
    def caption(first_wrong):
        planted(monkeypatch, first_wrong)
        return StateTracking().charts(four_combinations)[0].caption

    shown = caption(lambda layer: 17 if layer.negative_eigenvalues and layer.reflections == 2 else 3)
    assert SHOWN in shown
    assert "Fits in 1 and carries in 1 of 1 seed: deltanet, 2 reflections, [-1, 1] (0)." in shown
    assert "Fits in 1 and carries in 0 of 1 seed: deltanet, 1 reflection, [-1, 1] (0.5);" in shown
    assert "do not show" in caption(lambda layer: 17 if layer.negative_eigenvalues else 3)
    assert "do not show" in caption(lambda layer: 16)  # One wrong step is enough, which a mean would dilute.
    assert "Fits in 0 and carries in 0" in caption(lambda layer: 2)


@pytest.mark.slow
def test_no_mistake_is_drawn_at_zero_with_its_interval(four_combinations, monkeypatch):
    planted(monkeypatch, lambda layer: np.inf)
    (chart,) = StateTracking().charts(four_combinations)
    series = chart.panels[0].series[0]
    assert chart.panels[0].yscale == "linear" and set(series.y) == {0} and series.label.endswith(": no mistake")
    assert series.high == pytest.approx([1 - 0.025 ** (1 / 1000)] * len(series.x))
    assert "(no mistake up to step 64)" in chart.caption and "interval up to 0.0037" in chart.caption
    assert "carries in 0" in StateTracking(sequences=20).charts(four_combinations)[0].caption  # Too few to show 5%.


def test_other_rows_and_models_that_cannot_run_so_long_are_left_out():
    assert StateTracking().charts(st.sweep("power_law", "linear_rnn", width=1, horizon=8, effort="fast")) == []
    models = ["gru", A.Transformer(position="learned", positions=4)]
    (chart,) = StateTracking(sequences=8).charts(st.sweep("parity", models, width=2, horizon=[2, 4], **QUICK))
    assert [series.label for series in chart.panels[0].series] == ["gru", "chance", ""]
    assert "cannot run so long" in chart.caption and "published" not in chart.caption


@pytest.mark.slow
def test_the_experiment_runs_at_a_tiny_size(tmp_path, monkeypatch):
    monkeypatch.setattr(state_tracking, "REACH", state_tracking.FACTOR)
    solver = {"name": "auto", "steps": 1, "length": 2, "batch_size": 2}
    results = st.experiment("state_tracking", out=tmp_path, solver=solver, norm=QUICK["norm"], seeds=[0], horizon=2)
    assert (results.table.status == "ok").all()
    chart = stored_chart(tmp_path)
    assert [panel.title.split(":")[0] for panel in chart.panels] == ["Parity", "Parity", "S3", "S3"]
    assert chart.caption.count("(no mistake up to step 16)") == 2  # The constructions.
    assert chart.caption.count("do not show") == 2


@pytest.mark.slow
def test_the_conclusions_hold_on_other_seeds(tmp_path):
    st.experiment("state_tracking", out=tmp_path, seeds=[4, 5, 6, 7])
    chart = stored_chart(tmp_path)
    assert SHOWN + "of the linear recurrences" in chart.caption
    curves = {
        (panel.title.split(":")[0], each.label.split(":")[0]): each for panel in chart.panels for each in panel.series
    }

    def at(step, task, name, edge="y"):
        return getattr(curves[task, name], edge)[curves[task, name].x.index(step)]

    assert at(64, "Parity", "gru") < 0.05 and at(64, "S3", "gru") < 0.05
    assert at(64, "Parity", "transformer", "low") > 0.4 and at(64, "S3", "transformer", "low") > 0.75
    # Two reflections carry S3 in only about half of the seeds, so that alone would be a test of luck.
    winner = "deltanet, 2 reflections, [-1, 1]"
    assert at(8, "S3", winner) < 0.05 and at(64, "S3", winner, "low") < 0.4
    for loser in ["1 reflection, [0, 1]", "1 reflection, [-1, 1]", "2 reflections, [0, 1]"]:
        assert at(8, "S3", f"deltanet, {loser}") > 0.05 and at(64, "S3", f"deltanet, {loser}", "low") > 0.5
    # These fit the training length, so it is the length that defeats them.
    for task, name in [("Parity", "min_gru, [0, 1]"), ("S3", "min_gru, [-1, 1]")]:
        assert at(8, task, name) < 0.05 and at(64, task, name, "low") > 0.4
