import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.core.errors import InputError
from seqtheory.core.target import Signature

ESN, Linear, Affine = st.architectures.ESN, st.architectures.LinearReservoir, st.architectures.StateAffine
RESERVOIRS = [
    ESN(),
    ESN(structure="gaussian", connectivity=1, leak=0.3, readout="polynomial", degree=3),
    Linear(),
    Linear(structure="diagonal", readout="neural"),
    Linear(structure="nilpotent"),
    Affine(),
    Affine(structure="nilpotent", order=2, readout="neural"),
]


def drawn(architecture, width, signature):
    module = architecture.initial({"width": width}, signature, 0)
    return module, {name: tensor.numpy() for name, tensor in module.state_dict().items()}


@pytest.mark.parametrize("architecture", RESERVOIRS, ids=lambda a: a.label)
@pytest.mark.parametrize(("width", "shape"), [(1, (2, 9, 1)), (18, (1, 600, 2)), (5, (19, 20, 3))])
def test_the_compiled_scan_is_the_module(architecture, width, shape):
    signature, x = Signature(shape[2], 2), np.random.default_rng(0).standard_normal(shape)
    module, weights = drawn(architecture, width, signature)
    with torch.no_grad():
        expected = module(torch.tensor(x)).numpy()
    np.testing.assert_allclose(architecture.predict({"width": width}, signature, weights, x), expected, atol=1e-12)
    assert {name for name, _ in module.named_parameters()} <= {"A", "a", "C", "d"}


@pytest.mark.parametrize("architecture", [Linear(structure="nilpotent"), Affine(structure="nilpotent", input_scale=1)])
@pytest.mark.parametrize("width", [1, 5, 17])
def test_the_window_is_exact(architecture, width):
    budget, signature = {"width": width}, Signature(1, 1)
    window, x = architecture.window(budget), np.ones((2, 30, 1))
    x[0, 0] = -1
    y = architecture.predict(budget, signature, drawn(architecture, width, signature)[1], x)
    assert np.flatnonzero(y[0] != y[1]).max() == window - 1


def test_only_nilpotent_reservoirs_claim_a_window():
    assert Linear().window({"width": 4}) is None and Affine().window({"width": 4}) is None


def test_parameters_are_the_non_zero_weights():
    weights = drawn(ESN(), 100, Signature(2, 3))[1]
    assert ESN().count({"width": 100}, weights) == 1000 + 200 + 100 + 1 + 303


def test_requests_past_the_limits_are_refused():
    with pytest.raises(InputError, match="20,300 features"):
        st.sweep("narma", Linear(), width=200)
    with pytest.raises(InputError, match="coefficients"):
        st.sweep("narma", Affine(), width=5000)
    with pytest.raises(InputError, match="no radius"):
        Linear(structure="nilpotent", radius=0.5)
    with pytest.raises(InputError, match="less than 1"):
        Linear(radius=1)


@pytest.mark.parametrize("readout", ["linear", "polynomial", "neural"])
@pytest.mark.parametrize(
    "family", [st.architectures.ESN, st.architectures.LinearReservoir, st.architectures.StateAffine]
)
def test_the_declared_state_is_the_modules(family, readout):
    architecture, budget, signature = family(readout=readout), {"width": 3}, st.Signature(1, 1)
    state, module = architecture.carried_state(budget, signature), architecture.initial(budget, signature, 0)
    assert (state.size, state.readout) == (len(module.rest), module.C.shape[1])
    x, outputs, rest = module.rest.new_ones(1, 2, 1), [], module.rest.clone()
    for shift in 0, 1, 2:
        module.rest = rest + shift
        outputs.append(module(x)[0, -1].item())
    assert (abs(np.diff(outputs, 2).item()) < 1e-12) == state.affine
