"""The three-unit queue, and where its digits run out."""

import numpy as np
import pytest

import seqtheory as st
from seqtheory.families.recurrent.solvers.queue import queue

RELU = st.architectures.RNN("relu")


def is_exact(digits, dtype):
    W, U, b, C, _ = (array.astype(dtype) for array in queue(digits).values())
    x = np.random.default_rng(0).integers(2, size=(200, 64, 1)).astype(dtype)
    h, outputs = np.zeros((64, 3), dtype), []
    with np.errstate(all="ignore"):
        for current in x:
            h = np.maximum(h @ W.T + current @ U.T + b, 0)
            outputs.append(h @ C.T)
    return np.array_equal(outputs[digits - 1 :], x[: len(x) - digits + 1])


@pytest.mark.parametrize(("dtype", "most"), [(np.float32, 12), (np.float64, 27)])
def test_it_is_exact_until_the_digits_run_out(dtype, most):
    assert [digits for digits in range(1, 33) if is_exact(digits, dtype)] == list(range(1, most + 1))


@pytest.mark.parametrize("lag", [0, 1, 7, 24])
def test_rounded_it_needs_two_bits_a_lag_and_one(lag):
    bits = [None, 2 * lag + 1, *([2 * lag] if lag > 1 else [])]
    norm = {"name": "l2", "steps": 1}
    rows = st.sweep(st.targets.BinaryDelay(lag), RELU, solver="queue", width=4, bits=bits, horizon=128, norm=norm).rows
    errors = {row.get("bits"): row["error"] for row in rows}
    assert errors.pop(None) == errors.pop(2 * lag + 1) == 0
    assert all(error > 0.1 for error in errors.values())


def test_three_relus_beat_what_any_three_linear_states_can_do():
    linear, nonlinear = st.sweep("binary_delay", ["linear_rnn", RELU], solver="construct", width=3, horizon=32).rows
    assert nonlinear["error"] == 0 and linear["lower"] >= np.sqrt(1 - 3 / 9) - 1e-9


def test_two_units_give_zero():
    (row,) = st.sweep("binary_delay", RELU, solver="queue", width=2, horizon=32).rows
    assert row["error"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("target", "architecture", "horizon", "reason"),
    [
        (st.targets.BinaryDelay(25), RELU, 64, "runs out of digits"),
        (st.targets.BinaryDelay(8), RELU, 15, "twice the lag"),
        ("delay", RELU, 64, "binary_delay"),
        ("binary_delay", "rnn", 64, "activation=relu"),
    ],
)
def test_it_declines_where_it_is_not_exact(target, architecture, horizon, reason):
    (row,) = st.sweep(target, architecture, solver="queue", width=3, horizon=horizon).rows
    assert row["status"] == "declined" and reason in row["reason"]
