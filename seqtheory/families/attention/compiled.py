"""Softmax attention over a band of positions, compiled, with the backward pass written out.

Position t attends to t - behind .. t + ahead. Queries are taken a block at a time and scores are never stored, so
memory is linear in the length, and time is proportional to the band's area.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from seqtheory.numerics.activations import UNDERFLOW, compiled, expm1
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.threads import pool_size

BLOCK = 64  # Queries at a time: more fill a matrix product better, and waste more scores outside a narrow band.
SCORES_PER_THREAD = 500_000  # About a millisecond of work, below which starting a thread does not pay.


@compiled
def forward(q: Array, k: Array, v: Array, behind: int, ahead: int) -> tuple[Array, Array]:
    """sum_s softmax_s(q(t).k(s)) v(s) for arrays (heads, time, channels), and the logarithm of each normaliser."""
    heads, time, channels = v.shape
    out, levels = np.empty_like(v), np.empty((heads, time), v.dtype)
    space = np.empty(time * BLOCK, v.dtype)
    for h in range(heads):
        for start in range(0, time, BLOCK):
            stop = min(start + BLOCK, time)
            weights, low, high = _scores(q[h], k[h], start, stop, behind, ahead, space)
            level, total = weights[0].copy(), np.zeros(stop - start, v.dtype)
            for s in range(high - low):
                for t in range(len(level)):
                    level[t] = max(level[t], weights[s, t])
            _exponentiate(weights, level)
            for s in range(high - low):
                for t in range(len(total)):
                    total[t] += weights[s, t]
            mixed = np.dot(v[h, low:high].T, weights)
            for t in range(stop - start):
                levels[h, start + t] = level[t] + np.log(total[t])
                for c in range(channels):
                    out[h, start + t, c] = mixed[c, t] / total[t]
    return out, levels


@compiled
def backward(
    q: Array, k: Array, v: Array, behind: int, ahead: int, out: Array, levels: Array, dout: Array
) -> tuple[Array, Array, Array]:
    """The gradients of q, k and v, from that of the output and the results of `forward`."""
    heads, time, channels = v.shape
    dq, dk, dv = np.empty_like(q), np.zeros_like(k), np.zeros_like(v)
    space, other = np.empty(time * BLOCK, v.dtype), np.empty(time * BLOCK, v.dtype)
    for h in range(heads):
        for start in range(0, time, BLOCK):
            stop = min(start + BLOCK, time)
            weights, low, high = _scores(q[h], k[h], start, stop, behind, ahead, space)
            _exponentiate(weights, levels[h, start:stop])
            _accumulate(dv[h, low:high], weights, dout[h, start:stop])
            mean = np.zeros(stop - start, v.dtype)
            for t in range(stop - start):
                for c in range(channels):
                    mean[t] += dout[h, start + t, c] * out[h, start + t, c]
            dscores = other[: weights.size].reshape(weights.shape)
            np.dot(v[h, low:high], np.ascontiguousarray(dout[h, start:stop].T), dscores)
            for s in range(high - low):
                for t in range(len(mean)):
                    dscores[s, t] = weights[s, t] * (dscores[s, t] - mean[t])
            _accumulate(dk[h, low:high], dscores, q[h, start:stop])
            dq[h, start:stop] = np.dot(k[h, low:high].T, dscores).T
    return dq, dk, dv


@compiled
def _scores(q: Array, k: Array, start: int, stop: int, behind: int, ahead: int, space: Array) -> tuple[Array, int, int]:
    """The scores (keys, queries) of the queries start..stop-1, -inf outside the band, and the range of those keys."""
    low, high, queries = max(0, start - behind), min(len(k), stop + ahead), stop - start
    scores = space[: (high - low) * queries].reshape(high - low, queries)
    np.dot(k[low:high], np.ascontiguousarray(q[start:stop].T), scores)
    for s in range(low, high):
        for t in range(min(s - ahead - start, queries)):
            scores[s - low, t] = -np.inf
        for t in range(max(s + behind + 1 - start, 0), queries):
            scores[s - low, t] = -np.inf
    return scores, low, high


@compiled
def _exponentiate(scores: Array, level: Array) -> None:
    for s in range(len(scores)):
        for t in range(len(level)):
            scores[s, t] -= level[t]
    flat, real = scores.ravel(), scores.dtype.type
    for i in range(len(flat)):
        flat[i] = real(0) if flat[i] < real(UNDERFLOW) else real(1) + expm1(flat[i])


@compiled
def _accumulate(total: Array, left: Array, right: Array) -> None:
    flat, term = total.ravel(), np.dot(left, right).ravel()
    for i in range(len(flat)):
        flat[i] += term[i]


def in_threads(pass_: Callable[..., Sequence[Array]], *arguments: Any) -> Sequence[Array]:
    """`forward` or `backward`, with large work shared among threads by head. That changes no bit of the result."""
    (heads, time, _), (behind, ahead) = arguments[0].shape, arguments[3:5]
    scores = heads * time * min(time, behind + ahead + BLOCK)
    threads = pool_size(min(heads, scores // SCORES_PER_THREAD))
    if threads < 2:
        return pass_(*arguments)
    shares = [np.array_split(each, threads) if np.ndim(each) else [each] * threads for each in arguments]
    with ThreadPoolExecutor(threads) as pool:
        return [np.concatenate(parts) for parts in zip(*pool.map(pass_, *shares), strict=True)]
