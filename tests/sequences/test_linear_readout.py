"""N6, against Jaeger's memory capacity and covariances that are known."""

import numpy as np
import pytest

import seqtheory as st
from seqtheory.core.problem import Problem
from seqtheory.engine.choose import bounds_for

T, A = st.targets, st.architectures


def last_inputs(count):
    return T.Kernel(np.eye(count)[..., None], zero_tail=True)


def claims(target, width, architecture=None, horizon=32):
    problem = Problem(target, architecture or A.ESN(), "l2", horizon, "fast")
    return [bound.evaluate(problem, {"width": width}) for bound in bounds_for(problem) if bound.source == "N6"]


@pytest.mark.parametrize("horizon", [32, "all"])
def test_the_memory_capacity_is_at_most_the_width(horizon):
    (claim,) = claims(last_inputs(12), 5, horizon=horizon)
    assert (12 - claim.value**2, claim.confidence) == (pytest.approx(5), 1)


def test_a_shift_register_attains_it():
    register = A.LinearReservoir(readout="linear", structure="nilpotent")
    (row,) = st.sweep(last_inputs(6), register, width=2, horizon=16, effort="fast").rows
    assert row["bound.output_covariance"] == pytest.approx(2)
    assert row["error"] == pytest.approx(2, abs=4 * row["error_se"])


def test_a_short_run_has_seen_only_so_many_inputs():
    (claim,) = claims(last_inputs(12), 5, horizon=8)
    assert claim.value**2 == pytest.approx(3)


def test_a_black_box_with_a_mean():
    """The squares of the last inputs are uncorrelated, with the variance 1/5 - 1/9."""
    (claim,) = claims(T.Wiener(last_inputs(4), "square"), 1)
    assert claim.confidence == 1 - 1e-6
    assert 0.85 < claim.value / np.sqrt(3 * 4 / 45) < 0.9


def test_the_inputs_need_not_be_independent():
    """Neighbours of correlation 0.8 have the eigenvalues 1.8 and 0.2."""
    (claim,) = claims(T.Wiener(last_inputs(2), "identity", st.laws.Coloured(0.8)), 1)
    assert 0.85 < claim.value / np.sqrt(0.2) < 0.9


def test_nothing_is_claimed_of_a_wide_readout():
    assert claims(last_inputs(4), 4) == [None]
    assert claims(T.Wiener(last_inputs(4)), 2, A.ESN(readout="polynomial")) == [None]
    assert claims(T.Wiener(T.Kernel(np.ones((1, 3, 1)), zero_tail=True)), 1) == [None]
    assert claims(T.Wiener(), 1) == []
