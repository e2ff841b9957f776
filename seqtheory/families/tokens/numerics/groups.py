"""Finite groups by name, each with its Cayley table and a small faithful orthogonal representation."""

import itertools
import math
import re
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array

MAX_ORDER = 1024  # The table then has a million entries.
NAMES = "Zn (cyclic), Sn (symmetric), An (alternating), or a product such as A4xZ5"


class Group(NamedTuple):
    """table[p, g] is p followed by g, and matrices[table[p, g]] = matrices[g] @ matrices[p]. 0 is the identity."""

    table: Array
    matrices: Array


def canonical(name: str) -> str:
    """The usual spelling of a group's name. Raises ValueError if it names none, or one that is too large."""
    factors = _factors(name)
    if math.prod(_order(*factor) for factor in factors) > MAX_ORDER:
        raise ValueError(f"a group may have at most {MAX_ORDER:,} elements")
    if any(_order(*factor) < 2 for factor in factors):
        raise ValueError("each factor needs at least two elements")
    return "x".join(f"{kind}{n}" for kind, n in factors)


@cache
def group(name: str) -> Group:
    """The group of a canonical name, in read-only arrays."""
    factors = [_cyclic(n) if kind == "Z" else _permutations(n, kind == "A") for kind, n in _factors(name)]
    whole = reduce(_product, factors)
    for array in whole:
        array.flags.writeable = False
    return whole


def _factors(name: str) -> list[tuple[str, int]]:
    matches = [re.fullmatch(r"([ZSA])([0-9]{1,9})", part.strip()) for part in name.upper().split("X")]
    if not all(matches):
        raise ValueError(f"expected {NAMES}")
    return [(match[1], int(match[2])) for match in matches if match]


def _order(kind: str, n: int) -> int:
    if kind == "Z":
        return n
    return math.factorial(min(n, MAX_ORDER)) // (2 if kind == "A" else 1)


def _cyclic(n: int) -> Group:
    """Rotations of the plane; for n = 2, the signs."""
    elements = np.arange(n)
    cos, sin = np.cos(2 * np.pi * elements / n), np.sin(2 * np.pi * elements / n)
    matrices = cos.reshape(2, 1, 1) if n == 2 else np.stack([cos, -sin, sin, cos], axis=1).reshape(n, 2, 2)
    return Group((elements[:, None] + elements) % n, matrices)


def _permutations(n: int, only_even: bool) -> Group:
    """In lexicographic order. They act on the n - 1 dimensions in which the coordinates sum to 0."""
    images = np.array(list(itertools.permutations(range(n))))
    matrices = np.eye(n)[images].transpose(0, 2, 1)
    signs = np.linalg.det(matrices).round()
    if only_even:
        images, matrices = images[signs > 0], matrices[signs > 0]
    digits = n ** np.arange(n)[::-1]
    table = np.searchsorted(images @ digits, images[:, images] @ digits).T
    basis = scipy.linalg.helmert(n)
    matrices = basis @ matrices @ basis.T
    # A rotation of space takes only two reflections, and S4 and A5 are groups of such rotations.
    if (n, only_even) == (4, False):
        matrices *= signs[:, None, None]
    if (n, only_even) == (5, True):
        matrices = _self_dual(matrices)
    return Group(table, matrices)


def _self_dual(rotations: Array) -> Array:
    """How rotations of four dimensions act on the three-dimensional space of self-dual 2-forms."""
    forms = np.zeros((3, 4, 4))
    for form, (i, j, k) in zip(forms, [(1, 2, 3), (2, 3, 1), (3, 1, 2)], strict=True):
        form[0, i] = form[j, k] = 0.5
    forms = forms - forms.transpose(0, 2, 1)
    return np.einsum("aij,gik,bkl,gjl->gab", forms, rotations, forms, rotations)


def _product(first: Group, second: Group) -> Group:
    """The pair (a, b) has the number a |second| + b."""
    a, b = np.divmod(np.arange(len(first.table) * len(second.table)), len(second.table))
    table = first.table[np.ix_(a, a)] * len(second.table) + second.table[np.ix_(b, b)]
    pairs = itertools.product(first.matrices, second.matrices)
    return Group(table, np.stack([scipy.linalg.block_diag(*pair) for pair in pairs]))
