"""One fit, scored at several horizons."""

import numpy as np
import pytest

import seqtheory as st
from seqtheory.analysis.curves import curves
from seqtheory.analysis.lengths import shared_fits
from seqtheory.analysis.points import grouped
from seqtheory.report.lengths import length_chart


def trained(horizon, out=None, seeds=(0, 1, 2), **solver):
    solver = {"name": "gradient", "steps": 2, "optimizer": "adam", "learning_rate": 0.01, **solver}
    return st.sweep("power_law", "linear_rnn", width=2, solver=solver, horizon=horizon, seeds=seeds, out=out)


def fits(results):
    return {record["fit"] for record in results.records.values()}


def test_one_fit_is_scored_at_each_horizon_and_drawn():
    results = trained([128, 16, "all", 16], length=8)
    assert [row["horizon"] for row in results.rows] == [16] * 3 + [128] * 3 + ["all"] * 3 and len(fits(results)) == 3
    assert {row["solver.length"] for row in results.rows} == {8}
    errors = {16: [], 128: []}
    for row in results.rows[:3]:
        kernel = results.fitted(row["trial"]).predict(np.eye(128, 1)[None])[0, :, 0]
        residual = kernel - st.targets.PowerLaw().taps(128).ravel()
        for horizon, found in errors.items():
            found.append(np.linalg.norm(residual[:horizon]))
    found = curves(results)
    (shared,) = shared_fits(found, results)
    line, constant, mark = length_chart(shared, grouped(found, lambda curve: curve.task)).panels[0].series
    assert line.x == constant.x == [16, 128] and (mark.x, mark.label) == ([8, 8], "trained on 8 steps")
    for drawn, pick in ((line.y, np.median), (line.low, min), (line.high, max)):
        assert drawn == pytest.approx([pick(each) for each in errors.values()])


def test_fits_that_differ_by_horizon_are_not_joined():
    results = trained(iter([16, 32]), seeds=0)
    assert [row["solver.length"] for row in results.rows] == [16, 32] and len(fits(results)) == 2
    assert not shared_fits(curves(results), results)


def test_a_line_holds_only_the_seeds_that_were_scored_all_along_it(tmp_path):
    trained(16, tmp_path, length=8)
    trained(32, tmp_path, seeds=1, length=8)
    results = st.load(tmp_path)
    ((scores,),) = shared_fits(curves(results), results)
    assert [[row["seed"] for row in point.rows] for point in scores.points] == [[1], [1]]


def test_every_horizon_runs_the_budgets_of_the_longest():
    results = st.sweep("power_law", "linear_cnn", width=1, horizon=[4, 32], effort="fast")
    assert [(row["horizon"], row["depth"]) for row in results.rows] == [(4, 5), (32, 5)]


@pytest.mark.parametrize("horizon", [[], [16, 0], [16, "some"], [[16]], range(1, 10**9)], ids=str)
def test_bad_horizons_are_refused(horizon):
    with pytest.raises(st.InputError, match="horizon"):
        trained(horizon)


def test_the_command_line_lists_a_fit_once_and_reports_by_states(cli, tmp_path):
    keys = ["budget.states=[2]", "solver=gradient", "solver.steps=2", "solver.length=8", "horizon=[8,32]"]
    done = cli("-m", "architecture=linear_rnn,ssm", *keys, "logger=none", "out=a")
    assert done.status == 0 and done.out.count("linear_rnn: gradient") == 1
    assert done.out.count("with at most 2 states") == 2 and "the same fits by horizon" in done.out
    page = (tmp_path / "a/report.html").read_text()
    assert "at equal numbers of states" in page and "error against length" in page
