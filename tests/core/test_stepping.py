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


def test_a_module_that_keeps_float32_steps_in_float64():
    class Cell(torch.nn.Module):
        def __init__(self, width):
            super().__init__()
            self.cell, self.out = torch.nn.GRUCell(1, width), torch.nn.Linear(width, 1)

        def step(self, state, x):
            state = self.cell(x, torch.zeros(len(x), self.out.in_features) if state is None else state)
            return self.out(state), state

        def forward(self, x):
            state, outputs = None, []
            for current in x.unbind(1):
                y, state = self.step(state, current)
                outputs.append(y)
            return torch.stack(outputs, 1)

    class Single(st.Architecture):
        def build(self, budget, signature):
            return Cell(budget["width"])

    budget, signature = {"width": 3}, st.Signature(1, 1)
    weights = {name: t.numpy() for name, t in Single().initial(budget, signature, 0).state_dict().items()}
    module, x = st.Model(Single(), budget, signature, weights).module(), torch.ones(2, 1, 1, dtype=torch.float64)
    torch.testing.assert_close(module.step(None, x[:, 0])[0], module(x)[:, 0])
