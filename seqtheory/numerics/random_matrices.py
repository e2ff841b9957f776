"""Random square matrices for reservoirs. `connectivity` is the share of each row that is filled."""

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array

FEWEST_LINKS = 4  # With fewer entries to a row, the states hardly mix.
_DENSE_UP_TO = 128  # Up to this size, all eigenvalues come as fast as the largest.
_POWER = 16  # It widens the relative gaps between eigenvalues, and divides their error, by as much.


def orthogonal(size: int, rng: np.random.Generator) -> Array:
    """A uniformly distributed orthogonal matrix."""
    q, r = np.linalg.qr(rng.standard_normal((size, size)))
    return q * np.sign(r.diagonal())


def sparse_orthogonal(size: int, connectivity: float, rng: np.random.Generator) -> Array:
    """Orthogonal blocks, with the columns shuffled so that the blocks feed one another."""
    matrix, columns = np.zeros((size, size)), rng.permutation(size)
    for rows in np.array_split(np.arange(size), round(size / _links(size, connectivity))):
        matrix[np.ix_(rows, columns[rows])] = orthogonal(len(rows), rng)
    return matrix


def sparse_gaussian(size: int, connectivity: float, rng: np.random.Generator) -> Array:
    """Gaussian entries in random places, scaled to spectral radius 1."""
    matrix, links = np.zeros((size, size)), _links(size, connectivity)
    places = np.argpartition(rng.random(matrix.shape), links - 1, axis=1)[:, :links]
    np.put_along_axis(matrix, places, rng.standard_normal(places.shape) / links**0.5, axis=1)
    return matrix / _spectral_radius(matrix)


def layered(size: int, layer: int, rng: np.random.Generator) -> Array:
    """A nilpotent matrix of norm at most 1 that maps each `layer` states orthogonally to the next."""
    matrix = np.zeros((size + layer, size + layer))
    for start in range(layer, size, layer):
        matrix[start : start + layer, start - layer : start] = orthogonal(layer, rng)
    return matrix[:size, :size]


def _spectral_radius(matrix: Array) -> float:
    """To about six digits. The eigenvalues crowd the rim of the unit disc, so Arnoldi's method runs on a power."""
    if len(matrix) <= _DENSE_UP_TO:
        return float(np.abs(np.linalg.eigvals(matrix)).max())
    sparse = scipy.sparse
    fast = sparse.csr_array(matrix) if np.count_nonzero(matrix) < matrix.size / 4 else matrix
    power = sparse.linalg.aslinearoperator(fast) ** _POWER
    values = sparse.linalg.eigs(power, k=2, ncv=16, tol=1e-4, v0=np.ones(len(matrix)), return_eigenvectors=False)
    return float(np.abs(values).max() ** (1 / _POWER))


def _links(size: int, connectivity: float) -> int:
    return min(size, max(FEWEST_LINKS, round(connectivity * size)))
