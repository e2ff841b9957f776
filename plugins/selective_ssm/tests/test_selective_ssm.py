import pytest
import torch
from seqtheory_selective_ssm import SelectiveSSM

import seqtheory as st

RELEASED = [2.4840560682004487, -861.9261630896586, -129.63362481417278]  # From version 0.1.0.


def test_contracts():
    st.check("seqtheory-selective-ssm")


def test_released_weights_give_the_released_outputs():
    module = SelectiveSSM(state=2, taps=3).initial({"width": 3, "depth": 2}, st.Signature(1, 1), 0)
    for index, (_, tensor) in enumerate(sorted(module.state_dict().items())):
        tensor.copy_((index + torch.arange(tensor.numel(), dtype=torch.float64)).sin().view_as(tensor))
    y = module(torch.arange(20, dtype=torch.float64).cos()[None, :, None])[0, ::9, 0]
    assert y.tolist() == pytest.approx(RELEASED, rel=1e-13)


def test_it_learns_a_memory_longer_than_its_filter():
    target = st.targets.Exponential(0.8)
    solver = {"name": "gradient", "steps": 300, "length": 32, "batch_size": 16}
    error = st.sweep(target, SelectiveSSM(taps=1), width=4, horizon=32, solver=solver).table.error[0]
    assert error < 0.25 * target.tail(1, 2)[0]


@pytest.mark.parametrize("depth", [1, 2])
def test_only_one_layer_is_affine_in_its_state(depth):
    """The table of an affine model's outputs, by past and future, has no more rank than its states."""
    architecture, budget, signature = SelectiveSSM(state=2, taps=2), {"width": 2, "depth": depth}, st.Signature(1, 1)
    state, module = architecture.carried_state(budget, signature), architecture.initial(budget, signature, 0)
    pasts, futures = 3 * torch.randn(2, 24, 6, 1, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    pasts[:, 1 - state.span :] = 1
    table = torch.cat([module(torch.cat([pasts, x.expand_as(pasts)], 1))[:, 6:, 0] for x in futures], 1)
    rank = torch.linalg.matrix_rank(table - table.mean(0), rtol=1e-11)
    assert bool(rank <= state.size - state.buffered) == state.affine == (depth == 1)
