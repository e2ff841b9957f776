"""Time-varying recurrences on the attention heads of distilgpt2, against their lower bounds and against Adam.

The methods and Adam's rates were tuned on another text. The model is fetched from Hugging Face.
"""

import math
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
from harness import Case, Goal

from seqtheory.families.mixers.architectures import WIDTHS
from seqtheory.families.mixers.numerics.fit import fit
from seqtheory.families.mixers.solvers import SWEEPS
from seqtheory.heads.attention import attention
from seqtheory.heads.brackets import Plan, bracket
from seqtheory.heads.loading import load

MODEL, TEXT = "distilbert/distilgpt2", Path(__file__).with_name("attention_text.txt")
SPEED_UP = 10  # Adam gets so many times our CPU time.
# Forms of W with the rates, on a grid of half decades, that were best on some head. A dense W was never the best.
RATES = [("gated", 0.1), ("scalar", 0.1), ("scalar", 0.3)]
SAMPLED_HEADS = [(0, 2), (1, 4), (2, 6), (3, 8), (4, 10), (5, 0)]


@cache
def matrices(tokens: int):
    from seqtheory.heads.substitution import Reading

    return Reading(*load(MODEL, TEXT.read_text(), tokens)).attention


def adam(A, states: int, form: str, rate: float, seconds: float) -> float:
    """The least Frobenius error that Adam sees in so many CPU seconds, in float32, with a cosine schedule.

    W is dense, or a gate for each state (as in GLA), or one gate for all (as in Mamba-2). The diagonal is given to it.
    """
    import torch

    from seqtheory.families.mixers.modules import TimeVaryingModule

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    below, module = torch.tensor(np.tril(A, -1), dtype=torch.float32), TimeVaryingModule(states, len(A)).float()
    gates = module.W.detach().diagonal(dim1=1, dim2=2)[:, : 1 if form == "scalar" else None].logit().requires_grad_()
    trained = [module.U, module.C, module.W if form == "dense" else gates]
    if form == "gated":
        del module.W

    def matrix():
        if form == "scalar":
            decay = torch.nn.functional.logsigmoid(gates).cumsum(0)
            return (module.C @ module.U.T * (decay - decay.T).tril().exp()).tril(-1)
        if form == "gated":
            module.W = torch.diag_embed(gates.sigmoid())
        return module.matrix()

    optimiser, least = torch.optim.Adam(trained, rate, betas=(0.9, 0.99), fused=True), math.inf
    start = time.process_time()
    while (done := (time.process_time() - start) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = rate * min(20 * done, (1 + math.cos(math.pi * done)) / 2)
        optimiser.zero_grad()
        error = (matrix() - below).norm()
        error.backward()
        optimiser.step()
        least = min(least, error.item())
    torch.set_flush_denormal(False)
    return least


def constructed(A, states: int) -> tuple[float, float]:
    """Our error on one head alone, and the CPU seconds."""
    start = time.process_time()
    error = np.linalg.norm(A - fit(A[None], states, SWEEPS["standard"]).matrix())
    return error, time.process_time() - start


def against_adam():
    ratios = []
    for layer, head in SAMPLED_HEADS:
        A = matrices(256)[layer][head].astype(float)
        for states in (2, 8, 32):
            error, seconds = constructed(A, states)
            ratios.append(min(adam(A, states, *each, SPEED_UP * seconds) for each in RATES) / error)
    yield Goal("cases in which Adam's error is the larger", np.sum(np.array(ratios) >= 1), ">=", len(ratios))
    for name, statistic in (("median", np.median), ("least", np.min)):
        yield Goal(f"Adam's best error in {SPEED_UP} times the time / ours, {name}", statistic(ratios), ">=", 1)


def whole_command(tokens: int, seconds: float, out=None):
    """All that `seqtheory attention` does, from loading the model to the page. The goal is for two cores."""
    with tempfile.TemporaryDirectory() as folder:
        wall, cpu = time.perf_counter(), time.process_time()
        found = attention(MODEL, TEXT, tokens=tokens, out=out or folder)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    assert found.tokens == tokens
    yield Goal(f"72 heads, {tokens:,} tokens: seconds", wall, "<=", seconds)
    yield Goal(f"72 heads, {tokens:,} tokens: CPU seconds", cpu, "<=", 2 * seconds)
    rows = found.table[found.table.states.isin(WIDTHS)]
    ratios = rows.error / rows.lower
    yield Goal(f"{tokens:,} tokens: error / lower bound, median", ratios.median(), "<=", 1.3)
    yield Goal(f"{tokens:,} tokens: the same at the worst width", ratios.groupby(rows.states).median().max(), "<=", 1.3)


def one_head(steps: int):
    """A softmax of random scores of rank 16, with a taste for recent steps."""
    queries, keys = np.random.default_rng(0).standard_normal((2, steps, 16))
    lags = np.abs(np.subtract.outer(np.arange(steps), np.arange(steps)))
    weights = np.tril(np.exp(queries @ keys.T / 4) / (1 + lags))
    A = weights / weights.sum(axis=1, keepdims=True)
    return lambda: bracket(A[None], Plan(WIDTHS, 8, 0.1, "standard"))[0].errors[8]


CASES = [Case("one head, both sides, 1 to 32 states", "steps", (64, 256, 2560), one_head)]


def goals():
    yield from whole_command(256, 60)
    yield from against_adam()
    yield from whole_command(1024, 600)
