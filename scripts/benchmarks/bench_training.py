"""Training against a plain torch loop, at the same steps, batch and length. Errors are the last batch's RMS."""

from functools import partial

import plain_torch
from harness import Case, Goal, timed
from threadpoolctl import ThreadpoolController

import seqtheory as st
from seqtheory.engine import registry

BATCH, LENGTH = 32, 256
ADAM = {"optimizer": "adam", "learning_rate": 0.01}
WIDTHS, SEEDS = (4, 8, 16, 32), 8
LINEAR = st.targets.PowerLaw(1.2)
NONLINEAR = st.targets.Wiener(linear=st.targets.Exponential(0.7))

RUNS = {
    "linear_rnn": (LINEAR, 200, 20),
    "ssm": (LINEAR, 200, 20),
    "linear_cnn": (LINEAR, 100, 1),
    "rnn": (NONLINEAR, 60, 3),
    "gru": (NONLINEAR, 30, 1),
    "lstm": (NONLINEAR, 40, 1),
    "tcn": (NONLINEAR, 20, 1),
    "transformer": (NONLINEAR, 10, 1),
}
"""For each architecture: the target, the steps that are timed, and the speed-up aimed at."""


def ours(target, name, widths, seeds, **parameters):
    architecture = registry.make("architecture", name)
    fixed = {"depth": plain_torch.DEPTHS.get(name), "heads": 1, "feedforward": plain_torch.FEEDFORWARD}
    budgets = [{axis: (fixed | {"width": width})[axis] for axis in architecture.axes} for width in widths]
    jobs = [st.Job(budget, seed) for budget in budgets for seed in range(seeds)]
    solver = st.solvers.Gradient(**ADAM | {"batch_size": BATCH, "length": LENGTH, "loss": "sampled"} | parameters)
    problem = st.Problem(target, architecture, "l2", solver.length)
    return lambda: [each.curves["loss"][-1, 1] for each in solver.solve(problem, jobs, st.Runtime())][-1]


def plain(target, name, widths, steps, length=LENGTH):
    """NumPy, which only makes the data, gets one thread: its idle ones would slow torch's down."""
    pools = ThreadpoolController()

    def work():
        with pools.limit(limits=1, user_api="blas"):
            return [plain_torch.train(target, name, width, 0, steps, BATCH, length) for width in widths][-1]

    return work


def speed_up(target, name, steps):
    """The plain loop's seeds all cost the same, so one is timed."""
    ours(target, name, WIDTHS, 1, steps=1)(), plain(target, name, WIDTHS, 1)()
    theirs = SEEDS * timed(plain(target, name, WIDTHS, steps))[0]
    return theirs / timed(ours(target, name, WIDTHS, SEEDS, steps=steps))[0]


def goals():
    for name, (target, steps, goal) in RUNS.items():
        yield Goal(
            f"{name}: speed-up on a plain loop, widths 4..32, 8 seeds", speed_up(target, name, steps), ">=", goal
        )
    yield Goal("linear_rnn of a nonlinear target: the same", speed_up(NONLINEAR, "linear_rnn", 100), ">=", 1)


def by_length(name, target, steps):
    return Case(
        f"train {name}, width 16, one seed",
        "steps of time",
        (32, 128, 1280) if name != "transformer" else (16, 64, 640),
        lambda length: ours(target, name, [16], 1, steps=steps, length=length),
        "plain torch loop",
        partial(plain, target, name, [16], steps),
    )


CASES = [
    *(by_length(name, target, min(steps, 30)) for name, (target, steps, _) in RUNS.items()),
    Case(
        "train rnn, one seed",
        "units",
        (4, 16, 160),
        lambda width: ours(NONLINEAR, "rnn", [width], 1, steps=30),
        "plain torch loop",
        lambda width: plain(NONLINEAR, "rnn", [width], 30),
    ),
    Case(
        "train linear_rnn by L-BFGS on the kernel loss",
        "lags",
        (128, 1024, 10240),
        lambda lags: ours(LINEAR, "linear_rnn", [8], 1, steps=100, length=lags, loss="kernel", optimizer="lbfgs"),
    ),
]
