"""No torch module is said to need more states than it has, and no true declaration is refuted."""

import pytest
import torch
from torch import nn

import seqtheory as st
from seqtheory.analysis.states import states_needed
from seqtheory.measuring import measure

pytestmark = pytest.mark.slow


class Gated(nn.Module):
    """An affine state whose gates and readout follow the input and a clock."""

    def __init__(self, states):
        super().__init__()
        self.gates = nn.Linear(2, 3 * states)

    def forward(self, x):
        clock = torch.arange(x.shape[1], dtype=x.dtype).sin().expand(len(x), -1)[..., None]
        keep, write, read = (4 * self.gates(torch.cat([x, clock], -1))).chunk(3, -1)
        state, outputs = torch.zeros_like(keep[:, 0]), []
        for t in range(x.shape[1]):
            outputs.append((read[:, t] * state).sum(-1))
            state = keep[:, t].tanh() * state + write[:, t].sin()
        return torch.stack(outputs, 1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("states", [1, 2, 3])
def test_a_teacher_with_an_affine_state_needs_exactly_that(states, seed):
    torch.manual_seed(seed)
    teacher = Gated(states)
    assert states_needed(teacher, 1e-9, horizon=32, effort="fast").at_least == states
    declared = st.State(size=states, affine=True, continuous=True)
    (row,) = measure(teacher, teacher, state=declared, horizon=32, effort="fast").rows
    assert row["error"] <= row["floor"] and not row["lower"]


@pytest.mark.parametrize("scale", [0.1, 1, 3])
@pytest.mark.parametrize(("cls", "numbers"), [(nn.RNN, 1), (nn.GRU, 1), (nn.LSTM, 2)])
def test_the_true_state_of_a_stack_stands(cls, numbers, scale):
    torch.manual_seed(0)
    stack = cls(1, 1, num_layers=3)
    with torch.no_grad():
        for tensor in stack.parameters():
            tensor *= scale
    declared = st.State(size=3 * numbers, continuous=True)
    assert measure(stack, "wiener", state=declared, horizon=32).rows[0]["status"] == "ok"
