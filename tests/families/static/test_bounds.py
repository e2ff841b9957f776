"""Reference values, sharp cases of each bound, and the slope of each rate."""

import math

import mpmath
import numpy as np
import pytest
from scipy.optimize import linprog

import seqtheory as st
from seqtheory.analysis.smoothness import estimate_smoothness
from seqtheory.engine import registry
from seqtheory.families.static.bounds.series import favard_constant
from seqtheory.families.static.numerics.bases import Chebyshev

T = st.targets
TRIG = "trigonometric_polynomial"


def table(target, architecture, solver="auto", **options):
    rows = st.sweep(target, architecture, solver=solver, **options).table
    assert (rows.status == "ok").all(), rows.reason.tolist()
    return rows


def row(*arguments, **options):
    return table(*arguments, **options).iloc[0]


def slope(x, y):
    return np.polyfit(np.log(np.asarray(x, float)), np.log(np.asarray(y, float)), 1)[0]


def test_s1_uniform_steps(reference):
    found = row("ramp", "threshold_network", "uniform_steps", width=10)
    assert found.error == reference("S1.threshold") and found["bound.steps_upper"] == reference("S1.threshold")


def test_s1_adaptive_steps_close_the_bracket_on_a_monotone_function():
    for target in (T.Ramp(3.0), T.Square()):
        found = row(target, "threshold_network", width=10)
        assert [found.lower, found.error, found.upper] == pytest.approx([target.at(np.ones(1))[0] / 22] * 3, rel=1e-12)


def test_s1_adaptive_steps_follow_the_total_variation():
    found = row(T.Cusp(0.1), "threshold_network", "adaptive_steps", width=99)
    assert found.error == pytest.approx(2 / 200, rel=1e-6) and found.upper == pytest.approx(2 / 200)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_s2_favards_bound_is_attained(order, reference):
    found = row(T.EulerSpline(order, frequency=5), TRIG, width=5)
    assert favard_constant(order) == reference(f"S2.favard{order}")
    for value in (found.lower, found.error, found.upper):
        assert value * 5**order == reference(f"S2.favard{order}")


def test_s2_favards_constants_are_the_series():
    for a in range(1, 17):
        series = mpmath.nsum(lambda j, a=a: (-1) ** (j * (a + 1)) / (2 * j + 1) ** (a + 1), [0, mpmath.inf])
        assert favard_constant(a) == pytest.approx(4 / math.pi * float(series), rel=1e-12)


def test_s2_needs_a_minimax_fit():
    best, partial_sum = (row(T.EulerSpline(1), TRIG, solver, width=64).error for solver in ("auto", "least_squares"))
    assert best < partial_sum / 2


def test_s2_for_polynomials_and_hoelder_functions():
    assert row(T.Cusp(0.5), "polynomial", width=8).upper == pytest.approx(math.sqrt(math.pi / 8) / 2)
    assert row(T.PeriodicCusp(0.5), TRIG, width=8).upper == pytest.approx(math.sqrt(math.pi / 16) / 2)


def test_minimax_meets_bernsteins_constant():
    found = row("single_relu", "polynomial", width=201)
    assert 2 * 200 * found.error == pytest.approx(0.2801694990, rel=1e-4)
    assert found.lower == pytest.approx(found.error, rel=1e-7)


@pytest.mark.parametrize("target", [T.Zigzag(), T.Cusp(), T.Tent(4), T.Wave(frequency=30.0)], ids=lambda t: t.label)
def test_minimax_agrees_with_a_linear_programme(target):
    basis = Chebyshev(target.interval.low, target.interval.high)
    x = np.union1d(basis.grid(1500), target.breaks)
    matrix, y, ones = basis.matrix(x, 12), target.at(x), np.ones((len(x), 1))
    best = linprog(np.eye(13)[-1], np.block([[matrix, -ones], [-matrix, -ones]]), np.append(y, -y), bounds=(None, None))
    found = row(target, "polynomial", width=12)
    assert [found.lower, found.error] == pytest.approx([best.fun] * 2, rel=1e-3)


def test_s8_a_wrong_certificate_proves_nothing():
    problem, budget = st.Problem(T.Cusp(), st.architectures.Polynomial(), "sup", None), {"width": 6}
    bound = st.bounds.Alternation()
    claim = bound.evaluate(problem, budget)
    assert bound.recheck(problem, budget, claim.certificate) == claim.value > 0.1
    assert bound.recheck(problem, {"width": 8}, claim.certificate) == 0
    assert bound.recheck(problem, budget, claim.certificate | {"reference": np.linspace(0.9, 1, 7)}) == 0


def test_least_deviations_beat_least_squares_in_l1():
    best, projected = (row("cusp", "polynomial", s, width=16, norm="l1").error for s in ("auto", "least_squares"))
    assert best < 0.9 * projected


def test_s3_squaring(reference):
    found = table("square", "relu_network", "yarotsky_polynomial", width=3, depth=5, norm=["l1", "l2", "sup"])
    expected = [reference("S3.square.L1"), pytest.approx(4.0**-5 / math.sqrt(30)), reference("S3.square.sup")]
    assert found.error.tolist() == expected and found.upper.tolist() == expected
    assert (found.pieces == 32).all() and (found.error_kind == "exact").all() and (found.units == 15).all()


def test_s3_a_million_pieces_are_measured_exactly():
    found = row("square", "relu_network", "yarotsky_polynomial", width=3, depth=20)
    assert (found.pieces, found.error_kind, found.error) == (2**20, "exact", 4.0**-21)


def test_s3_the_lower_bound_is_attained_with_one_piece_fewer():
    errors, lowers = (table("square", "relu_network", width=width, norm=["l1", "l2", "sup"]) for width in (8, 7))
    np.testing.assert_allclose(errors.error, lowers.lower, rtol=1e-6)


@pytest.mark.parametrize(
    ("target", "width", "rounds"),
    [
        (T.Product(2), 6, 1),
        (T.Product(5), 13, 3),
        (T.Polynomial(), 10, 2),
        (T.Polynomial((1, -2, 3), ((2, 1), (0, 2), (0, 0))), 10, 2),
    ],
    ids=lambda value: getattr(value, "label", None),
)
def test_s3_products_gain_a_factor_of_four_a_layer_and_keep_their_bound(target, width, rounds):
    depths = np.array([2, 3, 4, 5])
    found = table(target, "relu_network", "yarotsky_polynomial", width=width, depth=rounds * depths)
    assert np.polyfit(depths, np.log(found.error), 1)[0] == pytest.approx(-math.log(4), rel=0.05)
    shares = found.error / found["bound.products_upper"]
    assert shares.max() <= 1 + 1e-9 and shares.min() > (0.99 if rounds == 1 else 0.3)


def test_s4_value(reference):
    assert row(T.Tent(8), "relu_network", width=7, depth=2, norm="l1").lower == reference("S4.sawtooth")


def test_s4_is_sharp_for_few_pieces_and_silent_for_enough():
    found = table(T.Tent(12), "relu_network", width=1, norm=["l1", "l2", "sup"])
    np.testing.assert_allclose(found.lower, found.error, rtol=2e-3)
    assert row(T.Tent(4), "relu_network", width=11, norm="l1").lower == pytest.approx((1 - 12 / 16) / 8)
    assert math.isnan(row(T.Tent(4), "relu_network", width=15, norm="l1").lower)


def test_s4_is_matched_by_following_the_leading_teeth():
    found = row(T.Tent(8), "relu_network", width=34, norm="l1")
    assert found.lower == pytest.approx((1 - 34 / 128) / 4) and found.error == pytest.approx((1 - 32.5 / 256) / 4)


def test_s4_holds_for_trained_networks():
    trained = table(
        T.Tent(3), "relu_network", {"name": "gradient", "steps": 200}, width=[2, 5], norm="l1", seeds=[0, 1]
    )
    assert (trained.error >= trained.lower).all() and (trained.pieces <= trained.width + 1).all()


@pytest.mark.parametrize(
    ("target", "architecture", "width", "name"),
    [("ramp", "threshold_network", 10, "S5.maurey.ramp"), (T.Bell(4), "cosine_network", 16, "S5.maurey.gauss")],
)
def test_s5_the_mean_squared_error_is_maureys(target, architecture, width, name, reference):
    found = table(target, architecture, "sampled_units", width=width, norm="l2", seeds=range(100))
    expected, squares = found["bound.maurey"].iloc[0] ** 2, found.error**2
    assert expected == reference(name)
    assert abs(squares.mean() - expected) < 3.5 * squares.sem() < 0.4 * expected
    assert squares.max() > expected


@pytest.mark.parametrize("architecture", ["threshold_network", "relu_network", "cosine_network"])
@pytest.mark.parametrize("dimension", [1, 4, 16, 64])
def test_s5_the_rate_does_not_depend_on_the_dimension(architecture, dimension):
    problem = st.Problem(T.Barron(dimension), registry.make("architecture", architecture), "l2", None)
    rng, widths = np.random.default_rng(0), [16, 128, 1024]
    x, y = problem.target.sample(rng, 100, 1)

    def squared_error(budget):
        weights = st.solvers.SampledUnits().construct(problem, budget, rng)
        return np.mean((problem.model(budget, weights).predict(x) - y) ** 2)

    errors = [np.mean([squared_error({"width": width}) for _ in range(60)]) ** 0.5 for width in widths]
    assert slope(widths, errors) == pytest.approx(-0.5, abs=0.04)


def test_s6_interpolation_attains_its_bounds():
    assert row("square", "relu_network", "uniform_knots", width=10)[
        ["error", "bound.interpolation_upper"]
    ].tolist() == (pytest.approx([1 / 400] * 2))
    found = row(T.Cusp(0.5), "relu_network", "uniform_knots", width=9)
    assert found.error == pytest.approx(found.upper) == pytest.approx(1 / 3)


def test_s7_boxes_come_near_their_bound():
    plane = T.Polynomial((1.0, 1.0), ((1, 0), (0, 1)))
    found = row(plane, "threshold_network", "box_grid", width=25, depth=2)
    assert found.upper == pytest.approx(0.2) and 0.198 < found.error <= 0.2 + 1e-12


WIDTHS = [32, 64, 128, 256]


@pytest.mark.parametrize(
    ("target", "architecture", "solver", "norm", "rate"),
    [
        (T.Zigzag(), "threshold_network", "uniform_steps", "sup", 1),
        (T.Cusp(0.5), "threshold_network", "uniform_steps", "sup", 0.5),
        (T.Cusp(0.5), "threshold_network", "adaptive_steps", "sup", 1),
        (T.Wave(), "relu_network", "uniform_knots", "sup", 2),
        (T.Cusp(0.5), "relu_network", "uniform_knots", "sup", 0.5),
        (T.Cusp(0.5), "relu_network", "adaptive_knots", "sup", 2),
        (T.Cusp(0.3), "relu_network", "balanced_knots", "l2", 2),
        (T.SingleRelu(), "polynomial", "minimax", "sup", 1),
        (T.SingleRelu(), "polynomial", "least_squares", "l2", 1.5),
        (T.Cusp(0.5), "polynomial", "minimax", "sup", 0.5),
    ],
    ids=lambda value: getattr(value, "label", None),
)
def test_rates_on_an_interval(target, architecture, solver, norm, rate):
    found = table(target, architecture, solver, width=WIDTHS, norm=norm)
    sizes = found.width + {"adaptive_steps": 1, "minimax": -2}.get(solver, 0)  # Its levels; its even degree.
    assert slope(sizes, found.error) == pytest.approx(-rate, abs=0.015)


@pytest.mark.parametrize("target", [*map(T.EulerSpline, (1, 2, 3)), *map(T.PeriodicCusp, (0.5, 1.5))], ids=str)
def test_jacksons_rate_and_bernsteins_converse(target):
    widths = [16, 32, 64, 128]
    found = table(target, TRIG, width=widths)
    assert (found.error <= found.upper).all()
    assert slope(widths, found["bound.jackson_rate"]) == pytest.approx(-target.smoothness)
    assert estimate_smoothness(widths, found.error).order == pytest.approx(target.smoothness, abs=0.04)


def test_an_analytic_function_is_estimated_as_infinitely_smooth():
    found = table(T.Wave(), "polynomial", width=[4, 6, 8, 10, 12])
    assert estimate_smoothness(found.width, found.error).order == math.inf


@pytest.mark.parametrize(("dimension", "cells"), [(1, [64, 128, 256]), (2, [8, 16, 32]), (3, [4, 8, 16])])
@pytest.mark.parametrize("architecture", ["relu_network", "threshold_network"])
def test_boxes_have_the_rate_one_over_the_dimension(dimension, cells, architecture):
    found = table(T.Barron(dimension), architecture, "box_grid", width=[k**dimension for k in cells], depth=2)
    assert slope(found.width, found.error) == pytest.approx(-1 / dimension, rel=0.02)


@pytest.mark.parametrize(("dimension", "order", "cells"), [(1, 2, [8, 16, 32]), (1, 3, [8, 12, 16]), (2, 2, [6, 12])])
def test_yarotskys_smooth_construction_has_the_rate_of_its_order(dimension, order, cells):
    """The cells at the ends err more, and their share falls with the grid: the slope is a little steeper."""
    solvers = [st.solvers.YarotskySmooth(order, k) for k in cells]
    depth = {(1, 2): 9, (1, 3): 19, (2, 2): 17}[dimension, order]
    found = table(T.Wave(dimension, 3.0), "relu_network", solvers, width=4096, depth=depth, norm="l2")
    assert slope(found.cells, found.error) == pytest.approx(-order, rel=0.02 if order == 2 else 0.05)


@pytest.mark.parametrize("target", [T.Radial(4), T.Daniely(2)], ids=lambda target: target.label)
def test_two_hidden_layers_give_radial_functions_at_second_order(target):
    found = table(target, "relu_network", "radial_composition", width=[64, 128, 256], depth=2)
    assert slope(found.width, found.error) == pytest.approx(-2, abs=0.02)
