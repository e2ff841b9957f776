import itertools

import numpy as np
import pytest

from seqtheory.families.mixers.numerics import blocks, overlap
from seqtheory.families.mixers.numerics.fit import fit, followed, greedy, improved, mirrored
from seqtheory.families.mixers.numerics.recurrence import Recurrence
from seqtheory.families.mixers.numerics.spectral import spectral_fit


def head(steps, seed=0):
    weights = np.tril(np.exp(2 * np.random.default_rng(seed).standard_normal((steps, steps))))
    return (weights / weights.sum(axis=1, keepdims=True))[None]


def error(A, model, order=None):
    return np.linalg.norm((A - model.matrix())[0], order)


def overlapping(A, states, rounds=3):
    return overlap.certified(A, states, overlap.best_levels(A, states, rounds))[0, states]


def test_the_matrix_is_that_of_a_convolution_for_constant_weights():
    model = Recurrence(np.full((5, 1, 1), 0.5), np.full((5, 1), 2.0), np.full((5, 1), 3.0), np.full(5, 7.0))
    assert model.matrix()[4].tolist() == [0.75, 1.5, 3, 6, 7]


@pytest.mark.parametrize("states", [1, 3])
def test_gated_linear_attention_needs_its_key_size_and_no_more(states):
    rng = np.random.default_rng(0)
    queries, keys = rng.standard_normal((2, 24, states))
    decay = np.cumprod(rng.uniform(0.7, 1, (24, states)), axis=0)
    A = np.tril((queries * decay) @ (keys / decay).T)[None]
    assert error(A, fit(A, states, 2)) < 1e-12
    for bound in (blocks.staircase(A)[0], blocks.largest_block(A)[0]):
        assert bound[states] == 0 < bound[states - 1]
    assert overlapping(A, states) == 0


def test_the_diagonal_is_free_and_half_the_steps_are_exact():
    A = head(12)
    assert error(A, fit(A, 6, 0)) < 1e-13
    assert error(A, fit(A, 20, 1)) < 1e-13
    assert blocks.staircase(A)[0, 5] > 0
    assert not blocks.staircase(np.eye(12)[None]).any()


@pytest.mark.parametrize("states", [1, 2, 5])
def test_one_block_alone_is_bracketed_by_its_svd(states):
    A = np.zeros((1, 24, 24))
    A[0, 12:, :12] = np.random.default_rng(0).standard_normal((12, 12))
    values = np.linalg.svdvals(A[0])
    tail = np.linalg.norm(values[states:])
    assert blocks.staircase(A)[0, states] == pytest.approx(tail, rel=1e-11)
    assert blocks.largest_block(A)[0, states] == pytest.approx(values[states], rel=1e-11)
    assert 0.9 * tail < overlapping(A, states, 40) <= tail
    assert error(A, fit(A, states, 32)) == pytest.approx(tail, rel=1e-3)


def test_overlapping_blocks_are_exact_on_a_delay_where_a_staircase_is_not():
    """With one state, every other input waits its two steps: 20 of these 41 are lost."""
    A = np.eye(43, k=-2)[None]
    assert overlapping(A, 1) == pytest.approx(20**0.5, rel=1e-9)
    assert blocks.staircase(A)[0, 1] < 12**0.5


def test_the_staircase_is_the_best_of_all():
    A = head(7)

    def value(cuts):
        pairs = itertools.pairwise([*cuts, 7])
        return sum(np.sum(np.linalg.svdvals(A[0, cut:stop, :cut])[1:] ** 2) for cut, stop in pairs)

    best = max(value(cuts) for count in range(1, 7) for cuts in itertools.combinations(range(1, 7), count))
    assert blocks.staircase(A)[0, 1] == pytest.approx(best**0.5, rel=1e-11)


def test_the_slopes_are_the_derivatives():
    A, states = head(14), 2
    levels = 0.8 * overlap.best_levels(A, states, 0)

    def cuts(levels):
        return list(overlap._cuts(A, states, levels, overlap._by_gram))

    def value(levels):
        return sum(cut.used.sum() for cut in cuts(levels)) - states * levels.sum()

    differences = [(value(levels + step) - value(levels - step)) / 2e-8 for step in 1e-8 * np.eye(levels.size)]
    assert overlap._slopes(cuts(levels), states)[0] == pytest.approx(differences, abs=1e-5)


def test_no_pass_raises_the_error_and_each_drops_exactly_that():
    A = head(32)
    found, errors = followed(A, greedy(A, 3)), []
    for side in [mirrored(A), A] * 2:
        errors.append(np.linalg.norm(found.dropped))
        found = improved(side, found)
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < errors[0]
    assert np.linalg.norm(found.dropped) == pytest.approx(error(A, fit(A, 3, 2)), rel=1e-10)


def test_both_norms_are_bracketed_closely():
    A = head(32)
    assert 1 <= error(A, fit(A, 3, 2)) / overlapping(A, 3) < 1.25
    spectral = error(A, spectral_fit(A, 3, 2, 24), 2)
    assert 1 <= spectral / blocks.largest_block(A)[0, 3] < 1.1
    assert spectral < 0.95 * error(A, fit(A, 3, 2), 2)


def test_a_head_does_not_depend_on_those_stacked_with_it():
    A = head(20)
    stack = np.concatenate([A, np.zeros_like(A), np.eye(20, k=-5)[None]])
    assert overlapping(stack, 2) == pytest.approx(overlapping(A, 2), rel=1e-6)
    assert fit(stack, 2, 2).matrix()[0] == pytest.approx(fit(A, 2, 2).matrix()[0], abs=1e-6)
