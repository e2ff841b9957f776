import numpy as np
import pytest

import seqtheory as st
from seqtheory.core.laws import Gaussian, Uniform


def register(degree=2):
    return st.architectures.LinearReservoir(structure="nilpotent", degree=degree)


def constructed(target, architecture, **options):
    results = st.sweep(target, architecture, solver="construct", **options)
    (row,) = results.table.itertuples()
    return row, results.fitted(row.trial)


@pytest.mark.parametrize(("width", "degree"), [(1, 1), (4, 2), (3, 3), (5, 4), (20, 2)])
def test_v1_is_attained_by_positive_kernels(width, degree):
    target = st.targets.Volterra((0.3, 1, 0.5, 0.2), law=Uniform(-1, 1.5))
    row, model = constructed(target, register(degree), width=width, norm="sup", horizon=16)
    x = np.full((1, 16, 1), 1.5)
    assert row.upper_source == "V1"
    assert (target.respond(x) - model.predict(x))[0, -1, 0] == pytest.approx(row.upper, rel=1e-10)
    assert row.error <= row.upper


def test_a_series_within_the_budget_is_copied_exactly():
    rng = np.random.default_rng(0)
    target = st.targets.VolterraKernels([rng.standard_normal((3,) * order) for order in range(4)])
    row, _ = constructed(target, register(3), width=3, horizon=16)
    assert row.upper == 0 and row.error < 1e-13


@pytest.mark.parametrize(("law", "name"), [(Gaussian(), "V2.gaussian"), (Uniform(), "V2.uniform")])
def test_the_construction_attains_v2(law, name, reference):
    row, model = constructed(st.targets.Wiener(nonlinearity="square", law=law), register(), width=4, horizon=128)
    assert model.weights["d"].item() == pytest.approx(law.iid_moments.deviation**2 * 0.64**4 / 0.36)
    assert row.error**2 == pytest.approx(reference(name).expected, abs=8 * row.error * row.error_se)


def test_v1_needs_bounded_inputs_a_shift_register_and_a_series():
    cases = [
        (st.targets.Volterra(law=Gaussian()), register()),
        (st.targets.Volterra(), st.architectures.LinearReservoir(radius=0.5)),
        (st.targets.Volterra(), st.architectures.LinearReservoir(structure="nilpotent", readout="neural")),
        (st.targets.Wiener(), register()),
    ]
    for target, architecture in cases:
        (row,) = st.sweep(
            target, architecture, width=2, horizon=8, solver={"name": "auto", "rows": 64}
        ).table.itertuples()
        assert row.solver == "ridge" and np.isnan(row.upper)


def test_regression_beats_truncation_below_the_targets_order():
    table = st.sweep(st.targets.Wiener(nonlinearity="cube"), register(), width=8, solver=["construct", "auto"]).table
    errors = dict(zip(table.solver, table.error, strict=True))
    assert errors["ridge"] < 0.8 * errors["construct"]


def test_the_guide_has_slope_minus_a_half_and_random_neurons_keep_up():
    esn = st.architectures.ESN(radius=0.8, leak=1, input_scale=0.5, bias=0.5)
    table = st.sweep("wiener", esn, width=[8, 32, 128], horizon=64).table
    guide, measured = (
        np.polyfit(np.log([8, 32, 128]), np.log(table[c]), 1)[0] for c in ("bound.random_neuron_rate", "error")
    )
    assert guide == pytest.approx(-0.5) and measured < -0.4
    assert table.upper.isna().all() and table.lower.isna().all()
