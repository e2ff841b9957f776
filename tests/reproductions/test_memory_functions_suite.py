"""The `quick` suite of Controllable-Memory-Functions, by one run of Adam at its own length, batch and steps."""

import math

import pytest

import seqtheory as st
from seqtheory.core.laws import TanhGaussian
from seqtheory.targets import Delay, Exponential, Wiener

pytestmark = pytest.mark.slow


def relative_error(kernel, architecture, **budget):
    target = Wiener(linear=kernel, nonlinearity="tanh", law=TanhGaussian())
    solver = st.solvers.Gradient(optimizer="adam", learning_rate=0.01, steps=1920, batch_size=64, length=256)
    (row,) = st.sweep(target, architecture, horizon=256, solver=solver, **budget).table.itertuples()
    return (row.error / row.target_std) ** 2


@pytest.mark.parametrize(("width", "published"), [(8, 4.1e-4), (16, 1.3e-4), (32, 6.0e-5)])
def test_lstm_halves_the_published_error_on_an_exponential(width, published):
    assert relative_error(Exponential(math.exp(-1 / 0.4286)), "lstm", width=width) <= published / 2


def test_lstm_fails_on_the_delay():
    assert relative_error(Delay(128), "lstm", width=16) > 0.9


def test_tcn_solves_the_delay():
    assert relative_error(Delay(128), "tcn", width=16, depth=8) <= 1.9e-4
