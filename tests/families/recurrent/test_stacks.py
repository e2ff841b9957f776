"""Stacked recurrent layers, against torch's own."""

import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.core.errors import InputError
from seqtheory.core.stepping import stepped
from seqtheory.core.target import Signature
from seqtheory.families.recurrent.architectures import GRU, LSTM, RNN
from seqtheory.families.recurrent.layers import layers_of, stacked

SIGNATURE = Signature(2, 3)
CELLS = [RNN(), RNN(activation="relu"), RNN(activation="hardtanh", dt=0.5), GRU(), LSTM()]
cells = pytest.mark.parametrize("architecture", CELLS, ids=lambda each: each.label)
depths = pytest.mark.parametrize("depth", [1, 3])


def random_network(architecture, depth):
    budget, rng = {"width": 4, "depth": depth}, np.random.default_rng(0)
    tensors = architecture.initial(budget, SIGNATURE, 0).state_dict()
    weights = {name: 0.5 * rng.normal(size=tensor.shape) for name, tensor in tensors.items()}
    return budget, weights, architecture.restore(budget, SIGNATURE, weights), torch.tensor(rng.normal(size=(2, 9, 2)))


@depths
@pytest.mark.parametrize(
    ("architecture", "reference"), [(RNN(), torch.nn.RNN), (GRU(), torch.nn.GRU), (LSTM(), torch.nn.LSTM)]
)
def test_a_stack_is_torchs(architecture, reference, depth):
    _, weights, module, x = random_network(architecture, depth)
    theirs = reference(2, 4, depth, batch_first=True).double()
    tensors = {}
    for index, layer in enumerate(layers_of(weights)):
        second_bias = np.pad(layer["b_n"], (8, 0)) if "b_n" in layer else 0 * layer["b"]
        named = {"weight_ih": layer["U"], "weight_hh": layer["W"], "bias_ih": layer["b"], "bias_hh": second_bias}
        tensors |= {f"{name}_l{index}": torch.tensor(array) for name, array in named.items()}
    theirs.load_state_dict(tensors)
    torch.testing.assert_close(module(x), theirs(x)[0] @ module.C.T + module.c, rtol=0, atol=1e-13)


@cells
@depths
def test_the_compiled_passes_the_portable_ones_and_stepping_agree(architecture, depth):
    _, _, module, x = random_network(architecture, depth)
    x.requires_grad_()
    assert "Compiled" in module(x).grad_fn.name()
    outputs = [module(x), module.portable(x), stepped(module, x)]
    gradients = [torch.autograd.grad(y.square().sum(), [x, *module.parameters()]) for y in outputs]
    for y, gradient in zip(outputs[1:], gradients[1:], strict=True):
        torch.testing.assert_close((y, gradient), (outputs[0], gradients[0]), rtol=1e-10, atol=1e-11)


@cells
@depths
def test_the_declared_state_and_poles_are_those_of_a_step(architecture, depth):
    budget, weights, module, x = random_network(architecture, depth)
    size = architecture.carried_state(budget, SIGNATURE).size
    assert module.step(None, x[:, 0])[1].shape == (2, size)
    assert architecture.declared(budget, weights) == budget
    jacobian = torch.autograd.functional.jacobian(
        lambda state: module.step(state[None], 0 * x[:1, 0])[1][0], x.new_zeros(size)
    )
    np.testing.assert_allclose(np.poly(architecture.poles(budget, weights)), np.poly(jacobian.numpy()), atol=1e-9)


@cells
def test_every_layer_is_destabilised(architecture):
    budget, weights, *_ = random_network(architecture, 3)
    moved = architecture.destabilised(budget, weights, 0.25)
    for before, after in zip(layers_of(weights), layers_of(moved), strict=True):
        alone = stacked([before], weights["C"], weights["c"])
        assert np.array_equal(after["W"], architecture.destabilised({"width": 4}, alone, 0.25)["W"])
        assert np.abs(after["W"] - before["W"]).sum() == pytest.approx(4 * 0.25)


@cells
def test_a_budget_with_no_depth_has_one_layer(architecture):
    budget, weights, module, x = random_network(architecture, 1)
    assert weights.keys() - {"b_n"} == {"W", "U", "b", "C", "c"}
    assert np.array_equal(architecture.predict({"width": 4}, SIGNATURE, weights, x.numpy()), module(x).detach())
    assert architecture.carried_state({"width": 4}, SIGNATURE) == architecture.carried_state(budget, SIGNATURE)
    assert architecture.declared({"width": 4}, weights) == {"width": 4}


def test_too_many_units_are_refused():
    with pytest.raises(InputError, match="the limit is 4,096 in all"):
        st.sweep("wiener", "lstm", width=1024, depth=5)
