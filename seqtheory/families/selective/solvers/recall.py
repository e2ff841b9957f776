"""Recall by linear attention: store each value under a code of its key, and read it with the same code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
import scipy

from seqtheory.core.architecture import LOGITS, Budget
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.core.tokens import UNSCORED, HasRecall, RecallLayout, TokenTask
from seqtheory.families.selective.architectures import LinearAttention
from seqtheory.families.selective.sizes import MatrixLayer
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.frames import tight_frame

SILU_REACH = 0.25  # SiLU takes every value above -0.278, so codes of this size can be passed through it exactly.
SMALL = 2.0**-32  # A real value of this size passes through SiLU linearly, up to a share of about this size.
TRIED_ANSWERS = 2048  # Error rates are then compared to about a hundredth.
TRIED_ENTRIES = 2**22  # Numbers in the arrays of one batch of such sequences: 32 MB.
SIZES_TRIED = 7  # Of each codebook, from one that is orthogonal to one that holds every token.


class Codes(NamedTuple):
    """Rows for each key and each value. The output for a value is its row of `readout` times what is read, + `bias`."""

    keys: Array
    values: Array
    readout: Array
    bias: Array


@dataclass(frozen=True)
class RecallCodes(Solver):
    """Linear attention whose keys are a tight frame. It is exact where each key has a dimension of its own.

    For real values and a fixed set of keys it can attain the lower bound. For tokens, it chooses on sampled
    sequences how many keys and values get a code: fewer interfere less, and the others are lost.
    """

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 5

    @classmethod
    def example(cls) -> dict[str, Any]:
        return {"target": "value_recall", "architecture": LinearAttention(bare=True)}

    def declines(self, problem: Problem) -> str | None:
        target, architecture = problem.target, problem.architecture
        if not (isinstance(target, HasRecall) and isinstance(architecture, LinearAttention) and architecture.bare):
            return "needs a task of recall and a bare linear_attention"
        if (architecture.taps or 1) <= target.recall_layout().lag:
            return "needs architecture.taps=2 or more, since a value comes in the step after its key"
        return None

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        return {"length": problem.horizon} if isinstance(problem.target, TokenTask) else {}

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        target, architecture = problem.target, cast(LinearAttention, problem.architecture)
        layout = cast(HasRecall, target).recall_layout()
        for job in jobs:
            layer = architecture.layer(job.budget["width"], target.signature)
            if isinstance(target, TokenTask):
                codes = _best_codes(target, layout, layer, cast(int, problem.horizon))
                weights = _weights(codes, layout, layer, target.signature.outputs, SILU_REACH)
                yield Solution(job, weights | {LOGITS: np.empty(0)})
            else:
                yield Solution(job, _weights(_real_codes(layout, layer), layout, layer, len(layout.answers), SMALL))


def _real_codes(layout: RecallLayout, layer: MatrixLayer) -> Codes:
    """What is read is the value, plus other values with the total variance `noise`. So it is shrunk by 1 + noise."""
    count, size = len(layout.keys), layer.heads * layer.keys
    present = (layout.pairs - 1) / max(count - 1, 1)  # The chance that another key is stored.
    noise = present * max(count / size - 1, 0)
    values = np.eye(len(layout.values), layer.values)
    return Codes(tight_frame(count, size), values, values / (1 + noise), np.zeros(len(values)))


def _best_codes(task: TokenTask, layout: RecallLayout, layer: MatrixLayer, length: int) -> Codes:
    """Of codebooks of several sizes, the pair that errs least. Of equally good ones, the largest."""
    size = layer.heads * layer.keys
    keybooks = [_padded(tight_frame(kept, size), len(layout.keys)) for kept in _sizes(size, len(layout.keys))]
    valuebooks = [_value_codes(kept, len(layout.values), layer.values) for kept in _sizes(2, len(layout.values))]
    candidates = [
        Codes(keys, values, readout / layout.passes, bias) for keys in keybooks for values, readout, bias in valuebooks
    ]
    if layer.values >= len(layout.values):
        candidates = candidates[:: len(valuebooks)]  # Orthogonal values do not interfere.
    widest = max(length * max(size, layer.values, layout.pairs), layout.pairs * len(layout.values))
    batch, rng = max(TRIED_ENTRIES // widest, 1), np.random.default_rng(0)
    mistakes, sequences = np.zeros(len(candidates)), max(TRIED_ANSWERS // layout.pairs, 1)
    for first in range(0, sequences, batch):
        tokens, labels = task.labelled(rng, min(batch, sequences - first), length)
        mistakes += [_mistakes(codes, layout, tokens, labels) for codes in candidates]
    return candidates[mistakes.argmin()]


def _sizes(least: int, most: int) -> list[int]:
    """In equal ratios, the largest first."""
    return sorted(set(np.geomspace(min(least, most), most, SIZES_TRIED).round().astype(int).tolist()), reverse=True)


def _padded(codes: Array, count: int) -> Array:
    return np.pad(codes, ((0, count - len(codes)), (0, 0)))


def _value_codes(kept: int, count: int, size: int) -> tuple[Array, Array, Array]:
    """Codes of `kept` values, with the readout and bias that pick the nearest. One dimension holds them in a row."""
    codes = np.linspace(-1, 1, kept)[:, None] if size == 1 else tight_frame(kept, size)
    bias = np.full(count, -1.0)  # Below that of every value that has a code.
    bias[:kept] = -np.square(codes).sum(axis=1) / 2
    return _padded(codes, count), _padded(codes, count), bias


def _mistakes(codes: Codes, layout: RecallLayout, tokens: Array, labels: Array) -> int:
    """The layer's wrong answers, computed at the scored steps alone."""

    def looked_up(rows: Array, channels: range) -> Array:
        index = tokens - channels.start
        return _padded(rows, len(rows) + 1)[np.where((index >= 0) & (index < len(rows)), index, -1)]

    keys, values = looked_up(codes.keys, layout.keys), looked_up(codes.values, layout.values)
    is_scored, steps = labels != UNSCORED, np.arange(layout.lag, tokens.shape[1])
    asked = np.argsort(~is_scored, axis=1)[:, : is_scored.sum(axis=1).max()]
    queries = np.take_along_axis(keys, asked[..., None], axis=1)
    attention = (queries @ keys[:, : len(steps)].mT) * (steps <= asked[..., None])
    outputs = attention @ values[:, layout.lag :] @ codes.readout.T + codes.bias
    due = np.take_along_axis(labels, asked, axis=1)
    return int(np.count_nonzero((layout.answers.start + outputs.argmax(axis=-1) != due) & (due != UNSCORED)))


def _weights(codes: Codes, layout: RecallLayout, layer: MatrixLayer, outputs: int, value_scale: float) -> Arrays:
    """The heads share out the dimensions of a key, and all hold the same values.

    A convolution delays the keys to the step of their values. It ends in SiLU, so codes are scaled and inverted for it.
    """
    is_filtered = layer.taps > 1
    key_scale, value_scale = (SILU_REACH, value_scale) if is_filtered else (1.0, 1.0)
    parts = {
        "q": (layout.keys, key_scale * codes.keys, 0),
        "k": (layout.keys, key_scale * codes.keys, layout.lag),
        "v": (layout.values, value_scale * np.tile(codes.values, layer.heads), 0),
    }
    weights: Arrays = {}
    for name, (channels, rows, delay) in parts.items():
        size = rows.shape[1]
        matrix = np.zeros((size, layer.inputs))
        matrix[:, channels] = _before_silu(rows.T) if is_filtered else rows.T
        weights |= {f"mixer.{name}.weight": matrix, f"mixer.{name}.bias": np.zeros(size)}
        if is_filtered:
            taps = np.tile(np.eye(layer.taps)[delay], (size, 1))
            weights |= {f"mixer.filters.{name}.taps": taps, f"mixer.filters.{name}.bias": np.zeros(size)}
    readout = np.zeros((outputs, layer.outputs))
    readout[layout.answers] = np.tile(codes.readout, layer.heads) / (key_scale**2 * value_scale)
    bias = np.full(outputs, codes.bias.min() - 1)  # For the classes that are no value.
    bias[layout.answers] = codes.bias
    return weights | {"C": readout, "c": bias}


def _before_silu(y: Array) -> Array:
    """The z > -1.28 with z sigmoid(z) = y. It solves (z - y) exp(z - y) = y exp(-y)."""
    return y + scipy.special.lambertw(y * np.exp(-y)).real
