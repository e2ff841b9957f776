import copy
import pickle

import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.core.stepping import can_step, stepped

QUICK = st.solvers.Gradient(steps=2, optimizer="adam", learning_rate=0.01)


def recording():
    x = np.random.default_rng(0).normal(100, 20, 400)
    return st.targets.Recording(x, 5 + 0.1 * np.roll(x, 1))


@pytest.mark.parametrize("bits", [None, 12])
@pytest.mark.parametrize(("target", "horizon"), [(recording, None), (st.targets.Parity, 6)])
def test_a_stored_model_steps_in_the_users_units_and_in_probabilities(target, horizon, bits):
    results = st.sweep(target(), "gru", width=3, solver=QUICK, horizon=horizon, bits=bits)
    (trial,) = results.table.trial
    x = 100 * np.random.default_rng(1).random((2, 6, results.fitted(trial).signature.inputs))
    module = results.model(trial)
    for each in (module, copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert can_step(each)
        for y in (each(torch.tensor(x)), stepped(each, torch.tensor(x))):
            np.testing.assert_allclose(y.detach(), results.fitted(trial).predict(x), rtol=1e-10)


def test_another_meaning_of_step_is_left_alone():
    class Own(torch.nn.Module):
        def step(self, x, h):
            return x + h

    layered = torch.nn.Module()
    layered.step = torch.nn.Linear(1, 1)
    assert not can_step(Own()) and not can_step(layered)
