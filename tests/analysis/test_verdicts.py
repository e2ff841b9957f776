import numpy as np
import pytest

import seqtheory as st
from seqtheory.analysis.claims import bound_text
from seqtheory.analysis.curves import curves, families
from seqtheory.analysis.verdicts import training_gaps, verdict
from seqtheory.cli.terminal import show_results
from seqtheory.report.charts import bracket_chart


@pytest.mark.parametrize(("widths", "answer"), [([2, 5, 6, 9], (6, 6)), ([2, 9], (3, 9)), ([1, 2], (3, None))])
def test_a_delay_of_five_needs_six_states(widths, answer):
    results = st.sweep(st.targets.Delay(5), "linear_rnn", width=widths, norm="l1")
    (need,) = st.smallest_budget(results, 0.5)
    assert (need.at_least, need.suffices) == answer


def test_a_bound_at_one_depth_says_nothing_of_untried_depths():
    results = st.sweep(st.targets.Delay(5), "linear_cnn", width=1, depth=[2, 3])
    (need,) = st.smallest_budget(results, 0.5)
    assert (need.axis, need.at_least, need.suffices) == ("depth", 1, 3)


def test_norms_and_horizons_are_never_mixed(tmp_path):
    for options in ({"horizon": 32}, {"horizon": 64}, {"horizon": 64, "norm": "l1"}):
        st.sweep("power_law", "linear_rnn", width=[1, 2], effort="fast", out=tmp_path, **options)
    assert [len(curve.points) for curve in curves(st.load(tmp_path))] == [2, 2, 2]


def test_the_verdict_names_the_winner():
    results = st.sweep(st.targets.Delay(20), ["linear_rnn", "linear_cnn"], width=[1, 2, 4], depth=5)
    assert "linear_cnn wins: it reaches the numerical floor (constructed; width 1, depth 5, 10 p" in verdict(
        curves(results)
    )


def test_a_trained_error_splits_into_its_parts():
    solvers = ["construct", {"name": "gradient", "steps": 5}]
    results = st.sweep("power_law", "linear_rnn", solver=solvers, width=2, horizon=32, seeds=[0, 1, 2])
    built = results.table.query("solver == 'construct'").iloc[0]
    trained = results.table.query("solver == 'gradient'").error.median()
    (gap,) = training_gaps(*families(curves(results)))
    assert gap[2:] == pytest.approx((built.lower, built.error - built.lower, trained - built.error))


def test_a_printed_bound_is_still_a_bound():
    assert [bound_text(value, "lower") for value in (0.9999, 0.3, 6.9871e-8)] == ["0.999", "0.3", "6.98e-08"]
    assert [bound_text(value, "upper") for value in (0.9991, 0.3, 1234.0)] == ["1", "0.3", "1.24e+03"]


def test_a_norms_power_makes_another_task_and_its_precision_does_not():
    norms = [{"name": "sampled_lp", "p": p, "precision": precision} for p in (1, 16) for precision in (0.3, 0.5)]
    results = st.sweep("kink", "linear_rnn", width=1, horizon=64, norm=norms, solver={"name": "gradient", "steps": 1})
    assert sorted(curve.task.norm for curve in curves(results)) == ["lp(p=1.0)"] * 2 + ["lp(p=16.0)"] * 2


def test_widths_on_a_recording_are_not_picked_by_their_test_error():
    x, noise = np.random.default_rng(0).standard_normal((2, 300))
    results = st.sweep(st.targets.Recording(x, x + noise / 3), "linear_rnn", width=[1, 2], effort="fast")
    errors = sorted(results.table.error)
    assert f"reaches {errors[0]:.3g} to {errors[1]:.3g} (constructed; 2 models, none picked" in verdict(curves(results))
    assert st.smallest_budget(results, errors[1])[0].suffices is None


def test_a_fit_scored_at_two_efforts_is_one_model(tmp_path):
    for effort in ("fast", "standard"):
        solver = st.solvers.Gradient(steps=2)
        st.sweep("power_law", "linear_rnn", solver=solver, width=1, horizon=8, effort=effort, out=tmp_path)
    assert len(found := curves(st.load(tmp_path))) == 2
    assert "(trained; width 1, 3 parameters; 1 seed)" in verdict(found)


def test_a_start_from_the_construction_is_named(tmp_path):
    for architecture, start in (("linear_rnn", "construction"), ("ssm", "random")):
        solver = st.solvers.Gradient(steps=2, start=start)
        st.sweep("power_law", architecture, solver=solver, width=1, horizon=8, effort="fast", out=tmp_path)
    found = curves(results := st.load(tmp_path))
    assert "One is trained from the construction and the other trained, so" in verdict(found)
    named = [sum("from the construction" in s.label for s in p.series) for p in bracket_chart(found, results).panels]
    assert named == [1, 0, 1]


def test_a_sampled_ladder_gives_its_best_model_and_marks_the_constant(capsys):
    show_results(st.sweep("cusp", "polynomial", norm="l2", width=[1, 4]))
    text = capsys.readouterr().out
    assert "at chance (constant: ~0.23" in text and "(constructed; width 4, 4 parameters; least error of 2)" in text


def test_the_legend_names_the_fitted_curve_and_the_bracket():
    results = st.sweep("power_law", "linear_rnn", width=[1, 2, 3, 4, 6, 8], horizon=256, effort="fast")
    bound, curve, fit, *_ = bracket_chart(curves(results), results).panels[0].series
    assert "hatched: bracket" in bound.label and fit.label.startswith("fit to construct: ") and fit.group == curve.group


def test_the_protocol_and_an_extrapolation_are_stated_everywhere(tmp_path, capsys):
    solver = {"name": "gradient", "optimizer": "adam", "steps": 2, "length": 8, "learning_rate": 0.02}
    options = {"solver": solver, "horizon": 32, "norm": {"name": "sampled_l2", "precision": 0.2}, "seeds": [0, 1]}
    results = st.sweep("power_law", ["transformer", "gru"], width=2, depth=1, out=tmp_path, **options)
    protocol = "optimiser Adam, rate 0.02, steps 2, length 8, 2 seeds"
    warning = "extrapolated: trained on 8 steps, scored on 32"
    warned = {curve.architecture: curve.points[0].extrapolation for curve in curves(results)}
    assert warned == {"gru": None, "transformer": warning}
    show_results(results)
    page = st.write_report(results).read_text()
    latex = [next(tmp_path.glob(f"tables/*{name}.tex")).read_text() for name in ("summary", "brackets")]
    assert all(
        protocol in text and warning in text and "±" not in text for text in [capsys.readouterr().out, page, *latex]
    )
    for panel in bracket_chart(curves(results), results).panels:
        assert protocol in panel.note and panel.series[-1].label == "best constant predictor"
