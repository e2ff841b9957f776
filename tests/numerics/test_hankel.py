import numpy as np
import pytest
import scipy.linalg

from seqtheory.numerics.systems.hankel import Hankel


@pytest.mark.parametrize(("lags", "rows", "columns"), [(1, 1, 1), (40, 17, 24), (40, 40, 40), (90, 5, 9)])
@pytest.mark.parametrize("channels", [(1, 1), (2, 3)])
def test_products_match_the_matrix(lags, rows, columns, channels):
    rng = np.random.default_rng(0)
    section = Hankel(rng.standard_normal((lags, *channels)), rows, columns, rng.random(max(rows, columns)))
    right, left = rng.standard_normal((section.shape[1], 4)), rng.standard_normal((section.shape[0], 4))
    np.testing.assert_allclose(section @ right, section.dense() @ right, atol=1e-12)
    np.testing.assert_allclose(section.T @ left, section.dense().T @ left, atol=1e-12)


def test_dense_matches_scipy():
    rho = np.arange(1.0, 8.0)
    np.testing.assert_array_equal(Hankel(rho[:, None, None], 3, 5).dense(), scipy.linalg.hankel(rho[:3], rho[2:]))


def test_leading_triplets_of_a_smooth_kernel_are_exact():
    section = Hankel(((1.0 + np.arange(400)) ** -1.5)[:, None, None], 200, 201)
    left, values, right = section.svd(10)
    np.testing.assert_allclose(values, np.linalg.svdvals(section.dense())[:10], rtol=1e-8)
    np.testing.assert_allclose(left.T @ left, np.eye(10), atol=1e-13)
    np.testing.assert_allclose(left.T @ section.dense() @ right, np.diag(values), atol=1e-13)


def test_values_of_a_flat_spectrum_are_close_and_never_too_large():
    section = Hankel(np.random.default_rng(1).standard_normal((200, 2, 1)), 100, 100)
    ratios = section.svd(8).values / np.linalg.svdvals(section.dense())[:8]
    assert ratios.min() > 0.85 and ratios.max() <= 1 + 1e-12


def test_zero_kernel_has_orthonormal_vectors():
    left, values, _ = Hankel(np.zeros((300, 1, 1)), 150, 150).svd(4)
    assert not values.any()
    np.testing.assert_allclose(left.T @ left, np.eye(4))
