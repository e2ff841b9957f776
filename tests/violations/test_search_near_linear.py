"""A search for an input on which a network is further from its linearisation than is proven."""

import numpy as np
import pytest
import torch

from seqtheory.core.target import Signature
from seqtheory.families.recurrent.architectures import GRU, LSTM, RNN
from seqtheory.numerics.systems.state_space import impulse_response
from seqtheory.sequences.numerics.small_gain import distance
from seqtheory.training.tensors import convolve

pytestmark = pytest.mark.slow
CELLS = [RNN(), RNN("hardtanh"), RNN("relu"), RNN(dt=0.5), GRU(), LSTM()]
SIGNATURE, STEPS = Signature(2, 2), 24


def planted(architecture, budget, rng):
    """Random weights with a small input matrix, and small or no biases where they would move the state."""
    tensors = architecture.initial(budget, SIGNATURE, 0).state_dict()
    weights = {name: 0.4 * rng.normal(size=tensor.shape) for name, tensor in tensors.items()}
    scale = 10 ** rng.uniform(-5, -1)
    offset = rng.choice([0, 1e-4 * scale])
    weights["U"] *= scale
    weights["c"] *= offset
    if "b_n" in weights:
        weights["b_n"] *= offset
    if architecture == RNN("relu"):
        weights["W"] *= 1e-3 * scale
    else:
        weights["b"].reshape(budget["depth"], -1, budget["width"])[:, architecture.candidate] *= offset
    return weights


def worst_gap(module, kernel, norm, rng):
    """By projected gradient ascent from several inputs."""
    x, worst = torch.tensor(rng.normal(size=(8, STEPS, 2))), 0.0
    axes = 2 if norm == "l1" else (1, 2)
    for _ in range(20):
        x = (x / torch.linalg.vector_norm(x, dim=axes, keepdim=True).clamp(min=1)).detach().requires_grad_()
        squares = (module(x) - convolve(kernel, x)).square().sum(2)
        sizes = squares.amax(1) if norm == "l1" else squares.sum(1)
        worst = max(worst, sizes.max().item() ** 0.5)
        (gradient,) = torch.autograd.grad(sizes.sum(), x)
        x = x + torch.nan_to_num(gradient / torch.linalg.vector_norm(gradient, dim=axes, keepdim=True))
    return worst


@pytest.mark.parametrize("norm", ["l1", "hinf"])
@pytest.mark.parametrize("architecture", CELLS, ids=lambda each: each.label)
def test_no_input_exceeds_the_distance(architecture, norm):
    rng, shares = np.random.default_rng(0), []
    for _ in range(40):
        budget = {"width": int(rng.integers(1, 3)), "depth": int(rng.integers(1, 3))}
        weights = planted(architecture, budget, rng)
        linear = architecture.linearisation(budget, weights)
        if gap := distance(linear, norm, STEPS):
            kernel = torch.tensor(impulse_response(*linear.system, STEPS))
            found = worst_gap(architecture.restore(budget, SIGNATURE, weights), kernel, norm, rng)
            shares.append(found / (gap.bound + 1e-13 * kernel.abs().sum().item() + 10 * gap.rounding + 1e-300))
    assert len(shares) >= 5
    assert 0.01 < max(shares) <= 1 + 1e-9
