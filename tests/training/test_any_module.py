"""Ordinary torch modules train as they were written, and what they save is the map that was trained."""

from dataclasses import dataclass, make_dataclass
from functools import partialmethod
from typing import ClassVar

import numpy as np
import pytest
import torch
from torch import nn

import seqtheory as st
from seqtheory.engine.probes import agree, probe
from seqtheory.solvers import Gradient
from seqtheory.targets import Exponential, Recording

WIDTH = 4
SINGLE, DOUBLE = (float(np.finfo(dtype).eps) for dtype in (np.float32, np.float64))


class Net(nn.Module):
    """Two affine layers around `between(self, z)`, with any further attributes."""

    def __init__(self, between=lambda net, z: z.tanh(), **attributes):
        super().__init__()
        self.first, self.last, self.between = nn.Linear(1, WIDTH), nn.Linear(WIDTH, 1), between
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.last(self.between(self, self.first(x)))


def square():
    return nn.Linear(WIDTH, WIDTH)


def stepped(net, z):
    states = [torch.zeros(len(z), WIDTH)]
    for drive in z.unbind(1):
        states.append(torch.tanh(net.cell(states[-1]) + drive))
    return torch.stack(states[1:], 1)


def tied():
    net = Net(lambda net, z: net.b(net.a(z).tanh()), a=square(), b=square())
    net.b.weight = net.a.weight
    return net


def buffered():
    net = Net(lambda net, z: z[..., net.order] * net.gains)
    net.register_buffer("order", torch.randperm(WIDTH))
    net.register_buffer("gains", torch.randn(WIDTH), persistent=False)
    return net


def encoded(net, z):
    return net.encoder(z, causal_mask(z), is_causal=True)


def causal_mask(z):
    return nn.Transformer.generate_square_subsequent_mask(z.shape[1])


def attended(net, z):
    return z + net.gate * nn.functional.scaled_dot_product_attention(*[z[:, None]] * 3, causal_mask(z))[:, 0]


def shared(wrap):
    layer = wrap(square())
    return Net(lambda net, z: net.block(z), layer=layer, block=nn.Sequential(layer, nn.Tanh()))


def masked():
    net = Net(lambda net, z: (z @ z.mT + net.mask[: z.shape[1], : z.shape[1]]).softmax(-1) @ z)
    net.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(64))
    return net


def across_time(net, z):
    return net.layer(nn.functional.pad(z.mT, (net.padding, 0))).mT


def by_fft(net, z):
    size = z.shape[1] + net.taps.shape[1]
    return torch.fft.irfft(torch.fft.rfft(z.mT, size) * torch.fft.rfft(net.taps, size), size).mT[:, : z.shape[1]]


MODULES = {
    "hints that are layers": lambda: Net(readout=square(), readin=square(), impulse_response=square()),
    "hints that are settings": lambda: Net(strides=(1, 2), readout="last", readin=3, vectorises="time"),
    "a kernel of a part": lambda: Net(impulse_response=lambda lags: torch.ones(lags, 1, 1)),
    "vmap cannot run it": lambda: Net(lambda net, z: net.drop(z), drop=nn.Dropout(0.01), vectorises=True),
    "a plain state": lambda: Net(stepped, cell=square()),
    "a cast": lambda: Net(lambda net, z: z.float().tanh()),
    "a cast and back": lambda: Net(lambda net, z: z.float().tanh().to(z.dtype)),
    "a plain tensor": lambda: Net(lambda net, z: z @ net.mixer, mixer=torch.randn(WIDTH, WIDTH)),
    "buffers": buffered,
    "tied": tied,
    "a layer with two names": lambda: shared(lambda layer: layer),
    "a normed layer with two names": lambda: shared(nn.utils.parametrizations.weight_norm),
    "batch norm": lambda: Net(across_time, layer=nn.BatchNorm1d(WIDTH, momentum=0.5), padding=0),
    "lazy": lambda: Net(lambda net, z: net.layer(z), layer=nn.LazyLinear(WIDTH)),
    "lstm": lambda: Net(lambda net, z: net.rnn(z)[0], rnn=nn.LSTM(WIDTH, WIDTH, batch_first=True)),
    "gru from a plain state": lambda: Net(
        lambda net, z: net.rnn(z, torch.zeros(1, len(z), WIDTH))[0], rnn=nn.GRU(WIDTH, WIDTH, batch_first=True)
    ),
    "encoder": lambda: Net(
        encoded, encoder=nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, 2, 8, 0.0, batch_first=True), 1)
    ),
    "weight norm": lambda: Net(lambda net, z: net.layer(z), layer=nn.utils.parametrizations.weight_norm(square())),
}
IN_SINGLE = {"a plain state", "a cast", "a cast and back", "a plain tensor", "gru from a plain state", "encoder"}
OTHERS = {
    "gated attention": lambda: Net(attended, gate=nn.Parameter(torch.zeros(()))),
    "encoder layer": lambda: Net(
        lambda net, z: net.layer(z, causal_mask(z)), layer=nn.TransformerEncoderLayer(WIDTH, 2, 8, batch_first=True)
    ),
    "masked": masked,
    "a tuple": lambda: nn.GRU(1, 1, batch_first=True),
    "taps": lambda: nn.Sequential(nn.Linear(1, WIDTH, bias=False), nn.Linear(WIDTH, 1, bias=False)),
    "conv": lambda: Net(across_time, layer=nn.Conv1d(WIDTH, WIDTH, 12), padding=11),
    "fft": lambda: Net(by_fft, taps=nn.Parameter(torch.randn(WIDTH, 12))),
    "positions": lambda: Net(
        lambda net, z: z * net.gains[: z.shape[1]] + net.table[: z.shape[1]],
        gains=nn.Parameter(torch.ones(16, 1)),
        table=nn.Parameter(torch.randn(16, WIDTH)),
    ),
    "chunks": lambda: Net(lambda net, z: z.float().unflatten(1, (-1, 64)).cumsum(2).flatten(1, 2)),
    "threshold": lambda: Net(lambda net, z: z * (z > net.level), level=nn.Parameter(torch.randn(WIDTH))),
    "dead": lambda: Net(lambda net, z: z + net.layer(z.sigmoid() / 100).relu(), layer=square()),
}


@dataclass(frozen=True)
class Written(st.Architecture):
    which: str
    axes: ClassVar = {"width": st.Axis((WIDTH,), WIDTH)}

    def build(self, budget, signature):
        return (MODULES | OTHERS)[self.which]()


def trained(architecture, target=None, budget=None, seed=1, **parameters):
    problem = st.Problem(target or Exponential(0.1), architecture, "l2", 8)
    job = st.Job(budget or {"width": WIDTH}, seed)
    (solution,) = Gradient(**parameters).solve(problem, [job], st.Runtime())
    return problem.model(job.budget, solution.weights), solution


@pytest.mark.parametrize("which", MODULES)
def test_every_optimiser_takes_it(which):
    for optimizer, rate in ("auto", 0.05), ("soap", 0.1):
        _, solution = trained(Written(which), steps=30, optimizer=optimizer, learning_rate=rate)
        assert solution.details["validation_error"] < solution.curves["loss"][0, 1] / 2


@pytest.mark.parametrize("which", MODULES)
def test_it_trains_as_written(which):
    model, solution = trained(Written(which), steps=30, optimizer="adam", learning_rate=0.05)
    first, last = solution.curves["loss"][[0, -1], 1]
    assert last < first / 2
    assert solution.details["validation_error"] == pytest.approx(last, rel=0.35)
    assert model.module()(torch.ones(2, 5, 1, dtype=torch.float64)).dtype == torch.float64
    assert model.epsilon == (SINGLE if which in IN_SINGLE else DOUBLE)


@pytest.mark.parametrize("which", ["tied", "a plain tensor", "batch norm"])
def test_the_stored_model_is_the_one_that_validated(which, tmp_path):
    x = np.random.default_rng(0).standard_normal(200)
    target = Recording(x, 5 + 3 * np.roll(x, 20))  # Out of reach, so the best step is an early one.
    solver = Gradient(steps=20, length=8, learning_rate=0.3)
    st.sweep(target, Written(which), solver=solver, seeds=[1], out=tmp_path)
    results = st.sweep(target, Written(which), solver=solver, seeds=[1], out=tmp_path)
    (row,), ((x, y, start),) = results.table.itertuples(), target.segments("validation")
    units = target.units
    output = results.model(row.trial)(torch.tensor(x * units.x_scale + units.x_offset)[None])[0].detach().numpy()
    error = ((output - units.y_offset) / units.y_scale - y)[start:]
    assert np.sqrt(np.mean(error**2)) == pytest.approx(row.validation_error, rel=1e-5) and row.best_step < 20


def test_a_module_that_needs_whole_chunks_keeps_its_precision():
    model, solution = trained(Written("chunks"), steps=2, length=64)
    assert solution.diverged is None and model.epsilon == SINGLE


def test_a_tied_tensor_counts_once():
    model, _ = trained(Written("tied"), steps=1)
    assert model.architecture.count(model.budget, model.weights) == sum(p.numel() for p in tied().parameters())


@pytest.mark.parametrize(
    ("architecture", "budget"),
    [
        (st.architectures.TCN(), {"width": 2, "depth": 5}),
        (st.architectures.TCN("relu"), {"width": 2, "depth": 5}),
        (st.architectures.LinearCNN(), {"width": 2, "depth": 5}),
        (Written("conv"), None),
        (Written("fft"), None),
    ],
    ids=lambda part: getattr(part, "label", ""),
)
def test_lags_beyond_the_training_sequences_have_no_effect(architecture, budget, monkeypatch):
    model, _ = trained(architecture, budget=budget, steps=5)
    pulse = np.zeros((2, 40, 1))
    pulse[1, 0] = 1
    response = np.abs(np.diff(model.predict(pulse), axis=0)).ravel()
    assert response[1:8].max() > 1e-3 and response[8:].max() < 1e-7
    adam = {"optimizer": "adam", "learning_rate": 0.01}
    _, solution = trained(architecture, budget=budget, steps=5, **adam)
    monkeypatch.setattr("seqtheory.training.members.zero_unreached", lambda *_: None)
    _, untouched = trained(architecture, budget=budget, steps=5, **adam)
    np.testing.assert_allclose(solution.curves["loss"], untouched.curves["loss"], rtol=1e-7)


@pytest.mark.parametrize("which", ["positions", "threshold", "dead"])
def test_only_random_weights_without_any_effect_are_zeroed(which):
    model, _ = trained(Written(which), steps=1, learning_rate=1e-300)
    for name, tensor in Written(which).initial(model.budget, model.signature, 1).state_dict().items():
        if name == "table":
            tensor[8:] = 0
        np.testing.assert_array_equal(model.weights[name], tensor)


@pytest.mark.parametrize("name", ["kernel", "window", "states", "untrainable", "recurrent", "state", "epsilon"])
@pytest.mark.parametrize("value", [3, "three"])
def test_a_field_declares_no_capability(name, value):
    architecture = make_dataclass("Named", [(name, type(value), value)], bases=(Written,), frozen=True)("conv")
    assert not isinstance(architecture, st.HasKernel | st.HasWindow | st.HasStateSpace | st.HasRecurrence)
    assert Gradient().declines(st.Problem(Exponential(), architecture, "l2", 8)) is None


@pytest.mark.parametrize(
    ("base", "name"),
    [
        *((st.architectures.TCN, name) for name in ("count", "ladder", "check", "initial", "kind")),
        (st.architectures.TCN, "window"),
        *((st.architectures.TCN, name) for name in ("axes", "domains", "name", "spec")),
        *((Exponential, name) for name in ("taps", "units", "signature", "domain")),
    ],
)
def test_a_field_that_hides_what_the_engine_reads_is_refused_by_name(base, name):
    with pytest.raises(st.InputError, match=f"field '{name}'"):
        make_dataclass("Named", [(name, int, 3)], bases=(base,), frozen=True)()


@pytest.mark.parametrize(
    ("base", "field"),
    [
        (Written, ("units", int, 3)),
        (Written, ("is_causal", bool, False)),
        (Exponential, ("name", str, "mine")),
        (Exponential, ("known_lags", int | None, 8)),
        (Exponential, ("law", st.InputLaw, st.laws.Uniform())),
        (Exponential, ("units", "Units | None", None)),
    ],
)
def test_a_field_may_give_what_the_base_asks_for(base, field):
    assert getattr(make_dataclass("Named", [field], bases=(base,), frozen=True), field[0]) == field[2]


@pytest.mark.parametrize("which", ["gated attention", "encoder layer"])
def test_a_float32_mask_masks_as_it_was_written(which):
    architecture, own = Written(which), OTHERS[which]().eval()
    nn.init.ones_(getattr(own, "gate", torch.empty(0)))
    weights = {name: tensor.double().numpy() for name, tensor in own.state_dict().items()}
    model, x = st.Model(architecture, {"width": WIDTH}, st.Signature(1, 1), weights), torch.randn(2, 64, 1)
    for output in (model.predict(x.double().numpy()), model.module()(x.double()).detach()):
        np.testing.assert_allclose(output, own(x).detach(), atol=1e-5)


def sweep(architecture, target=None, solver=None, **arguments):
    return st.sweep(target or Exponential(), architecture, horizon=8, solver=solver or Gradient(steps=2), **arguments)


@pytest.mark.parametrize("which", ["masked", "batch norm", "a layer with two names"])
def test_buffers_neither_count_nor_diverge(which, tmp_path):
    results = sweep(Written(which), out=tmp_path)
    (row,), module = results.table.itertuples(), (MODULES | OTHERS)[which]()
    assert (row.status, row.parameters) == ("ok", sum(tensor.numel() for tensor in module.parameters()))
    assert st.verify(results) == []


def test_a_weight_beside_an_infinite_mask_can_still_diverge():
    model, _ = trained(Written("masked"), steps=1)
    model.weights["last.bias"][0] = np.inf
    assert model.diverged == "last.bias is not finite"


def test_an_edit_beside_an_infinite_mask_is_noticed(monkeypatch):
    def edited():
        net = masked()
        nn.init.zeros_(net.first.bias)
        return net

    extent = {"horizon": 8, "length": 8, "budget": {}, "signature": {"inputs": 1, "outputs": 1}, "domain": "sequence"}
    before = probe(Written("masked"), extent)
    assert agree(before, probe(Written("masked"), extent))
    monkeypatch.setitem(OTHERS, "masked", edited)
    assert not agree(before, probe(Written("masked"), extent))


@pytest.mark.filterwarnings("ignore:1 trials failed")
def test_a_module_is_told_to_return_one_tensor():
    assert sweep(Written("a tuple")).table.reason[0] == "InputError: GRU.forward returns a tuple. Return one tensor."


@dataclass(frozen=True)
class Reversed(st.Solver):
    def declines(self, problem):
        return None

    def solve(self, problem, jobs, runtime):
        column = np.arange(4.0)[::-1, None]
        yield from (st.Solution(job, {"0.weight": column, "1.weight": column.T}) for job in jobs)


def test_reversed_views_are_arrays_like_any_other():
    results, x = sweep(Written("taps"), solver=Reversed()), np.arange(3.0)[None, ::-1, None]
    np.testing.assert_array_equal(results.fitted(results.table.trial[0]).predict(x), 14 * x)


@pytest.mark.filterwarnings("ignore:1 trials failed")
def test_a_fault_in_saving_fails_only_its_trial():
    target = type("Odd", (Exponential,), {"units": property(lambda self: 3)})()
    assert list(sweep(Written("taps"), target, Reversed()).table.status) == ["failed"]


def test_a_partial_method_gives_a_window():
    architecture = type("Partial", (Written,), {"window": partialmethod(lambda self, budget, lags: lags, lags=1)})
    assert sweep(architecture("taps")).table.lower[0] > 0
