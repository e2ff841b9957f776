"""Recurrences that are planted, or optimised from many starts, try to beat N5."""

import numpy as np
import pytest
import scipy.optimize

from seqtheory.families.mixers.numerics import blocks, overlap
from seqtheory.families.mixers.numerics.fit import fit, mirrored, recurrence, swept
from seqtheory.families.mixers.numerics.recurrence import Recurrence
from seqtheory.families.mixers.numerics.spectral import spectral_fit

pytestmark = pytest.mark.slow


def matrices(rng, steps, count=8):
    """Dense, sparse, banded, graded and low-rank stacks."""
    noise = rng.standard_normal((5, count, steps, steps))
    lags = np.abs(np.subtract.outer(np.arange(steps), np.arange(steps)))
    factors = [1, rng.random(noise[0].shape) < 2 / steps, lags < 4, 10 ** (2 * noise[0]), 0]
    stacks = [factor * each for factor, each in zip(factors, noise, strict=True)]
    stacks[-1] = noise[-1][..., :4] @ noise[0][..., :4].mT
    return np.tril(np.concatenate(stacks))


def frobenius_bound(A, states, rng):
    """The highest at each n that searched levels, random levels and the staircase give, from either side."""
    found = []
    for side in (A, mirrored(A)):
        levels = overlap.best_levels(side, states, 20)
        for each in (levels, levels * np.exp(2 * rng.standard_normal(levels.shape))):
            found.append(overlap.certified(side, states, each))
    return np.max([*found, blocks.staircase(A)], axis=0)


@pytest.mark.parametrize("seed", range(24))
def test_no_fit_beats_a_bound(seed):
    rng = np.random.default_rng(seed)
    steps, states = rng.integers(5, 28), rng.integers(1, 5)
    A = matrices(rng, steps)
    bound = frobenius_bound(A, states, rng)
    for n in range(1, 5):
        random = np.linalg.qr(rng.standard_normal((len(A), steps, n + 1, n + 1))).Q
        for model in (fit(A, n, 6), recurrence(A, swept(A, random, 6))):
            assert (np.linalg.norm(A - model.matrix(), axis=(1, 2)) >= bound[:, n]).all()
    for own in A[::8, None]:
        error = np.linalg.norm((own - spectral_fit(own, states, 2, 24).matrix())[0], 2)
        assert error >= blocks.largest_block(own)[0, states]


@pytest.mark.parametrize("noise", [0, 1e-15, 1e-12, 1e-6, 1e-1])
@pytest.mark.parametrize("states", [1, 2, 8])
def test_a_planted_recurrence_is_within_its_noise(states, noise):
    rng = np.random.default_rng(states)
    W = np.linalg.qr(rng.standard_normal((16, 48, states, states))).Q
    planted = Recurrence(W, *rng.standard_normal((2, 16, 48, states)), np.zeros((16, 48))).matrix()
    added = noise * np.tril(rng.standard_normal(planted.shape), -1)
    A = planted + added
    assert (frobenius_bound(A, states, rng)[:, states] <= np.linalg.norm(added, axis=(1, 2))).all()
    assert (blocks.largest_block(A)[:, states] <= np.linalg.norm(added, 2, axis=(1, 2))).all()


@pytest.mark.parametrize("seed", range(4))
def test_free_weights_do_not_beat_the_bound(seed):
    """SciPy moves every weight, and knows nothing of our rotations."""
    rng = np.random.default_rng(seed)
    for A in matrices(rng, 7, count=1):

        def residual(vector, A=A):
            W, U, C = vector.reshape(3, 7, 1)
            return (A - Recurrence(W[..., None], U, C, np.diag(A)).matrix()).ravel()

        fits = (scipy.optimize.least_squares(residual, start, max_nfev=40) for start in rng.standard_normal((3, 21)))
        assert min(np.linalg.norm(each.fun) for each in fits) >= frobenius_bound(A[None], 1, rng)[0, 1]
