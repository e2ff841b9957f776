"""A bound that rests on random draws says so wherever it is shown, and a missing bound says why."""

from dataclasses import dataclass

import pytest

import seqtheory as st
from seqtheory.analysis.claims import confidence_text
from seqtheory.analysis.curves import curves
from seqtheory.analysis.unbounded import unbounded
from seqtheory.analysis.verdicts import verdict
from seqtheory.engine.results import lower_confidence
from seqtheory.report.charts import bracket_chart
from seqtheory.report.tables import bracket_table


@pytest.mark.parametrize(
    ("confidence", "text"),
    [
        (1, None),
        (1 - 1e-6, "99.9999"),
        (1 - 3e-6, "99.9997"),
        (0.95, "95"),
        (0.98766, "98.76"),
        (1 - 1e-9, "99.9999999"),
    ],
)
def test_a_confidence_is_never_rounded_up(confidence, text):
    assert confidence_text(confidence) == (text and f"confidence {text}%")


def test_the_best_of_sampled_bounds_fails_if_any_does():
    def lower(value, **confidence):
        return {"side": "lower", "source": "X", "value": value, **confidence}

    sampled = {"a": lower(0.2, confidence=0.99), "b": lower(0.1, confidence=0.98), "c": lower(None)}
    assert lower_confidence(sampled | {"d": lower(0.15)}) == pytest.approx(0.97)
    assert lower_confidence(sampled | {"d": lower(0.2)}) == 1
    assert lower_confidence({"c": lower(None)}) is None


def test_every_view_of_a_sampled_bound_gives_its_confidence(monkeypatch):
    @dataclass(frozen=True)
    class Sampled(st.Bound):
        side, source = "lower", "X1"

        def declines(self, problem):
            return None

        def evaluate(self, problem, budget):
            return st.Claim(0.5, confidence=0.999)

    monkeypatch.setattr("seqtheory.engine.choose.bounds_for", lambda problem: [Sampled()])
    models = ["linear_rnn", "linear_cnn"]
    results = st.sweep(st.targets.Delay(40), models, states=[3, 4], depth=2, horizon=64, effort="fast")
    assert set(results.table.lower_confidence) == {0.999}
    found, words = curves(results), "confidence 99.9%"
    chart = bracket_chart(found, results)
    assert words in chart.caption
    assert all(words in panel.series[0].label for panel in chart.panels[:2])
    assert words in chart.panels[-1].note
    assert [series.y[0] for series in chart.panels[-1].series if series.style == "dashed"] == [0.5, 0.5]
    assert set(bracket_table(found)["holds with"]) == {words}
    assert f"With {words}, no linear_rnn" in verdict(found[-1:])
    assert "(confidence 99." in str(st.smallest_budget(results, 0.4)[0])


def test_a_missing_bound_is_explained():
    models = ["gru", "lstm", "transformer", st.architectures.Transformer(causal=False), "linear_rnn"]
    solver = st.solvers.Gradient(steps=1, optimizer="adam", learning_rate=0.01)
    results = st.sweep("power_law", models, solver=solver, width=2, horizon=8)
    recurrent, cached, acausal = unbounded(curves(results), results)
    assert recurrent.startswith("No lower bound for gru, lstm: a few exact real numbers")
    assert "(budget.bits). That in norm=hinf" in recurrent
    assert "transformer: the state grows" in cached
    assert "only a causal model" in acausal


def test_error_rates_at_chance_lead_the_verdict_and_are_drawn_from_zero():
    solver = st.solvers.Gradient(steps=1, learning_rate=1e-9)
    task = st.targets.Parity(scored="last")
    results = st.sweep(task, ["gru", "lstm"], solver=solver, width=2, norm=st.norms.ErrorRate(steps=2**17))
    assert verdict(curves(results)).startswith("At chance with at most")
    panel = bracket_chart(curves(results), results).panels[0]
    assert (panel.yscale, panel.from_zero, panel.ylabel) == ("linear", True, "error rate")
    assert panel.series[0].low[0] < panel.series[0].y[0] < panel.series[0].high[0]


def test_no_mistake_is_not_called_a_floor():
    results = st.sweep("parity", "gru", solver="construct", width=1, norm=st.norms.ErrorRate(steps=1))
    assert "no mistake on the test sample (95% interval: up to 0.00" in verdict(curves(results))
    assert st.smallest_budget(results, 1e-4)[0].estimated is None


def test_precisions_are_told_apart_by_their_own_errors():
    solver, norm = st.solvers.Gradient(steps=300), st.norms.SampledL2(steps=2**14)
    results = st.sweep(st.targets.Delay(1), "gru", solver=solver, norm=norm, width=2, horizon=8, bits=[None, 1, 16])
    errors = {row.get("bits"): row["error"] for row in results.rows}
    assert errors[1] > 2 * errors[16]
    said = verdict(curves(results))
    assert "bits 16" in said and "bits 1," not in said
    drawn = bracket_chart(curves(results), results).panels[-1].series
    assert [series.y for series in drawn if "best of its bits" in series.label] == [[errors[16]]]


def test_a_model_made_elsewhere_gets_a_sentence_and_no_rank(tmp_path):
    import torch

    options = {"horizon": 16, "effort": "fast", "out": tmp_path}
    st.sweep(st.targets.Delay(3), "linear_rnn", width=[1, 4], **options)
    state = st.State(size=0, affine=True)
    st.measure(torch.nn.Linear(1, 1), st.targets.Delay(3), label="mine", state=state, layout="batch_first", **options)
    st.measure(torch.nn.Linear(1, 1), st.targets.Delay(3), label="other", layout="batch_first", **options)
    results = st.load(tmp_path)
    said = verdict(curves(results))
    assert said.startswith("linear_rnn reaches the numerical floor") and "wins" not in said
    assert "mine, made elsewhere, reaches" in said and "only if the declaration is true" in said
    assert [need.architecture for need in st.smallest_budget(results, 0.5)] == ["linear_rnn"]
    titles = [panel.title for panel in bracket_chart(curves(results), results).panels]
    assert titles == ["linear_rnn", "mine", "at equal parameter counts"]
    assert "give st.measure one" in unbounded(curves(results), results)[0]
