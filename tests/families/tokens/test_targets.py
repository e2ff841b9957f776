import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
import scipy

import seqtheory as st
from seqtheory.families.tokens.numerics.choices import distinct

T = st.targets


def drawn(task, batch=200, length=None):
    return task.labelled(np.random.default_rng(0), batch, length or task.usual_length)


@pytest.mark.parametrize("passes", [1, 2])
def test_recall_is_laid_out_as_in_zoology(passes):
    tokens, labels = drawn(T.Recall(pairs=4, vocabulary=32, random_filler=False, passes=passes), length=30)
    keys, values, shown = tokens[:, :8:2], tokens[:, 1:8:2], 8 * passes
    assert (set(keys.flat), set(values.flat)) == (set(range(1, 16)), set(range(16, 32)))
    assert (tokens[:, :shown] == np.tile(tokens[:, :8], passes)).all()
    for row, due, own_keys, own_values in zip(tokens, labels, keys, values, strict=True):
        (asked,) = np.nonzero(due != st.UNSCORED)
        assert len(set(own_keys)) == len(set(own_values)) == len(asked) == 4
        assert dict(zip(row[asked], due[asked], strict=True)) == dict(zip(own_keys, own_values, strict=True))
        assert asked.min() >= shown and not (asked % 2).any()
        assert not np.delete(row, asked)[shown:].any()


def test_recall_asks_each_key_in_the_slot_that_successive_draws_give():
    tokens, labels = drawn(T.Recall(pairs=2, vocabulary=16), 20_000, 12)
    slots = [(np.argmax(labels == tokens[:, [value]], axis=1) - 4) // 2 for value in (1, 3)]
    p = np.arange(1, 5) ** -0.99 / np.sum(np.arange(1, 5) ** -0.99)
    expected, different = np.outer(p / (1 - p), p), ~np.eye(4, dtype=bool)
    seen = np.bincount(4 * slots[0] + slots[1], minlength=16).reshape(4, 4)
    assert scipy.stats.chisquare(seen[different], 20_000 * expected[different]).pvalue > 1e-3
    assert scipy.stats.chisquare(np.bincount(tokens[:, 5::2].ravel(), minlength=16)).pvalue > 1e-3


@pytest.mark.parametrize(("pairs", "length", "vocabulary"), [(4, 16, 256), (16, 64, 256), (256, 1024, 2048)])
def test_the_defaults_of_recall_follow_the_pairs(pairs, length, vocabulary):
    task = T.Recall(pairs=pairs)
    assert (task.horizon(None, "error_rate"), task.signature.inputs) == (length, vocabulary)


@pytest.mark.parametrize("among", [4, 5])  # one for each way of drawing
def test_every_ordered_choice_is_equally_likely(among):
    counts = Counter(map(tuple, distinct(np.random.default_rng(0), 8000, 2, among)))
    assert len(counts) == math.perm(among, 2) and scipy.stats.chisquare(list(counts.values())).pvalue > 1e-3


@pytest.mark.parametrize("length", [7, 8])
def test_a_copy_is_due_one_step_before_it_is_fed_back(length):
    (tokens,), (labels,) = drawn(T.TokenCopy(symbols=5), 1, length)
    a, b, c = tokens[1:4]
    assert list(tokens) == [5, a, b, c, 6, a, b, c][:length]
    assert list(labels) == [-1, -1, -1, -1, a, b, c, -1][:length]
    assert (drawn(T.TokenCopy(symbols=5, feedback=False), 9, length)[0][:, 4:] == 6).all()


def test_a_selective_copy_drops_the_blanks():
    tokens, labels = drawn(T.SelectiveCopy(tokens=3, symbols=4), length=12)
    assert (labels[:, -3:] == tokens[tokens < 4].reshape(-1, 3)).all() and (labels[:, :-3] == -1).all()
    assert (tokens[:, -4:] == [5, 4, 4, 4]).all() and (tokens[:, :8] < 4).any(axis=0).all()


def test_induction_asks_for_what_followed_the_marker():
    tokens, labels = drawn(T.Induction(symbols=4), length=6)
    rows, marked = np.nonzero(tokens[:, :-1] == 4)
    assert list(rows) == list(range(200)) and set(marked) == {0, 1, 2, 3} and (tokens[:, -1] == 4).all()
    assert (labels[:, -1] == tokens[rows, marked + 1]).all() and (labels[:, :-1] == -1).all()


@pytest.mark.parametrize(
    ("name", "orders", "dimension"),
    [
        ("Z2", {1: 1, 2: 1}, 1),
        ("Z6", {1: 1, 2: 1, 3: 2, 6: 2}, 2),
        ("S3", {1: 1, 2: 3, 3: 2}, 2),
        ("S4", {1: 1, 2: 9, 3: 8, 4: 6}, 3),
        ("S5", {1: 1, 2: 25, 3: 20, 4: 30, 5: 24, 6: 20}, 4),
        ("A5", {1: 1, 2: 15, 3: 20, 5: 24}, 3),
        ("a4 x z5", {1: 1, 2: 3, 3: 8, 5: 4, 10: 12, 15: 32}, 5),
    ],
)
def test_a_group_has_the_textbook_orders_and_a_faithful_orthogonal_representation(name, orders, dimension):
    task = T.GroupProduct(name)
    table, R = task.cayley_table(), task.representation()
    elements = np.arange(len(table))
    powers = [elements]
    for _ in range(15):
        powers.append(table[powers[-1], elements])
    assert Counter(np.argmin(powers, axis=0) + 1) == orders
    assert R.shape[1] == dimension and len(np.unique(R.round(6), axis=0)) == len(table)
    np.testing.assert_allclose(R[table], R[None] @ R[:, None], atol=1e-14)
    np.testing.assert_allclose(R @ R.mT, np.broadcast_to(np.eye(dimension), R.shape), atol=1e-14)
    tokens, labels = drawn(task, 20, 13)
    assert (labels == table[np.pad(labels, ((0, 0), (1, 0)))[:, :-1], tokens]).all()


def test_parity_counts_the_ones():
    tokens, labels = drawn(T.Parity())
    assert (labels == tokens.cumsum(axis=1) % 2).all()
    tokens, labels = drawn(T.Parity(scored="last"))
    assert (labels[:, -1] == tokens.sum(axis=1) % 2).all() and (labels[:, :-1] == -1).all()


@pytest.mark.parametrize(("separate", "length", "queries"), [(False, 4, 1), (False, 9, 3), (True, 9, 3)])
def test_value_recall_asks_for_the_values_that_it_showed(separate, length, queries):
    task = T.ValueRecall(pairs=3, dimension=2, keys=5, separate=separate)
    x, y, scored = task.scored_sample(np.random.default_rng(0), 2000, length)
    keys, values = x[..., :5], x[..., 5:7]
    memory = np.roll(keys, separate, axis=1).mT @ values
    assert scored[:, -queries:].all() and not scored[:, :-queries].any() and not y[~scored].any()
    np.testing.assert_array_equal((keys @ memory)[scored], y[scored])
    assert y[scored].std() == pytest.approx(1, abs=0.05) and not values[scored].any()


def entropy(*columns):
    return scipy.stats.entropy(np.unique(np.hstack(columns), axis=0, return_counts=True)[1], base=2)


@pytest.mark.parametrize("held", [0, 1, 2])
@pytest.mark.parametrize(
    ("task", "length"),
    [
        (T.Recall(pairs=2, vocabulary=6, random_filler=False), 10),
        (T.TokenCopy(symbols=2, feedback=False), 8),
        (T.SelectiveCopy(tokens=2, symbols=3), 6),
        (T.Parity(scored="last"), 4),
        (T.Induction(symbols=2), 5),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_the_declared_entropy_is_not_in_the_inputs_that_a_model_still_sees(task, length, held):
    tokens, labels = drawn(task, 6000, length)
    cuts = list(task.pending_answers(length, held))
    assert cuts or held
    for cut in cuts:
        seen, due = tokens[:, cut.steps - held :], labels[:, cut.steps :]
        claimed = cut.entropy * (cut.share if task.name == "induction" else 1)
        assert entropy(seen, due) - entropy(seen) >= claimed - 0.02
        assert (due != -1).sum(axis=1).min() >= cut.answers >= cut.share * (labels[0] != -1).sum()


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("recall", {"horizon": 14}, "horizon=14: recall needs an even length of at least 16"),
        ("recall", {"horizon": 33}, "an even length"),
        ("recall", {"solver": {"name": "gradient", "length": 8}}, "solver.length=8: recall needs"),
        ({"name": "recall", "pairs": 8, "vocabulary": 17}, {}, "a vocabulary of at least 18"),
        ({"name": "recall", "vocabulary": 8192}, {"horizon": 4096}, "at most 2,048 steps"),
        ({"name": "recall", "vocabulary": 8192}, {"solver": {"name": "gradient", "batch_size": 4096}}, "Lower solver"),
        ("selective_copy", {"horizon": 16}, "at least 17 steps"),
        ("token_copy", {"horizon": 2}, "at least 3 steps"),
        ("induction", {"horizon": 2}, "at least 3 steps"),
        ("value_recall", {"horizon": 8}, "at least 9 steps"),
        ({"name": "value_recall", "keys": 7}, {}, "too few"),
        ("parity", {"horizon": "all"}, "length of a sequence"),
        ({"name": "group_product", "group": "Q8"}, {}, "expected Zn"),
        ({"name": "group_product", "group": "S7"}, {}, "at most 1,024 elements"),
        ({"name": "group_product", "group": "A2"}, {}, "at least two elements"),
    ],
)
def test_what_is_impossible_is_refused(target, options, message):
    with pytest.raises(st.InputError, match=message):
        st.sweep(target, "gru", width=2, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda x: x + 0.5, "expected integers"), (lambda x: x[:, 1:], "shape"), (lambda x: x + 2, "outside -1 to 1")],
)
def test_a_plugin_that_draws_bad_labels_is_told(change, message):
    @dataclass(frozen=True)
    class Faulty(st.TokenTask):
        signature = st.Signature(2, 2)

        def draw(self, rng, batch, length):
            tokens = rng.integers(2, size=(batch, length))
            return tokens, change(tokens)

    with pytest.raises(st.InputError, match=message):
        st.sweep(Faulty(), "gru", width=2)
