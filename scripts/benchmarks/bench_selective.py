"""The gated linear recurrences against the fastest published CPU code, forward and backward, in float32 on one thread.

Needs the extra `peers`. Each recurrence is timed alone, and within its whole layer. For the matrix layers, the peer's
recurrence gets the same layer in plain torch. Outputs must agree before a time counts.
"""

import importlib.metadata
import importlib.util
import runpy
import time
from functools import cache, partial
from typing import NamedTuple

import torch
from harness import Goal
from torch.nn import functional

import seqtheory as st
from seqtheory.engine import registry
from seqtheory.families.selective import operations
from seqtheory.families.selective.mixers import KEY_FLOOR

SPEED_UP = 2
AGREEMENT = 1e-3  # Relative. The peers that sum logarithms lose some digits.
FINALISTS = 2  # Only the fastest peers of one shape go on to the next, where a loop over time can take minutes.
LEAST_TURNS, PATIENCE = 3, 1.0  # Timings of each pass, and the seconds for which they go on.
OURS = "ours"


class Shape(NamedTuple):
    batch: int
    time: int
    width: int
    heads: int


SHAPES = [Shape(32, 64, 32, 1), Shape(16, 256, 128, 2)]


@cache
def fla(name):
    return runpy.run_path(str(importlib.metadata.distribution("fla-core").locate_file(f"fla/ops/{name}/naive.py")))


def matrix_peers(name):
    """By name, functions of q, k, v (batch, time, heads, channels), the decay's logarithm g, and beta."""
    from transformers.models.mamba2.modeling_mamba2 import mamba2_chunk_scan
    from transformers.models.qwen3_next.modeling_qwen3_next import torch_chunk_gated_delta_rule

    def of(module, function, *gates, **options):
        def peer(q, k, v, **given):
            result = fla(module)[function](q, k, v, *(given[gate] for gate in gates), **options)
            return result[0] if isinstance(result, tuple) else result

        return peer

    def heads_first(function, **options):
        def peer(q, k, v, g, beta):
            inputs = (x.transpose(1, 2) for x in (q, k, v, beta))
            return fla("delta_rule")[function](*inputs, **options)[0].transpose(1, 2)

        return peer

    def qwen(q, k, v, g, beta, size):
        return torch_chunk_gated_delta_rule(q, k, v, torch.zeros_like(beta) if g is None else g, beta, size)[0]

    def ssd(q, k, v, g, beta, size):
        return mamba2_chunk_scan(v / -g[..., None], -g, -g.new_ones(g.shape[2]), k, q / q.shape[3] ** 0.5, size)

    def chunked(label, peer):
        return {f"{label} {size}": peer(size) for size in (16, 32, 64)}

    simple, gated = partial(of, "simple_gla"), partial(of, "gated_delta_rule")
    from_qwen = chunked("transformers, chunks of", lambda size: partial(qwen, size=size))
    return {
        "linear_attention": {
            "fla, recurrent": of("linear_attn", "naive_recurrent_linear_attn"),
            "fla, chunks of 64": of("linear_attn", "naive_chunk_linear_attn"),
        },
        "gla": {"fla, recurrent": of("gla", "naive_recurrent_gla", "g")},
        "mamba2": {
            "fla, recurrent": simple("naive_recurrent_simple_gla", "g"),
            "fla, parallel": simple("naive_parallel_simple_gla", "g"),
            **chunked("fla, chunks of", lambda size: simple("naive_chunk_simple_gla", "g", chunk_size=size)),
            **chunked("transformers, chunks of", lambda size: partial(ssd, size=size)),
        },
        "deltanet": {
            "fla, recurrent": heads_first("delta_rule_recurrence"),
            **chunked("fla, chunks of", lambda size: heads_first("delta_rule_chunkwise", chunk_size=size)),
            **from_qwen,
        },
        "gated_deltanet": {
            "fla, recurrent": gated("naive_recurrent_gated_delta_rule", "beta", "g"),
            **chunked("fla, chunks of", lambda n: gated("naive_chunk_gated_delta_rule", "g", "beta", chunk_size=n)),
            **from_qwen,
        },
    }[name]


def flipped(x):
    """Between (batch, time, ...) and (..., time, batch)."""
    return x.permute(*range(2, x.ndim), 1, 0)


def leaf(x):
    return None if x is None else x.detach().contiguous().requires_grad_()


def mixer_of(name, shape):
    """A block's recurrent layer and the linear map after it."""
    options = {"mamba": {}, "min_gru": {"taps": 1}}.get(name, {"heads": shape.heads})
    architecture = registry.make("architecture", {"name": name, **options})
    block = architecture.initial({"width": shape.width, "depth": 1}, st.Signature(1, 1), 0).float().blocks[0]
    return block.mixer, block.out


def matrix_recurrence(name, shape):
    layer, steps = mixer_of(name, shape)[0].layer, (shape.batch, shape.time, shape.heads)
    q, k, v = (torch.randn(*steps, size) for size in (layer.keys, layer.keys, layer.values))
    g = layer.decay and -0.01 - 0.1 * torch.rand(*steps, *[layer.keys] * (layer.decay == "key"))
    beta = torch.rand(steps) if layer.delta_rule else None
    q, k, v, g, beta = theirs = [leaf(x) for x in (q, functional.normalize(k, dim=-1), v, g, beta)]
    own = [leaf(None if x is None else flipped(x.reshape(*steps, -1))) for x in theirs]

    def ours(q, k, v, g, beta):
        decay, beta = None if g is None else g.exp(), None if beta is None else beta[None]
        return operations.matrix_scan(q * layer.keys**-0.5, k[None], v[None], decay, beta)

    peers = {label: partial(peer, q, k, v, g=g, beta=beta) for label, peer in matrix_peers(name).items()}
    return partial(ours, *own), peers


def matrix_layer(name, shape):
    (mixer, out), x = mixer_of(name, shape), leaf(torch.randn(shape[:3]))
    layer, own = mixer.layer, leaf(flipped(x))

    def linear(part, x=x):
        return functional.linear(x, part.weight, part.bias)

    def by_head(z):
        return z.unflatten(-1, (layer.heads, -1))

    def features(key):
        filter_, z = mixer.filters[key], linear(getattr(mixer, key)).mT
        z = functional.conv1d(z, filter_.taps.flip(1)[:, None], filter_.bias, padding=3, groups=z.shape[1])
        return by_head(functional.silu(z[..., : shape.time].mT))

    def plain(recurrence):
        (q, k, v), g, beta = map(features, "qkv"), None, None
        if layer.delta_rule:
            q, k = (z * torch.rsqrt(KEY_FLOOR + z.square().sum(-1, keepdim=True)) for z in (q, k))
            beta = linear(mixer.beta).sigmoid()
        if layer.decay:
            step, gate = functional.softplus(linear(mixer.step)), by_head(functional.silu(linear(mixer.gate)))
            g = -step * mixer.log_rate.exp()
            g = by_head(g) if layer.decay == "key" else g
        o = recurrence(q, k, v * (layer.keys**0.5 * step[..., None]) if layer.mamba2 else v, g=g, beta=beta)
        if layer.mamba2:
            o = gate * (o + mixer.skip[:, None] * v)
        o = functional.rms_norm(o, [layer.values], mixer.norm.gain, 1e-5)
        return linear(out, (gate * o if layer.decay and not layer.mamba2 else o).flatten(2))

    return lambda: out(mixer(own, None)), {label: partial(plain, peer) for label, peer in matrix_peers(name).items()}


def mambapy_block(mixer, out, width):
    """mambapy's layer with the weights of ours."""
    from mambapy.mamba import MambaBlock, MambaConfig

    block = MambaBlock(MambaConfig(d_model=width, n_layers=1))
    weights = {
        "in_proj.weight": torch.cat([mixer.u.weight, mixer.gate.weight]),
        "conv1d.weight": mixer.filter.taps.flip(1)[:, None],
        "conv1d.bias": mixer.filter.bias,
        "x_proj.weight": torch.cat([mixer.narrow.weight, mixer.B.weight, mixer.C.weight]),
        "dt_proj.weight": mixer.step.weight,
        "dt_proj.bias": mixer.step.bias,
        "out_proj.weight": out.weight,
    }
    block.load_state_dict(weights | {"A_log": mixer.log_rate, "D": mixer.skip})
    return block


def mamba_recurrence(name, shape):
    block, steps = mambapy_block(*mixer_of(name, shape), shape.width), shape[:2]
    rate = leaf(block.A_log.exp())
    u, step, B, C = theirs = [leaf(torch.rand(*steps, size)) for size in (len(rate), len(rate), 16, 16)]
    own = [leaf(flipped(x)) for x in theirs]
    peers = {"mambapy, parallel scan": lambda: block.selective_scan(u, step, -rate, B, C, 0)}
    return lambda: operations.mamba_scan(*own[:2], rate, *own[2:]), peers


def mamba_layer(name, shape):
    from transformers import MambaConfig
    from transformers.models.mamba.modeling_mamba import MambaMixer

    (mixer, out), x = mixer_of(name, shape), leaf(torch.randn(shape[:3]))
    block, own = mambapy_block(mixer, out, shape.width), leaf(flipped(x))
    peers = {"mambapy, parallel scan": partial(block, x)}
    for label, parallel in {"transformers, recurrent": False, "transformers, parallel scan": True}.items():
        theirs = MambaMixer(MambaConfig(hidden_size=shape.width, use_mambapy=parallel), 0)
        theirs.load_state_dict(block.state_dict())
        peers[label] = partial(theirs, x)
    return lambda: out(mixer(own, None)), peers


def min_gru_recurrence(name, shape):
    from minGRU_pytorch.minGRU import heinsen_associative_scan_log as scan

    gate, candidate = (0.01 + 0.9 * torch.rand(*shape[:2], 2 * shape.width) for _ in range(2))
    logarithms = leaf((1 - gate).log()), leaf((gate * candidate).log())
    ours = partial(operations.min_gru_scan, leaf(flipped(gate)), leaf(flipped(candidate)))
    return ours, {"minGRU, log-space scan": partial(scan, *logarithms)}


def min_gru_layer(name, shape):
    """The scan of logarithms needs positive candidates, so here ours pass through its function g as well."""
    from minGRU_pytorch.minGRU import g, minGRU

    (mixer, out), x = mixer_of(name, shape), leaf(torch.randn(shape[:3]))
    theirs, own = minGRU(shape.width, expansion_factor=2), leaf(flipped(x))
    both = torch.cat([mixer.candidate.weight, mixer.gate.weight])
    theirs.load_state_dict({"to_hidden_and_gate.weight": both, "to_out.weight": out.weight})
    mixer.gate.bias.data.zero_()
    mixer.candidate.register_forward_hook(lambda module, inputs, candidate: g(candidate))
    return lambda: out(mixer(own, None)), {"minGRU, log-space scan": partial(theirs, x)}


def seconds(forwards):
    """The least CPU time of each forward pass with its backward pass. They take turns, to share the machine's noise."""
    directions = {label: torch.randn_like(forward()) for label, forward in forwards.items()}
    times = {label: [] for label in forwards}
    while len(times[OURS]) < LEAST_TURNS or sum(map(sum, times.values())) < PATIENCE:
        for label, forward in forwards.items():
            start = time.process_time()
            forward().backward(directions[label])
            times[label].append(time.process_time() - start)
    return {label: min(each) for label, each in times.items()}


def speed_ups(name, part, prepare):
    finalists = None
    for shape in SHAPES:
        ours, peers = prepare(name, shape)
        peers, expected = {label: peers[label] for label in finalists or peers}, ours()
        expected.sum().backward()  # Compiles the backward pass.
        for label, peer in peers.items():
            assert (flipped(peer()) - expected).norm() <= AGREEMENT * expected.norm(), f"{label} differs"
        times = seconds({OURS: ours, **peers})
        finalists = sorted(peers, key=times.get)[:FINALISTS]
        what = f"{name} {part}, {' x '.join(map(str, shape[:3]))}, {1e3 * times[OURS]:.3g} ms"
        yield Goal(f"{what}: speed-up over {finalists[0]}", times[finalists[0]] / times[OURS], ">=", SPEED_UP)


def goals(names=("linear_attention", "gla", "mamba2", "deltanet", "gated_deltanet", "mamba", "min_gru")):
    if not all(map(importlib.util.find_spec, ("transformers", "minGRU_pytorch"))):
        print("The gated linear recurrences are left out: pip install -c constraints.txt -e '.[peers]'")
        return
    torch.set_num_threads(1)
    torch.manual_seed(0)
    diagonal = {"mamba": (mamba_recurrence, mamba_layer), "min_gru": (min_gru_recurrence, min_gru_layer)}
    for name in names:
        for part, prepare in zip(
            ("recurrence", "layer"), diagonal.get(name, (matrix_recurrence, matrix_layer)), strict=True
        ):
            yield from speed_ups(name, part, prepare)
