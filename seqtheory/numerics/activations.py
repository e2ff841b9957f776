"""Activations for compiled loops, in float32 or float64.

The C library's exp and tanh take one number at a time. These use only arithmetic, so the loops that call them are
vectorised. NaN propagates.
"""

import hashlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
import numba.extending

from seqtheory.numerics.arrays import Array

TANH, RELU, HARDTANH = range(3)
ACTIVATIONS = {"tanh": TANH, "relu": RELU, "hardtanh": HARDTANH}
UNDERFLOW = -40  # exp(-40) = 4e-18 is lost beside 1 in float64.

_inlined = numba.njit(inline="always", error_model="numpy", fastmath={"contract"})


def compiled(function: Any) -> Any:
    """`function`, compiled on first use and cached.

    Numba's cache watches only the function's own file. Its entries go by the function's name, so a hash of all else
    that may be compiled in is added to that name: the functions and numbers that the file has imported, and this file.
    """
    sources = [Path(__file__).read_text(), *_inlinable(function.__globals__)]
    function.__qualname__ += "_" + hashlib.sha256("".join(sources).encode()).hexdigest()[:12]
    return numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})(function)


def _inlinable(namespace: dict[str, Any]) -> Iterator[str]:
    for name, value in namespace.items():
        if isinstance(value, int | float):
            yield f"{name}={value}"
        elif numba.extending.is_jitted(value) and value.py_func.__globals__ is not namespace:
            yield Path(inspect.getfile(value.py_func)).read_text()
            yield from _inlinable(value.py_func.__globals__)


@_inlined
def expm1(x: Any) -> Any:
    """exp(x) - 1 for x <= 0, to rounding: a Taylor polynomial at x / 64, then six times e(2y) = e(y) (e(y) + 2)."""
    real = type(x)
    y = (real(UNDERFLOW) if x < real(UNDERFLOW) else x) * real(1 / 64)
    e = real(1 / 24)
    if real(1) + real(1e-10) > real(1):  # True only in float64, which needs more terms.
        higher = real(1 / 5040) + y * (real(1 / 40320) + y * real(1 / 362880))
        e += y * (real(1 / 120) + y * (real(1 / 720) + y * higher))
    e = y * (real(1) + y * (real(1 / 2) + y * (real(1 / 6) + y * e)))
    for _ in range(6):
        e = e * (e + real(2))
    return e


@_inlined
def tanh(x: Any) -> Any:
    """The hyperbolic tangent."""
    real = type(x)
    e = expm1(real(-2) * abs(x))
    size = e / (e + real(2))
    return size if x < real(0) else -size


@compiled
def sigmoid(values: Array) -> None:
    """Replace each entry of a vector by 1 / (1 + exp(-entry))."""
    half = values.dtype.type(0.5)
    for i in range(len(values)):
        values[i] = half + half * tanh(half * values[i])


@compiled
def activate(kind: int, values: Array) -> None:
    """Replace each entry of a vector by its activation."""
    zero, one = values.dtype.type(0), values.dtype.type(1)
    if kind == TANH:
        for i in range(len(values)):
            values[i] = tanh(values[i])
    elif kind == RELU:
        for i in range(len(values)):
            values[i] = zero if values[i] < zero else values[i]
    else:
        for i in range(len(values)):
            values[i] = -one if values[i] < -one else one if values[i] > one else values[i]


@_inlined
def slope(kind: int, value: Any) -> Any:
    """The activation's derivative, from its value."""
    real = type(value)
    if kind == TANH:
        return real(1) - value * value
    is_flat = value <= real(0) if kind == RELU else abs(value) >= real(1)
    return real(0) if is_flat else real(1)
