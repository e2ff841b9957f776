"""Breakpoint tracking and the static norms, against the forward pass, closed forms and quadrature."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.integrate import quad

import seqtheory as st
from seqtheory.core.function import Function
from seqtheory.engine import registry
from seqtheory.families.static.numerics import pieces as tracking
from seqtheory.families.static.numerics.layers import Layer, constant, forward, pack
from seqtheory.families.static.regions import Cube

T = st.targets
TRIG = "trigonometric_polynomial"
NORMS = {"sup": st.norms.FunctionSup(), "l1": st.norms.FunctionL1(), "l2": st.norms.FunctionL2()}


def random_layers(seed, width, depth):
    rng, sizes = np.random.default_rng(seed), [1, *[width] * depth, 1]
    return [
        Layer(rng.standard_normal((after, before)) * 2 / math.sqrt(before), rng.standard_normal(after) / 2)
        for before, after in itertools.pairwise(sizes)
    ]


def measure(target, layers, norm, architecture="relu_network"):
    problem = st.Problem(target, registry.make("architecture", architecture), norm, None)
    return NORMS[norm].measure(problem, problem.model({"width": 64, "depth": 4}, pack(layers)))


@pytest.mark.parametrize("activation", ["relu", "threshold"])
@pytest.mark.parametrize(("width", "depth"), [(1, 1), (40, 1), (9, 2), (12, 5)])
def test_the_pieces_are_the_network(activation, width, depth, monkeypatch):
    monkeypatch.setattr(tracking, "BLOCK", 64)
    x = np.random.default_rng(0).uniform(-1, 2, 5000)
    for seed in range(3):
        layers = random_layers(seed, width, depth)
        pieces = getattr(tracking, f"{activation}_pieces")(layers, -1.0, 2.0)
        expected = forward(layers, activation, x[:, None])[:, 0]
        np.testing.assert_allclose(pieces(x, pieces.containing(x)), expected, atol=1e-12)
        assert pieces.number() <= (width + 1) ** depth


def test_units_that_cancel_make_no_piece():
    layers = [Layer(np.ones((3, 1)), -np.array([0.3, 0.3, 0.7])), Layer(np.array([[1.0, -1.0, 2.0]]), np.zeros(1))]
    assert tracking.relu_pieces(layers, 0.0, 1.0).number() == 2


@pytest.mark.parametrize("target", [T.Polynomial(), T.Tent(3), T.EulerSpline(3), T.Cusp()], ids=lambda t: t.label)
@pytest.mark.parametrize("activation", ["relu", "threshold"])
def test_errors_agree_with_quadrature(target, activation):
    layers, interval = random_layers(4, 6, 2), target.interval
    edges = np.union1d(
        getattr(tracking, f"{activation}_pieces")(layers, interval.low, interval.high).edges, target.breaks
    )

    def size(x):
        return np.abs(target.at(np.atleast_1d(x)) - forward(layers, activation, np.reshape(x, (-1, 1)))[:, 0])

    for norm, power in (("l1", 1), ("l2", 2)):
        integral = quad(
            lambda x, p=power: size(x)[0] ** p, *edges[[0, -1]], points=edges[1:-1], limit=400, epsabs=1e-11
        )
        measured = measure(target, layers, norm, f"{activation}_network")
        assert measured.kind == ("sampled" if target.degree is None else "exact")
        assert measured.error == pytest.approx(
            (integral[0] / interval.side) ** (1 / power), abs=5 * (measured.se or 1e-8)
        )
    largest = size(np.union1d(np.linspace(*edges[[0, -1]], 200_001), target.breaks)).max()
    measured = measure(target, layers, "sup", f"{activation}_network")
    assert measured.kind == "exact" and largest - 1e-12 <= measured.error <= largest + 1e-3


@dataclass(frozen=True)
class Spike(Function):
    """Of height 1, and narrower than any grid's spacing."""

    promises: bool = False

    def evaluate(self, x):
        return np.maximum(0, 1 - 4e6 * np.abs(x - 1 / math.pi))

    def derivative_bound(self, order):
        return 4e6 if self.promises and order == 1 else math.inf


def test_a_grid_maximum_is_never_called_a_supremum():
    unknown, promised = (measure(Spike(promises), constant(1, 0.0), "sup") for promises in (False, True))
    assert (unknown.kind, unknown.from_below) == ("sampled", True) and unknown.error < 1
    assert promised.from_below and promised.error <= 1 <= promised.details["error_high"]
    assert "error_high" not in unknown.details


@pytest.mark.parametrize("architecture", ["polynomial", "trigonometric_polynomial", "cosine_network", "radial_network"])
@pytest.mark.parametrize("target", [T.Cusp(), T.EulerSpline(), T.Barron(1)], ids=lambda target: target.label)
def test_a_smooth_model_is_enclosed(architecture, target):
    problem, budget = st.Problem(target, registry.make("architecture", architecture), "sup", None), {"width": 6}
    state = problem.architecture.initial(budget, target.signature, 0).state_dict()
    model = problem.model(budget, {name: tensor.numpy() for name, tensor in state.items()})
    x = np.linspace(target.interval.low, target.interval.high, 100_001)
    y = model.predict(x[:, None])[:, 0]
    measured, largest = NORMS["sup"].measure(problem, model), np.abs(target.at(x) - y).max()
    assert measured.kind == "enclosed" and largest <= measured.error + measured.floor
    assert measured.low == pytest.approx(largest, rel=1e-6) and measured.error == pytest.approx(largest, rel=1e-6)


@pytest.mark.parametrize("architecture", ["polynomial", "trigonometric_polynomial", "cosine_network", "radial_network"])
def test_the_modulus_holds_off_the_real_line(architecture):
    family, rng = registry.make("architecture", architecture), np.random.default_rng(0)
    state = family.initial({"width": 9}, st.Signature(1, 1), 0).state_dict()
    w = {name: tensor.abs().numpy() for name, tensor in state.items()} | {"interval": np.array([-1.0, 2.0])}
    left, length, height = rng.uniform(-2, 2, 500), *rng.random((2, 500))
    z = (left + length * rng.random(500) + 1j * height * rng.choice([-1, 1], 500))[:, None]
    value = {
        "polynomial": lambda: np.cos(np.arange(9) * np.arccos((2 * z - 1) / 3)) @ w["coefficients"],
        "trigonometric_polynomial": lambda: np.c_[np.cos(z * range(9)), np.sin(z * range(1, 9))] @ w["coefficients"],
        "cosine_network": lambda: np.cos(z @ w["layers.0.weight"].T + w["layers.0.bias"]) @ w["layers.1.weight"][0],
        "radial_network": lambda: np.exp(-(((z - w["centres"].T) * w["sharpness"]) ** 2)) @ w["output.weight"][0],
    }[architecture]()
    assert (np.abs(value) <= family.modulus(w, left, left + length, height)).all()


@dataclass(frozen=True)
class Root(Function):
    """|x - centre|^0.5 on [0, 1], with one promise or none."""

    centre: float = 0.0
    promise: str = "breaks"

    def evaluate(self, x):
        return np.abs(x - self.centre) ** 0.5

    @property
    def breaks(self):
        return np.unique([0.0, self.centre, 1.0]) if self.promise == "breaks" else None

    @property
    def hoelder(self):
        return st.Hoelder(1.0, 0.5) if self.promise == "hoelder" else None


def dense_error(target, model, norm):
    """On a mesh that crowds around the ends and the singular points, by the trapezoidal rule."""
    low, high = target.interval.low, target.interval.high
    special = np.unique(np.r_[low, high, getattr(target, "centre", 0.0)])
    near = (special[:, None, None] + np.outer([-1, 1], np.geomspace(1e-14, 1, 3000))).ravel()
    x = np.unique(np.r_[np.linspace(low, high, 40_001), special, near].clip(low, high))
    x = x if target.breaks is None else np.union1d(x, target.breaks)
    size = np.abs(target.at(x) - model.predict(x[:, None])[:, 0])
    return size.max() if norm == "sup" else (np.trapezoid(size ** int(norm[1]), x) / (high - low)) ** (1 / int(norm[1]))


def test_the_widest_polynomial_on_a_cusp():
    row = st.sweep("cusp", "polynomial", width=1024).table.iloc[0]
    assert row.error_kind == "enclosed" and row.error == pytest.approx(row.lower, rel=1e-6)
    assert row.error == pytest.approx(0.0109059, rel=1e-5)


ROUGH = [T.Cusp(0.1), T.Zigzag(turns=40), Root(), Root(0.3, "hoelder"), Root(0.3, "none")]
PERIODIC = [T.PeriodicCusp(0.3), T.PeriodicCusp(3.5), T.EulerSpline(3)]
SERIES = [*((t, "polynomial", "least_squares") for t in ROUGH), *((t, TRIG, "least_squares") for t in PERIODIC)]
NETWORKS = [(t, f"{unit}_network", "auto") for t in ROUGH for unit in ("relu", "threshold", "cosine", "radial")]


@pytest.mark.parametrize(
    ("target", "architecture", "solver", "width"),
    [
        *((*case, 200) for case in SERIES),
        *((*case, 24) for case in NETWORKS[-8:]),
        *(pytest.param(*case, 1024, marks=pytest.mark.slow) for case in SERIES),
        *(pytest.param(*case, 100, marks=pytest.mark.slow) for case in NETWORKS),
    ],
    ids=lambda value: getattr(value, "label", None),
)
def test_an_error_on_a_rough_target_is_the_dense_one(target, architecture, solver, width):
    results = st.sweep(target, architecture, solver=solver, width=width, norm=["sup", "l2"])
    for row in results.rows:
        dense, se = dense_error(target, results.fitted(row["trial"]), row["norm"]), row.get("error_se") or 0
        assert row["error"] == pytest.approx(dense, rel=0.01, abs=5 * se + row["floor"]) and se <= 0.01 * dense
        assert row["norm"] == "l2" or row["error"] + row["floor"] >= dense * (1 - 1e-3 * row["from_below"])


def test_a_wide_enclosure_is_not_reported_as_the_error():
    row = st.sweep(Root(0.3, "hoelder"), "relu_network", width=64).table.iloc[0]
    assert (row.error_kind, row.from_below) == ("sampled", True) and row.error_high > 2 * row.error


def test_a_smooth_target_is_enclosed_down_to_rounding():
    row = st.sweep(T.Wave(1, 200.0), "polynomial", width=200).table.iloc[0]
    assert row.error_kind == "enclosed" and row.error < 2e-13


def test_a_supremum_in_a_corner_of_many_dimensions_is_found():
    assert measure(T.Product(64), constant(64, 0.0), "sup").error == 1
    assert measure(T.Bell(64), constant(64, 0.0), "sup").error == 1


@pytest.mark.parametrize(
    ("target", "mean", "square"),
    [(T.Product(16), 2.0**-16, 3.0**-16), (T.Product(64), 2.0**-64, 3.0**-64), (T.Bell(64), 2.0**-32, 3.0**-32)],
    ids=lambda value: getattr(value, "label", ""),
)
def test_an_error_on_a_tiny_share_of_the_region_is_found(target, mean, square):
    found = measure(target, constant(target.dimension, mean), "l2")
    assert not found.from_below and found.se < 0.03 * found.error
    assert found.error == pytest.approx(math.sqrt(square - mean**2), rel=0, abs=4 * found.se)


def test_a_mean_that_a_few_points_carry_is_marked():
    assert measure(T.Wave(40, 20.0), constant(40, 0.0), "l2").from_below


def test_several_inputs_are_sampled():
    zero = {norm: measure(T.Product(3), constant(3, 0.0), norm) for norm in NORMS}
    assert zero["l1"].error == pytest.approx(1 / 8, abs=4 * zero["l1"].se) and zero["l1"].se < 0.01 / 8
    assert zero["l2"].error == pytest.approx(27**-0.5, abs=4 * zero["l2"].se) and zero["l2"].se < 0.01 / 5
    assert zero["sup"].from_below and 0.999 < zero["sup"].error <= 1


def test_too_many_pieces_fall_back_to_a_labelled_sample(monkeypatch):
    monkeypatch.setattr(tracking, "MAX_PIECES", 100)
    row = st.sweep("square", "relu_network", solver="yarotsky_polynomial", width=3, depth=8).table.iloc[0]
    assert (row.error_kind, row.from_below) == ("sampled", True) and row.error == pytest.approx(4.0**-9, rel=1e-3)


@pytest.mark.parametrize("scale", [1e-150, 0.0, 1e150])
@pytest.mark.parametrize("architecture", ["relu_network", "threshold_network", "polynomial"])
def test_errors_and_bounds_scale_with_the_target(scale, architecture):
    def table(factor):
        target = T.Polynomial((0.0, -factor, 3 * factor))
        return st.sweep(target, architecture, width=2, norm=list(NORMS)).table

    scaled, unit = table(scale), table(1.0)
    assert (scaled.status == "ok").all()
    np.testing.assert_allclose(scaled.error, scale * unit.error, rtol=1e-6)
    np.testing.assert_allclose(scaled.upper, scale * unit.upper, rtol=1e-9)


@dataclass(frozen=True)
class Sigmoid(Function):
    @property
    def region(self):
        return Cube(1, -5.0, 5.0)

    def evaluate(self, x):
        return np.tanh(x)


@pytest.mark.parametrize("architecture", ["relu_network", "threshold_network", "polynomial", "radial_network"])
def test_a_function_without_promises_is_approximated_and_sampled(architecture):
    table = st.sweep(Sigmoid(), architecture, width=32, norm=list(NORMS)).table
    assert (table.error_kind == "sampled").all() and table.error.max() < 0.04
    assert table.from_below.tolist() == (table.norm == "sup").tolist() and table.upper.isna().all()
