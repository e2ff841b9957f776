"""Each static experiment shows its lesson."""

import itertools

import numpy as np
import pytest

import seqtheory as st
from seqtheory.families.static.studies.depth_separation import DepthSeparation


def run(name, out):
    """The table, and the lines of each panel by their labels."""
    results = st.experiment(name, out=out)
    (chart,) = results.store.read_json(f"studies/{name}.json")["charts"]
    assert (results.table.status == "ok").all() and "nan" not in chart["caption"]
    return results.table, [{line["label"]: line for line in panel["series"]} for panel in chart["panels"]]


def slope(line, last=0):
    return np.polyfit(np.log(line["x"][-last:]), np.log(line["y"][-last:]), 1)[0]


@pytest.mark.slow
def test_smoothness_sets_the_rate_and_the_rate_gives_it_back(tmp_path):
    table, (jackson, bernstein, relu, cusp) = run("jackson_bernstein", tmp_path)
    series = table[table.construction == "minimax"]
    assert (series.error <= series.upper).all() and (series.error <= 1.001 * series.lower).all()
    assert [slope(jackson[f"a = {a}"], 2) for a in (1, 2, 3)] == pytest.approx([-1, -2, -3], abs=0.02)
    assert bernstein["from the rate"]["y"] == pytest.approx([0.5, 1, 1.5, 2, 2.5, 3], abs=0.01)
    assert 254 * relu["polynomial"]["y"][-1] == pytest.approx(0.2801695 / 2, rel=1e-3)  # The constant of Bernstein.
    rates = {
        "polynomial": -0.5,
        "uniform_steps": -0.5,
        "uniform_knots": -0.5,
        "adaptive_steps": -1,
        "adaptive_knots": -2,
    }
    assert {name: slope(line, 2) for name, line in cusp.items()} == pytest.approx(rates, abs=0.01)


@pytest.mark.slow
def test_sampling_keeps_its_rate_where_grids_stall(tmp_path):
    _, panels = run("barron_vs_grid", tmp_path)
    units = ("threshold", "relu", "cosine")
    slopes = [slope(panel[unit]) for panel in panels for unit in units]
    assert slopes == pytest.approx([-0.5] * 12, abs=0.1)  # Eight draws leave each slope a deviation near 0.03.
    assert np.mean(slopes) == pytest.approx(-0.5, abs=0.02)
    for panel, dimension in zip(panels, (1, 4), strict=False):
        boxes = dict(zip(panel["box_grid"]["x"], panel["box_grid"]["y"], strict=True))
        assert boxes[256] / boxes[4096] == pytest.approx(16 ** (1 / dimension), rel=0.03)
    assert all(panel["box_grid"]["y"][-1] > 0.85 * panel["box_grid"]["y"][0] for panel in panels[2:])
    for grid in ("box_grid", "bump_grid"):
        assert panels[0][grid]["y"][-1] < min(panels[0][unit]["y"][-1] for unit in units)
        assert all(panel[grid]["y"][-1] > 2 * panel[unit]["y"][-1] for panel in panels[2:] for unit in units)


@pytest.mark.slow
def test_composition_does_what_shallow_networks_do_not(tmp_path):
    table, (_, pieces, *radial) = run("depth_separation", tmp_path)
    bounded = table.dropna(subset="lower")
    assert (bounded.solver == "gradient").any() and (bounded.error >= bounded.lower).all()
    assert (table[table.construction == "tent_composition"].error < 1e-12).all()
    composed = pieces.pop("tent composition")
    assert (composed["x"][-1], composed["y"][-1]) == (40, 2**20)
    assert max(max(line["y"]) for line in pieces.values()) < 2**10 and len(radial) == 2
    for panel, optimiser in itertools.product(radial, ("Adam then BFGS", "tuned Adam")):
        deep, shallow = panel["constructed, depth 2"], panel[f"{optimiser}, depth 1"]
        assert deep["y"][deep["x"].index(shallow["x"][-1])] < shallow["y"][-1] / 20


def test_depths_at_a_single_width_are_not_taken_for_widths():
    solver = st.solvers.Gradient(steps=2)
    results = st.sweep(st.targets.Tent(), "relu_network", solver=solver, width=4, depth=[1, 2], norm="l1")
    (chart,) = DepthSeparation().charts(results)
    for row in results.rows:
        assert f"{row['error']:.2g} (Adam then BFGS, depth {row['depth']}, width 4)" in chart.caption


@pytest.mark.slow
def test_each_layer_quarters_the_error_of_a_square(tmp_path):
    table, (square, _, smooth) = run("yarotsky", tmp_path)
    deep = square["constructed, width 3"]
    assert deep["y"] == pytest.approx([4.0 ** -(units / 3 + 1) for units in deep["x"]], rel=1e-3, abs=0)
    assert slope(square["constructed, depth 1"]) == pytest.approx(-2, abs=0.01)
    assert min(square["trained, width 6"]["y"]) > 1e6 * deep["y"][-1]
    products = table[table.construction == "yarotsky_polynomial"]
    assert (products.error <= products["bound.products_upper"] + products.floor).all()
    # Fits at the boundary are off centre, and add a term h^(n + 1/2) to the L2 error. The next test has the exact rate.
    for order, dimension in itertools.product((2, 3), (1, 2)):
        assert order - 0.02 < -slope(smooth[f"n = {order}, d = {dimension}"], 2) < order + 0.5


@pytest.mark.parametrize("powers", [(2,), (3,), (1, 1), (2, 1)], ids=str)
def test_halving_the_cells_divides_the_error_on_a_monomial_of_degree_n_by_two_to_the_n(powers):
    """What a polynomial of lower degree leaves of it is the same near every node, but for the scale h^n."""
    order = sum(powers)
    solvers = [st.solvers.YarotskySmooth(order, cells) for cells in (3, 6)]
    target = st.targets.Polynomial((1.0,), (powers,))
    table = st.sweep(target, "relu_network", solver=solvers, width=2048, depth=25, norm="sup", effort="fast").table
    coarse, fine = table.sort_values("cells").error
    assert coarse / fine == pytest.approx(2**order, rel=0.01)
