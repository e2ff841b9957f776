"""A declared state is held to the ranks that it implies, which are what the lower bounds use."""

import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.architectures import GRU, LSTM, RNN, SSM, TCN, LinearRNN, Transformer

SIGNATURE = st.Signature(2, 5)
BUDGET = {"width": 2, "depth": 2, "heads": 1, "feedforward": 3}
CUT = 8


def rank(matrix):
    return np.linalg.matrix_rank(matrix.detach().numpy(), rtol=1e-11)


@pytest.mark.parametrize(
    ("architecture", "size"),
    [(RNN(), 4), (GRU(), 4), (LSTM(), 8), (LinearRNN(), 2), (SSM(), 2), (TCN(), 6), (Transformer(span=2), 8)],
    ids=lambda part: getattr(part, "name", ""),
)
def test_the_past_reaches_the_future_through_the_declared_state(architecture, size):
    state, module = architecture.carried_state(BUDGET, SIGNATURE), architecture.initial(BUDGET, SIGNATURE, 0)
    x = torch.randn(1, 2 * CUT, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    jacobian = torch.autograd.functional.jacobian(module, x)[0, :, :, 0]
    first = CUT if state.feedthrough else CUT - 1
    assert 0 < rank(jacobian[first:, :, :CUT].flatten(2).flatten(0, 1)) <= state.size == size
    y = module(x)[0]
    assert rank(y - y.mean(0)) == state.readout
    assert state.continuous and state.affine == isinstance(architecture, st.HasStateSpace)


def test_dense_attention_has_no_bounded_state():
    assert Transformer().carried_state(BUDGET, SIGNATURE).size is None
    assert Transformer(causal=False).carried_state(BUDGET, SIGNATURE) is None
