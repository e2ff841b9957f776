import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.architectures import GRU, LSTM, RNN, SSM, TCN, LinearRNN
from seqtheory.families.linear_cnn.modules import LinearCNNModule
from seqtheory.families.linear_rnn.modules import LinearRNNModule
from seqtheory.numerics.activations import TANH, activate
from seqtheory.training.tensors import convolve

SIGNATURE = st.Signature(2, 3)
BUDGET = {"width": 5, "depth": 4}
CELLS = [RNN(), RNN("relu"), RNN("hardtanh"), RNN(dt=0.3), RNN("relu", 0.3), GRU(), LSTM()]
PARAMETERISATIONS = ["direct", "exp", "softplus", "best"]


def noise(*shape):
    return torch.tensor(np.random.default_rng(0).standard_normal(shape))


def jostled(architecture, budget=BUDGET):
    """A module whose biases are not zero either."""
    module, rng = architecture.initial(budget, SIGNATURE, 0), np.random.default_rng(1)
    for tensor in module.parameters():
        tensor.data += 0.1 * torch.tensor(rng.standard_normal(tensor.shape))
    return module


def arrays(module):
    return {name: tensor.numpy() for name, tensor in module.state_dict().items()}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tanh_is_right_to_rounding(dtype):
    x = np.concatenate([np.linspace(-25, 25, 10001), np.geomspace(1e-30, 1, 100), [np.inf, -np.inf, np.nan]])
    values = x.astype(dtype)
    expected = np.tanh(values.astype(float))
    activate(TANH, values)
    np.testing.assert_allclose(values, expected, rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("shape", [(3, 21, 2), (1, 1, 2), (70, 5, 2)])
@pytest.mark.parametrize("architecture", [*CELLS, TCN(), TCN("relu")], ids=lambda a: a.label)
def test_compiled_passes_agree_with_torch(architecture, shape):
    module, x = jostled(architecture), (2 * noise(*shape)).requires_grad_()
    inputs = [x, *module.parameters()]
    ours, expected = module(x), module.portable(x)
    torch.testing.assert_close(ours, expected, rtol=0, atol=1e-12)
    gradients = [torch.autograd.grad(y.sin().sum(), inputs) for y in (ours, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-10, atol=1e-10)
    with torch.no_grad():
        assert torch.equal(module(x), ours)


@pytest.mark.parametrize("architecture", [RNN(), GRU(), LSTM(), TCN()], ids=lambda a: a.label)
def test_single_precision_is_the_same_map(architecture):
    module, x = jostled(architecture), noise(4, 40, 2)
    torch.testing.assert_close(module(x).float(), module.float()(x.float()), rtol=0, atol=1e-5)


def one_step(architecture, module):
    """The step from a state, with no input, by torch's own cells."""
    W, U, b, x = module.W, module.U, module.b, torch.zeros(1, 2, dtype=torch.float64)
    if isinstance(architecture, LSTM):
        return 10, lambda s: torch.cat(torch.lstm_cell(x, s[None].chunk(2, 1), U, W, b, 0 * b), 1)[0]
    if isinstance(architecture, GRU):
        return 5, lambda h: torch.gru_cell(x, h[None], U, W, b, torch.cat([0 * b[:10], module.b_n]))[0]
    act = getattr(torch.nn.functional, architecture.activation)
    return 5, lambda h: h + architecture.dt * act(W @ h + b) if architecture.dt else act(W @ h + b)


@pytest.mark.parametrize("architecture", CELLS, ids=lambda a: a.label)
def test_poles_belong_to_the_jacobian(architecture):
    module = jostled(architecture, {"width": 5})
    states, step = one_step(architecture, module)
    jacobian = torch.autograd.functional.jacobian(step, torch.zeros(states, dtype=torch.float64)).numpy()
    np.testing.assert_allclose(np.poly(architecture.poles({"width": 5}, arrays(module))), np.poly(jacobian), atol=1e-10)


@pytest.mark.parametrize(
    "architecture", [LinearRNN(), RNN(), GRU(), LSTM(), *map(SSM, PARAMETERISATIONS)], ids=lambda a: a.label
)
def test_destabilising_raises_the_poles_and_moves_only_recurrent_tensors(architecture):
    weights = arrays(architecture.initial(BUDGET, SIGNATURE, 0))
    moved = architecture.destabilised(BUDGET, weights, 0.01)
    assert architecture.poles(BUDGET, moved).real.sum() > architecture.poles(BUDGET, weights).real.sum()
    for name in weights:
        assert np.abs(moved[name] - weights[name]).max() == pytest.approx(0.01 * (name in architecture.recurrent))


@pytest.mark.parametrize("modes", ["real", "complex"])
def test_parameterisations_start_from_the_same_model(modes):
    kernels = [SSM(name, modes).initial(BUDGET, SIGNATURE, 3).impulse_response(50) for name in PARAMETERISATIONS]
    for kernel in kernels[1:]:
        torch.testing.assert_close(kernel, kernels[0], rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("name", "pole"),
    [("direct", 0.5), ("exp", -np.exp(0.5)), ("softplus", -np.log1p(np.exp(0.5))), ("best", -1 / 0.35)],
)
def test_pole_formulas(name, pole):
    assert SSM(name).poles({"width": 1}, {"w": np.array([0.5])}) == pytest.approx([np.exp(pole)])


@pytest.mark.parametrize("modes", ["real", "complex"])
def test_ssm_is_the_recurrence_of_its_real_states(modes):
    architecture, x = SSM(modes=modes), noise(2, 37, 2)
    module, dense = jostled(architecture), LinearRNNModule(5, 2, 3)
    matrices = architecture.state_space(BUDGET, arrays(module))
    dense.load_state_dict(dict(zip("WUC", map(torch.tensor, matrices), strict=True)))
    torch.testing.assert_close(module(x), dense(x), rtol=0, atol=1e-13)
    assert np.count_nonzero(architecture.poles(BUDGET, arrays(module)).imag) == (4 if modes == "complex" else 0)


@pytest.mark.parametrize("lags", [1, 2, 5, 16, 37])
def test_impulse_responses_reproduce_the_forward_pass(lags):
    x = noise(2, lags, 2)
    for module in (LinearRNNModule(4, 2, 3), LinearCNNModule(4, 4, 2, 3), LinearCNNModule(4, 1, 2, 3)):
        torch.testing.assert_close(convolve(module.impulse_response(lags), x), module(x), rtol=0, atol=1e-13)


def test_tcn_sees_exactly_its_window():
    x = noise(1, 40, 2).requires_grad_()
    (gradient,) = torch.autograd.grad(jostled(TCN())(x)[0, -1].sum(), x)
    assert gradient[0].abs().sum(1).nonzero().flatten().tolist() == list(range(40 - TCN().window(BUDGET), 40))
