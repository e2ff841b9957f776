"""The recurrences of Mamba and minGRU, whose states do not interact. Arrays are (channels, time, batch).

A factor f in (0, 1) becomes 1 - reach (1 - f): a `reach` of 1 leaves it, and 2 stretches it to (-1, 1).
"""

import numpy as np

from seqtheory.families.selective.compiled.tiles import load, store
from seqtheory.numerics.activations import compiled
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.lanes import LANES, aligned, clear, exp, inner, lanes, scratch, total, zero


@compiled
def mamba_forward(reach: int, u: Array, step: Array, B: Array, C: Array, rate: Array) -> tuple[Array]:
    """y = C.h for h <- exp(-step rate) h + step u B, in each channel. `rate` is (channels, states)."""
    (channels, time, batch), states = u.shape, len(B)
    y = aligned(u.shape, u)
    h, fades = scratch(1, states, u), scratch(1, states, u)
    own_B, own_C = scratch(time, states, u), scratch(time, states, u)
    own_u, own_step, own_y = scratch(time, 1, u), scratch(time, 1, u), scratch(time, 1, u)
    for tile in range(batch // LANES):
        load(own_B, lanes(B), 0, time, tile)
        load(own_C, lanes(C), 0, time, tile)
        for c in range(channels):
            load(own_u, lanes(u[c : c + 1]), 0, time, tile)
            load(own_step, lanes(step[c : c + 1]), 0, time, tile)
            clear(h)
            _advance(reach, own_u, own_step, own_B, own_C, -rate[c], own_y, h, fades, 0)
            store(own_y, lanes(y[c : c + 1]), 0, time, tile)
    return (y,)


@compiled
def mamba_backward(
    reach: int, u: Array, step: Array, B: Array, C: Array, rate: Array, y: Array, dy: Array
) -> tuple[Array, ...]:
    """The gradients of u, step, B, C and rate. The states are found again, for one channel and tile at a time."""
    (channels, time, batch), states = u.shape, len(B)
    du, dstep, dB, dC = aligned(u.shape, u), aligned(u.shape, u), aligned(B.shape, u), aligned(B.shape, u)
    drate = np.zeros_like(rate)
    h, fades = scratch(time + 1, states, u), scratch(time, states, u)
    dh, own_drate = scratch(1, states, u), scratch(1, states, u)
    own_B, own_C = scratch(time, states, u), scratch(time, states, u)
    own_dB, own_dC = scratch(time, states, u), scratch(time, states, u)
    own_u, own_step, own_dy = scratch(time, 1, u), scratch(time, 1, u), scratch(time, 1, u)
    du_lanes, dstep_lanes = lanes(du), lanes(dstep)
    for tile in range(batch // LANES):
        load(own_B, lanes(B), 0, time, tile)
        load(own_C, lanes(C), 0, time, tile)
        clear(own_dB)
        clear(own_dC)
        for c in range(channels):
            load(own_u, lanes(u[c : c + 1]), 0, time, tile)
            load(own_step, lanes(step[c : c + 1]), 0, time, tile)
            _advance(reach, own_u, own_step, own_B, own_C, -rate[c], own_dy, h, fades, 1)
            load(own_dy, lanes(dy[c : c + 1]), 0, time, tile)
            clear(dh)
            clear(own_drate)
            for t in range(time - 1, -1, -1):
                delta, doutput = own_step[t, 0], own_dy[t, 0]
                write, dwrite, ddelta = delta * own_u[t, 0], zero(h), zero(h)
                for n in range(states):
                    dstate = dh[0, n] + own_C[t, n] * doutput
                    own_dC[t, n] += h[t + 1, n] * doutput
                    own_dB[t, n] += dstate * write
                    dwrite += dstate * own_B[t, n]
                    dexponent = dstate * h[t, n] * fades[t, n]
                    ddelta -= dexponent * rate[c, n]
                    own_drate[0, n] -= dexponent * delta
                    dh[0, n] = dstate * (fades[t, n] + (1 - reach))
                du_lanes[c, t, tile] = dwrite * delta
                dstep_lanes[c, t, tile] = ddelta + dwrite * own_u[t, 0]
            for n in range(states):
                drate[c, n] += total(own_drate[0, n])
        store(own_dB, lanes(dB), 0, time, tile)
        store(own_dC, lanes(dC), 0, time, tile)
    return du, dstep, dB, dC, drate


@inner
def _advance(
    reach: int, u: Array, step: Array, B: Array, C: Array, poles: Array, y: Array, h: Array, fades: Array, move: int
) -> None:
    """Run one channel from the state h[0]. With `move` = 1, every step's state and reach exp(step pole) are kept."""
    for t in range(len(u)):
        delta, output = step[t, 0], zero(h)
        write = delta * u[t, 0]
        for n in range(len(poles)):
            fade = reach * exp(delta * poles[n])
            state = (fade + (1 - reach)) * h[t * move, n] + write * B[t, n]
            fades[t * move, n], h[(t + 1) * move, n] = fade, state
            output += C[t, n] * state
        y[t, 0] = output


@compiled
def min_gru_forward(reach: int, gate: Array, candidate: Array) -> tuple[Array]:
    """h <- (1 - reach gate) h + gate candidate."""
    states = aligned(gate.shape, gate)
    z, x, h = lanes(gate), lanes(candidate), lanes(states)
    for c in range(h.shape[0]):
        for t in range(h.shape[1]):
            for tile in range(h.shape[2]):
                before = h[c, t - 1, tile] if t else zero(h)
                h[c, t, tile] = (1 - reach * z[c, t, tile]) * before + z[c, t, tile] * x[c, t, tile]
    return (states,)


@compiled
def min_gru_backward(reach: int, gate: Array, candidate: Array, states: Array, dstates: Array) -> tuple[Array, Array]:
    """The gradients of the gate and the candidate."""
    dgate, dcandidate = aligned(gate.shape, gate), aligned(gate.shape, gate)
    z, x, h = lanes(gate), lanes(candidate), lanes(states)
    dz, dx, dh = lanes(dgate), lanes(dcandidate), lanes(dstates)
    carried = scratch(1, h.shape[2], gate)
    for c in range(h.shape[0]):
        clear(carried)
        for t in range(h.shape[1] - 1, -1, -1):
            for tile in range(h.shape[2]):
                before = h[c, t - 1, tile] if t else zero(h)
                dstate = carried[0, tile] + dh[c, t, tile]
                dz[c, t, tile] = dstate * (x[c, t, tile] - reach * before)
                dx[c, t, tile] = dstate * z[c, t, tile]
                carried[0, tile] = dstate * (1 - reach * z[c, t, tile])
    return dgate, dcandidate
