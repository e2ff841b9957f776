"""The architectures: their declared states, their steps, and their sizes."""

import dataclasses

import pytest
import torch

import seqtheory as st
from seqtheory.core.stepping import stepped
from seqtheory.families.selective import operations

A, SIGNATURE = st.architectures, st.Signature(3, 2)
NEGATIVE = {"negative_eigenvalues": True}
STACKS = [
    A.LinearAttention(heads=2),
    A.GLA(**NEGATIVE, value_size=2),
    A.Mamba2(**NEGATIVE, heads=2, key_size=2),
    A.DeltaNet(**NEGATIVE, reflections=2, taps=1),
    A.GatedDeltaNet(reflections=2, heads=2),
    A.Mamba(**NEGATIVE, state_size=2),
    A.MinGRU(**NEGATIVE),
]
BARE = [dataclasses.replace(each.for_solver("construct"), taps=taps) for each in STACKS for taps in (None, 3)]


def each_of(architectures):
    return pytest.mark.parametrize("architecture", architectures, ids=lambda each: each.label)


def normal(*shape, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def model(architecture, width=3, depth=2):
    """A module whose every weight is random, its budget, and its declared state."""
    budget = {"width": width, "depth": 1 if architecture.bare else depth}
    module = architecture.initial(budget, SIGNATURE, 0)
    for seed, tensor in enumerate(module.parameters()):
        tensor.data += 0.3 * normal(*tensor.shape, seed=seed)
    return module, budget, architecture.carried_state(budget, SIGNATURE)


@each_of(STACKS + BARE)
def test_stepping_in_torch_gives_the_compiled_outputs_and_gradients(architecture, monkeypatch):
    (module, budget, state), x = model(architecture), normal(4, 8, 3).requires_grad_()

    def with_gradients(y):
        return y, torch.autograd.grad(y, [x, *module.parameters()], normal(*y.shape))

    compiled = with_gradients(module(x))
    monkeypatch.setattr(operations, "is_compilable", lambda *tensors: False)
    torch.testing.assert_close(with_gradients(stepped(module, x)), compiled, rtol=1e-9, atol=1e-11)
    assert module.step(None, x[:, 0])[1].shape == (4, state.size)
    assert architecture.declared(budget, module.state_dict()) == budget


@each_of(BARE + STACKS)
def test_only_a_bare_layer_is_affine_and_its_state_is_no_smaller(architecture):
    """The table of outputs, by past and future, has the rank of the declared state."""
    module, _, state = model(architecture, width=2, depth=1)
    pasts, futures = normal(40, 5, 3), normal(8, 5, 3, seed=1)
    pasts[:, 6 - state.span :] = pasts[0, 6 - state.span :]
    with torch.no_grad():
        table = torch.cat([module(torch.cat([pasts, x.expand_as(pasts)], 1))[:, 5:].flatten(1) for x in futures], 1)
    rank, size = torch.linalg.matrix_rank(table - table.mean(0), rtol=1e-12), state.size - state.buffered
    assert state.affine == architecture.bare
    assert rank == size if state.affine else rank > size


@each_of(BARE[::2])
def test_readin_and_readout_scale_the_input_and_the_output(architecture):
    for module in model(architecture)[0], model(dataclasses.replace(architecture, taps=2))[0]:
        x = normal(2, 6, 3)
        expected = 2 * module(4 * x)
        for names, factor in (module.readin, 4), (module.readout, 2):
            for name in names:
                module.get_parameter(name).data *= factor
        torch.testing.assert_close(module(x), expected)


@each_of(STACKS)
def test_the_portable_path_stays_on_its_device_and_takes_half_precision(architecture):
    module, x = model(architecture)[0].float(), normal(2, 5, 3).float()
    with torch.autocast("cpu", torch.bfloat16):
        rough = module(x)
    assert (rough - module.double()(x.double())).norm() < 0.1 * rough.norm()
    module.to("meta")(x.double().to("meta")).sum().backward()
    assert all(tensor.grad.is_meta for tensor in module.parameters())


@pytest.mark.slow
@each_of(STACKS)
def test_the_compiled_passes_in_float32(architecture):
    module, x = model(architecture, width=8)[0], normal(20, 40, 3)

    def results(dtype):
        y = module.to(dtype)(x.to(dtype))
        gradients = torch.autograd.grad(y.square().sum(), list(module.parameters()))
        return y, torch.cat([each.flatten() for each in gradients])

    for exact, rough in zip(results(torch.float64), results(torch.float32), strict=True):
        assert (rough - exact).norm() < 1e-3 * exact.norm()


def test_a_key_near_zero_writes_next_to_nothing():
    module = A.DeltaNet(bare=True).initial({"width": 2, "depth": 1}, SIGNATURE, 0)
    module.mixer.k.bias.data.zero_()
    module.mixer.v.bias.data.fill_(1)
    sizes = [module.step(None, size * normal(1, 3))[1].abs().max() for size in (0, 1e-12, 1)]
    assert sizes[0] == 0 and sizes[1] < 1e-8 < sizes[2]


@pytest.mark.parametrize(
    ("architecture", "unbuffered", "buffered"),
    [
        (A.DeltaNet(heads=4), 64**2 // 4, 9 * 64),
        (A.GLA(heads=4, taps=1), 64**2 // 8, 0),
        (A.Mamba(), 2 * 64 * 16, 3 * 2 * 64),
        (A.Mamba2(key_size=128), 2 * 64 * 128, 3 * (2 * 64 + 2 * 128)),
    ],
)
def test_the_published_counts_of_state(architecture, unbuffered, buffered):
    budget, target = {"width": 64, "depth": 2}, st.targets.Parity()
    state = architecture.carried_state(budget, target.signature)
    assert (state.size, state.buffered) == (2 * (unbuffered + buffered), 2 * buffered)
    weights = architecture.initial(budget, target.signature, 0).state_dict()
    assert architecture.diagnostic_columns(target, weights) == {"unbuffered_states": 2 * unbuffered}


def test_a_bare_layers_width_is_its_key_size():
    signature = st.targets.ValueRecall(pairs=12).signature
    layer = A.LinearAttention(key_size=7).for_solver("construct")
    assert [layer.carried_state({"width": width, "depth": 1}, signature).size for width in (3, 6, 9)] == [3, 6, 9]


def test_bad_input_is_named():
    with pytest.raises(st.InputError, match="no key_size"):
        A.GLA(bare=True, key_size=4)
    with pytest.raises(st.InputError, match=r"budget\.depth=1"):
        st.sweep("parity", A.GLA(bare=True), width=2, depth=2)
    with pytest.raises(st.InputError, match="parameters or states"):
        st.sweep("parity", A.GLA(key_size=10**6), width=1024)
    module, _, state = model(A.GLA())
    for numbers in state.size - 1, state.size + 1:
        with pytest.raises(st.InputError, match="The state"):
            module.step(normal(1, numbers), normal(1, 3))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["linear_attention", "gla", "mamba2", "deltanet", "gated_deltanet", "mamba", "min_gru"]
)
@pytest.mark.parametrize("bare", [False, True])
def test_each_learns_a_nonlinear_filter(name, bare):
    target, solver = st.targets.Wiener(linear=st.targets.Exponential(0.7)), {"name": "gradient", "steps": 300}
    architecture = {"name": name, "bare": bare, "taps": 4 if name == "linear_attention" else None}
    row = st.sweep(target, architecture, width=4, depth=1, horizon=16, solver=solver, effort="fast").table.iloc[0]
    assert row.error < 0.5 * row.constant_error
