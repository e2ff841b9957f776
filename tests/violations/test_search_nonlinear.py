"""Random searches for violations of F1, V1 to V5, M1 and E1 to E3, measured by code that the package does not use."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from scipy import integrate, linalg, optimize, signal, stats

import seqtheory as st
from seqtheory.analysis.memory import memory_function
from seqtheory.analysis.reservoirs import memory_capacity
from seqtheory.core.architecture import HasWindow
from seqtheory.engine import registry
from seqtheory.engine.choose import bounds_for
from seqtheory.families.reservoirs.numerics.dynamics import Affine, Leaky
from seqtheory.families.reservoirs.numerics.echo_state import FORGOTTEN, examine
from seqtheory.families.reservoirs.numerics.internal_approximation import closeness
from seqtheory.sequences.norms import runs

T, A, B, L = st.targets, st.architectures, st.bounds, st.laws
SCALES = (1.0, 1e-150, 1e150, 0.0, 1e-8, 1e40)
ORDERS = {"l2": "fro", "hinf": 2, "l1": np.inf}


def searched(quick, wide):
    """Runs a test of one random case `quick` times by default, and `wide` times more among the slow tests."""

    def decorate(case):
        def test(seeds):
            for seed in seeds:
                case(np.random.default_rng(seed), SCALES[seed % len(SCALES)])

        slow = pytest.param(range(quick, quick + wide), marks=pytest.mark.slow, id="wide")
        return pytest.mark.parametrize("seeds", [pytest.param(range(quick), id="quick"), slow])(test)

    return decorate


@dataclass(frozen=True)
class Anything(st.Architecture):
    """Any function, `weights["f"]`, of the last `budget["window"]` inputs."""

    axes: ClassVar = {}

    def build(self, budget, signature):
        raise NotImplementedError

    def restore(self, budget, signature, weights):
        raise NotImplementedError

    def window(self, budget):
        return budget.get("window")

    def predict(self, budget, signature, weights, x):
        return weights["f"](x)


def claim(bound, problem, **budget):
    assert bound.declines(problem) is None
    return bound.evaluate(problem, budget).value


# Finite memory: F1, V1 and V2.

WINDOWED = [
    A.LinearCNN(),
    A.TCN(),
    A.TCN("relu"),
    *(A.Transformer(position, span=span) for position, span in (("rotary", 3), ("sinusoidal", 2), ("none", 1))),
    A.LinearReservoir(structure="nilpotent", readout="neural"),
    A.StateAffine(structure="nilpotent", input_scale=1),
]


def test_every_architecture_with_a_window_is_searched():
    built_in = (entry.value for entry in registry.entries("architecture").values())
    assert {cls for cls in built_in if issubclass(cls, HasWindow)} == set(map(type, WINDOWED))
    assert A.Transformer(span=3, causal=False).window({"depth": 2}) is None


@pytest.mark.parametrize("architecture", WINDOWED, ids=lambda architecture: architecture.label)
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_no_trained_weights_see_past_the_window(architecture, seed):
    rng = np.random.default_rng(seed)
    budget = {axis: int(rng.integers(1, 20 if axis == "width" else 4)) for axis in architecture.axes}
    signature, window = st.Signature(*map(int, rng.integers(1, 3, 2))), architecture.window(budget)
    module = architecture.initial(budget, signature, seed)
    weights = {name: tensor.numpy() for name, tensor in module.state_dict().items()}
    weights |= {name: 0.5 * rng.normal(size=tensor.shape) for name, tensor in module.named_parameters()}
    x = rng.uniform(-1, 1, (8, window + 5, signature.inputs))
    x[:4, -window:] = x[0, -window:]
    y = architecture.predict(budget, signature, weights, x)[:, -1]
    assert np.ptp(y[:4], axis=0).max() <= 1e-13 * np.abs(y).max() < np.ptp(y, axis=0).max()


@searched(24, 2000)
def test_f1_is_what_flipping_the_unseen_inputs_reaches(rng, scale):
    lags, outputs, inputs = rng.integers(2, 12), rng.integers(1, 3), rng.integers(1, 4)
    taps = rng.normal(size=(lags, outputs, inputs)) * (rng.random((lags, 1, 1)) < 0.7)
    horizon = int(rng.integers(2, lags + 1))
    window = int(rng.integers(1, horizon))
    unseen, angles = taps[window:horizon], np.linspace(0, np.pi, 2000)
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)[:, :outputs]
    worst = np.linalg.norm(np.einsum("ko,soi->ksi", directions, unseen), axis=2).sum(axis=1).max()
    l1, l2 = (
        claim(B.UnseenTail(), st.Problem(T.Kernel(scale * taps), Anything(), norm, horizon), window=window)
        for norm in ("l1", "l2")
    )
    assert 0.9 * scale * worst <= l1 <= (1 + 1e-6) * scale * worst
    assert l2 == pytest.approx(scale * np.linalg.norm(unseen), rel=1e-10, abs=0)


def series(rng, top, gain, law, size):
    """A random Volterra target of order at most `top`, and its dense kernels on 5 lags for inputs of size 1.

    On inputs `size` times as large, the target's output is `gain` times that of the kernels.
    """
    order, kind = int(rng.integers(1, top + 1)), rng.integers(4)
    grids = [np.indices((5,) * p) for p in range(order + 1)]
    if kind < 2:
        taps, name = rng.normal(size=5), ("identity", "square", "cube")[order - 1]
        if kind == 0:
            target = T.Wiener(T.Kernel(gain ** (1 / order) / size * taps), name, law)
            highest = taps[grids[-1]].prod(axis=0)
        else:
            target = T.Hammerstein(T.Kernel(gain / size**order * taps), name, law)
            highest = taps[grids[-1][0]] * (np.ptp(grids[-1], axis=0) == 0)
        return target, [np.zeros((5,) * p) for p in range(order)] + [highest]
    factors = [gain / size**p for p in range(order + 1)]
    if kind == 2:
        kernels = [rng.normal(size=(5,) * p) for p in range(order + 1)]
        return T.VolterraKernels([f * k for f, k in zip(factors, kernels, strict=True)], law), kernels
    c, decay, coupling = rng.normal(size=order + 1), rng.uniform(-1, 1), rng.choice([0, 1, rng.uniform(-1, 1)])
    kernels = [c[p] * decay ** g.sum(axis=0) * coupling ** np.ptp(g, axis=0) for p, g in enumerate(grids) if p]
    return T.Volterra(tuple(c * factors), decay, coupling, law), [np.array(c[0]), *kernels]


def output(kernels, past):
    """The series at inputs (runs, lags), newest first."""
    past = np.pad(past, ((0, 0), (0, 5 - past.shape[1])))
    return sum(past[:, np.indices(k.shape)].prod(axis=1).reshape(len(past), -1) @ k.ravel() for k in kernels[1:])


def sizes(rng, scale, order):
    """An output's and an input's size, one of them extreme, such that the kernels stay within float64."""
    return (scale, 1.0) if rng.random() < 0.5 or not scale else (1.0, scale ** (2 / max(order, 2)))


@functools.cache
def tanh_moments(scale):
    return [integrate.quad(lambda z, p: np.tanh(scale * z) ** p * stats.norm.pdf(z), -12, 12, (p,))[0] for p in (2, 4)]


@searched(36, 3000)
def test_v2_is_the_variance_given_the_seen_inputs(rng, scale):
    """Three points with the law's first five moments integrate the square of a quadratic exactly."""
    gain, size = sizes(rng, scale, 2)
    laws = [
        (L.Gaussian(size), 0, 1, 3),
        (L.Uniform(-size, size), 0, 1 / 3, 1 / 5),
        (L.Uniform(size, 3 * size), 2, 1 / 3, 1 / 5),
    ]
    laws.append((L.TanhGaussian(2), 0, *tanh_moments(2)) if size == 1 else laws[0])
    law, mean, second, fourth = laws[rng.integers(4)]
    target, kernels = series(rng, 2, gain, law, size)
    horizon = int(rng.integers(2, 6))
    window, outer = int(rng.integers(1, horizon)), second**2 / fourth / 2
    grid = np.array(list(itertools.product(range(3), repeat=horizon)))
    y = output(kernels, mean + math.sqrt(fourth / second) * (grid - 1)).reshape(3**window, -1)
    mass = np.array([outer, 1 - 2 * outer, outer])[grid].prod(axis=1).reshape(y.shape)
    best = np.sqrt((mass * (y - np.average(y, axis=1, weights=mass, keepdims=True)) ** 2).sum())
    if target.volterra_order():
        found = claim(B.UnseenVolterraTerms(), st.Problem(target, Anything(), "l2", horizon), window=window)
        assert found == pytest.approx(gain * best, rel=1e-8, abs=gain * 1e-14)


@searched(24, 2000)
def test_v1_holds_for_the_construction_at_the_corners_and_within(rng, scale):
    gain, size = sizes(rng, scale, 3)
    low, high = np.sort(rng.uniform(-2, 2, 2)) if rng.random() < 0.5 else (-1.5, 1.5)
    target, kernels = series(rng, 3, gain, L.Uniform(size * low, size * high), size)
    horizon, width, degree = (int(rng.integers(1, top)) for top in (6, 8, 4))
    register = A.LinearReservoir(structure="nilpotent", degree=degree)
    problem = st.Problem(target, register, rng.choice(["sup", "l2"]), horizon)
    (solution,) = st.solvers.VolterraTruncation().solve(problem, [st.Job({"width": width})], st.Runtime())
    x = np.array([*itertools.product((low, high), repeat=horizon), *rng.uniform(low, high, (32, horizon))])
    y = problem.model({"width": width}, solution.weights).predict(size * x[:, ::-1, None])[:, -1, 0]
    error = np.abs(gain * (kernels[0] + output(kernels, x)) - y).max()
    ceiling = sum(max(-low, high) ** p * np.abs(k).sum() for p, k in enumerate(kernels))
    assert error - 1e-13 * gain * ceiling <= claim(B.VolterraTail(), problem, width=width) <= 1.001 * gain * ceiling


@pytest.mark.parametrize("size", [1e-150, 1e150])
def test_v1_where_the_kernel_alone_leaves_float64(size):
    target = T.Wiener(T.Kernel(np.ones(4) / size), "cube", L.Uniform(-size, size))
    problem = st.Problem(target, A.LinearReservoir(structure="nilpotent"), "sup", 4)
    assert claim(B.VolterraTail(), problem, width=2) == pytest.approx(4**3)


# Encoder-decoders: E1, E2 and E3.


def two_time(vector, width, context, shape):
    """C V^t P Q W^s U, with both sides in companion form, and the rest of the vector for P and Q."""
    a, b, P, Q = np.split(vector, np.cumsum([width, width, width * context]))
    left, right = (
        np.array([signal.lfilter(row, np.append(1, poles), np.eye(steps)[0]) for row in factor.reshape(context, width)])
        for poles, factor, steps in ((a, P, shape[0]), (b, Q, shape[1]))
    )
    return left.T @ right


def two_time_claims(R, norm, side, **budget):
    problem = st.Problem(T.TwoTimeKernel(R), A.LinearEncoderDecoder(), norm, None)
    claims = [bound.evaluate(problem, budget) for bound in bounds_for(problem) if bound.side == side]
    return [claim.value for claim in claims if claim]


@searched(36, 5000)
def test_no_lower_bound_exceeds_the_distance_to_a_planted_model(rng, scale):
    shape, (width, context) = rng.integers(1, rng.choice([6, 40]), 2), map(int, rng.integers(1, 5, 2))
    model = two_time(rng.normal(size=2 * width * (context + 1)) * rng.choice([0.2, 0.7]), width, context, shape)
    errors = [rng.normal(size=shape), np.ones(shape), np.eye(*shape), np.eye(*shape)[::-1], rng.random(shape) < 0.1]
    E = errors[rng.integers(5)] * np.abs(model).max() * rng.choice([0, 1e-9, 1e-3, 1, 1e3])
    for norm, order in ORDERS.items():
        lower = max(two_time_claims(scale * (model + E), norm, "lower", width=width, context=context))
        assert lower <= scale * np.linalg.norm(E, order)


@searched(3, 200)
def test_optimised_models_stay_above_the_lower_bounds(rng, scale):
    shape, (width, context) = rng.integers(2, 7, 2), map(int, rng.integers(1, 3, 2))
    R = rng.normal(size=shape) * (rng.random(shape) < rng.choice([0.3, 1]))
    size = 2 * width * (context + 1)

    def missed(vector):
        return R - two_time(vector, width, context, shape)

    fit = optimize.least_squares(lambda v: missed(v).ravel(), 0.5 * rng.normal(size=size), max_nfev=30).x
    for norm, order in ORDERS.items():
        least = optimize.minimize(
            lambda v, order: np.linalg.norm(missed(v), order), fit, (order,), "SLSQP", options={"maxiter": 15}
        ).fun
        assert max(two_time_claims(scale * R, norm, "lower", width=width, context=context)) <= scale * least


@searched(6, 300)
def test_the_construction_is_a_model_of_the_budget_within_the_upper_bound(rng, scale):
    shape, (width, context) = rng.integers(1, 12, 2), map(int, rng.integers(1, 9, 2))
    R = rng.normal(size=shape) * rng.uniform(0.3, 1.2) ** np.add.outer(*map(np.arange, shape))
    norm, budget = rng.choice(list(ORDERS)), {"width": width, "context": context}
    results = st.sweep(T.TwoTimeKernel(scale * R), "linear_encoder_decoder", norm=norm, **budget)
    (row,) = results.rows
    w, power = results.fitted(row["trial"]).weights, np.linalg.matrix_power
    assert (w["W"].shape, w["V"].shape, w["Q"].shape) == ((width, width), (width, width), (context, width))
    written = np.vstack([w["C"] / (scale or 1) @ power(w["V"], t) @ w["P"] for t in range(shape[0])])
    read = np.hstack([w["Q"] @ power(w["W"], s) @ w["U"] for s in range(shape[1])])
    error = scale * np.linalg.norm(R - written @ read, ORDERS[norm])
    assert error == pytest.approx(row["error"], rel=1e-9, abs=row["floor"])
    assert row["lower"] <= error <= row["upper"] + row["floor"]


# Reservoirs: V3, V4, V5, M1 and the memory capacity.


def network(rng, units, inputs, saturate, push=1.0):
    """A leaky network whose W may contract only after a change of scale."""
    W, d = rng.normal(size=(units, units)), 10 ** (rng.normal(size=units) * rng.integers(2))
    W = np.abs(W) if rng.random() < 0.3 else np.tril(W, -rng.integers(2)) if rng.random() < 0.3 else W
    W *= rng.uniform(0.2, 1.1) / (np.linalg.norm(W, 2) or 1) * d / d[:, None]
    U, b = push * rng.normal(size=(units, inputs)), push * rng.normal(size=units)
    return Leaky(W, U, b, rng.choice([1, rng.uniform(0.3, 1)]), saturate)


def state_affine(rng, units, inputs, push=1.0):
    terms = math.comb(inputs + 2, 2)
    P = rng.normal(size=(terms, units, units))
    P = np.abs(P) if rng.random() < 0.5 else np.tril(P, -1) if rng.random() < 0.3 else P
    P *= rng.uniform(0.2, 1.1) / (np.linalg.norm(P, 2, axis=(1, 2)).sum() or 1)
    return Affine(P, push * rng.normal(size=(terms, units)), *rng.uniform(-0.6, 0.6, (2, inputs)), 2)


def stepped(f, x, h):
    """Every state of a run, one step at a time: (time, runs, units)."""
    states = []
    for inputs in x:
        if isinstance(f, Leaky):
            z = h @ f.W.T + inputs @ f.U.T + f.b
            h = (1 - f.leak) * h + f.leak * (np.tanh(z) if f.saturate else z)
        else:
            u = list((f.gain * (inputs - f.centre)).T)
            terms = np.array([u[0] ** 0, *u, *(a * b for a, b in itertools.combinations_with_replacement(u, 2))])
            h = np.einsum("kr,kij,rj->ri", terms, f.P, h) + terms.T @ f.Q
        states.append(h)
    return np.array(states)


def bounded(rng, steps, inputs):
    """Sixteen runs within [-1, 1]: constant at the corners, or switching between them, or noise."""
    corners = np.broadcast_to(rng.choice([-1.0, 1.0], (8, inputs)), (steps, 8, inputs))
    return np.hstack([corners, rng.choice([-1.0, 1.0], (steps, 4, inputs)), rng.uniform(-1, 1, (steps, 4, inputs))])


@searched(30, 3000)
def test_proven_runs_approach_at_the_stated_rate_and_meet_within_the_washout(rng, scale):
    """With no drive, tanh is nearly linear on small states, which is the worst case of V3."""
    units, inputs, kind = rng.integers(1, 7), rng.integers(1, 3), rng.integers(3)
    f = state_affine(rng, units, inputs, 0) if kind == 2 else network(rng, units, inputs, kind == 1, rng.integers(2))
    echo = examine(f, np.zeros(units), np.ones((1, inputs)), (-1, 1)) if f.proof(-1, 1) else None
    if echo is None or echo.washout > 500:
        return
    x, starts = bounded(rng, echo.washout, inputs), rng.normal(size=(2, 16, units)) * rng.choice([1e-2, 1, 1e3])
    gaps = np.linalg.norm(stepped(f, x, starts[0]) - stepped(f, x, starts[1]), axis=2)
    first, rounding = np.linalg.norm(starts[0] - starts[1], axis=1), 1e-14 * np.abs(stepped(f, x, starts[0])).max()
    assert (gaps[-1] <= FORGOTTEN * first + rounding).all()
    if not echo.proof.depth:
        decay = echo.proof.constant * echo.proof.rate ** np.arange(1, echo.washout + 1)
        assert (gaps <= np.outer(decay, first) + rounding).all()


def test_a_rate_that_rounds_to_one_is_no_proof():
    assert Leaky(np.zeros((1, 1)), np.ones((1, 1)), np.zeros(1), 1e-18).proof(-1, 1) is None


@searched(30, 3000)
def test_v5_holds_at_any_scale(rng, scale):
    units, inputs, kind, scale = rng.integers(1, 4), rng.integers(1, 3), rng.integers(3), scale * rng.choice([1, 1e-20])

    def moved(array):
        return array * (1 + rng.choice([0, 1e-3, 0.3]) * rng.uniform(-0.3, 1, array.shape))

    if kind == 2:
        one = state_affine(rng, units, inputs, scale)
        other = Affine(moved(one.P), moved(one.Q), one.centre, one.gain, 2)
    else:
        one = network(rng, units, inputs, kind == 1, scale)
        other = Leaky(moved(one.W), moved(one.U), moved(one.b), one.leak * rng.choice([1, 0.8]), one.saturate)
    starts, x = scale * rng.normal(size=(2, units)) * rng.choice([0, 3]), bounded(rng, 60, inputs)
    starts[1] = starts[rng.integers(2)]
    bound, unit = closeness(one, other, starts, -1, 1).bound, scale if scale > 0 and (kind != 1 or scale < 1) else 1
    if math.isfinite(bound):
        both = [stepped(f, x, np.tile(h, (16, 1))) / unit for f, h in zip((one, other), starts, strict=True)]
        assert np.linalg.norm(both[0] - both[1], axis=2).max() <= bound / unit + 1e-14 * np.abs(both).max()


def fitted(target, architecture, width, seed=0):
    results = st.sweep(target, architecture, width=width, horizon=16, seeds=seed, solver={"name": "ridge", "rows": 64})
    return results.fitted(results.rows[0]["trial"])


@searched(2, 100)
def test_the_memory_function_of_a_contracting_network_decays_at_its_rate(rng, scale):
    radius = rng.uniform(0.2, 0.9)
    model = fitted("wiener", A.ESN(radius=radius, leak=1, input_scale=0.3, bias=rng.random()), int(rng.integers(1, 6)))
    ceiling = np.linalg.norm(model.weights["C"]) * np.linalg.norm(model.weights["U"])
    memory = memory_function(model, 32, [-1, 1e-3, 0.5])
    assert (memory <= ceiling * (radius ** np.arange(32) + 1e-10)).all() and memory[0] > 0


@searched(2, 100)
def test_the_capacity_of_a_linear_reservoir_follows_from_its_gramian(rng, scale):
    inputs, width = int(rng.integers(1, 3)), int(rng.integers(1, 5))
    reservoir = A.LinearReservoir(structure=rng.choice(["random", "diagonal"]), radius=rng.uniform(0.5, 0.9))
    target = T.Wiener(T.Multichannel(T.Exponential(0.5), inputs, 1), law=L.Uniform(0, scale or 1))
    model = fitted(target, reservoir, width, int(rng.integers(100)))
    W, U = model.weights["W"], model.weights["U"] * (scale or 1)
    gramian = linalg.solve_discrete_lyapunov(W, U @ U.T)
    reached = [np.linalg.matrix_power(W, lag) @ U for lag in range(64)]
    exact = [np.trace(each.T @ np.linalg.solve(gramian, each)) for each in reached]
    np.testing.assert_allclose(memory_capacity(model, law=target.law), exact, atol=0.04)


@pytest.mark.parametrize("solver", ["ridge", {"name": "gradient", "steps": 1}], ids=["ridge", "gradient"])
def test_every_solver_reports_the_echo_state_property(solver):
    esn = A.ESN(radius=0.5, leak=1, input_scale=1, bias=1)
    (row,) = st.sweep("wiener", esn, width=2, horizon=8, solver=solver).rows
    assert (row["echo_state"], row["contraction"]) == ("proven", pytest.approx(0.5))


def test_a_state_affine_system_rests_where_it_is_stable():
    target = T.Hammerstein(nonlinearity="square", law=L.Uniform(100, 101))
    (row,) = st.sweep(target, "state_affine", width=16, effort="fast").rows
    assert row["echo_state"] == "proven" and row["error"] < 0.02 * row["target_std"]


# The sampled norms.


@dataclass(frozen=True)
class LooselyBounded(st.KernelTarget):
    def kernel(self, lags):
        return 0.9999**lags

    def tail(self, start, p):
        return 0.0, 0.9999**start / 1e-4


def zero_model(target, norm, horizon):
    problem = st.Problem(target, Anything(), norm.family, horizon)
    return norm.measure(problem, problem.model({}, {"f": np.zeros_like}))


def test_a_loose_tail_does_not_inflate_the_error_on_all_lags():
    found = zero_model(LooselyBounded(), st.norms.SampledL2(steps=1), "all")
    assert abs(found.error - (1 - 0.9999**2) ** -0.5) < 4 * found.se


def test_an_estimate_that_rests_on_few_large_errors_takes_more_runs():
    found = zero_model(T.Hammerstein(T.Delay(255), "square", L.Gaussian()), st.norms.SampledL2(steps=2**15), 256)
    assert abs(found.error - math.sqrt(3)) < 4 * found.se < 0.3 * found.error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "p", "horizon", "exact"),
    [
        (T.Exponential(0.9), 2, 64, math.sqrt((1 - 0.81**64) / 0.19)),
        (T.Exponential(0.999), 2, 64, math.sqrt((1 - 0.999**128) / (1 - 0.999**2))),
        (T.Exponential(0.5), 4, 16, 3**0.25 / math.sqrt(0.75)),
        (T.PowerLaw(0.6), 2, "all", math.sqrt(5.591582441177751)),
        (T.Delay(40), 1, 64, math.sqrt(2 / math.pi)),
        (T.Hammerstein(T.Delay(255), "square", L.Gaussian()), 2, 256, math.sqrt(3)),
        (T.Wiener(T.Kernel([1.0, -1.0]), "identity", L.Coloured(0.9)), 2, 2, math.sqrt(0.2)),
        (T.Wiener(T.Delay(3), "identity", L.Sinusoids(3)), 2, 64, math.sqrt(1 / 6)),
    ],
    ids=lambda value: getattr(value, "label", ""),
)
def test_standard_errors_are_calibrated(target, p, horizon, exact, monkeypatch):
    scores = []
    for entropy in range(200):
        monkeypatch.setattr(runs, "TEST_ENTROPY", entropy)
        found = zero_model(target, st.norms.SampledLp(p=p, steps=2**15), horizon)
        scores.append((found.error - exact) / found.se)
    assert abs(np.mean(scores)) < 0.35 and 0.8 < np.std(scores) < 1.2 and np.abs(scores).max() < 5
