"""The default optimiser against 2,000 steps of Adam at 0.01, by test error and CPU time on one thread.

No setting was chosen on these targets, but for `narma`, `power_law` and the furnace.
Run one part with OPTIMISER_PARTS=noiseless.
"""

import os
import statistics
import time

import torch
from harness import DATA, Goal
from threadpoolctl import threadpool_limits

import seqtheory as st

T = st.targets
ADAM = st.solvers.Gradient(optimizer="adam", learning_rate=0.01)
NOISELESS = [
    T.Wiener(linear=T.Exponential(0.6), nonlinearity="square"),
    T.Hammerstein(linear=T.Exponential(0.9), nonlinearity="cube"),
    T.Volterra(coefficients=(0, 1, 0.3, 0.2), decay=0.6, coupling=0.9),
    T.ForcedOscillator(damping=0.35, cubic=0.5),
    T.Lorenz96(),
]
MODELS = [("rnn", 8), ("gru", 16), ("lstm", 8), ("rnn", 16), ("gru", 8), ("lstm", 16)]
RECORDS = {
    "tanks": (
        "dataBenchmark.csv",
        {"inputs": "uEst", "outputs": "yEst", "test_inputs": "uVal", "test_outputs": "yVal"},
    ),
    "furnace": ("gas-furnace.csv", {"inputs": 0, "outputs": 1, "test_from": 200}),
    "ballbeam": ("ballbeam.dat", {"inputs": 0, "outputs": 1}),
    "heater": ("tclab_siso.txt", {"inputs": 1, "outputs": 2}),
    "industrial dryer": ("dryer2.dat", {"inputs": [1, 2, 3], "outputs": [4, 5, 6]}),
    "sunspots": ("sunspots.csv", {"inputs": [], "outputs": 1}),
    "laser": ("santafe_laser.npy", {"inputs": [], "outputs": 0}),
}
LARGE = [(T.NARMA(), "gru", {"width": 182}), (T.ForcedOscillator(), "tcn", {"width": 80, "depth": 8})]


def compared(target, architecture, **budget):
    """Adam's error over the default's, and the default's CPU time over Adam's."""
    runs = []
    for solver in (ADAM, st.solvers.Gradient()):
        start = time.process_time()
        row = st.sweep(target, architecture, solver=solver, trainer={"accelerator": "cpu"}, **budget).table.iloc[0]
        runs.append((row.error, time.process_time() - start))
    (adam, adam_seconds), (ours, seconds) = runs
    errors, times = f"{adam:.3g} to {ours:.3g}", f"{adam_seconds:.0f} s to {seconds:.0f} s"
    print(f"    {row.target:.40}, {architecture} {budget}: {errors}, {times}", flush=True)
    return adam / ours, seconds / adam_seconds


def summary(name, cells, goal):
    gains, times = zip(*cells, strict=True)
    yield Goal(f"{name}: Adam's error over ours, geometric mean", statistics.geometric_mean(gains), ">=", goal)
    yield Goal("the same, least", min(gains), ">=", 1)
    yield Goal("our CPU time over Adam's, most", max(times), "<=", 2)


def noiseless():
    pairs = [
        (target, MODELS[(3 * index + k) % len(MODELS)]) for index, target in enumerate(NOISELESS) for k in range(3)
    ]
    cells = [compared(target, name, width=width) for target, (name, width) in pairs]
    yield from summary(f"{len(cells)} noiseless cells of up to 1,200 parameters", cells, 100)


def narma():
    yield from summary("narma, width 16", [compared("narma", name, width=16) for name in ("rnn", "gru", "lstm")], 8)


def linear():
    best = st.sweep("power_law", "linear_rnn", width=8).table.error[0]
    for name in ("linear_rnn", "ssm"):
        errors = st.sweep("power_law", name, width=8, solver="gradient", seeds=range(5)).table.error
        yield Goal(
            f"{name} on power_law, width 8: median error over the construction's", errors.median() / best, "<=", 1.05
        )


def recordings():
    targets = [T.Recording(path=DATA / file, **options) for file, options in RECORDS.values()]
    cells = [compared(target, name, width=8) for target in targets for name in ("rnn", "lstm")]
    yield from summary(f"{len(cells)} cells on noisy recordings", cells, 1)


def large():
    yield from summary("100,000 parameters", [compared(target, name, **budget) for target, name, budget in LARGE], 1)


PARTS = {part.__name__: part for part in (noiseless, narma, linear, recordings, large)}


def goals():
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in ("rnn", "gru", "lstm", "tcn"):  # Compile their passes.
            for precision in ("auto", 64):
                st.sweep("narma", name, width=2, horizon=8, solver=st.solvers.Gradient(2, precision=precision))
        for name in os.environ.get("OPTIMISER_PARTS", ",".join(PARTS)).split(","):
            yield from PARTS[name]()
