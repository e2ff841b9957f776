"""A seeded search for a wrong number in the linear theory, against errors that are computed here from the weights."""

import itertools
import json
import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import linalg, signal

import seqtheory as st
from seqtheory.core.component import RealArray
from seqtheory.core.problem import Problem
from seqtheory.engine import registry
from seqtheory.engine.choose import bounds_for, candidates
from seqtheory.families.continuous.bounds import SampledBound, SmoothnessRate
from seqtheory.families.linear_cnn.bounds.unfoldings import TrainBound
from seqtheory.families.linear_rnn.bounds.hypotheses import StateBound
from seqtheory.numerics.systems.modes import Modes
from seqtheory.sequences.targets.kernels import ModalKernel

NORMS = ("l1", "l2", "hinf")
EFFORTS = ("fast", "standard", "tight")
ARCHITECTURES = ("linear_rnn", "linear_cnn")
LENGTHS = (1, 2, 3, 4, 5, 7, 8, 13, 16, 27, 50)
SCALES = (1.0, 1.0, 1e-150, 1e150, 3e-7)
FREQUENCIES = 2**14
FAR = 2**12
"""Over all lags, a model whose state outlives this many steps is compared from below only."""

pytestmark = pytest.mark.filterwarnings("error")


def seeds(count, quick=()):
    return [seed if seed in quick else pytest.param(seed, marks=pytest.mark.slow) for seed in range(count)]


def pick(rng, options):
    return options[rng.integers(len(options))]


def kernel_of(weights, lags):
    """The model's taps by their definition, in extended precision where the platform has it."""
    weights = {name: array.astype(np.longdouble) for name, array in weights.items()}
    if "W" in weights:
        states = [weights["U"]]
        for _ in range(lags - 1):
            states.append(weights["W"] @ states[-1])
        return weights["C"] @ np.array(states)
    taps = weights["layers.0"]
    for k in range(1, len(weights)):
        taps = np.concatenate([factor @ taps for factor in weights[f"layers.{k}"]])
    return np.concatenate([taps, np.zeros((lags, *taps.shape[1:]))])[:lags]


def norm_of(taps, norm):
    """An enclosure of the norm. By Bernstein's inequality a grid misses the peak by at most a cosine."""
    unit = float(np.abs(taps).max()) or 1.0
    taps = (taps / unit).astype(float)
    if norm == "hinf":
        size = max(FREQUENCIES // taps[0].size, 8 * len(taps))
        peak = unit * np.linalg.norm(np.fft.rfft(taps, size, axis=0), 2, axis=(1, 2)).max()
        return peak, peak / math.cos(math.pi * len(taps) / (2 * size))
    value = unit * (np.linalg.norm(taps) if norm == "l2" else np.linalg.norm(taps, 2, axis=(1, 2)).sum())
    return value, value


def random_weights(rng, architecture, budget, shape):
    width, (lags, outputs, inputs) = budget["width"], shape
    if architecture == "linear_cnn":
        sizes = [inputs, *[width] * (budget["depth"] - 1), outputs]
        return {f"layers.{k}": rng.normal(size=(2, sizes[k + 1], sizes[k])) for k in range(budget["depth"])}
    W = rng.normal(size=(width, width))
    W *= pick(rng, (0.3, 0.9, 1.0, 1 + 4 / lags)) / np.abs(np.linalg.eigvals(W)).max()
    return {"W": W, "U": rng.normal(size=(width, inputs)), "C": rng.normal(size=(outputs, width))}


def random_taps(rng, shape):
    """Among them the kernels on which bounds are attained: one tap, orthogonal taps, and zero."""
    noise, lags = rng.normal(size=shape), np.arange(shape[0])[:, None, None]
    left, _, right = np.linalg.svd(noise, full_matrices=False)
    spike = lags == rng.integers(shape[0])
    return pick(
        rng,
        [
            noise,
            noise * 0.6**lags,
            noise * spike,
            left @ right * spike,
            left @ right * (rng.random(lags.shape) < 0.2),
            noise[:1] * (1.0 + lags) ** -1.5,
            noise[:1] * np.cos(lags**2 * 0.3),
            0 * noise,
        ],
    )


def random_shape(rng):
    return pick(rng, LENGTHS), *pick(rng, [(1, 1), (1, 1), (1, 1), (1, 3), (2, 1), (2, 2), (3, 2), (4, 4)])


def check_planted(rng, shape, widest):
    """The target is a random model plus a known error, which no lower bound may exceed."""
    name, scale, width = pick(rng, ARCHITECTURES), pick(rng, SCALES), int(rng.integers(1, widest + 1))
    budget = {"width": width} | ({"depth": int(rng.integers(1, shape[0].bit_length() + 3))} if "cnn" in name else {})
    model = kernel_of(random_weights(rng, name, budget, shape), shape[0]) * scale
    taps = (model + random_taps(rng, shape) * np.abs(model).max() * pick(rng, (1, 1e-3, 1e-8, 1e-13))).astype(float)
    effort = pick(rng, (*EFFORTS, "standard", "standard")) if shape[0] < 100 else "standard"
    for norm in NORMS:
        problem = Problem(st.targets.Kernel(taps), registry.make("architecture", name), norm, len(taps), effort)
        slack = 4 * np.finfo(np.longdouble).eps * len(taps) * norm_of(model, norm)[1]
        error = norm_of(taps - model, norm)[1] * (1 + 1e-12) + slack
        for bound in bounds_for(problem):
            if claim := bound.evaluate(problem, budget):
                assert 0 <= claim.value <= (error if bound.side == "lower" else math.inf), (bound.source, norm)


@pytest.mark.parametrize("seed", seeds(600, quick=range(30)))
def test_no_lower_bound_exceeds_a_planted_error(seed):
    rng = np.random.default_rng([1, seed])
    check_planted(rng, random_shape(rng), widest=4)


@pytest.mark.parametrize("seed", seeds(30))
def test_no_lower_bound_exceeds_an_error_planted_in_a_long_kernel(seed):
    """Only here are SVDs randomised, sections moved or tiled, and singular vectors taken in a later tier."""
    rng = np.random.default_rng([4, seed])
    check_planted(rng, (int(rng.integers(200, 1200)), *pick(rng, [(1, 1), (1, 1), (1, 2), (2, 2)])), widest=26)


@dataclass(frozen=True)
class Poles(ModalKernel):
    """The kernel C diag(poles)^s U."""

    poles: RealArray
    U: RealArray
    C: RealArray

    @property
    def modes(self):
        return Modes(-np.log(self.poles), self.C.T[:, :, None] * self.U[:, None])

    def kernel(self, lags):
        return self.modes.at(lags)


@pytest.mark.parametrize("seed", seeds(100, quick=range(5)))
def test_a_slow_mode_that_is_left_out_is_measured_and_no_lower_bound_exceeds_it(seed):
    rng = np.random.default_rng([3, seed])
    width, (_, outputs, inputs) = int(rng.integers(1, 4)), random_shape(rng)
    poles, norm, horizon = (
        1 - 10 ** rng.uniform(-11, -0.1, width + 1),
        pick(rng, NORMS),
        pick(rng, ("all", "all", 5001)),
    )
    p = 2 if norm == "l2" else 1
    sums = np.expm1(p * np.log(poles) * (math.inf if horizon == "all" else horizon)) / np.expm1(p * np.log(poles))
    U, C = rng.normal(size=(width + 1, inputs)) * pick(rng, SCALES), rng.normal(size=(outputs, width + 1))
    C *= np.append(np.ones(width), pick(rng, (1, 1e-3, 1e-6))) / sums ** (1 / p)
    error = math.hypot(*U[-1]) * math.hypot(*C[:, -1]) * sums[-1] ** (1 / p)
    effort, budget = pick(rng, ("fast", "standard", "standard")), {"width": width}
    problem = Problem(Poles(poles, U, C), st.architectures.LinearRNN(), norm, horizon, effort)
    model = problem.model(budget, {"W": np.diag(poles[:-1]), "U": U[:-1], "C": C[:, :-1]})
    measured = candidates("norm", norm).pick(problem)[0].measure(problem, model)
    assert measured.low - measured.floor <= error <= measured.ceiling
    assert measured.error <= 1.01 * error + measured.floor
    for bound in bounds_for(problem):
        if bound.side == "lower" and (claim := bound.evaluate(problem, budget)):
            assert claim.value <= error * (1 + 1e-9), bound.source


def random_table(rng):
    """A kernel given as numbers, and its horizon."""
    taps = random_taps(rng, random_shape(rng)) * pick(rng, SCALES)
    horizon = pick(rng, (len(taps), len(taps), "all", 2 * len(taps) + 1))
    return st.targets.Kernel(taps, zero_tail=horizon != len(taps)), horizon


def random_formula(rng):
    """A kernel with a closed form, often at the edge of its parameters, and its horizon."""
    targets, scale, terms = st.targets, pick(rng, SCALES), rng.integers(1, 5)
    frequency = pick(rng, (0.0, math.pi, rng.uniform(0, math.pi)))
    base = pick(
        rng,
        [
            targets.Exponential(pick(rng, (0.0, -0.9, 0.5, 1e-200, -0.9999, 1 - 1e-9))),
            targets.ExponentialSum(tuple(rng.normal(size=terms) * scale), tuple(10 ** rng.uniform(-3, 7, terms))),
            targets.DampedOscillation(pick(rng, (0.1, 0.9, 0.995)), frequency, pick(rng, (0.0, 1.0, math.pi / 2))),
            targets.Kink(pick(rng, (0, 3, 40)), pick(rng, (0.01, 2.0, 30.0)), frequency),
            targets.PowerLaw(pick(rng, (1.1, 1.5, 4.0, 16.0)), pick(rng, (1e-6, 0.1, 1.0, 1e6))),
            targets.Delay(pick(rng, (0, 1, 2, 9))),
            targets.Echoes((0, 3, 17), tuple(rng.normal(size=3) * scale)),
            targets.Airy(pick(rng, (0.0, 12.0)), pick(rng, (1.0, 3.0))),
            targets.TensorTrain(int(rng.integers(1, 6)), 2),
        ],
    )
    target = targets.Multichannel(base, *random_shape(rng)[1:]) if rng.random() < 0.4 else base
    return target, pick(rng, ("all", "all", "all", pick(rng, LENGTHS), 300))


def check_row(results, row, target):
    """The stored error encloses the one computed here, and the bounds bracket it."""
    weights, norm, floor = results.fitted(row["trial"]).weights, row["norm"], row["floor"]
    lags = FAR if row["horizon"] == "all" else row["horizon"]
    error = target.taps(lags) - kernel_of(weights, lags)
    low, high = norm_of(error, norm)
    is_whole = row["horizon"] != "all" or norm_of(error[lags // 2 :], "l1")[0] <= 1e-3 * floor
    if is_whole or norm != "hinf":
        assert low <= row["error"] * (1 + 1e-9) + floor, ("error too low", low)
    if is_whole:
        assert row["error_low"] <= high * (1 + 1e-9) + floor, ("error too high", high)
        assert row["lower"] <= high * (1 + 1e-9) + floor, ("lower bound too high", high)
    assert row["error_low"] <= row["upper"] * (1 + 1e-9) + floor, "the upper bound is not attained"


def check_sweep(rng, target, horizon):
    name, widths = pick(rng, ARCHITECTURES), sorted({int(width) for width in rng.integers(1, 6, 3)})
    options = {"norm": pick(rng, NORMS), "horizon": horizon, "effort": pick(rng, (*EFFORTS, "fast", "standard"))}
    options |= {"depth": int(rng.integers(1, 8))} if name == "linear_cnn" else {}
    results = st.sweep(target, name, width=widths, **options)
    rows = results.rows
    assert [row["status"] for row in rows] == ["ok"] * len(widths), [row.get("reason") for row in rows]
    for row in rows:
        check_row(results, row, target)
    for narrow, wide in itertools.pairwise(rows):
        assert wide["error_low"] <= narrow["error"] * (1 + 1e-8) + wide["floor"], "the error rises with the width"
    assert st.verify(results) == []
    (alone,) = st.sweep(target, name, width=widths[-1], **options).rows
    assert {**alone, "seconds": 0} == {**rows[-1], "seconds": 0}, "a result depends on its ladder"


@pytest.mark.parametrize("draw", [random_table, random_formula])
@pytest.mark.parametrize("seed", seeds(100, quick=range(2, 6)))
def test_a_random_sweep_is_right_bracketed_monotone_verified_and_free_of_its_ladder(seed, draw):
    rng = np.random.default_rng([2, seed])
    check_sweep(rng, *draw(rng))


def check_tails(target, start, stop):
    """The tails from two lags differ by the taps between, and the expansion is within its remainder of those."""
    taps = target.at(np.arange(start, stop))
    expansion = target.expansion(start, math.inf) if hasattr(target, "expansion") else None
    for p, norm in enumerate(("l1", "l2"), 1):
        (under, over), later = target.tail(start, p), np.array(target.tail(stop, p))
        low, high = later + norm_of(taps, norm) if p == 1 else np.hypot(later, norm_of(taps, norm))
        rounding = 1e-11 * target.tail(0, p)[1]
        if whole := expansion and target.expansion(0, math.inf):
            rounding += 10 * whole.modes.tap_rounding(p, math.inf, stop)
        assert 0 <= under <= over and under <= high + rounding and low <= over + rounding
        if expansion:
            missed = norm_of(taps - expansion.modes.at(np.arange(len(taps))), norm)[0]
            assert missed <= expansion.remainder(p) + rounding


@pytest.mark.parametrize("seed", seeds(300, quick=range(15)))
def test_tails_and_expansions_agree_with_the_taps(seed):
    rng = np.random.default_rng([5, seed])
    start = pick(rng, (0, 1, 5, 41, 300))
    check_tails(random_formula(rng)[0], start, start + pick(rng, (1, 30, 5000)))


@pytest.mark.parametrize("seed", seeds(40))
def test_a_random_system_has_its_taps_tails_and_brackets(seed, tmp_path):
    rng = np.random.default_rng([6, seed])
    states, (_, outputs, inputs), scale = int(rng.integers(1, 7)), random_shape(rng), pick(rng, SCALES)
    A, B, C, D = (rng.normal(size=shape) for shape in itertools.product((states, outputs), (states, inputs)))
    A = pick(rng, (A, np.triu(A), np.eye(states) + np.eye(states, k=1)))
    D, gap, dt = D * pick(rng, (0, 1)), pick(rng, (0.5, 0.05, 0.02)), pick(rng, (None, 0.3))
    poles = np.linalg.eigvals(A)
    A = A - (poles.real.max() + gap) * np.eye(states) if dt else A * (1 - gap) / np.abs(poles).max()
    np.savez(tmp_path / "system.npz", A=A, B=B * scale, C=C, D=D * scale)
    target = st.targets.StateSpace(tmp_path / "system.npz", dt, "continuous" if dt else "discrete")
    W, U = signal.cont2discrete((A, B, C, D), dt)[:2] if dt else (A, B)
    taps = np.concatenate([D[None], kernel_of({"W": W, "U": U, "C": C}, 500)])[0 if D.any() else 1 :] * scale
    assert norm_of(target.taps(len(taps)) - taps, "l1")[0] <= 1e-10 * norm_of(taps, "l1")[0]
    check_tails(target, pick(rng, (0, 256, 300)), 1000)
    check_sweep(rng, target, pick(rng, ("all", "all", 40)))


def flow_of(weights, dt, steps):
    """C exp(Wt) U at 64 midpoints in each step, and those times."""
    W, U, C, step = weights["W"], weights["U"], weights["C"], dt / 64
    kernel = kernel_of({"W": linalg.expm(W * step), "U": linalg.expm(W * step / 2) @ U, "C": C}, 64 * steps)
    return kernel, (np.arange(64 * steps) + 0.5) * step


@pytest.mark.parametrize("seed", seeds(60, quick=range(2)))
def test_a_pulse_planted_in_continuous_time_is_measured_and_no_lower_bound_exceeds_it(seed):
    rng = np.random.default_rng([7, seed])
    width, (_, outputs, inputs), scale = int(rng.integers(1, 4)), random_shape(rng), pick(rng, SCALES)
    weights = random_weights(rng, "linear_rnn", {"width": width}, (50, outputs, inputs))
    weights |= {"W": weights["W"] - 1.2 * np.eye(width), "U": weights["U"] * scale}
    poles, vectors = np.linalg.eig(weights["W"])
    gain = rng.normal(size=(outputs, inputs)) * scale * pick(rng, (1, 1e-4))
    dt, centre, spread = pick(rng, (0.1, 0.25)), rng.uniform(2, 4), pick(rng, (0.02, 0.2))

    def kernel(t):
        model = weights["C"] @ vectors * np.exp(np.outer(t, poles))[:, None] @ np.linalg.solve(vectors, weights["U"])
        return model.real + np.exp(-(((t - centre) / spread) ** 2))[:, None, None] * gain

    target, budget = st.targets.KernelFunction(kernel, duration=6, dt=dt), {"width": width}
    problem = Problem(target, st.architectures.ContinuousRNN(), "l1", round(6 / dt), pick(rng, EFFORTS))
    error = norm_of(gain[None], "l1")[0] * spread * math.sqrt(math.pi)
    measured = st.norms.ContinuousL1().measure(problem, problem.model(budget, weights))
    assert measured.error == pytest.approx(error, rel=1e-6, abs=measured.floor)
    for bound in bounds_for(problem):
        if bound.side == "lower" and (claim := bound.evaluate(problem, budget)):
            assert claim.value <= error + measured.floor, bound.source


@pytest.mark.parametrize("seed", seeds(24))
def test_a_continuous_sweep_agrees_with_the_midpoint_rule(seed):
    rng, targets = np.random.default_rng([8, seed]), st.targets
    step = {"dt": pick(rng, (0.125, 0.25)), "duration": pick(rng, (None, 6.0))}
    target = pick(
        rng,
        [
            targets.DelayedGamma(int(rng.integers(4)), pick(rng, (0.0, 0.5625, 2.0)), **step),
            targets.GaussianBump(rng.uniform(0, 4), pick(rng, (0.1, 1.0)), **step),
            targets.ContinuousOscillation(rng.uniform(0.5, 2), pick(rng, (0.0, 3.0, 20.0)), **step),
            targets.ContinuousPowerLaw(pick(rng, (1.5, 9.0)), **step),
        ],
    )
    results = st.sweep(target, "continuous_rnn", width=[1, 3, 4], effort=pick(rng, EFFORTS[:2]))
    assert [row["status"] for row in results.rows] == ["ok"] * 3 and st.verify(results) == []
    for row in results.rows:
        model, times = flow_of(
            results.fitted(row["trial"]).weights, target.dt, round((target.duration or 64) / target.dt)
        )
        error = (target.at(times) - model) * times[0] * 2
        summed = norm_of(error, "l1")[0]
        assert summed <= row["error"] * 1.002 + row["floor"]
        if target.duration or norm_of(error[len(error) // 2 :], "l1")[0] < 1e-5 * summed:
            assert max(row["error"], row["lower"]) <= summed * 1.002 + row["floor"]


def test_verify_recomputes_every_linear_bound(tmp_path):
    """The stored bounds are made a little better than what is proven."""
    targets, checked = st.targets, set()
    for index, (target, name, options) in enumerate(
        [
            (targets.Delay(3), "linear_rnn", {"norm": "l1"}),
            (targets.Kink(), "linear_cnn", {"norm": ["l2", "hinf"], "depth": 4, "horizon": 20}),
            (targets.GaussianBump(dt=0.5), "continuous_rnn", {}),
        ]
    ):
        out = tmp_path / str(index)
        assert st.verify(st.sweep(target, name, width=1, out=out, **options)) == []
        for path in (out / "records").glob("*.json"):
            record = json.loads(honest := path.read_text())
            claimed = {name: bound for name, bound in record["bounds"].items() if bound["value"]}
            for bound in claimed.values():
                bound["value"] *= 0.999 if bound["side"] == "upper" else 1.001
            path.write_text(json.dumps(record))
            messages = " ".join(defect.message for defect in st.verify(out))
            checked |= {name for name, bound in claimed.items() if f"{bound['source']} is stored as" in messages}
            path.write_text(honest)
    linear = StateBound | TrainBound | SampledBound | SmoothnessRate
    assert checked >= {name for name, entry in registry.entries("bound").items() if issubclass(entry.value, linear)}
