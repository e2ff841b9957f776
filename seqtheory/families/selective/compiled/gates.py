"""Pointwise gates, on which torch would spend more than on the recurrence. Sizes are multiples of 16."""

import numpy as np

from seqtheory.numerics.activations import compiled, expm1
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.lanes import aligned, exp, lanes, relu, total, zero


@compiled
def gated_forward(gate: Array, x: Array, bypass: Array, skip: Array) -> tuple[Array]:
    """silu(gate) (x + skip bypass), for matrices and a `skip` for each row. `bypass` and `skip` may be empty."""
    y = aligned(x.shape, x)
    gates, xs, bypasses, ys = lanes(gate), lanes(x), lanes(bypass), lanes(y)
    for row in range(xs.shape[0]):
        for n in range(xs.shape[1]):
            value = xs[row, n] + skip[row] * bypasses[row, n] if len(skip) else xs[row, n]
            ys[row, n] = value * gates[row, n] / (1 + exp(0 - gates[row, n]))
    return (y,)


@compiled
def gated_backward(gate: Array, x: Array, bypass: Array, skip: Array, y: Array, dy: Array) -> tuple[Array, ...]:
    """The gradients of the gate, x, the bypass and `skip`."""
    dgate, dx, dbypass, dskip = aligned(x.shape, x), aligned(x.shape, x), aligned(bypass.shape, x), np.empty_like(skip)
    gates, xs, bypasses, dys = lanes(gate), lanes(x), lanes(bypass), lanes(dy)
    dgates, dxs, dbypasses = lanes(dgate), lanes(dx), lanes(dbypass)
    for row in range(xs.shape[0]):
        sums = zero(xs)
        for n in range(xs.shape[1]):
            value, sigmoid = xs[row, n], 1 / (1 + exp(0 - gates[row, n]))
            dvalue = dys[row, n] * gates[row, n] * sigmoid
            if len(skip):
                value += skip[row] * bypasses[row, n]
                dbypasses[row, n] = skip[row] * dvalue
                sums += bypasses[row, n] * dvalue
            dgates[row, n] = dys[row, n] * value * sigmoid * (1 + gates[row, n] * (1 - sigmoid))
            dxs[row, n] = dvalue
        if len(skip):
            dskip[row] = total(sums)
    return dgate, dx, dbypass, dskip


@compiled
def softplus_forward(numbers: Array) -> tuple[Array]:
    """max(x, 0) + log(1 + e) for e = exp(-|x|), by the series of 2 artanh(s) at s = e / (2 + e) <= 1 / 3."""
    results = aligned(numbers.shape, numbers)
    x, y = lanes(numbers.ravel()), lanes(results.ravel())
    terms = 7 if numbers.dtype.type(1) + numbers.dtype.type(1e-10) == 1 else 16  # Enough for float32, or float64.
    for n in range(len(x)):
        e = exp(0 - relu(x[n]) - relu(0 - x[n]))
        s, series = e / (2 + e), zero(x)
        for term in range(terms - 1, -1, -1):
            series = series * (s * s) + 2 / (2 * term + 1)
        y[n] = relu(x[n]) + s * series
    return (results,)


@compiled
def softplus_backward(x: Array, y: Array, dy: Array) -> tuple[Array]:
    """The gradient of x. The slope is 1 - exp(-y)."""
    dx = aligned(x.shape, x)
    flat_dx, flat_y, flat_dy = dx.ravel(), y.ravel(), dy.ravel()
    for n in range(len(flat_dx)):
        flat_dx[n] = -flat_dy[n] * expm1(-flat_y[n])
    return (dx,)
