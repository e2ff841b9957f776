"""The study draws a bound only over models that meet its hypothesis, and its caption follows the rows."""

import json
import math

import pytest

import seqtheory as st
from seqtheory.engine import registry
from seqtheory.report.draw import draw

VALUES, RECALL = st.targets.ValueRecall(pairs=4), st.targets.Recall(pairs=2, vocabulary=8)
CODES = st.architectures.LinearAttention(taps=2, value_size=1)
FEW = st.norms.ErrorRate(steps=1)  # One batch: 2,048 sequences of 8 steps.
ONE_STEP = st.solvers.Gradient(steps=1, optimizer="adam", learning_rate=0.01)
STAR = "beneath a point with no mistake in its test"


def chart_of(folder, **changes):
    """The chart of a folder's rows, with the given rate and interval in place of an architecture's own."""
    results = st.load(folder)
    for row in results.rows:
        if (name := row["architecture.name"]) in changes:
            row["error"], row["error_low"], row["error_high"] = changes[name]
    (chart,) = registry.make("study", "recall_vs_state").charts(results)
    return chart


def drawn(panel):
    return {series.label: series for series in panel.series if series.label}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    out = tmp_path_factory.mktemp("tiny")
    st.sweep(VALUES, "linear_attention", solver="construct", width=[1, 3, 4], out=out)
    st.sweep(VALUES, ["ssm", "gru"], solver=ONE_STEP, width=2, out=out)
    st.sweep(RECALL, CODES, solver="construct", norm=FEW, width=[1, 3], out=out)
    st.sweep(RECALL, "gru", solver=ONE_STEP, norm=FEW, width=1, bits=[1, 4], out=out)
    st.sweep(RECALL, ["transformer", "ssm"], solver=ONE_STEP, norm=FEW, width=2, out=out)
    return out


def test_each_bound_is_drawn_over_the_models_that_meet_its_hypothesis(tiny):
    chart = chart_of(tiny)
    affine, rounded, unrounded = map(drawn, chart.panels)
    bound = affine.pop("lower bound for affine states (N3)")
    assert bound.y == pytest.approx([math.sqrt(1 - size / 4) for size in (1, 2, 3, 4)])
    assert set(affine) == {
        "constructed linear_attention",
        "ssm (time-invariant: one linear layer)",
        "best constant answer",
    }
    assert "N3 is positive up to 3 numbers" in chart.caption

    bound = rounded.pop("lower bound for rounded states (N2)")
    assert bound.x == [1, 4] and bound.y == pytest.approx([(1 - 2 / 12) / 2, 0])  # One bit, and 12 lists of 2 values.
    assert set(rounded) == {"gru of 1 number", "best constant answer"}
    assert all(series.style != "dashed" for series in unrounded.values())
    assert draw(chart).png.startswith(b"\x89PNG")


def test_no_mistake_is_drawn_and_worded_as_such(tiny):
    chart = chart_of(tiny)
    series = drawn(chart.panels[2])
    codes = series["constructed linear_attention"]
    assert (codes.x, series[STAR].x) == ([4, 10], [10])
    assert codes.y[1] == 0 and codes.high[1] == pytest.approx(1 - 0.025 ** (1 / 2048))
    assert "constructed linear_attention with 10 numbers (no mistake in 2,048 sequences)" in chart.caption


@pytest.mark.parametrize(
    ("transformer", "ssm", "words"),
    [
        ((0, 0, 0.002), (0.5, 0.4, 0.6), "as published"),
        ((0.008, 0.005, 0.012), (0.5, 0.4, 0.6), "attention is not shown to solve"),
        ((0, 0, 0.05), (0.5, 0.4, 0.6), "transformer no mistake in too few tests"),
        ((0, 0, 0.002), (0.012, 0.009, 0.016), "ssm may solve it too"),
    ],
)
def test_the_published_pattern_is_claimed_only_where_the_intervals_show_it(tiny, transformer, ssm, words):
    caption = chart_of(tiny, transformer=transformer, ssm=ssm).caption
    assert words in caption
    assert ("as published" in caption) == (words == "as published")


def test_other_rows_give_no_chart():
    results = st.sweep("power_law", "linear_rnn", width=1, horizon=8, effort="fast")
    assert registry.make("study", "recall_vs_state").charts(results) == []


@pytest.mark.slow
def test_the_experiment_shows_its_conclusions(tmp_path):
    rows = st.experiment("recall_vs_state", out=tmp_path).table
    assert (rows.status == "ok").all()
    (chart,) = json.loads((tmp_path / "studies/recall_vs_state.json").read_text())["charts"]
    assert len(chart["panels"]) == 4 and chart["caption"].count("as published") == 2

    values = rows.query("`target.name` == 'value_recall' and `architecture.name` == 'linear_attention' and lower > 0")
    assert set(values.solver) == {"construct", "gradient"} and (values.error < 1.1 * values.lower).all()
    for _, task in rows[rows.bits.isna()].query("norm == 'error_rate'").groupby("target"):
        trained = task.query("solver == 'gradient'").groupby("architecture.name")
        assert (trained.error_high.min()[["transformer", "linear_attention"]] < 0.01).all()
        assert trained.error_low.min()["ssm"] > 0.5
