"""The study draws a line only for the models that it binds, and its caption follows its rows."""

import math
import re

import pytest

import seqtheory as st
from seqtheory.analysis.claims import bound_text
from seqtheory.engine.results import Results
from seqtheory.families.selective.studies import DoesNonlinearityHelp

NAME = "does_nonlinearity_help"
TINY = {"horizon": 8, "effort": "fast", "solver": {"name": "auto", "steps": 2}}


@pytest.fixture(scope="module")
def tiny():
    return st.experiment(NAME, budget={"width": [1]}, **TINY)


def chart_of(results):
    (chart,) = DoesNonlinearityHelp().charts(results)
    return chart


def copy_of(results):
    """With rows of its own, which a test may change."""
    return Results(results.store)


def rows_of(results, **columns):
    return [row for row in results.rows if columns.items() <= row.items()]


def finding(chart, task):
    return re.search(rf"On {task}, \d+ lags: (.*?)\. [A-Z]", chart.caption)[1]


def test_each_model_is_told_its_line(tiny):
    hinf, l2, *black_boxes = ([series.label for series in panel.series] for panel in chart_of(tiny).panels)
    assert hinf == [
        "A: lower bound (N1)",
        "B: lower bound (N1)",
        "gru, trained (bound by A; from below)",
        "linear_rnn, constructed (bound by A)",
        "mamba(bare=True), trained (bound by B; from below)",
        "min_gru(bare=True), trained (bound by A; from below)",
    ]
    assert l2[:3] == ["A: lower bound (N3)", "B: lower bound (N3)", "gru, trained (no line binds it)"]
    assert len(black_boxes) == 2
    for labels in black_boxes:
        assert labels[:2] == [f"{letter}: lower bound (N3; confidence 99.9999%)" for letter in "AB"]
        assert [label for label in labels[2:] if "bound by A" not in label] == [
            "gru, trained (no line binds it)",
            "mamba(bare=True), trained (bound by B)",
        ]


def test_the_lines_and_the_room_are_the_rows(tiny):
    chart = chart_of(tiny)
    linear, gru, mamba = (
        rows_of(tiny, norm="hinf", **{"architecture.name": a})[0] for a in ("linear_rnn", "gru", "mamba")
    )
    without, with_feedthrough = chart.panels[0].series[:2]
    assert (without.y, without.high, with_feedthrough.y) == ([gru["lower"]], [linear["error"]], [mamba["lower"]])
    factors = re.findall(r"factor of (\S+)", finding(chart, "power_law in hinf"))
    assert factors == [bound_text(linear["error"] / row["lower"], "upper", 2) for row in (gru, mamba)]


def test_an_error_from_below_ends_no_bracket(tiny):
    chart = chart_of(Results(tiny.store, [row["trial"] for row in rows_of(tiny, from_below=True)]))
    (panel,) = chart.panels
    assert math.isnan(panel.series[0].high[0])
    assert "Hatched" not in panel.note and "factor" not in chart.caption


@pytest.mark.parametrize(
    ("second_seed", "is_separation"),
    [
        ({"error": 0.5, "error_se": 0.01}, True),
        ({"error": 1.01, "error_se": 0.0}, False),
        ({"error": 0.5, "error_se": 0.1}, False),
        ({"error": 0.5, "error_se": 0.0, "from_below": True}, False),
    ],
)
def test_a_separation_needs_every_seed_under_the_lower_line(tiny, second_seed, is_separation):
    """Errors are planted, in units of the line that allows feedthrough."""
    results = copy_of(tiny)
    line = rows_of(results, target="wiener", architecture="mamba(bare=True)")[0]["lower"]
    first, second = rows_of(results, target="wiener", architecture="gru")
    first.update(error=0.1 * line, error_se=0.0)
    second.update(second_seed, error=second_seed["error"] * line, error_se=second_seed["error_se"] * line)
    found = finding(chart_of(results), "wiener in l2")
    assert ("there is a separation" in found) == is_separation
    assert (f"at most {bound_text(0.56 * line, 'upper', 2)} in each of 2 seeds" in found) == is_separation


def test_a_convolution_or_a_stack_is_not_put_above_the_line():
    models = [st.architectures.MinGRU(**form) for form in ({"bare": True}, {"bare": True, "taps": 2}, {})]
    (panel,) = chart_of(st.sweep("power_law", models, width=1, **TINY)).panels
    line, *curves = (series.label for series in panel.series)
    assert line == "A: lower bound (N3)" and len(curves) == 3
    assert [label for label in curves if "no line binds it" not in label] == [
        "min_gru(bare=True), trained (bound by A)"
    ]


def test_rows_without_these_bounds_give_no_chart():
    assert DoesNonlinearityHelp().charts(st.sweep("power_law", "linear_rnn", width=1, horizon=8, effort="fast")) == []


@pytest.mark.slow
def test_the_conclusions_hold_with_other_seeds():
    chart = chart_of(st.experiment(NAME, budget={"width": [2]}, seeds=[2, 3]))
    assert float(re.search(r"factor of (\S+)", finding(chart, "power_law in hinf"))[1]) <= 1.3
    assert "not shown to pass under" in finding(chart, "power_law in l2")
    for target in ("forced_oscillator", "wiener"):
        assert "there is a separation, since gru with 2 states" in finding(chart, f"{target} in l2")
