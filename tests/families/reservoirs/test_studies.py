import numpy as np
import pytest

import seqtheory as st
from seqtheory.families.reservoirs.studies.comparisons import RandomVsTrained, ReservoirUniversality
from seqtheory.families.reservoirs.studies.internal_approximation import InternalApproximation


def test_internal_approximation_stays_below_v5_and_a_linear_reservoir_attains_it():
    by_delta, by_rate = InternalApproximation().charts(st.experiment("internal_approximation", horizon=16))
    assert len(by_delta.panels) == 3
    for bound, measured in (panel.series for panel in by_delta.panels):
        assert np.all(np.less(measured.y, bound.y))
        slopes = np.diff(np.log(measured.y)) / np.diff(np.log(measured.x))
        assert slopes[:2] == pytest.approx(1, abs=0.01)  # The response is linear in a small disturbance.
    linear = next(series for series in by_rate.panels[0].series if series.label == "linear_reservoir")
    assert linear.y == pytest.approx(linear.x, rel=1e-3)


def test_universality_charts_show_falling_errors_and_capacities_below_the_ceiling():
    results = st.sweep(
        "volterra", ["esn", "state_affine", "linear_reservoir"], width=[2, 16], horizon=64, effort="fast"
    )
    errors, capacities = ReservoirUniversality().charts(results)
    assert [series.y[1] < series.y[0] for series in errors.panels[0].series] == [True] * 3
    assert all(np.all(np.less(series.y, np.add(series.x, 0.2))) for series in capacities.panels[0].series)
    assert RandomVsTrained().charts(results) == []


@pytest.mark.slow
def test_random_vs_trained_compares_both_ways():
    results = st.experiment(
        "random_vs_trained", budget={"width": [4, 32]}, seeds=[0], solver={"name": "auto", "steps": 50}
    )
    charts = RandomVsTrained().charts(results)
    assert [[len(panel.series) for panel in chart.panels] for chart in charts] == [[2, 2, 2]] * 2
    assert all(chart.caption.count("times that of rnn") == 3 for chart in charts)
