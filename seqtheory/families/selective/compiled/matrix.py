"""The matrix recurrence S <- diag(a) S, S <- S + k u', o = S' q; with u = v, or u = beta (v - S' k) by the delta rule.

Arrays are (heads, channels, time, batch). The decay a has one channel, or one for each of the key's, or none for a = 1.
beta has one channel, or none for u = v. The columns of S do not interact, so they are taken a block at a time.

The forward pass keeps only the state at the start of each chunk of steps. From it the backward pass finds the states
of one chunk and block again, which fit in the cache. Plain linear attention needs no states at all.
"""

from typing import NamedTuple

import numba

from seqtheory.families.selective.compiled.tiles import load, store
from seqtheory.numerics.activations import compiled
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.lanes import BLOCK, LANES, aligned, blocks, clear, folded, helper, inner, lanes, scratch, zero

CHUNK = 16  # Steps. With keys of 64 channels, a chunk's states and gradients then take about half a megabyte.


class Chunk(NamedTuple):
    """Lanes (steps, channels) of one head and tile, or their gradients. `error` is v - S' k, for one block."""

    q: Array
    k: Array
    v: Array
    a: Array
    beta: Array
    o: Array
    error: Array


@compiled
def forward(keep: bool, q: Array, k: Array, v: Array, a: Array, beta: Array) -> tuple[Array, Array]:
    """o, with the shape of v, and the states that `backward` needs, if it is to `keep` them."""
    return _scan(q, k, v, a, beta, 1, keep and a.shape[1] + beta.shape[1] > 0)


@compiled
def backward(
    q: Array, k: Array, v: Array, a: Array, beta: Array, o: Array, kept: Array, do: Array
) -> tuple[Array, ...]:
    """The gradients of q, k, v, a and beta, from that of o."""
    heads, keys, time, batch = q.shape
    da, dbeta = aligned(a.shape, q), aligned(beta.shape, q)
    if a.shape[1] + beta.shape[1] == 0:  # o(t) sums (q(t).k(s)) v(s), so each gradient is such a sum too.
        dq = _scan(do, v, k, a, beta, 1, False)[0]
        dk = _scan(v, do, q, a, beta, -1, False)[0]
        dv = _scan(k, q, do, a, beta, -1, False)[0]
        return dq, dk, dv, da, dbeta
    dq, dk, dv = aligned(q.shape, q), aligned(k.shape, q), aligned(v.shape, q)
    chunk, gradient = _chunk(q, v, a, beta), _chunk(q, v, a, beta)
    columns = blocks(chunk.v).shape[1]
    history, dS = blocks(scratch(CHUNK + 1, keys * BLOCK, q)), blocks(scratch(columns, keys * BLOCK, q))
    for head in range(heads):
        inputs, outputs = _head(q, k, v, a, beta, head, 1), _head(dq, dk, dv, da, dbeta, head, 1)
        for tile in range(batch // LANES):
            clear(dS)
            for start in range((time - 1) // CHUNK * CHUNK, -1, -CHUNK):
                steps = min(CHUNK, time - start)
                _load(chunk, inputs, start, steps, tile)
                load(gradient.o, lanes(do[head]), start, steps, tile)
                for sums in (gradient.q, gradient.k, gradient.a, gradient.beta):
                    clear(sums)
                for column in range(columns):
                    if start:
                        _copy(blocks(lanes(kept[head, tile, start // CHUNK - 1])), column, history, 0)
                    else:
                        clear(history[:1])
                    _advance(chunk, steps, column, history, 0, True)
                    _retreat(chunk, gradient, steps, column, history, dS)
                for part in range(len(outputs)):
                    store(gradient[part], outputs[part], start, steps, tile)
    return dq, dk, dv, da, dbeta


@helper
def _scan(q: Array, k: Array, v: Array, a: Array, beta: Array, direction: int, keep: bool) -> tuple[Array, Array]:
    """o, with time running in `direction`, 1 or -1; and, if it is to `keep` them, the states between chunks."""
    heads, keys, time, batch = q.shape
    o, chunk = aligned(v.shape, v), _chunk(q, v, a, beta)
    columns, tiles = blocks(chunk.v).shape[1], batch // LANES
    S = blocks(scratch(columns, keys * BLOCK, q))
    kept = aligned((heads, tiles, max(time - 1, 0) // CHUNK if keep else 0, columns, keys * BLOCK * LANES), q)
    for head in range(heads):
        inputs, output = _head(q, k, v, a, beta, head, direction), lanes(o[head])[:, ::direction]
        for tile in range(tiles):
            clear(S)
            for start in range(0, time, CHUNK):
                steps = min(CHUNK, time - start)
                _load(chunk, inputs, start, steps, tile)
                for column in range(columns):
                    if keep and start:
                        _copy(S, column, blocks(lanes(kept[head, tile, start // CHUNK - 1])), column)
                    _advance(chunk, steps, column, S, column, False)
                store(chunk.o, output, start, steps, tile)
    return o, kept


@inner
def _advance(chunk: Chunk, steps: int, column: int, S: Array, row: int, recording: bool) -> None:
    """Run one block of columns from the state S[row]. If `recording`, each state gets a row, and o is not found."""
    numba.literally(recording)
    q, k, a, beta = chunk.q, chunk.k, chunk.a, chunk.beta
    v, o, error = blocks(chunk.v), blocks(chunk.o), blocks(chunk.error)
    keys, decays, erases = q.shape[1], a.shape[1], beta.shape[1]
    for t in range(steps):
        before, after = row + t * recording, row + (t + 1) * recording
        u, output = v[t, column], zero(S)
        if erases:
            for i in range(keys):
                u -= (k[t, i] * a[t, min(i, decays - 1)] if decays else k[t, i]) * S[before, i]
            error[t, 0] = u
            u *= beta[t, 0]
        for i in range(keys):
            kept = a[t, min(i, decays - 1)] * S[before, i] if decays else S[before, i]
            state = kept + k[t, i] * u
            S[after, i] = state
            if not recording:
                output += q[t, i] * state
        o[t, column] = output


@inner
def _retreat(chunk: Chunk, gradient: Chunk, steps: int, column: int, S: Array, dS: Array) -> None:
    """Add one block's share to the gradients. S[t] is the state before step t; dS[column] is carried back in time."""
    q, k, a, beta, v, error = chunk.q, chunk.k, chunk.a, chunk.beta, blocks(chunk.v), blocks(chunk.error)
    dq, dk, da, dbeta = gradient.q, gradient.k, gradient.a, gradient.beta
    dv, do = blocks(gradient.v), blocks(gradient.o)
    keys, decays, erases = q.shape[1], a.shape[1], beta.shape[1]
    for t in range(steps - 1, -1, -1):
        u = beta[t, 0] * error[t, 0] if erases else v[t, column]
        doutput, du = do[t, column], zero(S)
        if erases:
            for i in range(keys):
                du += k[t, i] * (dS[column, i] + q[t, i] * doutput)
            dbeta[t, 0] += folded(du * error[t, 0])
            du *= beta[t, 0]
        for i in range(keys):
            channel = min(i, decays - 1)
            dstate = dS[column, i] + q[t, i] * doutput
            dq[t, i] += folded(S[t + 1, i] * doutput)
            if erases:
                decayed = a[t, channel] * S[t, i] if decays else S[t, i]
                dk[t, i] += folded(dstate * u - decayed * du)
                dstate -= k[t, i] * du
            else:
                dk[t, i] += folded(dstate * u)
                du += k[t, i] * dstate
            if decays:
                da[t, channel] += folded(dstate * S[t, i])
                dstate *= a[t, channel]
            dS[column, i] = dstate
        dv[t, column] = du


@helper
def _chunk(q: Array, v: Array, a: Array, beta: Array) -> Chunk:
    keys, values = q.shape[1], -(-v.shape[1] // BLOCK) * BLOCK
    return Chunk(
        scratch(CHUNK, keys, q),
        scratch(CHUNK, keys, q),
        scratch(CHUNK, values, q),
        scratch(CHUNK, a.shape[1], q),
        scratch(CHUNK, beta.shape[1], q),
        scratch(CHUNK, values, q),
        scratch(CHUNK, BLOCK, q),
    )


@helper
def _head(q: Array, k: Array, v: Array, a: Array, beta: Array, head: int, direction: int) -> tuple[Array, ...]:
    def own(array: Array) -> Array:
        return lanes(array[head])[:, ::direction]

    return own(q), own(k), own(v), own(a), own(beta)


@inner
def _load(chunk: Chunk, inputs: tuple[Array, ...], start: int, steps: int, tile: int) -> None:
    for part in range(len(inputs)):
        load(chunk[part], inputs[part], start, steps, tile)


@inner
def _copy(source: Array, row: int, target: Array, to: int) -> None:
    for i in range(source.shape[1]):
        target[to, i] = source[row, i]
