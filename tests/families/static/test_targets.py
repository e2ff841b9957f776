"""Every promise that a static target makes, checked on a fine grid."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest

import seqtheory as st
from seqtheory.core.function import Function
from seqtheory.families.static.numerics.layers import ACTIVATIONS
from seqtheory.families.static.regions import Cube

T = st.targets
ON_INTERVALS = [
    T.Ramp(3.0),
    T.SingleRelu(),
    T.Zigzag(2.0, 9),
    T.Tent(3),
    T.Cusp(0.3),
    *(T.EulerSpline(order, frequency) for order, frequency in [(1, 1), (2, 3), (3, 1), (4, 2)]),
    *(T.PeriodicCusp(exponent) for exponent in (0.5, 1.0, 1.5, 2.0, 3.5)),
    T.Square(),
    T.Polynomial(),
    T.Polynomial((1.0, -9.0, 60.0, -140.0, 135.0, -46.0)),
    T.Wave(frequency=9.0),
    T.Radial(dimension=1),
    T.Barron(dimension=1),
]
each_on_an_interval = pytest.mark.parametrize("target", ON_INTERVALS, ids=lambda target: target.label)


def fine_grid(target):
    """Two periods of a periodic function, since its promises hold across the ends."""
    low, high = target.interval.low, target.interval.high
    return np.linspace(low, high + target.periodic * (high - low), 1201)


@each_on_an_interval
def test_derivative_bounds_hold(target):
    x = fine_grid(target)
    for order in range(1, 5):
        quotient = np.abs(np.diff(target.at(x), order)).max()
        assert quotient <= target.derivative_bound(order) * (x[1] - x[0]) ** order * (1 + 1e-9) + 1e-12


@each_on_an_interval
def test_the_modulus_of_continuity_holds(target):
    x, (constant, exponent) = fine_grid(target), target.hoelder
    y = target.at(x)
    for step in (1, 7, 100, 600):
        assert np.abs(y[step:] - y[:-step]).max() <= constant * (x[step] - x[0]) ** exponent + 1e-7


@pytest.mark.parametrize("target", [t for t in ON_INTERVALS if t.breaks is not None], ids=lambda target: target.label)
def test_between_breaks_it_is_monotone_with_one_curvature(target):
    assert (target.breaks[0], target.breaks[-1]) == (target.interval.low, target.interval.high)
    for a, b in itertools.pairwise(target.breaks):
        y = target.at(np.linspace(a, b, 40))
        for order in (1, 2):
            assert np.diff(y, order).min() > -1e-12 or np.diff(y, order).max() < 1e-12
        if target.degree is not None:
            assert np.abs(np.diff(y, target.degree + 1)).max() < 1e-11


def test_the_tent_is_the_composition():
    x = y = np.random.default_rng(0).random(100)
    for _ in range(6):
        y = np.maximum(2 * y, 0) - np.maximum(4 * y - 2, 0)
    np.testing.assert_allclose(T.Tent(6).at(x), y, atol=1e-14)


@pytest.mark.parametrize("target", [T.Radial(5), T.Daniely(3)], ids=lambda target: target.label)
def test_a_profile_gives_the_function(target):
    x, y = target.sample(np.random.default_rng(0), 2000, 1)
    directions, reach, top, shape = target.profile()
    squared = np.square(x @ directions.T).sum(axis=1)
    np.testing.assert_allclose(shape(squared), y[:, 0], atol=1e-12)
    assert np.abs(x @ directions.T).max() <= reach and squared.max() <= top


@pytest.mark.parametrize(
    ("target", "activation"),
    [(T.Ramp(2.0), "threshold"), (T.Bell(3), "cosine"), *itertools.product([T.Barron(1), T.Barron(5)], ACTIVATIONS)],
)
def test_a_mixture_has_the_function_as_its_mean_and_no_more_than_its_variance(target, activation):
    rng, mixture = np.random.default_rng(0), target.mixture(activation)
    x, y = target.sample(rng, 400, 1)
    directions, biases, signs = mixture.draw(rng, 20_000)
    units = mixture.offset + mixture.variation * signs * ACTIVATIONS[activation](x @ directions.T + biases)
    assert (np.abs(units.mean(axis=1) - y[:, 0]) <= 5 * units.std(axis=1) / math.sqrt(20_000) + 2e-3).all()
    variances = units.var(axis=1)
    slack = 4 * variances.std() / 20
    assert variances.mean() - slack <= mixture.deviation**2
    assert mixture.deviation**2 <= (variances.mean() + slack) * (1 if activation == "cosine" else 8)


def test_a_polynomial_of_several_inputs():
    target = T.Polynomial((2.0, -1.0, 0.5), ((2, 1), (0, 3), (0, 0)))
    x, y = target.sample(np.random.default_rng(0), 10, 1)
    np.testing.assert_allclose(y[:, 0], 2 * x[:, 0] ** 2 * x[:, 1] - x[:, 1] ** 3 + 0.5)


@pytest.mark.parametrize("powers", [((1,),), ((1,), (1, 2)), ((), ()), ((1,), (65,))])
def test_bad_powers_are_refused(powers):
    with pytest.raises(st.InputError, match="polynomial"):
        T.Polynomial((1.0, 2.0), powers)


@dataclass(frozen=True)
class Faulty(Function):
    fault: str = "shape"

    def evaluate(self, x):
        return {"shape": np.hstack([x, x]), "nan": x * np.nan, "complex": x * 1j}[self.fault]


@pytest.mark.parametrize(("fault", "message"), [("shape", "one real"), ("complex", "one real"), ("nan", "NaN")])
def test_a_faulty_function_is_refused_before_any_work(fault, message):
    with pytest.raises(st.InputError, match=message):
        st.sweep(Faulty(fault), "relu_network")


@dataclass(frozen=True)
class Misbroken(T.Ramp):
    points: tuple[float, ...] = ()

    @property
    def breaks(self):
        return np.array(self.points)


@pytest.mark.parametrize("points", [(), (0.5,), (0.0, 0.5), (0.0, 0.7, 0.3, 1.0)])
def test_breaks_must_span_the_interval(points):
    with pytest.raises(st.InputError, match="breaks must"):
        st.sweep(Misbroken(points=points), "relu_network")


def test_an_empty_cube_is_refused():
    with pytest.raises(st.InputError, match="low below high"):
        Cube(1, 1.0, 1.0)


@dataclass(frozen=True)
class Boastful(Function):
    """sin(3x) on [0, 1], with one false promise."""

    promise: str = ""

    def evaluate(self, x):
        return np.sin(3 * x)

    def derivative_bound(self, order):
        return {("slope", 1): 2.9, ("curvature", 2): 8.9, ("nan", 1): math.nan}.get((self.promise, order), 3.0**order)

    @property
    def hoelder(self):
        return {"constant": st.Hoelder(1.0, 0.5), "exponent": st.Hoelder(9.0, 2.0)}.get(self.promise)

    @property
    def breaks(self):
        return {"monotone": np.array([0.0, 1.0]), "degree": np.array([0.0, math.pi / 6, 1.0])}.get(self.promise)

    @property
    def degree(self):
        return 2 if self.promise == "degree" else None


@dataclass(frozen=True)
class Unperiodic(Function):
    """As a periodic function, it jumps."""

    periodic = True

    def evaluate(self, x):
        return x

    def derivative_bound(self, order):
        return 1.0


@dataclass(frozen=True)
class Inflected(T.Ramp):
    def evaluate(self, x):
        return (x - 0.5) ** 3

    def derivative_bound(self, order):
        return math.inf


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (Boastful("slope"), r"derivative_bound\(1\) is 2.9, .* at least 2.99"),
        (Boastful("curvature"), r"derivative_bound\(2\) is 8.9"),
        (Boastful("nan"), "is nan"),
        (Boastful("constant"), "constant of hoelder is 1,"),
        (Boastful("exponent"), "exponent <= 1"),
        (Boastful("monotone"), "not monotone"),
        (Boastful("degree"), "not of degree 2"),
        (Unperiodic(), r"derivative_bound\(1\) is 1,"),
        (Inflected(), "not convex or concave"),
    ],
    ids=lambda value: getattr(value, "label", ""),
)
def test_a_false_promise_is_refused_before_any_work(target, message):
    with pytest.raises(st.InputError, match=message):
        st.sweep(target, "relu_network")


@pytest.mark.parametrize(
    "target",
    [
        T.EulerSpline(12, 1000),
        T.EulerSpline(1, 1024),
        T.PeriodicCusp(1e-3),
        T.Cusp(1e-3),
        T.Tent(18),
        T.Zigzag(1e-300, 10**5),
        T.Wave(1, 1024.0),
        T.Wave(1024, 1e-9),
        T.Radial(1024, 1024.0),
        T.Barron(1024, 32.0, 32.0),
        T.Product(64),
        T.Polynomial((0.0,) * 64 + (1.0,)),
        T.Polynomial((0.0, 3.0, -8.0, 6.0, 1e-320)),
    ],
    ids=lambda target: target.label,
)
def test_true_promises_pass_at_the_limits(target):
    assert target.horizon(None, "sup") is None
