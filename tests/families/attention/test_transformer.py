import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.architectures import Transformer
from seqtheory.core.stepping import stepped
from seqtheory.families.attention import compiled as attention
from seqtheory.families.attention import modules as transformer

BUDGET = {"width": 5, "feedforward": 7, "heads": 2, "depth": 3}


def noise(*shape):
    return torch.tensor(np.random.default_rng(0).standard_normal(shape))


def build(**parameters):
    return Transformer(**parameters).initial(BUDGET, st.Signature(2, 3), 0)


@pytest.mark.parametrize("band", [(149, 0), (149, 149), (0, 0), (5, 0), (70, 70)])
def test_attention_is_a_softmax_over_the_band(band, monkeypatch):
    monkeypatch.setattr(transformer, "QUERIES_AT_ONCE", 40)
    q, k, v = (part.requires_grad_() for part in 2 * noise(3, 2, 150, 3))
    lags = torch.arange(150)[:, None] - torch.arange(150)
    expected = (q @ k.mT).masked_fill((lags > band[0]) | (lags < -band[1]), -torch.inf).softmax(2) @ v
    slopes = torch.autograd.grad(expected.sin().sum(), [q, k, v])
    for attend in (transformer.attend, transformer.attend_portably):
        output = attend(q, k, v, *band)
        torch.testing.assert_close(output, expected, rtol=0, atol=1e-12)
        torch.testing.assert_close(torch.autograd.grad(output.sin().sum(), [q, k, v]), slopes, rtol=0, atol=1e-11)


@pytest.mark.parametrize("position", ["none", "rotary", "sinusoidal"])
def test_permutation_equivariance_holds_only_without_position_encoding(position):
    module, x = build(position=position, causal=False), noise(2, 90, 2)
    order = np.random.default_rng(0).permutation(90)
    gap = (module(x[:, order]) - module(x)[:, order]).abs().max()
    assert gap < 1e-12 if position == "none" else gap > 1e-3


@pytest.mark.parametrize(
    ("causal", "span", "seen"), [(True, None, (0, 20)), (False, None, (0, 39)), (True, 4, (11, 20))]
)
def test_what_a_position_sees(causal, span, seen):
    x = noise(1, 40, 2).requires_grad_()
    (gradient,) = torch.autograd.grad(build(causal=causal, span=span)(x)[0, 20].sum(), x)
    assert gradient[0].abs().sum(1).nonzero().flatten().tolist() == list(range(seen[0], seen[1] + 1))
    assert Transformer(causal=causal, span=span).window(BUDGET) == (span and seen[1] - seen[0] + 1)


@pytest.mark.parametrize("span", [None, 4])
@pytest.mark.parametrize("position", ["none", "rotary", "sinusoidal"])
def test_time_invariance_is_claimed_where_it_holds(position, span):
    module, x = build(position=position, span=span), noise(1, 60, 2)
    gap = (module(x)[:, -1] - module(x[:, 13:])[:, -1]).abs().max()
    assert bool(gap < 1e-12) == Transformer(position=position, span=span).is_time_invariant


def interpolate(block, source, output, knots, values, first):
    """Give `block` hidden units from `first` on that add a piecewise linear function of one channel to another."""
    units = slice(first, first + len(knots) - 1)
    block.W_1[units, source], block.b_1[units] = 1.0, torch.tensor(-knots[:-1])
    block.W_2[output, units] = torch.tensor(np.diff(np.diff(values) / np.diff(knots), prepend=0))
    block.b_2[output] += values[0]


@pytest.mark.parametrize("causal", [False, True])
def test_two_blocks_compute_a_kolmogorov_superposition(causal):
    """Identity A1, for random piecewise linear inner and outer functions, which ReLU units hold exactly."""
    n, knots, rng = 3, 4, np.random.default_rng(0)
    width, read = 2 * n + 1, n - 1 if causal else 0
    inner, outer = rng.uniform(-1, 1, (width, n, knots)), rng.uniform(-1, 1, (width, knots))
    unit, wide, units = np.linspace(0, 1, knots), np.linspace(-n, n, knots), n * knots - 1
    budget = {"width": width, "feedforward": width * units, "heads": 1, "depth": 2}
    module = Transformer("none", causal).initial(budget, st.Signature(1, 1), 0).requires_grad_(False)
    for tensor in module.parameters():
        tensor.zero_()
    first, second = module.blocks
    module.U[0], module.C[:] = 1.0, 1.0
    second.W_V[0], second.W_O[0] = torch.eye(width), n * torch.eye(width)
    places = (unit + 2 * np.arange(1, n + 1)[:, None]).ravel()
    halves = np.where(np.arange(n) == read, 0.5, 1.0)[:, None]
    for q in range(width):
        interpolate(first, 0, q, places, (halves * inner[q]).ravel() - (q == 0) * places, q * units)
    x = rng.uniform(0, 1, (50, n))
    sums = np.array([sum(np.interp(x[:, s], unit, inner[q, s]) for s in range(n)) for q in range(width)])
    for q in range(width):
        interpolate(second, q, q, wide, outer[q] - wide, q * units)
    expected = sum(np.interp(sums[q], wide, outer[q]) for q in range(width))
    output = module(torch.tensor(x + 2 * np.arange(1, n + 1))[..., None])
    np.testing.assert_allclose(output[:, read, 0], expected, atol=1e-12)


def test_an_oversized_transformer_is_refused():
    with pytest.raises(st.InputError, match="parameters"):
        st.sweep("delay", "transformer", width=1024, heads=64, depth=64)


def test_threads_change_no_bit_of_attention(monkeypatch):
    monkeypatch.setattr(attention, "SCORES_PER_THREAD", 1)
    monkeypatch.setattr(attention, "pool_size", lambda tasks: min(tasks, 3))
    q, k, v, dout = np.random.default_rng(0).standard_normal((4, 5, 70, 4))
    forward = q, k, v, 69, 0
    for pass_, arguments in (
        (attention.forward, forward),
        (attention.backward, (*forward, *attention.forward(*forward), dout)),
    ):
        for shared, alone in zip(attention.in_threads(pass_, *arguments), pass_(*arguments), strict=True):
            np.testing.assert_array_equal(shared, alone)


@pytest.mark.parametrize("span", [None, 1, 3])
@pytest.mark.parametrize("position", ["rotary", "sinusoidal", "learned", "none"])
@pytest.mark.parametrize(("head_size", "normalisation"), [("full", "none"), ("split", "layer"), (7, "rms")])
def test_stepping_gives_the_forward_pass_and_carries_the_declared_numbers(position, span, head_size, normalisation):
    architecture = st.architectures.Transformer(position, span=span, head_size=head_size, normalisation=normalisation)
    budget, signature = {"width": 5, "feedforward": 6, "heads": 2, "depth": 2}, st.Signature(2, 3)
    module, x, sizes = architecture.initial(budget, signature, 0), noise(3, 8, 2), []
    y = stepped(module, x, lambda state: sizes.append(state.shape[1]) or state)
    torch.testing.assert_close(y, module(x), atol=1e-12, rtol=0)
    assert sizes[-1] == max(sizes) == architecture.carried_state(budget, signature).numbers(8)


def test_with_split_heads_and_layer_normalisation_a_block_is_torchs():
    architecture = st.architectures.Transformer("none", head_size="split", normalisation="layer")
    budget = {"width": 6, "feedforward": 5, "heads": 3, "depth": 1}
    (block,) = architecture.initial(budget, st.Signature(1, 1), 0).blocks
    theirs = torch.nn.TransformerEncoderLayer(6, 3, 5, 0.0, batch_first=True, norm_first=True, dtype=torch.float64)
    theirs.self_attn.in_proj_weight.data = torch.cat([block.W_Q, block.W_K, block.W_V]).flatten(0, 1)
    theirs.self_attn.out_proj.weight.data = block.W_O.transpose(0, 1).flatten(1)
    theirs.linear1.weight, theirs.linear1.bias = block.W_1, block.b_1
    theirs.linear2.weight, theirs.linear2.bias = block.W_2, block.b_2
    z, mask = noise(2, 7, 6), torch.nn.Transformer.generate_square_subsequent_mask(7, dtype=torch.float64)
    torch.testing.assert_close(block(z, (6, 0), None), theirs(z, mask), atol=1e-12, rtol=0)


@pytest.mark.parametrize("request_", [{"horizon": [8, 17]}, {"horizon": 8, "solver": st.solvers.Gradient(length=17)}])
def test_a_run_past_the_learned_positions_is_refused_before_training(request_):
    with pytest.raises(st.InputError, match="at most 16 steps, and this problem needs 17"):
        st.sweep("wiener", st.architectures.Transformer("learned", positions=16), width=4, **request_)
