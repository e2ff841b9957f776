"""Volterra series with one input and one output."""

import itertools
import math
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Any

import numpy as np
import pydantic

from seqtheory.core.component import RealArray
from seqtheory.core.errors import InputError
from seqtheory.core.laws import InputLaw, Uniform
from seqtheory.core.target import Filter, Horizon, Signature
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.blocks import slices
from seqtheory.sequences.reach import SHORTEST_RUN, reach
from seqtheory.sequences.targets.kernels import Exponential
from seqtheory.sequences.volterra import amplified

BLOCK_ENTRIES = 2**22  # 32 MB of partial sums at a time


@dataclass(frozen=True)
class Volterra(Filter):
    """The Volterra series with h_p(s) = coefficients[p] decay^sum(s) coupling^(max(s) - min(s)).

    Coupling 1 gives a polynomial of sum_s decay^s x(t-s), and coupling 0 that filter applied to a polynomial of x.
    Between them, no kernel above order 1 factorises.
    """

    coefficients: Annotated[tuple[float, ...], pydantic.Field(min_length=1, max_length=17)] = (0.0, 1.0, 0.5)
    decay: Annotated[float, pydantic.Field(gt=-1, lt=1)] = 0.8
    coupling: Annotated[float, pydantic.Field(ge=-1, le=1)] = 0.7
    law: InputLaw = Uniform()
    signature = Signature(1, 1)

    def horizon(self, requested: Horizon, norm: str) -> Horizon:
        return super().horizon(requested or reach(Exponential(self.decay)), norm)

    def respond(self, x: Array) -> Array:
        from seqtheory.sequences.numerics.driven import volterra  # imports numba

        return volterra(np.array(x[..., 0], float), np.array(self.coefficients), self.decay, self.coupling)[..., None]

    def volterra_order(self) -> int:
        return max((order for order, value in enumerate(self.coefficients) if value), default=0)

    def volterra_kernel(self, order: int, lags: int) -> Array:
        if not order:
            return np.array(self.coefficients[0])
        grid = np.ix_(*[np.arange(lags)] * order)
        spread = reduce(np.maximum, grid) - reduce(np.minimum, grid)
        powers = np.arange(order * lags)
        return self._coefficient(order) * (self.decay**powers)[sum(grid)] * (self.coupling**powers)[spread]

    def volterra_mass(self, order: int, lags: int, amplitude: float) -> Array:
        """The increments of the step response of the series with absolute weights, by a recurrence free of signs."""
        decay, orders = abs(self.decay), np.arange(1, order + 1)
        advance = np.array([[math.comb(p, j) for j in orders] for p in orders]) * decay**orders * abs(self.coupling)
        opened, mass = np.ones(order), np.ones(lags)
        for lag in range(1, lags):
            mass[lag] = advance[-1, :-1] @ opened[:-1] + decay**order * mass[lag - 1]
            opened = advance @ opened
        return amplified(abs(self._coefficient(order)) * mass, amplitude, order)

    def _coefficient(self, order: int) -> float:
        return self.coefficients[order] if order < len(self.coefficients) else 0.0


@dataclass(frozen=True)
class VolterraKernels(Filter):
    """A Volterra series given as arrays: kernels[p] has shape (lags,) * p, and is zero at later lags."""

    kernels: Annotated[tuple[RealArray, ...], pydantic.Field(min_length=1, max_length=7)]
    law: InputLaw = Uniform()
    signature = Signature(1, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        for order, kernel in enumerate(self.kernels):
            if kernel.ndim != order or len(set(kernel.shape)) > 1 or not kernel.size:
                raise InputError(
                    f"target volterra_kernels: kernels[{order}] has shape {kernel.shape}; "
                    f"expected {order} equal, non-empty axes. The first entry is the constant."
                )

    @classmethod
    def example(cls) -> dict[str, Any]:
        return {"target": VolterraKernels((np.zeros(()), 1 / np.arange(1, 7), np.tri(4) / 4))}

    def horizon(self, requested: Horizon, norm: str) -> Horizon:
        memory = max(map(len, self.kernels[1:]), default=1)
        return super().horizon(requested or max(SHORTEST_RUN, 2 * memory), norm)

    def respond(self, x: Array) -> Array:
        y = np.full(x.shape, self.kernels[0])
        for kernel, run in itertools.product(self.kernels[1:], range(len(x))):
            padded = np.pad(x[run, :, 0], (len(kernel) - 1, 0))
            past = np.lib.stride_tricks.sliding_window_view(padded, len(kernel))[:, ::-1]
            for steps in slices(len(past), math.ceil(BLOCK_ENTRIES / max(len(kernel), kernel[0].size))):
                term = np.tensordot(past[steps], kernel, 1)
                while term.ndim > 1:
                    term = np.einsum("ts...,ts->t...", term, past[steps])
                y[run, steps, 0] += term
        return y

    def volterra_order(self) -> int:
        return len(self.kernels) - 1

    def volterra_kernel(self, order: int, lags: int) -> Array:
        result = np.zeros((lags,) * order)
        if order < len(self.kernels):
            given = self.kernels[order][(slice(lags),) * order]
            symmetric = sum(given.transpose(axes) for axes in itertools.permutations(range(order)))
            result[tuple(map(slice, given.shape))] = symmetric / math.factorial(order)
        return result

    def volterra_mass(self, order: int, lags: int, amplitude: float) -> Array:
        known = min(lags, len(self.kernels[order])) if order < len(self.kernels) else 1
        largest = reduce(np.maximum, np.ix_(*[np.arange(known)] * order))
        mass = np.bincount(largest.ravel(), np.abs(self.volterra_kernel(order, known)).ravel(), lags)
        return amplified(mass, amplitude, order)
