"""QR factors of tall matrices by LAPACK's recursive routine, which on few columns is much faster than the usual."""

from functools import cache

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array

BLOCK = 32  # columns reflected at a time: LAPACK's own default


def thin_qr(tall: Array) -> tuple[Array, Array]:
    """Q (rows, columns) with orthonormal columns and upper triangular R, for rows >= columns."""
    count = tall.shape[1]
    reflectors, block, _ = scipy.linalg.lapack.dgeqrt(count, tall)
    triangle = reflectors[:count] * _upper(count)
    identity = np.eye(count)
    reflectors[:count] -= triangle
    reflectors[:count] += identity
    # Q = I - V T V' in the compact WY form, on its first columns.
    basis = (-(reflectors[:count] @ block.T) @ reflectors.T).T
    basis[:count] += identity
    return basis, triangle


def column_basis(matrix: Array) -> Array:
    """Q alone: (rows, min(rows, columns)). On small matrices, NumPy's checks cost more than the factorisation."""
    reflectors, scales, *_ = scipy.linalg.lapack.dgeqrf(matrix, lwork=BLOCK * matrix.shape[1])
    return scipy.linalg.lapack.dorgqr(reflectors[:, : len(scales)], scales, lwork=BLOCK * len(scales))[0]


def triangular_factor(matrix: Array) -> Array:
    """R alone: (min(rows, columns), columns)."""
    count = min(matrix.shape)
    return scipy.linalg.lapack.dgeqrt(min(count, BLOCK), matrix)[0][:count] * _upper(matrix.shape[1])[:count]


def quick_factor(matrix: Array, condition: float) -> Array:
    """R by Cholesky, several times faster, if with unit columns the condition number is under about `condition`.

    Its relative error is then about eps condition^2. Otherwise it is `triangular_factor`.
    """
    gram = matrix.T.dot(matrix)
    factor, is_singular = scipy.linalg.lapack.dpotrf(gram)
    reciprocal = 0.0 if is_singular else scipy.linalg.lapack.dpocon(factor / np.sqrt(gram.diagonal()), 1.0)[0]
    return factor if reciprocal * condition**2 > 1 else triangular_factor(matrix)


def triangular_inverse(factor: Array) -> Array:
    """The inverse of a square R."""
    return scipy.linalg.lapack.dtrtri(factor)[0]


@cache
def _upper(size: int) -> Array:
    return np.tri(size, dtype=bool).T
