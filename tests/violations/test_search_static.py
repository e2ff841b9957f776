"""A search for violations of the static bounds, promises and norms. Errors are measured here, by code of its own."""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest
from scipy import optimize, sparse

import seqtheory as st
from seqtheory.engine import registry

T = st.targets
POWERS = {"l1": 1, "l2": 2, "sup": math.inf}
RELU, THRESHOLD, TRIG = "relu_network", "threshold_network", "trigonometric_polynomial"
UNITS = {RELU: lambda z: np.maximum(z, 0), THRESHOLD: lambda z: (z >= 0) * 1.0, "cosine_network": np.cos}


def seeds(quick, wide):
    """A few seeds by default, and many more under the mark `slow`."""
    more = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, wide)]
    return pytest.mark.parametrize("seed", [*range(quick), *more])


def rows(target, architecture, **options):
    """Each trial's row, with the weights."""
    results = st.sweep(target, architecture, **options)
    assert all(row["status"] == "ok" for row in results.rows), [row.get("reason") for row in results.rows]
    return [(row, results.fitted(row["trial"]).weights) for row in results.rows]


def output(architecture, weights, x):
    """The model at the points (batch, inputs), from its weights, in extended precision."""
    h = x.astype(np.longdouble)
    if architecture == "polynomial":
        (low, high), c = weights["interval"], weights["coefficients"]
        return np.cos(np.arccos(np.clip((2 * x - low - high) / (high - low), -1, 1)) * np.arange(len(c))) @ c
    if architecture == TRIG:
        k = np.arange(1, (len(weights["coefficients"]) + 1) // 2)
        return np.hstack([x**0, np.cos(k * x), np.sin(k * x)]) @ weights["coefficients"]
    if architecture == "radial_network":
        distances = ((x[:, None] - weights["centres"]) ** 2).sum(axis=2)
        return np.exp(-distances * weights["sharpness"] ** 2) @ weights["output.weight"][0] + weights["output.bias"]
    for number in range(sum(name.endswith("bias") for name in weights)):
        own = {name.split(".")[2]: array for name, array in weights.items() if name.startswith(f"layers.{number}.")}
        h = UNITS[architecture](h) if number else h
        if "values" in own:
            own["weight"] = sparse.coo_array((own["values"], own["indices"]), (len(own["bias"]), h.shape[1])).toarray()
        h = h @ own["weight"].T + own["bias"]
    return h[:, 0]


def norm_of(errors, norm, weights=None):
    sizes = np.abs(errors).astype(np.longdouble)
    scale, power = sizes.max() or 1, POWERS[norm]
    return float(
        sizes.max() if norm == "sup" else scale * np.average((sizes / scale) ** power, 0, weights) ** (1 / power)
    )


def on_a_mesh(target, architecture, weights, norm):
    """The midpoint rule, on a mesh that crowds around the target's breaks and the first layer's."""
    low, high = target.region.low, target.region.high
    special = [[low, high], [] if target.breaks is None else target.breaks]
    if architecture in (RELU, THRESHOLD) and "layers.0.weight" in weights:
        slopes, biases = weights["layers.0.weight"][:, 0], weights["layers.0.bias"]
        special.append(-biases[slopes != 0] / slopes[slopes != 0])
    special = np.unique(np.concatenate(special).clip(low, high))
    shares = np.append(np.geomspace(1e-12, 0.05, 24), np.linspace(0.05, 0.5, 16))
    near = [special[:-1] + np.outer(shares, np.diff(special)), special[1:] - np.outer(shares, np.diff(special))]
    edges = np.unique(np.concatenate([np.linspace(low, high, 6008), special, *map(np.ravel, near)]))
    x = np.setdiff1d((edges[:-1] + edges[1:]) / 2, special)
    lengths = np.gradient(x) / (high - low)
    x = np.append(x, special) if norm == "sup" and architecture != THRESHOLD else x
    return norm_of(target.at(x) - output(architecture, weights, x[:, None]), norm, lengths)


@dataclass(frozen=True)
class Warped(st.Function):
    """height * f(x / stretch), which keeps only some of f's promises."""

    f: st.Function
    height: float = 1.0
    stretch: float = 1.0
    kept: tuple[str, ...] = ("breaks", "hoelder", "derivatives")

    def evaluate(self, x):
        return self.height * self.f.at(x / self.stretch)

    @property
    def periodic(self):
        return self.f.periodic and self.stretch == 1

    @property
    def region(self):
        return st.Cube(self.f.region.inputs, self.stretch * self.f.region.low, self.stretch * self.f.region.high)

    def derivative_bound(self, order):
        bound = self.f.derivative_bound(order) if "derivatives" in self.kept else math.inf
        if bound == math.inf:
            return bound
        exact = Fraction(bound) * abs(Fraction(self.height)) / Fraction(self.stretch) ** order
        return float(exact) if exact == 0 or 1e-300 < exact < 1e300 else math.inf

    @property
    def hoelder(self):
        constant, exponent = self.f.hoelder
        return (
            st.Hoelder(abs(self.height) / self.stretch**exponent * constant, exponent)
            if "hoelder" in self.kept
            else None
        )

    @property
    def breaks(self):
        return self.f.breaks * self.stretch if "breaks" in self.kept and self.f.breaks is not None else None

    @property
    def degree(self):
        return self.f.degree


def random_polynomial(rng):
    """Some have clustered roots, so that their monomials cancel."""
    degree = rng.integers(13)
    roots = rng.choice([rng.random(degree), np.round(rng.random(degree) * 2) / 2])
    return T.Polynomial(
        tuple(rng.standard_normal(degree + 1) if rng.random() < 0.5 else np.polynomial.polynomial.polyfromroots(roots))
    )


def random_periodic(rng):
    if rng.random() < 0.5:
        return T.EulerSpline(rng.integers(1, 13), rng.integers(1, 9))
    return T.PeriodicCusp(rng.choice([rng.uniform(0.2, 1), rng.uniform(1, 16), rng.integers(1, 6)]))


def random_on_an_interval(rng):
    return rng.choice(
        [
            T.Ramp(rng.lognormal()),
            T.SingleRelu(),
            T.Zigzag(rng.lognormal(), rng.integers(1, 60), rng.integers(100)),
            T.Tent(rng.integers(1, 7)),
            T.Cusp(rng.uniform(0.2, 1)),
            T.Wave(1, rng.uniform(0.1, 60)),
            T.Radial(1, rng.uniform(0.1, 20)),
            T.Barron(1, *rng.uniform(0.1, 16, 2)),
            T.Polynomial(tuple(rng.standard_normal(3))),
            random_polynomial(rng),
            random_periodic(rng),
        ]
    )


def warped(rng, target, can_stretch=True):
    """Two times in three at another scale, which may be 0, and with other promises. Powers of two keep the breaks."""
    if rng.random() < 1 / 3:
        return target
    height = rng.choice([0.0, 1e-150, 1e150, -1.0, 10 ** rng.uniform(-150, 150)], p=[0.1, 0.2, 0.2, 0.2, 0.3])
    stretch = 2.0 ** rng.choice([0, rng.integers(-20, 20), rng.integers(-400, 400)]) if can_stretch else 1.0
    return Warped(target, height, stretch, tuple(name for name in Warped.kept if rng.random() < 0.7))


def check_bracket(target, architecture, row, weights, is_best):
    """The row's error is the model's, it is above every lower bound, and the best construction meets every upper."""
    error, norm = on_a_mesh(target, architecture, weights, row["norm"]), row["norm"]
    floor = row["floor"] + 1e-13 * np.abs(target.sample(np.random.default_rng(0), 100, 1)[1]).max()
    least = row.get("error_low") if row["error_kind"] == "enclosed" else row["error"]
    slack = floor + 6 * (row.get("error_se") or 0) + (0 if norm == "sup" else 0.02 * error)
    if not row.get("from_below"):
        assert error <= row["error"] * (1 + 1e-9) + slack
    assert least <= 1.1 * error + slack
    assert (row["lower"] or 0) <= row["error"] * (1 + 1e-9) + slack
    if is_best and row["upper"] is not None and row["upper_source"] != "S5":
        assert error <= row["upper"] * (1 + 1e-6) + slack


@seeds(5, 150)
@pytest.mark.parametrize("architecture", [RELU, THRESHOLD, "polynomial", TRIG])
def test_constructions_on_an_interval_lie_in_their_bracket(architecture, seed):
    rng = np.random.default_rng([seed, len(architecture)])
    target = warped(
        rng, (random_periodic if architecture == TRIG else random_on_an_interval)(rng), architecture != TRIG
    )
    budget = {"width": int(2 ** rng.uniform(0, 5.5))}
    budget |= {"depth": rng.integers(1, 3)} if architecture in UNITS else {}
    for row, weights in rows(target, architecture, norm=list(POWERS), **budget):
        check_bracket(target, architecture, row, weights, is_best=True)
        if row["construction"] == "minimax" and row["error_kind"] == "enclosed":
            size = np.abs(target.sample(rng, 100, 1)[1]).max()
            assert row["error_low"] <= 1.01 * row["lower"] + 1e-11 * size


@seeds(2, 40)
@pytest.mark.parametrize("architecture", [RELU, THRESHOLD, "cosine_network", "radial_network"])
def test_the_norms_measure_random_networks(architecture, seed):
    rng = np.random.default_rng([seed, len(architecture), 1])
    target = warped(rng, random_on_an_interval(rng), can_stretch=False)
    family = registry.make("architecture", architecture)
    budget = {axis: int(rng.integers(1, 12 if axis == "width" else 5)) for axis in family.axes}
    weights = {
        name: value.numpy() for name, value in family.initial(budget, target.signature, seed).state_dict().items()
    }
    for name in list(weights)[-2:]:
        weights[name] *= getattr(target, "height", 1.0)
    for norm in (st.norms.FunctionSup(), st.norms.FunctionL1(), st.norms.FunctionL2()):
        problem = st.Problem(target, family, norm.family, None)
        found = norm.measure(problem, problem.model(budget, weights))
        error = on_a_mesh(target, architecture, weights, norm.family)
        assert found.error == pytest.approx(error, rel=0.01, abs=6 * (found.se or 0))
        assert norm.family != "sup" or error <= found.ceiling


def best_line(x, y, norm):
    """The least error of a line on the points: the mean of its power, or for sup, the largest."""
    basis = np.column_stack([x**0, x])
    if norm == "l2":
        return np.mean((y - basis @ np.linalg.lstsq(basis, y)[0]) ** 2)
    i, j = np.triu_indices(len(x), 1)
    slopes = np.unique(np.round((y[i] - y[j]) / (x[i] - x[j]), 9))
    errors = y - np.outer(slopes, x)
    if norm == "sup":
        return np.ptp(errors, axis=1).min() / 2
    return np.abs(errors - np.median(errors, axis=1, keepdims=True)).mean(axis=1).min()


@pytest.mark.parametrize("norm", POWERS)
@pytest.mark.parametrize(
    ("target", "cells"),
    [(T.Tent(2), 8), (T.Polynomial((1.0, 2.0, -3.0)), 6), pytest.param(T.Tent(4), 32, marks=pytest.mark.slow)],
    ids=["tent", "parabola", "finer tent"],
)
def test_no_pieces_at_all_beat_s3_or_s4(target, cells, norm):
    """Dynamic programming finds the best pieces with ends on a grid. They need not meet, nor be a network."""
    cost = np.full((cells + 1, cells + 1), np.inf)
    for a, b in itertools.combinations(range(cells + 1), 2):
        count = (b - a) * (32 if norm == "l2" else math.ceil(24 / (b - a)))
        x = np.linspace(a, b, count + 1) if norm == "sup" else a + (b - a) * (np.arange(count) + 0.5) / count
        cost[a, b] = best_line(x / cells, target.at(x / cells), norm) * (1 if norm == "sup" else (b - a) / cells)
    best, problem, ratios = cost[0], st.Problem(target, st.architectures.ReluNetwork(), norm, None), []
    bound = st.bounds.ParabolaLower() if target.degree == 2 else st.bounds.SawtoothLower()
    for width in range(1, cells // 2 + 1):
        best = (np.maximum if norm == "sup" else np.add)(best[:, None], cost).min(axis=0)
        if claim := bound.evaluate(problem, {"width": width, "depth": 1}):
            ratios.append(claim.value / best[-1] ** (0.5 if norm == "l2" else 1))
    assert 0.6 < max(ratios) <= 1.01


@seeds(0, 24)
def test_no_optimised_network_beats_a_lower_bound(seed):
    """From the best construction, a direct search lowers the very norm that the bound is in."""
    rng, norm = np.random.default_rng(seed), list(POWERS)[seed % 3]
    target = rng.choice([T.Tent(rng.integers(2, 5)), T.Polynomial(tuple(rng.standard_normal(3)))])
    architecture, depth = (RELU, THRESHOLD)[seed % 4 == 0], int(rng.integers(1, 3))
    ((row, weights),) = rows(target, architecture, width=rng.integers(1, 4), depth=depth, norm=norm)
    x = (np.arange(2048) + 0.5) / 2048
    x = np.linspace(0, 1, 2049) if norm == "sup" else x
    y, ends = target.at(x), np.cumsum([array.size for array in weights.values()])

    def error(flat):
        parts = zip(weights.items(), np.split(flat, ends[:-1]), strict=True)
        return norm_of(y - output(architecture, {k: part.reshape(v.shape) for (k, v), part in parts}, x[:, None]), norm)

    start = np.concatenate([array.ravel() for array in weights.values()])
    found = optimize.minimize(error, start, method="Nelder-Mead", options={"maxfev": 1500, "adaptive": True})
    assert found.fun >= 0.99 * (row["lower"] or 0)


@seeds(0, 10)
def test_trained_models_lie_above_their_lower_bounds(seed):
    rng, architecture = np.random.default_rng(seed), (RELU, THRESHOLD, RELU, "polynomial", TRIG)[seed % 5]
    target = random_periodic(rng) if architecture == TRIG else rng.choice([T.Tent(3), T.Square()])
    budget = {"width": rng.integers(2, 5)} | ({"depth": rng.integers(1, 3)} if architecture in UNITS else {})
    solver = {"name": "gradient", "steps": 200, "learning_rate": 0.03}
    for row, weights in rows(target, architecture, solver=solver, norm=list(POWERS), seeds=[seed], **budget):
        check_bracket(target, architecture, row, weights, is_best=False)


def corners_and_samples(rng, cube):
    return np.clip(
        rng.uniform(cube.low - cube.side / 8, cube.high + cube.side / 8, (1500, cube.inputs)), cube.low, cube.high
    )


def random_multivariate(rng, inputs):
    terms = rng.integers(1, 5)
    powers = rng.integers(0, 4, (terms, inputs))
    powers[0, 0] += 2
    scale = rng.choice([1.0, 1e-150, 1e150])
    return T.Polynomial(tuple(scale * rng.standard_normal(terms)), tuple(map(tuple, powers.tolist())))


@seeds(4, 100)
def test_products_keep_to_s3(seed):
    rng = np.random.default_rng(seed)
    target = random_multivariate(rng, rng.integers(1, 5))
    ((row, weights),) = rows(
        target, RELU, solver="yarotsky_polynomial", width=rng.integers(60, 90), depth=rng.integers(4, 9)
    )
    x = corners_and_samples(rng, target.region)[:300]
    y = (x[:, None] ** np.array(target.powers)).prod(axis=2) @ target.coefficients
    assert norm_of(y - output(RELU, weights, x), "sup") <= row["bound.products_upper"] + 1e-12 * np.abs(y).max()


@seeds(4, 100)
def test_boxes_keep_to_s7(seed):
    rng = np.random.default_rng(seed)
    inputs, architecture, norm = rng.integers(2, 5), *[(THRESHOLD, "sup"), (RELU, "l2")][seed % 2]
    plain = [T.Wave(inputs, 1.0), T.Radial(inputs, 0.3), T.Barron(inputs, 0.5, 0.5), T.Product(inputs)]
    plane = T.Polynomial((1.0,) * inputs, tuple(map(tuple, np.eye(inputs, dtype=int).tolist())))
    target = rng.choice(
        [
            Warped(
                rng.choice([*plain, plane]),
                10 ** rng.uniform(-150, 150),
                2.0 ** rng.integers(-99, 99),
                ("derivatives",),
            ),
            plane,
            random_multivariate(rng, inputs),
        ]
    )
    ((row, weights),) = rows(target, architecture, width=int(2 ** rng.uniform(0, 7)), depth=2, norm=norm)
    x = corners_and_samples(rng, target.region) if norm == "sup" else target.region.draw(rng, 1500)
    assert norm_of(target.at(x) - output(architecture, weights, x), norm) <= row["bound.boxes_upper"] * (1 + 1e-9)


@seeds(3, 60)
def test_the_mean_squared_error_of_a_draw_keeps_to_s5(seed):
    rng, activation = np.random.default_rng(seed), ("threshold", "relu", "cosine")[seed % 3]
    target = T.Barron(int(2 ** rng.uniform(0, 7)), *2 ** rng.uniform(-4, 5, 2))
    mixture, (x, y) = target.mixture(activation), target.sample(rng, 50_000 if target.dimension < 16 else 10_000, 1)
    directions, biases, signs = mixture.draw(rng, len(x))
    units = UNITS[f"{activation}_network"]((directions * x).sum(axis=1) + biases)
    errors = mixture.offset + mixture.variation * signs * units - y[:, 0]
    for moment, bound in ((errors, 0), (-errors, 0), (errors**2, mixture.deviation**2)):
        assert moment.mean() <= bound + 5 * moment.std() / math.sqrt(len(x))


@seeds(10, 400)
def test_a_target_keeps_its_promises(seed):
    """On short random stretches, where a constant that is slightly too small shows."""
    rng = np.random.default_rng(seed)
    target = random_on_an_interval(rng)
    low, side = target.region.low, target.region.side
    noise = 1e-13 * np.abs(target.sample(rng, 200, 1)[1]).max()
    steps = side * 10 ** rng.uniform(-5, -1, 3000)
    for order in range(1, 9):
        starts = low + rng.random(3000) * (side if target.periodic else side - order * steps)
        values = np.array([target.at(starts + k * steps) for k in range(order + 1)])
        differences = np.abs(np.diff(values, order, axis=0)[0]) - 2**order * noise
        assert (differences <= target.derivative_bound(order) * steps**order).all()
        assert order > 1 or (differences <= target.hoelder.constant * steps**target.hoelder.exponent).all()
    if target.breaks is not None:
        values = target.at(np.linspace(target.breaks[:-1], target.breaks[1:], 200).ravel()).reshape(200, -1)
        for differences in (np.diff(values, order, axis=0) for order in (1, 2)):
            assert (np.minimum(differences.max(axis=0), -differences.min(axis=0)) <= 4 * noise).all()


def test_monomials_that_cancel_give_no_false_lower_bound():
    chebyshev = np.polynomial.Chebyshev.basis(20, [0, 1]).convert(kind=np.polynomial.Polynomial)
    (narrow, _), (wide, _) = rows(
        T.Polynomial(tuple(chebyshev.coef)), "polynomial", width=[20, 21], solver="least_squares"
    )
    assert narrow["lower"] == pytest.approx(1, rel=1e-9) and wide["lower"] == 0


@pytest.mark.parametrize(
    ("target", "width"), [(T.Zigzag(turns=3000), 48), (T.Wave(1, 1000.0), 150)], ids=["zigzag", "wave"]
)
def test_minimax_is_best_on_a_function_that_oscillates_faster_than_the_basis(target, width):
    ((row, _),) = rows(target, "polynomial", width=width)
    assert row["error"] == pytest.approx(row["lower"], rel=1e-3)


def test_steps_meet_the_variation_bound_on_a_sharp_cusp():
    ((row, _),) = rows(T.Cusp(0.02), THRESHOLD, width=255)
    assert row["error"] == pytest.approx(1 / 256, rel=1e-9)


def test_a_wider_network_is_not_worse_on_a_sharp_cusp():
    (narrow, _), (wide, _) = rows(T.Cusp(0.1), RELU, width=[256, 2048], norm="l2")
    assert wide["error"] < narrow["error"] / 4


@dataclass(frozen=True)
class SinglePrecision(st.Function):
    def evaluate(self, x):
        return (x / 3).astype(np.float32)


def test_noise_does_not_refine_a_mesh_for_ever():
    ((row, _),) = rows(SinglePrecision(), RELU, solver="adaptive_knots", width=8)
    assert row["error"] < 1e-7


@dataclass(frozen=True)
class WideProduct(T.Product):
    region = st.Cube(2, -1.0, 1.0)


def test_s3_needs_the_unit_cube():
    ((row, _),) = rows(WideProduct(), RELU, width=6, depth=6, norm="l2")
    assert row.get("bound.products_upper") is None
