"""Compiled responses of driven nonlinear systems, from rest. Inputs and outputs are (batch, time)."""

from collections.abc import Callable

import numpy as np
from numba import njit

from seqtheory.numerics.arrays import Array


@njit(cache=True)
def narma(x: Array, order: int, ceiling: float) -> Array:
    """y(t) = clip(y(t-1) (0.3 + 0.5 mean(y(t-order..t-1))) + 1.5 x(t) x(t-order+1) + 0.1, -ceiling, ceiling)."""
    y = np.empty_like(x)
    for run in range(x.shape[0]):
        last = total = 0.0
        for t in range(x.shape[1]):
            product = x[run, t] * x[run, t - order + 1] if t >= order - 1 else 0.0
            last = min(max(last * (0.3 + 0.5 * total / order) + 1.5 * product + 0.1, -ceiling), ceiling)
            total += last - (y[run, t - order] if t >= order else 0.0)
            y[run, t] = last
    return y


@njit(cache=True)
def volterra(x: Array, coefficients: Array, decay: float, coupling: float) -> Array:
    """The series with h_p(s) = coefficients[p] decay^sum(s) coupling^(max(s) - min(s)), on all lags.

    opened[p] sums the order-p terms with weight decay^sum(s) coupling^max(s), and closed[p] with the true weight.
    The two agree on the terms that hold lag 0, which the binomial theorem builds from lower orders one step ago.
    """
    y = np.empty_like(x)
    orders = len(coefficients)
    for run in range(x.shape[0]):
        opened, closed = np.zeros(orders), np.zeros(orders)
        for t in range(x.shape[1]):
            y[run, t] = coefficients[0]
            for p in range(orders - 1, 0, -1):
                fresh, weight = x[run, t], 1.0
                for j in range(1, p):
                    weight *= decay * (p - j + 1) / j
                    fresh = (fresh + weight * coupling * opened[j]) * x[run, t]
                opened[p] = fresh + decay**p * coupling * opened[p]
                closed[p] = fresh + decay**p * closed[p]
                y[run, t] += coefficients[p] * closed[p]
    return y


@njit(inline="always")
def _runge_kutta(
    field: Callable[[Array, float, Array, Array], None],
    constants: Array,
    size: int,
    x: Array,
    step: float,
    substeps: int,
) -> Array:
    """The last coordinate of h' = field(h, x), h(0) = 0, after each input is held for `step`: classical RK4."""
    y = np.empty_like(x)
    state, trial, slope, total = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    dt = step / substeps
    for run in range(x.shape[0]):
        state[:] = trial[:] = total[:] = 0.0
        for t in range(x.shape[1]):
            for _ in range(substeps):
                for weight, advance in ((1.0, 0.5), (2.0, 0.5), (2.0, 1.0), (1.0, 0.0)):
                    field(trial, x[run, t], constants, slope)
                    for i in range(size):
                        total[i] += weight * dt / 6 * slope[i]
                        trial[i] = state[i] + advance * dt * slope[i]
                for i in range(size):
                    state[i] = trial[i] = total[i]
            y[run, t] = state[-1]
    return y


@njit(inline="always")
def _duffing(h: Array, x: float, constants: Array, slope: Array) -> None:
    slope[0] = x - 2 * constants[0] * h[0] - h[1] - constants[1] * h[1] ** 3
    slope[1] = h[0]


@njit(inline="always")
def _lorenz96(h: Array, x: float, constants: Array, slope: Array) -> None:
    for i in range(len(h)):
        slope[i] = (h[i + 1 - len(h)] - h[i - 2]) * (h[i - 1] + constants[0]) - h[i]
    slope[0] += x


@njit(cache=True)
def duffing(x: Array, damping: float, cubic: float, step: float, substeps: int) -> Array:
    """The position in q'' + 2 damping q' + q + cubic q^3 = x."""
    return _runge_kutta(_duffing, np.array([damping, cubic]), 2, x, step, substeps)


@njit(cache=True)
def lorenz96(x: Array, sites: int, forcing: float, step: float, substeps: int) -> Array:
    """The last site's distance from the equilibrium of a Lorenz-96 ring whose first site is driven by x."""
    return _runge_kutta(_lorenz96, np.array([forcing]), sites, x, step, substeps)
