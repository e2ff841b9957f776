"""Reservoirs against reservoirpy's NumPy back end, in float64.

With fixed settings, both sides draw W, U and b from like distributions, but not the same matrices.
"""

import statistics
import tracemalloc
from functools import partial

import numpy as np
from harness import DATA, Case, Goal, timed
from scipy.sparse import csr_array

import seqtheory as st
from seqtheory.analysis.reservoirs import internal_approximation, memory_capacity
from seqtheory.families.reservoirs.solvers.examples import Batch, Examples
from seqtheory.families.reservoirs.solvers.readouts import Run, fit_readouts

ESN, Linear, Affine = st.architectures.ESN, st.architectures.LinearReservoir, st.architectures.StateAffine
Recording = st.targets.Recording

RADIUS, SCALE, RIDGE, WASHOUT = 0.9, 0.2, 1e-6, 100
FIXED = ESN(structure="gaussian", radius=RADIUS, leak=1, input_scale=SCALE, bias=SCALE)
SOLVER = {"name": "ridge", "ridge": RIDGE, "washout": WASHOUT}
SHAPES = {"1 x 20,000": (1, 20_000), "64 x 500": (64, 500)}


def series(target, batch, steps):
    """Training runs and one test run, with standardised inputs."""
    rng = np.random.default_rng(2027)
    (x, y), (test_x, test_y) = target.sample(rng, batch, steps), target.sample(rng, 1, 2000)
    return (x - x.mean()) / x.std(), y, (test_x - x.mean()) / x.std(), test_y


def error_of(*arguments, **options):
    return next(iter(st.sweep(*arguments, **options).records.values()))["measurement"]["error"]


def recording(data):
    x, y, test_x, test_y = data
    return Recording(x, y, test_x=test_x, test_y=test_y, warmup=WASHOUT)


def ours(units, data, seed=0, architecture=FIXED, solver=SOLVER):
    """Build, run, fit and test, through the public entry point."""
    return error_of(recording(data), architecture, width=units, solver=solver, seeds=seed)


def peer_error(reservoir, data):
    from reservoirpy.nodes import Ridge

    x, y, test_x, test_y = data
    model = reservoir >> Ridge(RIDGE)
    model.fit(*((x[0], y[0]) if len(x) == 1 else (x, y)), warmup=WASHOUT)
    return float(np.sqrt(np.mean((model.run(test_x[0]) - test_y[0])[WASHOUT:] ** 2)))


def reservoirpy(units, data, seed=0, defaults=False):
    from reservoirpy.mat_gen import uniform
    from reservoirpy.nodes import Reservoir

    drive = {"Win": uniform, "input_connectivity": 1.0, "bias": partial(uniform, low=-SCALE, high=SCALE)}
    settings = {} if defaults else {"sr": RADIUS, "input_scaling": SCALE, **drive}
    return peer_error(Reservoir(units, seed=seed, **settings), data)


def by_units(side, **options):
    return lambda units: partial(side, units, series(st.targets.ForcedOscillator(), 1, 5000), **options)


def by_steps(side, **options):
    return lambda steps: partial(side, 100, series(st.targets.ForcedOscillator(), 1, steps), **options)


def swept(target, architecture, **options):
    return lambda width: partial(error_of, target, architecture, width=width, **options)


def analysed(analysis):
    def prepare(units):
        results = st.sweep(
            "narma", FIXED, width=units, horizon=64, solver={"name": "ridge", "ridge": RIDGE, "rows": 64}
        )
        model = results.fitted(results.table.trial[0])

        def work():
            analysis(model)

        return work

    return prepare


UNITS, STEPS = (20, 100, 1000), (2000, 10_000, 100_000)
ORTHOGONAL = ESN(radius=RADIUS, leak=1, input_scale=SCALE, bias=SCALE)
REGISTER = Linear(structure="nilpotent")
CASES = [
    Case("esn, ridge", "units", UNITS, by_units(ours), "reservoirpy", by_units(reservoirpy)),
    Case("esn, ridge", "steps", STEPS, by_steps(ours), "reservoirpy", by_steps(reservoirpy)),
    Case(
        "esn, orthogonal", "units", UNITS, by_units(ours, architecture=ORTHOGONAL), "reservoirpy", by_units(reservoirpy)
    ),
    Case("esn, with the search", "steps", STEPS, by_steps(ours, architecture=ESN(), solver="ridge")),
    Case("linear_reservoir, polynomial", "states", (2, 4, 40), swept("hammerstein", Linear())),
    Case("linear_reservoir, neural", "states", (2, 5, 50), swept("hammerstein", Linear(readout="neural"))),
    Case("state_affine", "states", (8, 25, 250), swept("hammerstein", Affine())),
    Case("Volterra construction, V1", "lags", (2, 6, 60), swept("volterra", REGISTER, solver="construct")),
    Case("memory capacity", "units", (10, 30, 300), analysed(memory_capacity)),
    Case("V5", "units", UNITS, analysed(lambda model: internal_approximation(model, model))),
]


def on_one_reservoir(units, data):
    """Our test error over reservoirpy's when it is given our W, U and b: the ratio without the luck of the draw."""
    from reservoirpy.nodes import Reservoir

    results = st.sweep(recording(data), FIXED, width=units, solver=SOLVER)
    model = results.fitted(results.table.trial[0])
    U = model.weights["U"] / model.units.x_scale
    reservoir = Reservoir(W=csr_array(model.weights["W"]), Win=U, bias=model.weights["b"] - U @ model.units.x_offset)
    return results.table.error[0] / peer_error(reservoir, data)


def speed_goals():
    speedups, ratios, paired = [], [], []
    for name, shape in SHAPES.items():
        data = series(st.targets.NARMA(), *shape)
        ours(200, data), reservoirpy(50, data)
        for units, seeds in ((50, 8), (200, 8), (1000, 3)):
            runs = [[timed(partial(side, units, data, s), 1e-9) for s in range(seeds)] for side in (ours, reservoirpy)]
            (our_time, our_error), (peer_time, their_error) = np.median(runs, axis=1)
            speedups.append(peer_time / our_time)
            paired.append(on_one_reservoir(units, data))
            ratios.append(our_error / their_error)
            yield Goal(f"speed-up over reservoirpy, {units} units, {name}", speedups[-1], ">=", 2)
    yield Goal("speed-up over reservoirpy, geometric mean", statistics.geometric_mean(speedups), ">=", 5)
    yield Goal("test error / reservoirpy's, same reservoir, worst of the six", round(max(paired), 3), "<=", 1)
    yield Goal(
        "test error / reservoirpy's, own random draws, geometric mean", statistics.geometric_mean(ratios), "<=", 1
    )


def against_defaults(data):
    """Our median error over reservoirpy's, each with its default reservoir. The peer gets standardised inputs too."""
    own = [ours(100, data, seed, ESN(), "ridge") for seed in range(5)]
    return statistics.median(own) / statistics.median(reservoirpy(100, data, seed, True) for seed in range(5))


def peak_bytes(steps):
    results = st.sweep("narma", FIXED, width=100, horizon=64, solver={"name": "ridge", "rows": 64})
    weights = results.fitted(results.table.trial[0]).weights
    x, y = st.targets.NARMA().sample(np.random.default_rng(0), 1, steps)
    split = steps * 4 // 5
    examples = Examples([Batch(x[:, :split], y[:, :split], WASHOUT)], [Batch(x, y, split)], None, None)
    tracemalloc.start()
    fit_readouts(Run(FIXED.dynamics(weights), weights["rest"], 200), [(FIXED, {})], examples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def goals():
    yield from speed_goals()
    narma = series(st.targets.NARMA(), 1, 6000)
    yield Goal("default esn / reservoirpy's, NARMA-10", against_defaults(narma), "<=", 1)
    yield Goal("peak memory, 1,000,000 steps / 100,000", round(peak_bytes(10**6) / peak_bytes(10**5), 2), "<=", 1)
    if DATA.is_dir():
        laser = np.load(DATA / "santafe_laser.npy").reshape(1, -1, 1)
        laser = (laser - laser[:, :8000].mean()) / laser[:, :8000].std()
        ahead = laser[:, :7999], laser[:, 1:8000], laser[:, 8000:-1], laser[:, 8001:]
        yield Goal("default esn / reservoirpy's, Santa Fe laser", against_defaults(ahead), "<=", 1)
        rows = {"validation_rows": "2400:3000", "test_from": 3000}
        exchanger = Recording(path=DATA / "exchanger.dat", inputs=1, outputs=2, **rows)
        errors = st.sweep(exchanger, ESN(), width=100, seeds=range(5)).table.error
        yield Goal("default esn, 100 units, heat exchanger, worst of 5 seeds", errors.max(), "<=", 0.19)
