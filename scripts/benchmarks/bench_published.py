"""The `quick` suite of Controllable-Memory-Functions: y = tanh(rho * u), u = tanh(N(0, 1)), length 256, batch 64.

Its figures are the best of two seeds after at most 1,920 Adam steps. Ours are one seed's after as many, at one rate,
on fresh data. Both are mean squared errors over the output's variance.
"""

import math

from harness import Goal

import seqtheory as st

LSTM_ON_EXPONENTIAL = {8: 4.1e-4, 16: 1.3e-4, 32: 6.0e-5}
TCN_ON_DELAY = {16: 1.9e-4, 32: 1.5e-4}


def relative_errors(kernel, architecture, widths, **budget):
    target = st.targets.Wiener(linear=kernel, nonlinearity="tanh", law=st.laws.TanhGaussian())
    solver = st.solvers.Gradient(optimizer="adam", learning_rate=0.01, steps=1920, batch_size=64, length=256)
    table = st.sweep(target, architecture, width=widths, horizon=256, solver=solver, **budget).table
    return zip(table.width, (table.error / table.target_std) ** 2, strict=True)


def goals():
    exponential, delay = st.targets.Exponential(math.exp(-1 / 0.4286)), st.targets.Delay(128)
    for width, error in relative_errors(exponential, "lstm", [*LSTM_ON_EXPONENTIAL]):
        yield Goal(f"lstm {width} on the exponential: half the published", error, "<=", LSTM_ON_EXPONENTIAL[width] / 2)
    for width, error in relative_errors(delay, "lstm", [*LSTM_ON_EXPONENTIAL]):
        yield Goal(f"lstm {width} fails on the delay, as published", error, ">=", 0.9)
    for width, error in relative_errors(delay, "tcn", [*TCN_ON_DELAY], depth=8):
        yield Goal(f"tcn {width} solves the delay: the published", error, "<=", TCN_ON_DELAY[width])
