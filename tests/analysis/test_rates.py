import math

import numpy as np
import pytest

import seqtheory as st
from seqtheory.analysis.rates import LAWS, fit_rate
from seqtheory.analysis.smoothness import estimate_smoothness

T = st.targets
M = np.arange(1.0, 17)
RIPPLE = 1 + 0.05 * (-1) ** M
DOUBLING = 2 ** np.arange(8)
LADDERS = [
    M,
    2.0 ** np.arange(8),
    2.0 ** np.arange(1, 9),
    np.array([1.0, 2, 3, 4, 6, 8, 12, 16, 24, 32]),
    2.0 ** np.arange(4, 8),
]
CONSTANTS = {"m^-c": (0.5, 4), "exp(-c m)": (0.1, 1.5), "exp(-c sqrt m)": (1, 5)}
KINDS = ("shift", "second term", "factor", "staircase", "noise", "shift and noise")
FLOOR = 1e-13


def curve(law, kind, rng):
    """The budgets, the errors and c. A factor is a power of log m for the power law, and of m for the others."""
    m, c = LADDERS[rng.integers(len(LADDERS))], rng.uniform(*CONSTANTS[law])
    x, factor = m, np.ones(len(m))
    if "shift" in kind:
        x = m + rng.uniform(-0.9, 3)
    if kind == "staircase":
        stair = rng.integers(2, 4)
        x = stair * np.ceil(m / stair)
    if kind == "second term":
        factor = 1 + rng.uniform(-0.8, 3) * m ** -rng.uniform(0.5, 2)
    if kind == "factor":
        factor = (np.log(m + 1) if law == "m^-c" else m) ** rng.uniform(-1, 1)
    if "noise" in kind:
        factor = np.exp(rng.uniform(0.01, 0.15) * rng.standard_normal(len(m)))
    return m, factor * np.exp(-c * LAWS[law](x)), c


@pytest.mark.parametrize("law", LAWS)
def test_each_law_is_recognised_with_its_constant(law):
    rate = fit_rate(M, 3 * np.exp(-0.7 * LAWS[law](M)))
    assert (rate.law, rate.c, rate.rivals) == (law, pytest.approx(0.7), ())


def test_points_on_the_floor_are_left_out():
    rate = fit_rate(M, np.maximum(np.exp(-3 * M), 1e-10), 1e-9)
    assert (rate.law, rate.c, rate.budgets[-1]) == ("exp(-c m)", pytest.approx(3), 6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("law", LAWS)
def test_the_law_is_named_and_the_range_holds_its_constant(law, kind):
    rng = np.random.default_rng(1)
    curves = [curve(law, kind, rng) for _ in range(80)]
    fitted = [(fit_rate(m, errors, FLOOR), c) for m, errors, c in curves if errors[3] > FLOOR]
    given = [(rate, c) for rate, c in fitted if rate]
    assert len(given) > 0.7 * len(fitted)
    assert np.mean([law in (rate.law, *rate.rivals) for rate, _ in given]) >= 0.95
    assert np.mean([rate.low <= c <= rate.high for rate, c in given if rate.law == law]) >= 0.95
    assert np.median([abs(rate.c / c - 1) for rate, c in given if rate.law == law]) < 0.08


@pytest.mark.parametrize(
    ("target", "architecture", "solver", "norm", "exponent"),
    [
        ("single_relu", "polynomial", "minimax", "sup", 1),
        ("single_relu", "polynomial", "least_squares", "l2", 1.5),
        ("cusp", "polynomial", "minimax", "sup", 0.5),
        ("cusp", "relu_network", "adaptive_knots", "sup", 2),
        ("square", "relu_network", "balanced_knots", "sup", 2),
        (T.PeriodicCusp(2.5), "trigonometric_polynomial", "minimax", "sup", 2.5),
    ],
    ids=str,
)
def test_textbook_exponents_are_found(target, architecture, solver, norm, exponent):
    table = st.sweep(target, architecture, solver=solver, norm=norm, width=DOUBLING.tolist()).table
    rate = fit_rate(table.width, table.error, table.floor)
    assert (rate.law, rate.c) == ("m^-c", pytest.approx(exponent, rel=0.015))
    assert 0.8 * exponent < rate.low <= exponent <= rate.high < 1.2 * exponent
    assert "%" not in str(rate)


def test_the_order_of_the_points_does_not_matter():
    errors = (M + 2) ** -2
    assert fit_rate(M[::-1], errors[::-1]) == fit_rate(M, errors)


@pytest.mark.parametrize("level", [1e-2, 1e-3, 3e-4])
def test_a_curve_that_levels_off_has_no_law(level):
    assert fit_rate(DOUBLING, DOUBLING**-2.0 + level) is None


def test_smoothness_is_bounded_only_where_the_other_kind_of_law_is_ruled_out():
    assert estimate_smoothness(M, (M - 0.5) ** -1.5) == pytest.approx((1.5, 1.5, 1.5))
    assert estimate_smoothness(M, np.exp(-M)) == (math.inf, math.inf, math.inf)
    power, analytic = (estimate_smoothness(M, errors * RIPPLE) for errors in ((M - 0.5) ** -4, np.exp(-3 * M**0.5)))
    assert power.low < 4 < power.high == math.inf
    assert analytic == (math.inf, 0, math.inf)


def test_laws_that_the_points_cannot_separate_are_named():
    rate = fit_rate(M, np.exp(-3 * M**0.5) * RIPPLE)
    assert {rate.law, *rate.rivals} == set(LAWS)
    assert "fits too" in str(rate)


@pytest.mark.parametrize(
    "errors", [np.ones(16), M, 1 - M / 100, np.where(M < 12, 1, 1e-8), [1, 0.1, 0.01] + [0] * 13, M**-2 * (M < 8)]
)
def test_no_law_is_invented(errors):
    assert fit_rate(M, errors) is None
