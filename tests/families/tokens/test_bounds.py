import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest

import seqtheory as st
from seqtheory.numerics.information import cell_bits, fano

T, B = st.targets, st.bounds


def lower(bound, task, length=None, **state):
    @dataclass(frozen=True)
    class Declared(st.Architecture):
        def build(self, budget, signature):
            raise NotImplementedError

        def carried_state(self, budget, signature):
            return st.State(**state)

    problem = st.Problem(task, Declared(), task.default_norm, length or task.usual_length)
    assert bound().declines(problem) is None
    claim = bound().evaluate(problem, {})
    return claim and claim.value


def test_known_values():
    copy = T.SelectiveCopy(tokens=64, symbols=16)
    assert lower(B.AnswersInBits, copy, size=16, bits=8) == pytest.approx(0.28966931, abs=5e-9)
    assert lower(B.AffineArgmax, copy, size=8, affine=True) == pytest.approx(0.42077789, abs=5e-9)
    assert lower(B.AffineArgmax, T.SelectiveCopy(64, 2), size=8, affine=True) == pytest.approx(0.10870328, abs=5e-9)
    assert (cell_bits(64, 8), cell_bits(64 * 120, 8)) == pytest.approx((32.256497, 87.952160), abs=5e-7)
    assert [1 - fano(64, 4096, 768 - bits) for bits in (256, 512)] == pytest.approx([0.415, 0.736], abs=5e-4)
    assert lower(B.AffineValues, T.ValueRecall(16), size=6, affine=True) ** 2 == pytest.approx(0.625)


def test_the_ends_of_fanos_root_and_of_the_count_of_cells():
    assert fano(3, 5, 0) == fano(3, 5, -1) == 0
    assert 0.8 - 1e-5 < fano(3, 5, 3 * math.log2(5)) < 0.8
    assert [2 ** cell_bits(5, m) for m in (0, 1, 2, 5, 9)] == pytest.approx([1, 6, 16, 32, 32])


def test_distinct_values_have_less_entropy():
    task = T.Recall(pairs=8, vocabulary=18)  # 8 of 9 values: 9! lists, and not 9^8
    assert lower(B.AnswersInBits, task, size=5, bits=2) == pytest.approx(fano(8, 9, math.log2(362880) - 10))
    assert lower(B.AnswersInBits, task, size=19, bits=1) == 0


def test_a_buffer_is_no_state_and_hides_the_values_that_it_spans():
    buffer = {"affine": True, "span": 4, "buffered": 30}
    expected = 6 / 8 * fano(6, 128, math.log2(math.perm(128, 6)) - math.log2(1 + 6 * 128 * 127 / 2))
    assert lower(B.AffineArgmax, T.Recall(8), size=31, **buffer) == pytest.approx(expected)
    assert lower(B.AffineArgmax, T.Recall(2), size=31, **buffer) == 0
    for task, length, values in [(T.ValueRecall(8), 16, 5), (T.ValueRecall(8), 18, 7), (T.ValueRecall(8), 40, 8)]:
        assert lower(B.AffineValues, task, length, size=32, **buffer) ** 2 == pytest.approx((values - 2) / 8)
    assert lower(B.AffineValues, T.ValueRecall(8, 3, separate=True), size=32, **buffer) ** 2 == pytest.approx(16 / 8)


def test_a_cache_is_counted_at_the_cut():
    cache = {"size": None, "per_step": 1, "bits": 1}
    assert lower(B.AnswersInBits, T.TokenCopy(16), 21, **cache) == pytest.approx(fano(10, 16, 40 - 11))
    assert lower(B.ValuesInBits, T.ValueRecall(4), **cache) == pytest.approx(0.5)
    # Up to step 5, at most 32 states stand for 120 elements. No other number of cuts gives more.
    assert lower(B.AnswersInBits, T.GroupProduct("S5"), 8, **cache) == pytest.approx(5 / 8 * (1 - 32 / 120))


def test_a_product_needs_a_state_for_each_element_at_every_step_but_the_first():
    assert lower(B.AnswersInBits, T.GroupProduct("S3"), 10, size=1, bits=2) == pytest.approx(0.9 * (1 - 4 / 6))
    assert lower(B.AnswersInBits, T.GroupProduct("S3", scored="last"), size=1, bits=1) == pytest.approx(1 - 2 / 6)
    assert lower(B.AnswersInBits, T.Parity(), size=1, bits=1) == 0
    assert lower(B.AnswersInBits, T.Parity(), 1, size=0, bits=1) == 0
    assert lower(B.AffineArgmax, T.GroupProduct("Z60"), size=1, affine=True) == 0
    assert lower(B.AnswersInBits, T.Induction(16), size=1, bits=2) == pytest.approx(1 - 4 / 16)


def test_real_values_follow_the_distortion_rate_function():
    assert lower(B.ValuesInBits, T.ValueRecall(8, 4), size=8, bits=8) == pytest.approx(2 * 2**-2)


def test_without_its_hypothesis_a_bound_says_nothing():
    for bound in (B.AnswersInBits, B.AffineArgmax):
        assert lower(bound, T.Recall(), size=1, continuous=True) is None
    for bound in (B.ValuesInBits, B.AffineValues):
        assert lower(bound, T.ValueRecall(), size=1, continuous=True) is None
    assert lower(B.AnswersInBits, T.Recall(), size=None, bits=1) is None
    assert lower(B.AffineArgmax, T.TokenCopy(), size=1, affine=True) is None
    assert lower(B.AffineArgmax, T.TokenCopy(feedback=False), size=1, affine=True) > 0.5


@pytest.mark.parametrize(("count", "symbols", "bits"), [(3, 2, 1), (4, 2, 2), (2, 3, 1), (2, 3, 2), (1, 5, 2)])
def test_no_codebook_beats_the_bound(count, symbols, bits):
    lists = np.array(list(itertools.product(range(symbols), repeat=count)))
    distances = (lists[:, None] != lists).mean(axis=2)
    best = min(distances[list(book)].min(axis=0).mean() for book in itertools.combinations(range(len(lists)), 2**bits))
    assert best / 2 < lower(B.AnswersInBits, T.SelectiveCopy(count, symbols), size=1, bits=bits) <= best


def test_a_task_that_draws_other_sequences_inherits_no_bound():
    class FewValues(st.targets.Recall):
        def draw(self, rng, batch, length):
            tokens, labels = super().draw(rng, batch, length)
            return tokens, np.where(labels == st.UNSCORED, labels, labels % 2)

    def problem(task):
        return st.Problem(task(pairs=12), st.architectures.LinearRNN(), "error_rate", 48)

    assert st.bounds.AffineArgmax().declines(problem(FewValues))
    assert not st.bounds.AffineArgmax().declines(problem(st.targets.Recall))
