"""Static functions: each construction with its norm and bounds, through the public entry point.

No library tracks a network's breakpoints, so the baseline for a norm is the torch module on a grid of eight points a
piece; there the ratio of errors shows what the grid misses. The peer of Remez's exchange is SciPy's
linear programme on a grid, whose time includes no proof of its error.
"""

import tempfile
import time

import numpy as np
from harness import Case, Goal

import seqtheory as st
from seqtheory.families.static.numerics.bases import Chebyshev, Fourier

T = st.targets
CUBIC = T.Polynomial((0.3, -2.0, 7.0, -5.5))
ROUGH, PERIODIC = T.Cusp(0.7), T.PeriodicCusp(1.3)
EXPERIMENTS = ("jackson_bernstein", "barron_vs_grid", "depth_separation", "yarotsky")
POINTS_PER_PIECE = 8


def error_of(*arguments, **options):
    return next(iter(st.sweep(*arguments, **options).records.values()))["measurement"]["error"]


def by_width(target, architecture, solver, norm="l2", **fixed):
    return lambda width: lambda: error_of(target, architecture, solver=solver, norm=norm, width=width, **fixed)


def by_depth(target, solver, width):
    return lambda depth: lambda: error_of(target, "relu_network", solver=solver, width=width, depth=depth)


def sawtooth(solver, depth):
    """The size is the tent map's pieces, rounded down to a power of two."""
    return lambda pieces: by_width(T.Tent(pieces.bit_length() - 1), "relu_network", solver, "l1", depth=depth)(4)


def interpolant(width, norm):
    problem, budget = st.Problem(CUBIC, st.architectures.ReluNetwork(), norm, None), {"width": width, "depth": 1}
    return problem, problem.model(budget, st.solvers.UniformKnots().construct(problem, budget, None))


def exact(norm):
    def prepare(width):
        problem, model = interpolant(width, norm.family)
        return lambda: norm.measure(problem, model).error

    return prepare


def on_a_grid(power):
    def prepare(width):
        import torch

        module, count = interpolant(width, "l2")[1].module(), POINTS_PER_PIECE * width
        x = (np.arange(count) + 0.5) / count

        def work():
            with torch.no_grad():
                y = torch.cat([module(rows) for rows in torch.tensor(x[:, None]).split(64)]).numpy()[:, 0]
            return float(np.linalg.norm(y - CUBIC.at(x), power) / count ** (1 / power))

        return work

    return prepare


def linear_programme(target, basis):
    def prepare(width):
        from scipy.optimize import linprog

        def work():
            x = np.union1d(basis.grid(max(512, 12 * basis.size(width))), 0.0)
            matrix, y, ones = basis.matrix(x, width), target.at(x), np.ones((len(x), 1))
            rows = np.block([[matrix, -ones], [-matrix, -ones]])
            best = linprog(np.eye(rows.shape[1])[-1], rows, np.append(y, -y), bounds=(None, None)).x[:-1]
            fine = np.union1d(basis.grid(8 * len(x)), 0.0)
            return float(np.abs(target.at(fine) - basis.evaluate(best, fine)).max())

        return work

    return prepare


def trained(target, architecture):
    return by_width(
        target, architecture, {"name": "gradient", "steps": 100, "optimizer": "adam", "learning_rate": 0.01}
    )


WIDE, MEDIUM, SERIES, PIECES = (100, 10_000, 100_000), (64, 1000, 10_000), (4, 12, 120), (2**8, 2**16, 10 * 2**16)
RELU, THRESHOLD, TRIG = "relu_network", "threshold_network", "trigonometric_polynomial"
PROGRAMME = "scipy linprog on a grid"

CASES = [
    *(
        Case(f"static {norm.family} error, exact", "pieces", (100, 500, 5000), exact(norm), "torch on a grid", grid)
        for norm, grid in [
            (st.norms.FunctionSup(), on_a_grid(np.inf)),
            (st.norms.FunctionL1(), on_a_grid(1)),
            (st.norms.FunctionL2(), on_a_grid(2)),
        ]
    ),
    Case(
        "minimax, trigonometric, S2, S8",
        "orders",
        SERIES,
        by_width(PERIODIC, TRIG, "minimax", "sup"),
        PROGRAMME,
        linear_programme(PERIODIC, Fourier()),
    ),
    Case(
        "minimax, polynomial, S2, S8",
        "orders",
        SERIES,
        by_width(ROUGH, "polynomial", "minimax", "sup"),
        PROGRAMME,
        linear_programme(ROUGH, Chebyshev(-1.0, 1.0)),
    ),
    Case("least_squares", "orders", SERIES, by_width(PERIODIC, TRIG, "least_squares")),
    Case("least_deviations", "orders", SERIES, by_width(ROUGH, "polynomial", "least_deviations", "l1")),
    *(
        Case(f"{name}, S1", "units", WIDE, by_width(ROUGH, THRESHOLD, name, "sup"))
        for name in ("uniform_steps", "adaptive_steps")
    ),
    *(
        Case(f"{name}, S6", "units", WIDE, by_width(CUBIC, RELU, name, "sup"))
        for name in ("uniform_knots", "adaptive_knots", "balanced_knots")
    ),
    *(
        Case(f"sampled_units, {name}, S5", "units", MEDIUM, by_width(T.Barron(10), name, "sampled_units"))
        for name in (THRESHOLD, RELU, "cosine_network")
    ),
    Case("random_features", "units", (16, 100, 1000), by_width(T.Barron(10), RELU, "random_features")),
    Case(
        "constant, sampled sup error", "inputs", (2, 20, 200), lambda d: by_width(T.Wave(d), RELU, "constant", "sup")(1)
    ),
    Case("box_grid, S7", "units", MEDIUM, by_width(T.Wave(3), RELU, "box_grid", depth=2)),
    Case("bump_grid", "units", MEDIUM, by_width(T.Wave(3), "radial_network", "bump_grid")),
    Case("tent_composition", "pieces", PIECES, sawtooth("tent_composition", 10)),
    Case("leading_teeth, S4", "pieces", PIECES, sawtooth("leading_teeth", 4)),
    Case(
        "radial_composition",
        "units a layer",
        (16, 100, 1000),
        by_width(T.Radial(5), RELU, "radial_composition", depth=2),
    ),
    Case("yarotsky_polynomial, S3", "layers", (3, 6, 60), by_depth(T.Product(6), "yarotsky_polynomial", 24)),
    Case(
        "yarotsky_smooth", "units a layer", (200, 1000, 10_000), by_width(T.Wave(2), RELU, "yarotsky_smooth", depth=17)
    ),
    Case("best_construction, S3", "units a layer", (4, 30, 300), by_width(T.Square(), RELU, "auto", depth=2)),
    Case("gradient, relu_network, 100 steps", "units", (16, 100, 1000), trained(T.Radial(5), RELU)),
]


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def refusal():
    try:
        st.sweep(T.Barron(64), RELU, solver=st.solvers.BoxGrid(cells=4), width=1000, depth=2)
    except st.InputError:
        return
    raise AssertionError("4^64 boxes were not refused")


def goals():
    for norm in ("sup", "l1", "l2"):
        work = by_width(T.Square(), RELU, "yarotsky_polynomial", norm, depth=20)(3)
        yield Goal(f"exact {norm} error of 2^20 pieces, 20 layers: seconds", seconds(work), "<=", 5)
    work = by_width(T.Square(), RELU, "uniform_knots", "sup")(2**20)
    yield Goal("exact sup error of 2^20 pieces, one layer: seconds", seconds(work), "<=", 5)
    yield Goal("refusal of 4^64 boxes: seconds", seconds(refusal), "<=", 0.1)
    for name in EXPERIMENTS:
        with tempfile.TemporaryDirectory() as out:
            yield Goal(f"experiment {name}: seconds", seconds(lambda n=name, o=out: st.experiment(n, out=o)), "<=", 60)
