"""Strongly non-normal systems, against their recurrence in exact integer arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import signal

import seqtheory as st
from seqtheory.core.problem import Problem
from seqtheory.numerics.systems.system_tail import LinearSystem

BITS = 400

pytestmark = pytest.mark.filterwarnings("ignore::scipy.signal.BadCoefficients")


def exact_kernel(W, U, C, lags):
    """C W^s U in fixed point, for one input and one output."""
    W, state, C = (np.vectorize(lambda v: int(Fraction(v) * 2**BITS), otypes=[object])(M) for M in (W, U, C))
    taps = []
    for _ in range(lags):
        taps.append((C @ state).item() / 4**BITS)
        state = (W @ state) >> BITS
    return np.array(taps)


@pytest.mark.parametrize(
    "design", [signal.butter(8, 0.01), signal.ellip(8, 1, 60, 0.02), signal.butter(5, (0.3, 0.32), "bandpass")]
)
@pytest.mark.parametrize("scale", [1.0, 2.0**-200])
def test_a_companion_form_keeps_its_kernel_in_the_schur_basis(design, scale):
    W, U, C, _ = signal.tf2ss(*design)
    expected = exact_kernel(W, U, C, 2000)
    found = LinearSystem(W, U * scale, C / scale).triangular().at(np.arange(2000)).ravel()
    assert np.linalg.norm(found - expected) < 1e-12 * np.linalg.norm(expected)


def test_the_error_reported_on_a_narrow_filter_is_that_against_the_file(tmp_path):
    A, B, C, _ = signal.tf2ss(*signal.butter(8, 0.01))
    np.savez(tmp_path / "filter.npz", A=A, B=B, C=C)
    results = st.sweep(st.targets.StateSpace(tmp_path / "filter.npz", time="discrete"), "linear_rnn", width=[6, 8])
    wanted = exact_kernel(A, B, C, 5000)
    for row in results.rows:
        error = np.linalg.norm(wanted - exact_kernel(*map(results.fitted(row["trial"]).weights.get, "WUC"), 5000))
        assert row["error"] == pytest.approx(error, rel=1e-9, abs=row["floor"])


@pytest.mark.parametrize("seed", range(12))
def test_the_floor_covers_the_rounding_of_a_non_normal_model(seed):
    rng = np.random.default_rng(seed)
    basis = np.linalg.qr(rng.normal(size=(5, 5)))[0]
    W = basis @ (np.diag(rng.uniform(0.95, 0.97, 5)) + np.triu(rng.normal(size=(5, 5)), 1)) @ basis.T
    weights = {"W": W, "U": rng.normal(size=(5, 1)), "C": rng.normal(size=(1, 5))}
    error = np.abs(exact_kernel(*weights.values(), 3000) - 0.5 ** np.arange(3000)).sum()
    problem = Problem(st.targets.Exponential(0.5), st.architectures.LinearRNN(), "l1", "all")
    measured = st.norms.KernelL1().measure(problem, problem.model({"width": 5}, weights))
    assert measured.low - measured.floor <= error <= measured.ceiling
