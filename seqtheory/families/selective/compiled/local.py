"""The short convolution and the normalisation, each in one pass over memory where torch takes several."""

import numpy as np

from seqtheory.numerics.activations import compiled, sigmoid
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.lanes import LANES, aligned, inner, lanes, total, zero


@compiled
def convolution_forward(silu: bool, x: Array, taps: Array, bias: Array) -> tuple[Array]:
    """bias + sum_s taps[s] x(t - s) in each channel of x (channels, time, batch), and then SiLU if `silu`."""
    y, gate = aligned(x.shape, x), aligned((x.shape[1] * x.shape[2],), x)
    for c in range(len(x)):
        row = y[c].ravel()
        _filter(x[c].ravel(), taps[c], bias[c], x.shape[2], row, gate)
        if silu:
            sigmoid(gate)
            for n in range(len(row)):
                row[n] *= gate[n]
    return (y,)


@compiled
def convolution_backward(silu: bool, x: Array, taps: Array, bias: Array, y: Array, dy: Array) -> tuple[Array, ...]:
    """The gradients of x, the taps and the bias."""
    channels, time, batch = x.shape
    dx, dtaps, dbias = aligned(x.shape, x), np.zeros_like(taps), np.empty_like(bias)
    slope, gate, ones = aligned((time * batch,), x), aligned((time * batch,), x), np.ones(time * batch, x.dtype)
    for c in range(channels):
        row, drow, dfiltered = x[c].ravel(), dx[c].ravel(), dy[c].ravel()
        if silu:
            _filter(row, taps[c], bias[c], batch, slope, gate)
            sigmoid(gate)
            for n in range(len(row)):
                slope[n] = dfiltered[n] * gate[n] * (ones[n] + slope[n] * (ones[n] - gate[n]))
            dfiltered = slope
        drow.fill(0)
        dbias[c] = _dot(dfiltered, ones)
        for lag in range(min(taps.shape[1], time)):
            dtaps[c, lag] = _dot(dfiltered[lag * batch :], row)
            _add(taps[c, lag], dfiltered[lag * batch :], drow)
    return dx, dtaps, dbias


@compiled
def normalisation_forward(floor: float, x: Array, gain: Array) -> tuple[Array, Array]:
    """gain x / sqrt(floor + |x|^2) over the channels of x (groups, channels, positions), and 1 over that root."""
    groups, channels, positions = x.shape
    y, scale = aligned(x.shape, x), np.full((groups, positions), floor, x.dtype)
    for g in range(groups):
        for c in range(channels):
            for n in range(positions):
                scale[g, n] += x[g, c, n] * x[g, c, n]
        for n in range(positions):
            scale[g, n] = x.dtype.type(1) / np.sqrt(scale[g, n])
        for c in range(channels):
            own = gain[c]
            for n in range(positions):
                y[g, c, n] = own * scale[g, n] * x[g, c, n]
    return y, scale


@compiled
def normalisation_backward(x: Array, gain: Array, y: Array, scale: Array, dy: Array) -> tuple[Array, Array]:
    """The gradients of x and the gain."""
    groups, channels, positions = x.shape
    dx, dgain = aligned(x.shape, x), np.zeros_like(gain)
    along, term = aligned((positions,), x), aligned((positions,), x)
    for g in range(groups):
        along.fill(0)
        for c in range(channels):
            for n in range(positions):
                term[n] = dy[g, c, n] * x[g, c, n]
            dgain[c] += _dot(term, scale[g])
            _add(gain[c], term, along)
        for n in range(positions):
            along[n] *= scale[g, n] * scale[g, n]
        for c in range(channels):
            own = gain[c]
            for n in range(positions):
                dx[g, c, n] = scale[g, n] * (own * dy[g, c, n] - along[n] * x[g, c, n])
    return dx, dgain


@inner
def _filter(x: Array, taps: Array, bias: float, batch: int, y: Array, copy: Array) -> None:
    y.fill(bias)
    for lag in range(len(taps)):
        _add(taps[lag], x, y[lag * batch :])
    for n in range(len(y)):
        copy[n] = y[n]


@inner
def _add(factor: float, x: Array, y: Array) -> None:
    """y += factor x, as far as both reach."""
    for n in range(min(len(x), len(y))):
        y[n] += factor * x[n]


@inner
def _dot(x: Array, y: Array) -> float:
    """x.y over the length of x. Numba would not vectorise the sum, since that reorders it."""
    x_lanes, y_lanes = lanes(x), lanes(y)
    sums = zero(x_lanes)
    for n in range(len(x_lanes)):
        sums += x_lanes[n] * y_lanes[n]
    result = total(sums)
    for n in range(len(x_lanes) * LANES, len(x)):
        result += x[n] * y[n]
    return result
