"""Each static experiment shows its lesson."""

import numpy as np
import pytest

import seqtheory as st

pytestmark = pytest.mark.slow


def run(name, out):
    """The table, and the lines of each panel by their labels."""
    results = st.experiment(name, out=out)
    (chart,) = results.store.read_json(f"studies/{name}.json")["charts"]
    assert (results.table.status == "ok").all() and "nan" not in chart["caption"]
    return results.table, [{line["label"]: line for line in panel["series"]} for panel in chart["panels"]]


def slope(line, last=0):
    return np.polyfit(np.log(line["x"][-last:]), np.log(line["y"][-last:]), 1)[0]


def test_smoothness_sets_the_rate_and_the_rate_gives_it_back(tmp_path):
    table, (jackson, bernstein, relu, cusp) = run("jackson_bernstein", tmp_path)
    series = table[table.construction == "minimax"]
    assert (series.error <= series.upper).all() and (series.error <= 1.001 * series.lower).all()
    assert [slope(jackson[f"a = {a}"], 4) for a in (1, 2, 3)] == pytest.approx([-1, -2, -3], abs=0.06)
    assert bernstein["from the rate"]["y"] == pytest.approx([0.5, 1, 1.5, 2, 2.5, 3], abs=0.05)
    assert slope(relu["polynomial"], 4) == pytest.approx(-1, abs=0.05)
    rates = {
        "polynomial": -0.5,
        "uniform_steps": -0.5,
        "uniform_knots": -0.5,
        "adaptive_steps": -1,
        "adaptive_knots": -2,
    }
    assert {name: slope(line, 4) for name, line in cusp.items()} == pytest.approx(rates, abs=0.05)


def test_sampling_keeps_its_rate_where_grids_stall(tmp_path):
    _, panels = run("barron_vs_grid", tmp_path)
    units = ("threshold", "relu", "cosine")
    assert [slope(panel[unit]) for panel in panels for unit in units] == pytest.approx([-0.5] * 12, abs=0.1)
    assert [slope(panel["box_grid"]) for panel in panels] == pytest.approx([-1, -1 / 4, -1 / 16, -1 / 64], abs=0.08)
    for grid in ("box_grid", "bump_grid"):
        assert panels[0][grid]["y"][-1] < min(panels[0][unit]["y"][-1] for unit in units)
        assert all(panel[grid]["y"][-1] > 2 * panel[unit]["y"][-1] for panel in panels[2:] for unit in units)


def test_composition_does_what_shallow_networks_do_not(tmp_path):
    table, (_, pieces, *radial) = run("depth_separation", tmp_path)
    bounded = table.dropna(subset="lower")
    assert (bounded.solver == "gradient").any() and (bounded.error >= bounded.lower).all()
    assert (table[table.construction == "tent_composition"].error < 1e-12).all()
    composed = pieces.pop("tent composition")
    assert (composed["x"][-1], composed["y"][-1]) == (40, 2**20)
    assert max(max(line["y"]) for line in pieces.values()) < 2**10 and len(radial) == 2
    for panel in radial:
        deep, shallow = panel["constructed, depth 2"], panel["trained, depth 1"]
        assert deep["y"][deep["x"].index(shallow["x"][-1])] < shallow["y"][-1] / 20


def test_each_layer_quarters_the_error_of_a_square(tmp_path):
    table, (square, _, smooth) = run("yarotsky", tmp_path)
    deep = square["constructed, width 3"]
    assert deep["y"] == pytest.approx([4.0 ** -(units / 3 + 1) for units in deep["x"]], rel=1e-3, abs=0)
    assert slope(square["constructed, depth 1"]) == pytest.approx(-2, abs=0.01)
    assert min(square["trained, width 6"]["y"]) > 1e6 * deep["y"][-1]
    products = table[table.construction == "yarotsky_polynomial"]
    assert (products.error <= products["bound.products_upper"] + products.floor).all()
    for order in (2, 3):
        assert slope(smooth[f"n = {order}, d = 1"], 3) == pytest.approx(-order, abs=0.2)
        assert slope(smooth[f"n = {order}, d = 2"], 3) == pytest.approx(-order, abs=0.6)
