"""The compiled and the portable passes against fla-core, mambapy and each other, in outputs and gradients."""

import importlib.metadata
import runpy
from functools import cache

import pytest
import torch
from mambapy.mamba import MambaConfig, ResidualBlock

import seqtheory as st
from seqtheory.families.selective import operations
from seqtheory.families.selective.operations import Carry, matrix_scan

PATHS = pytest.mark.parametrize("carry", [lambda: None, lambda: Carry(None)], ids=["compiled", "portable"])
BATCH, TIME, HEADS, KEYS, VALUES = 17, 70, 2, 3, 5  # Each leaves a tile, a chunk or a block partly filled.
FLOAT32 = 1e-5  # The oracles compute in it.


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


@cache
def naive(name):
    """Importing the package would need triton."""
    return runpy.run_path(str(importlib.metadata.distribution("fla-core").locate_file(f"fla/ops/{name}/naive.py")))


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def assert_same(ours, theirs, leaves, tolerance):
    """Two outputs, and their gradients along one random direction."""
    direction = torch.randn_like(ours)
    own, other = ([y, *torch.autograd.grad(y, leaves, direction.to(y), retain_graph=True)] for y in (ours, theirs))
    for a, b in zip(own, other, strict=True):
        assert a.shape == b.shape
        assert (a - b).norm() <= tolerance * b.norm()


def scan(q, k, v, g, beta, carry):
    """`matrix_scan` on fla's tensors (batch, time, heads, ...), whose writes take turns along the time of k."""

    def ours(x):
        return x.reshape(*x.shape[:3], -1).permute(2, 3, 1, 0)

    def by_write(x):
        return ours(x).unflatten(2, (TIME, -1)).movedim(3, 0)

    decay, beta = None if g is None else ours(g).exp(), None if beta is None else by_write(beta)
    return matrix_scan(ours(q) / KEYS**0.5, by_write(k), by_write(v), decay, beta, carry).permute(3, 2, 0, 1)


def oracle(name, q, k, v, g, beta):
    if name == "delta_rule":
        return naive(name)["delta_rule_recurrence"](*(x.transpose(1, 2) for x in (q, k, v, beta)))[0].transpose(1, 2)
    given = {"gk" if name == "gla" else "g": g, "beta": beta}
    if name == "gated_delta_product":
        given |= {"scale": KEYS**-0.5, "num_householder": k.shape[1] // TIME}
    return naive(name)[f"naive_recurrent_{name}"](q, k, v, **{key: x for key, x in given.items() if x is not None})[0]


@PATHS
@pytest.mark.parametrize(
    ("name", "decays", "writes"),
    [
        ("linear_attn", None, 0),
        ("simple_gla", (), 0),
        ("gla", (KEYS,), 0),
        ("delta_rule", None, 1),
        ("gated_delta_rule", (), 1),
        ("gated_delta_product", (), 3),
    ],
)
def test_the_matrix_recurrence_is_flas(name, decays, writes, carry):
    steps = TIME * max(writes, 1)
    q, k, v = normal(BATCH, TIME, HEADS, KEYS), normal(BATCH, steps, HEADS, KEYS), normal(BATCH, steps, HEADS, VALUES)
    g = None if decays is None else -0.1 * normal(BATCH, TIME, HEADS, *decays).abs()
    beta = 2 * normal(BATCH, steps, HEADS).sigmoid() if writes else None
    inputs = q, k / k.norm(dim=-1, keepdim=True), v, g, beta
    assert_same(scan(*inputs, carry()), oracle(name, *inputs), [x for x in inputs if x is not None], FLOAT32)


@pytest.mark.parametrize("decays", [1, KEYS])
@pytest.mark.parametrize("time", [1, 16, 33])
def test_negative_and_zero_factors_follow_the_recurrence(decays, time):
    q, k, v = normal(1, KEYS, time, 2), normal(1, 1, KEYS, time, 2), normal(1, 1, VALUES, time, 2)
    decay = normal(1, decays, time, 2).clamp(-1, 1).round(decimals=0).detach().requires_grad_()
    S, outputs = 0, []
    for t in range(time):
        S = decay[0, :, None, t] * S + k[0, 0, :, None, t] * v[0, 0, :, t]
        outputs.append((q[0, :, None, t] * S).sum(0))
    for carry in None, Carry(None):
        assert_same(matrix_scan(q, k, v, decay, None, carry)[0], torch.stack(outputs, 1), [q, k, v, decay], 1e-13)


@PATHS
def test_a_block_is_mambapys(carry):
    theirs = ResidualBlock(MambaConfig(d_model=18, n_layers=1, d_state=3)).double()
    ours = st.architectures.Mamba(state_size=3).initial({"width": 18, "depth": 1}, st.Signature(1, 1), 0).blocks[0]
    mixer = theirs.mixer
    (u, gate), (narrow, B, C) = mixer.in_proj.weight.chunk(2), mixer.x_proj.weight.split([2, 3, 3])
    matrices = {"u": u, "gate": gate, "narrow": narrow, "B": B, "C": C, "step": mixer.dt_proj.weight}
    tensors = {f"mixer.{name}.weight": matrix for name, matrix in matrices.items()} | {
        "norm.gain": theirs.norm.weight,
        "mixer.filter.taps": mixer.conv1d.weight[:, 0].flip(1),
        "mixer.filter.bias": mixer.conv1d.bias,
        "mixer.step.bias": mixer.dt_proj.bias,
        "mixer.log_rate": mixer.A_log,
        "mixer.skip": mixer.D,
        "out.weight": mixer.out_proj.weight,
    }
    x = normal(BATCH, 32, 18)
    y = torch.func.functional_call(ours, tensors, (x.permute(2, 1, 0), carry()), strict=True).permute(2, 1, 0)
    assert_same(y - x, theirs(x) - x, [x, *theirs.parameters()], FLOAT32)


@PATHS
@pytest.mark.parametrize("negative", [False, True])
def test_min_gru_is_its_recurrence(negative, carry):
    gate, candidate = normal(3, 21, BATCH).sigmoid(), normal(3, 21, BATCH)
    states = [0]
    for z, n in zip(gate.unbind(1), candidate.unbind(1), strict=True):
        states.append((1 - (2 * z if negative else z)) * states[-1] + z * n)
    ours = operations.min_gru_scan(gate, candidate, negative, carry())
    assert_same(ours, torch.stack(states[1:], 1), [gate, candidate], 1e-14)


@pytest.mark.parametrize("dtype", [torch.float64, pytest.param(torch.float32, marks=pytest.mark.slow)])
def test_softplus_and_the_exponential_are_exact_to_rounding(dtype):
    x, rounding = torch.linspace(-60, 60, 4096, dtype=dtype), 64 * torch.finfo(dtype).eps  # 60 eps is x's own.
    torch.testing.assert_close(operations.softplus(x), torch.logaddexp(x, 0 * x), rtol=rounding, atol=0)
    extremes = torch.tensor([torch.nan, torch.inf, -torch.inf, 1e30] * 4, dtype=dtype)
    torch.testing.assert_close(operations.softplus(extremes), extremes.relu(), equal_nan=True, rtol=0, atol=1e-37)
    ones = x.new_ones(1, 2, 1)
    first = torch.tensor([1.0, 0.0], dtype=dtype)[None, :, None].expand(1, 2, len(x))
    factors = st.selective_scan(first, torch.ones_like(first), x[:, None], ones, ones)[0, 1]
    torch.testing.assert_close(factors, (-x).exp(), rtol=rounding, atol=0)


def test_the_gate_is_torchs_also_where_it_saturates():
    gate, x, bypass, skip = 300 * normal(3, 8, 16), normal(3, 8, 16), normal(3, 8, 16), normal(3)
    for scale in 1, 0.01:
        expected = torch.nn.functional.silu(scale * gate) * (x + skip[:, None, None] * bypass)
        assert_same(operations.gated(scale * gate, x, bypass, skip), expected, [gate, x, bypass, skip], 1e-14)


def test_the_public_scan_names_shapes_that_do_not_fit():
    u, B = torch.ones(2, 5, 3), torch.ones(2, 5, 4)
    with pytest.raises(st.InputError, match=r"rate \(channels, states\).*\(4, 3\)"):
        st.selective_scan(u, u, torch.ones(4, 3), B, B)
