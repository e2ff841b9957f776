import copy
import threading

import numpy as np
import pytest
import scipy
import torch
from torch import nn

import seqtheory as st
from seqtheory.analysis.memory import fading_memory, memory_function

Module = st.targets.Module
X = np.random.default_rng(5).uniform(-1, 1, (3, 20, 2))
QUICK = {"solver": "construct", "effort": "fast", "horizon": 16, "width": 1}
GAIN = 1.0


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Apply(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def causal_convolution(inputs=2, outputs=3, bias=True):
    return nn.Sequential(nn.ConstantPad1d((3, 0), 0.0), nn.Conv1d(inputs, outputs, 4, bias=bias))


def in_float64(module, x):
    with torch.no_grad():
        return copy.deepcopy(module).double().eval()(torch.tensor(x))


@pytest.mark.parametrize("cls", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("batch_first", [False, True])
def test_torchs_recurrent_layers_come_as_they_are(cls, batch_first):
    layer = cls(2, 3, num_layers=2, dropout=0.5, batch_first=batch_first)
    true = in_float64(layer, X)[0] if batch_first else in_float64(layer, X.swapaxes(0, 1))[0].swapaxes(0, 1)
    assert Module(layer).respond(X) == pytest.approx(true.numpy(), abs=1e-14)


def test_a_convolution_with_batch_norm_and_dropout_is_read_channels_first():
    network = nn.Sequential(causal_convolution(), nn.BatchNorm1d(3), nn.Dropout(), nn.ReLU(inplace=True))
    target = Module(network)
    assert target.signature.channels == (2, 3)
    assert target.respond(X) == pytest.approx(in_float64(network, X.swapaxes(1, 2)).numpy().swapaxes(1, 2), abs=1e-14)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_time_is_the_axis_along_which_a_module_without_weights_remembers(axis):
    assert Module(Apply(lambda x: x.cumsum(axis)), inputs=2).respond(X) == pytest.approx(X.cumsum(1))


def test_a_faint_memory_still_shows_the_layout():
    layer = nn.RNN(1, 1)
    nn.init.constant_(layer.weight_hh_l0, 1e-4)
    assert Module(layer).module.description.layout == "time_first"


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.layer = nn.Linear(2, 8), nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)

    def forward(self, x):
        return self.layer(self.first(x), nn.Transformer.generate_square_subsequent_mask(x.shape[1]))


def test_attention_under_a_float32_mask_gives_what_the_user_sees():
    module = Attending()
    true = module.eval()(torch.tensor(X).float()).detach().numpy()
    assert Module(module).respond(X) == pytest.approx(true, abs=1e-5)


def test_a_squeezed_output_and_an_input_that_is_changed_in_place():
    x = X.copy()
    target = Module(Apply(lambda x, last: last(x.mul_(2)).squeeze(), nn.Linear(2, 1)))
    assert target.respond(x).shape == (3, 20, 1) and target.respond(x[:1, :1]).shape == (1, 1, 1)
    assert (x == X).all()


def test_a_module_that_needs_float32_says_so_by_the_type_of_its_outputs():
    target = Module(Apply(lambda x: x.float() @ torch.ones(2, 1)))
    assert target.respond(X).dtype == np.float32


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.offset = nn.Linear(1, 1), 0.0

    def forward(self, x):
        self.offset += 1
        return self.gain(x) + self.offset


class Closure(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(1)
        self.call = lambda x: self.norm(x)

    def forward(self, x):
        return self.call(x)


def locked():
    module = nn.Linear(1, 1)
    module.lock = threading.Lock()
    return module


def peeks_at_step_five(x, layer):
    return layer(x) + 1e-3 * (torch.arange(x.shape[1]) == 5)[:, None] * x.roll(-1, 1)


REFUSED = [
    (lambda: nn.LSTM(1, 2, bidirectional=True), "later inputs"),
    (lambda: nn.Conv1d(1, 2, 3, padding="same"), "later inputs"),
    (lambda: nn.TransformerEncoderLayer(4, 1, 8, batch_first=True), "later inputs"),
    (lambda: Apply(peeks_at_step_five, nn.Linear(1, 1)), "before step 6"),
    (lambda: nn.Conv1d(1, 2, 3), "not one output a step. Wrap it"),
    (lambda: nn.BatchNorm1d(3, track_running_stats=False), "rest of its batch"),
    (lambda: Apply(lambda x, f: nn.functional.dropout(f(x)), nn.Linear(1, 1)), "second call"),
    (Stateful, "second call"),
    (lambda: Apply(lambda x, f: f(x) / x.shape[1], nn.Linear(1, 1)), "how long the sequence"),
    (lambda: Apply(lambda x, f: (f(x), x), nn.Linear(1, 1)), "several sequences"),
    (lambda: Apply(lambda x, f: {"y": f(x)}, nn.Linear(1, 1)), "returns dict"),
    (lambda: Apply(lambda x, f: f(x).log(), nn.Linear(1, 1, bias=False)), "not finite"),
    (nn.Tanh, "inputs=..."),
    (lambda: nn.LazyLinear(1), "lazy"),
    (lambda: nn.Embedding(4, 2), "Wrap it"),
    (lambda: Apply(lambda x, f: f(x).bfloat16(), nn.Linear(1, 1)), "half precision"),
    (locked, "cannot be copied"),
    (lambda: "teacher.pt", "Expected a torch.nn.Module"),
    (lambda: nn.Linear(1, 1).state_dict(), "state_dict"),
]


@pytest.mark.parametrize(("build", "message"), REFUSED)
def test_what_no_bound_may_rest_on_is_refused(build, message):
    with pytest.raises(st.InputError, match=message):
        Module(build())


def test_a_fault_that_shows_only_on_long_runs_is_refused_at_that_horizon():
    late = Module(Apply(lambda x, f: f(x.flip(1) if x.shape[1] > 40 else x), nn.Linear(1, 1)))
    short = Module(Apply(lambda x, f: f(x) + torch.arange(40)[: x.shape[1], None], nn.Linear(1, 1)))
    assert late.horizon(32, "l2") == short.horizon(32, "l2") == 32
    for target, message in ((late, "later inputs"), (short, "up to the horizon")):
        with pytest.raises(st.InputError, match=message):
            st.sweep(target, "state_affine", horizon=64)


def test_the_users_module_and_generator_are_left_alone():
    network = nn.Sequential(causal_convolution(), nn.BatchNorm1d(3), nn.Dropout())
    network(torch.rand(2, 2, 8)).sum().backward()
    before, generator = copy.deepcopy(network.state_dict()), torch.get_rng_state()
    gradients = [tensor.grad.clone() for tensor in network.parameters()]
    with torch.inference_mode():
        Module(network).respond(X)
    assert all(layer.training for layer in network.modules()) and torch.equal(generator, torch.get_rng_state())
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert all(p.requires_grad and torch.equal(p.grad, g) for p, g in zip(network.parameters(), gradients, strict=True))


def test_a_closure_over_the_original_is_refused_before_it_runs():
    module = Closure()
    with pytest.raises(st.InputError, match="original's weights"):
        Module(module)
    assert module.norm.num_batches_tracked == 0


def test_the_key_follows_the_last_bit_of_a_weight_and_the_target_does_not():
    layer = nn.GRU(2, 3).double()
    target = Module(layer)
    y = target.respond(X)
    assert Module(copy.deepcopy(layer).eval()).spec == target.spec != Module(layer, law=st.laws.Gaussian()).spec
    with torch.no_grad():
        layer.bias_hh_l0[0] = layer.bias_hh_l0[0].nextafter(torch.tensor(9.0).double())
        assert Module(layer).spec != target.spec
        layer.weight_ih_l0.zero_()
    assert (target.respond(X) == y).all()


def test_the_key_follows_code_and_settings_that_no_short_run_shows():
    def key(limit, setting):
        source = f"class Net(nn.Linear):\n def forward(self, x): return x.clamp(self.low, {limit}) @ self.weight"
        exec(source, scope := {"nn": nn, "__name__": "__main__"})
        module = scope["Net"](1, 1, bias=False)
        module.low = setting
        nn.init.ones_(module.weight)
        return Module(module).spec

    assert key(50, -50) == key(50, -50) not in (key(60, -50), key(50, -60))


def test_a_change_outside_the_copy_is_noticed(monkeypatch):
    target = Module(Apply(lambda x, f: GAIN * f(x), nn.Linear(1, 1)))
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    with pytest.raises(st.InputError, match="no longer gives"):
        st.sweep(target, "state_affine", **QUICK)


def test_a_folder_opens_without_the_module_and_verifies_with_it(tmp_path):
    teacher = nn.RNN(1, 1)
    small = {"solver": {"name": "ridge", "rows": 256}, "norm": {"name": "l2", "steps": 1}, "horizon": 16, "width": 2}
    first = st.sweep(teacher, "esn", out=tmp_path, **small)
    again = st.sweep(teacher, "esn", out=tmp_path, **small)
    assert again.reused == 1 and not st.verify(again)
    assert first.table.target[0] == "module(RNN)" and not (tmp_path / "data").exists()

    loaded, trial = st.load(tmp_path), first.table.trial[0]
    assert loaded.fitted(trial).predict(X[..., :1]).shape == (3, 20, 1)
    (defect,) = st.verify(loaded)
    assert defect.message.startswith("not checked: The folder holds no code of the module RNN")

    nn.init.ones_(teacher.weight_hh_l0)
    assert st.sweep(teacher, "esn", out=tmp_path, **small).reused == 0
    assert st.load(tmp_path).table.target.nunique() == 2


def test_a_linear_module_becomes_its_kernel():
    network = causal_convolution()
    taps = network[1].weight.detach().double().numpy().transpose(2, 0, 1)[::-1]
    assert Module(network).as_kernel(8, drop_bias=True).rho == pytest.approx(np.pad(taps, [(0, 4), (0, 0), (0, 0)]))
    with pytest.raises(st.InputError, match="drop_bias"):
        Module(network).as_kernel(8)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.clamp(-20, 20).cumsum(1),
        lambda x: x.relu().cumsum(1),
        lambda x: x.cumsum(1) * (1 + 1e-4 * torch.arange(x.shape[1]))[:, None],
    ],
)
def test_a_saturating_or_time_varying_module_has_no_kernel(function):
    with pytest.raises(st.InputError, match="not linear and time invariant"):
        Module(Apply(function), inputs=1).as_kernel(32)


def test_the_memory_functions_take_a_plain_module():
    network = causal_convolution(1, 1)
    taps = network[1].weight.detach().numpy().ravel()[::-1]
    assert memory_function(network, 8) == pytest.approx(np.pad(np.abs(taps), (0, 4)), abs=1e-12)
    assert fading_memory(network, 8).lags(1e-9) == 4


def test_a_recurrence_agrees_with_scipy():
    layer = nn.RNN(1, 1, nonlinearity="relu", bias=False, batch_first=True)
    nn.init.ones_(layer.weight_ih_l0), nn.init.constant_(layer.weight_hh_l0, 0.5)
    x = np.abs(X[..., :1])
    assert Module(layer).respond(x) == pytest.approx(scipy.signal.lfilter([1], [1, -0.5], x, axis=1), abs=1e-14)
