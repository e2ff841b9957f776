"""Feature maps: what a readout's linear layer sees of the states."""

import itertools
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from seqtheory.numerics.arrays import Array


def monomial_count(variables: int, degree: int) -> int:
    """The number of monomials of degrees 1..degree."""
    return math.comb(variables + degree, degree) - 1


@cache
def monomial_indices(variables: int, degree: int) -> Array:
    """The factors i_1 <= ... <= i_degree of each monomial of exactly this degree, in lexicographic order."""
    return np.array(list(itertools.combinations_with_replacement(range(variables), degree)))


def monomials(h: Array, degree: int) -> Array:
    """The monomials of degrees 1..degree in the last axis, by degree and then as in `monomial_indices`."""
    variables = h.shape[-1]
    out = np.empty((monomial_count(variables, degree), *h.shape[:-1]))
    out[:variables] = np.moveaxis(h, -1, 0)
    end = variables
    for lower in range(1, degree):
        previous = out[:end]
        for i in range(variables):
            count = math.comb(variables - i + lower - 1, lower)  # Those of degree `lower` with no factor below i.
            np.multiply(out[i], previous[-count:], out=out[end : end + count])
            end += count
    return np.moveaxis(out, 0, -1)


def terms(u: Array, degree: int) -> Array:
    """The monomials of degrees 0..degree in the last axis."""
    return np.ascontiguousarray(np.insert(monomials(u, degree), 0, 1.0, axis=-1))


def chebyshev(u: Sequence[Any], one: Any, degree: int) -> list[Any]:
    """`terms` of the variables u, with each power u_i^k replaced by Chebyshev's T_k(u_i). For arrays and tensors.

    They keep within [-1, 1] where u does, and unlike monomials they cancel no digits at a high degree.
    """
    products: dict[tuple[int, ...], Any] = {(): one}
    for order in range(1, degree + 1):
        for factors in itertools.combinations_with_replacement(range(len(u)), order):
            product = u[factors[0]] * products[factors[1:]]
            is_repeated = order > 1 and factors[0] == factors[1]
            products[factors] = 2 * product - products[factors[2:]] if is_repeated else product
    return list(products.values())


def chebyshev_terms(u: Array, degree: int, axis: int = -1) -> Array:
    """`chebyshev` of the variables in the last axis, stacked along `axis`."""
    return np.stack(chebyshev(list(np.moveaxis(u, -1, 0)), np.ones(u.shape[:-1]), degree), axis)


def squashed(u: Array, squash: float) -> Array:
    """tanh(squash u), which is bounded for any input; u itself if `squash` is 0."""
    return np.tanh(squash * u) if squash else u
