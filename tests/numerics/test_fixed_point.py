"""Grids against closed forms."""

import numpy as np
import pytest

from seqtheory.numerics.fixed_point import fitted_grid, nearest


def rounded(values, sample, bits):
    return nearest(np.array(values, float)[:, None], fitted_grid(np.array(sample, float)[:, None], bits), bits)[:, 0]


@pytest.mark.parametrize(
    ("values", "bits"),
    [([0, 1], 1), ([-1, 1], 1), ([-1, 0, 1], 2), ([0], 1), ([5], 3), (np.arange(1024) / 64 - 3, 10), ([0, 1, 2], 53)],
)
def test_dyadic_values_stay_exact(values, bits):
    np.testing.assert_array_equal(rounded(values, values, bits), values)


@pytest.mark.parametrize(("bits", "best"), [(1, 0.3634), (2, 0.1188), (3, 0.03744), (4, 0.01154)])
@pytest.mark.parametrize("scale", [1e-30, 1.0, 1.3, 1.7])
def test_a_gaussian_loses_under_half_a_bit_on_the_best_uniform_grid(bits, best, scale):
    sample, fresh = scale * np.random.default_rng(0).standard_normal((2, 20_000))
    assert 0.95 * best < np.mean((rounded(fresh, sample, bits) - fresh) ** 2) / scale**2 < 2 * best


def test_many_bits_leave_room_for_what_the_sample_did_not_show():
    sample = np.random.default_rng(0).standard_normal(1000)
    np.testing.assert_allclose(rounded([-6, 6], sample, 24), [-6, 6], atol=1e-5)


def test_overflow_and_nan_take_no_level_of_their_own():
    found = rounded([np.nan, np.inf, -np.inf, 1e300, -1e-9], [0, 1, 2, 3], 2)
    np.testing.assert_array_equal(found, [0, 3, 0, 3, 0])
    assert not np.signbit(found).any()
    assert np.isfinite(rounded([1.0], [np.nan, np.inf, -np.inf], 8)).all()
