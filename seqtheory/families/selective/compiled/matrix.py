"""The matrix recurrence S <- diag(a) S, S <- S + k u', o = S' q; with u = v, or u = beta (v - S' k) by the delta rule.

Arrays are (heads, channels, time, batch). The decay a has one channel, or one for each of the key's, or none for a = 1.
beta has one channel, or none for u = v. The columns of S do not interact, so they are taken a block at a time.

No state is kept from the forward pass. For one head and tile, the backward pass finds the state at the start of each
chunk of steps, and then the states within one chunk and block, which fit in the cache.
"""

from typing import NamedTuple

from seqtheory.families.selective.compiled.tiles import load, store
from seqtheory.numerics.activations import compiled
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.lanes import BLOCK, LANES, aligned, blocks, clear, folded, helper, lanes, scratch, zero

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
def forward(q: Array, k: Array, v: Array, a: Array, beta: Array) -> tuple[Array]:
    """o, with the shape of v."""
    heads, keys, time, batch = q.shape
    o, chunk = aligned(v.shape, v), _chunk(q, v, a, beta)
    columns = blocks(chunk.v).shape[1]
    S = blocks(scratch(columns, keys * BLOCK, q))
    for head in range(heads):
        inputs = _head(q, k, v, a, beta, head)
        for tile in range(batch // LANES):
            clear(S)
            for start in range(0, time, CHUNK):
                steps = min(CHUNK, time - start)
                _load(chunk, inputs, start, steps, tile)
                for column in range(columns):
                    _advance(chunk, steps, column, S, column, 0)
                store(chunk.o, lanes(o[head]), start, steps, tile)
    return (o,)


@compiled
def backward(q: Array, k: Array, v: Array, a: Array, beta: Array, o: Array, do: Array) -> tuple[Array, ...]:
    """The gradients of q, k, v, a and beta, from that of o."""
    heads, keys, time, batch = q.shape
    dq, dk, dv = aligned(q.shape, q), aligned(k.shape, q), aligned(v.shape, q)
    da, dbeta = aligned(a.shape, q), aligned(beta.shape, q)
    chunk, gradient = _chunk(q, v, a, beta), _chunk(q, v, a, beta)
    columns, chunks = blocks(chunk.v).shape[1], -(-time // CHUNK)
    starts = blocks(scratch(chunks * columns, keys * BLOCK, q))
    history = blocks(scratch(CHUNK + 1, keys * BLOCK, q))
    dS = blocks(scratch(columns, keys * BLOCK, q))
    for head in range(heads):
        inputs, outputs = _head(q, k, v, a, beta, head), _head(dq, dk, dv, da, dbeta, head)
        for tile in range(batch // LANES):
            for index in range(chunks - 1):
                _load(chunk, inputs, index * CHUNK, CHUNK, tile)
                for column in range(columns):
                    row = (index + 1) * columns + column
                    _copy(starts, row - columns, starts, row)
                    _advance(chunk, CHUNK, column, starts, row, 0)
            clear(dS)
            for index in range(chunks - 1, -1, -1):
                start, steps = index * CHUNK, min(CHUNK, time - index * CHUNK)
                _load(chunk, inputs, start, steps, tile)
                load(gradient.o, lanes(do[head]), start, steps, tile)
                for sums in (gradient.q, gradient.k, gradient.a, gradient.beta):
                    clear(sums)
                for column in range(columns):
                    _copy(starts, index * columns + column, history, 0)
                    _advance(chunk, steps, column, history, 0, 1)
                    _retreat(chunk, gradient, steps, column, history, dS)
                for part in range(len(outputs)):
                    store(gradient[part], outputs[part], start, steps, tile)
    return dq, dk, dv, da, dbeta


@helper
def _advance(chunk: Chunk, steps: int, column: int, S: Array, row: int, move: int) -> None:
    """Run one block of columns from the state S[row]. Each step writes its state `move` rows on: 0 or 1."""
    q, k, a, beta = chunk.q, chunk.k, chunk.a, chunk.beta
    v, o, error = blocks(chunk.v), blocks(chunk.o), blocks(chunk.error)
    keys, decays, erases = q.shape[1], a.shape[1], beta.shape[1]
    for t in range(steps):
        before, after = row + t * move, row + (t + 1) * move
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
            output += q[t, i] * state
        o[t, column] = output


@helper
def _retreat(chunk: Chunk, gradient: Chunk, steps: int, column: int, S: Array, dS: Array) -> None:
    """Add one block's share to the gradients. S[t] is the state before step t; dS[column] is carried back in time."""
    q, k, a, beta, v, error = chunk.q, chunk.k, chunk.a, chunk.beta, blocks(chunk.v), blocks(chunk.error)
    dq, dk, da, dbeta = gradient.q, gradient.k, gradient.a, gradient.beta
    dv, do = blocks(gradient.v), blocks(gradient.o)
    keys, decays, erases = q.shape[1], a.shape[1], beta.shape[1]
    for t in range(steps - 1, -1, -1):
        u = beta[t, 0] * error[t, 0] if erases else v[t, column]
        doutput, du = do[t, column], zero(S)
        for i in range(keys):
            dstate = dS[column, i] + q[t, i] * doutput
            dS[column, i] = dstate
            du += k[t, i] * dstate
            dq[t, i] += folded(S[t + 1, i] * doutput)
            dk[t, i] += folded(dstate * u)
        if erases:
            dbeta[t, 0] += folded(du * error[t, 0])
            du *= beta[t, 0]
            for i in range(keys):
                dS[column, i] -= k[t, i] * du
                read = folded(S[t, i] * du)
                dk[t, i] -= a[t, min(i, decays - 1)] * read if decays else read
        dv[t, column] = du
        for i in range(keys if decays else 0):
            da[t, min(i, decays - 1)] += folded(dS[column, i] * S[t, i])
            dS[column, i] *= a[t, min(i, decays - 1)]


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
def _head(q: Array, k: Array, v: Array, a: Array, beta: Array, head: int) -> tuple[Array, ...]:
    return lanes(q[head]), lanes(k[head]), lanes(v[head]), lanes(a[head]), lanes(beta[head])


@helper
def _load(chunk: Chunk, inputs: tuple[Array, ...], start: int, steps: int, tile: int) -> None:
    for part in range(len(inputs)):
        load(chunk[part], inputs[part], start, steps, tile)


@helper
def _copy(source: Array, row: int, target: Array, to: int) -> None:
    for i in range(source.shape[1]):
        target[to, i] = source[row, i]
