import itertools

import numpy as np
import pytest
from scipy import optimize

from seqtheory.numerics.right_inverse import improved, pivoted, proven_gain


def best_gain(A):
    """By the dual programme: max trace(M) subject to |A'M|[j, k] <= w[j], with weights w of sum 1."""
    count, steps = A.shape
    products, weights = np.kron(A.T, np.eye(count)), -np.kron(np.eye(steps), np.ones((count, 1)))
    result = optimize.linprog(
        -np.append(np.eye(count), np.zeros(steps)),
        A_ub=np.block([[products, weights], [-products, weights]]),
        b_ub=np.zeros(2 * A.size),
        A_eq=[np.append(np.zeros(count**2), np.ones(steps))],
        b_eq=[1],
        bounds=(None, None),
    )
    return -1 / result.fun


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_inverse_is_the_best_for_its_rows_and_the_rows_are_nearly_the_best(count):
    matrix = (1.0 + np.add.outer(np.arange(8), np.arange(12))) ** -1.0
    found = improved(matrix, pivoted(matrix, np.linalg.svd(matrix).U[:, :count]))
    assert matrix[found.rows] @ found.Z == pytest.approx(np.eye(count), abs=1e-9)
    assert found.gain == pytest.approx(best_gain(matrix[found.rows]), rel=1e-6)
    assert found.gain > 0.9 * max(best_gain(matrix[list(rows)]) for rows in itertools.combinations(range(8), count))


def test_a_wrong_inverse_proves_only_what_it_reaches():
    assert proven_gain(np.eye(2), 0.5 * np.eye(2)) == pytest.approx(1)
    assert proven_gain(np.ones((2, 2)), np.eye(2)) == 0
    assert pivoted(np.ones((3, 3)), np.eye(3, 2)).gain == 0
