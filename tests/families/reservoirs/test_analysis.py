from dataclasses import replace

import numpy as np
import pytest

import seqtheory as st
from seqtheory.analysis.reservoirs import internal_approximation, memory_capacity, states
from seqtheory.core.errors import InputError
from seqtheory.core.laws import Coloured, Gaussian

Linear = st.architectures.LinearReservoir


def fitted(architecture, width, target="wiener"):
    results = st.sweep(target, architecture, width=width, horizon=16, solver={"name": "auto", "rows": 64})
    return results.fitted(results.table.trial[0])


def test_a_shift_register_holds_one_lag_for_each_state():
    np.testing.assert_allclose(memory_capacity(fitted(Linear(structure="nilpotent"), 5)), np.arange(64) < 5, atol=2e-3)


def test_one_pole_has_the_closed_form():
    expected = (1 - 0.8**2) * 0.8 ** (2 * np.arange(64))
    np.testing.assert_allclose(memory_capacity(fitted(Linear(radius=0.8), 1)), expected, atol=0.02)


def test_linear_reservoirs_reach_the_ceiling_and_others_stay_below():
    assert memory_capacity(fitted(Linear(radius=0.9, readout="linear"), 20)).sum() == pytest.approx(20, abs=0.2)
    for architecture in (st.architectures.ESN(input_scale=1, radius=0.9, leak=1, bias=1), "state_affine"):
        assert 1 < memory_capacity(fitted(architecture, 20)).sum() < 20


def test_v5_in_a_recordings_units():
    x = np.random.default_rng(0).uniform(90, 110, (1, 400, 1))
    model = fitted(Linear(structure="diagonal", radius=0.5), 1, st.targets.Recording(x, x))
    other = replace(model, weights=model.weights | {"U": 1.1 * model.weights["U"]})
    distance = np.abs(states(model, x) - states(other, x)).max()
    assert distance <= internal_approximation(model, other, 90, 110).bound <= 1.5 * distance


def test_bad_requests_are_refused():
    model = fitted(Linear(radius=0.5), 2)
    for call, message in [
        (lambda: memory_capacity(model, lags=0), "lags=0"),
        (lambda: memory_capacity(model, law=Coloured()), r"i\.i\.d\."),
        (lambda: memory_capacity(fitted("state_affine", 2), law=Gaussian(1e4)), "overflow"),
        (lambda: states(model, np.zeros(5)), "shape"),
        (lambda: internal_approximation(model, fitted("esn", 2)), "one family"),
        (lambda: internal_approximation(model, fitted(Linear(radius=0.5), 3)), "one family"),
        (lambda: states(replace(model, architecture=st.architectures.LinearRNN()), np.zeros((1, 1, 1))), "reservoir"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
