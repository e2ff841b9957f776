import numpy as np
import pytest

import seqtheory as st
from seqtheory.families.selective.solvers import recall
from seqtheory.numerics.frames import tight_frame

T, Layer = st.targets, st.architectures.LinearAttention
FEW = {"name": "error_rate", "steps": 2**12}


def built(task, architecture, **options):
    table = st.sweep(task, architecture, solver="construct", **options).table
    assert (table.status == "ok").all(), table.reason.tolist()
    return table


@pytest.mark.parametrize("count", [2, 7, 12])
def test_a_frame_is_tight_and_of_unit_vectors(count):
    for size in range(1, count + 1):
        frame = tight_frame(count, size)
        np.testing.assert_allclose(frame.T @ frame, count / size * np.eye(size), atol=1e-13)
        np.testing.assert_allclose(np.linalg.norm(frame, axis=1), 1)
        assert size == 1 or np.triu(frame @ frame.T, 1).max() < 1 - 1e-6


@pytest.mark.parametrize(("dimension", "heads"), [(1, 1), (3, 2)])
def test_real_values_are_recalled_as_well_as_they_can_be(dimension, heads):
    table = built(T.ValueRecall(16, dimension), Layer(heads=heads), width=[1, 6, 16])
    expected = np.sqrt(dimension * np.maximum(1 - heads * table.width.to_numpy(float) / 16, 0))
    np.testing.assert_allclose(table.lower, expected, atol=1e-9)
    assert (abs(table.error - expected) <= 4 * table.error_se + 1e-12).all()


def test_values_that_come_after_their_keys_out_of_many():
    table = built(T.ValueRecall(4, keys=10, separate=True), Layer(taps=2), width=[5, 10])
    assert table.error[0] == pytest.approx(np.sqrt(1 / 4), abs=4 * table.error_se[0])  # noise = 3/9 (10/5 - 1)
    assert table.error[1] < 1e-8


@pytest.mark.parametrize(("width", "value_size"), [(15, 1), (2, None), (15, 2)])
def test_recall_is_exact_with_a_dimension_for_each_key_or_each_value(width, value_size):
    task = T.Recall(6, 32, random_filler=False)
    assert built(task, Layer(taps=2, value_size=value_size), width=width, norm=FEW).error[0] == 0


def test_one_number_does_induction():
    table = built("induction", Layer(taps=2, value_size=1), width=1, norm=FEW)
    assert (table.error[0], table.states[0]) == (0, 1 + 3)


def test_a_small_state_does_better_than_keeping_some_keys_and_the_search_sees_the_true_mistakes():
    task, architecture, budget = (
        T.Recall(4, 64),
        Layer(bare=True, taps=3, value_size=6, heads=2),
        {"width": 4, "depth": 1},
    )
    layer, layout = architecture.layer(4, task.signature), task.recall_layout()
    codes = recall._best_codes(task, layout, layer, 24)
    weights = recall._weights(codes, layout, layer, 64, recall.SILU_REACH)
    tokens, labels = task.labelled(np.random.default_rng(1), 200, 24)
    answers = architecture.predict(budget, task.signature, weights, np.eye(64)[tokens]).argmax(axis=-1)
    mistakes = np.count_nonzero((answers != labels) & (labels >= 0))
    assert recall._mistakes(codes, layout, tokens, labels) == pytest.approx(
        mistakes, abs=8
    )  # Ties may fall either way.
    assert mistakes / 800 < 0.7 * (1 - 8 / 31)


def test_without_a_convolution_the_reason_says_what_to_set():
    assert "architecture.taps=2" in st.sweep("recall", "linear_attention", width=2, solver="construct").table.reason[0]


@pytest.mark.parametrize("passes", [2, 3])
def test_pairs_that_are_shown_several_times_are_recalled_exactly(passes):
    task, layer = st.targets.Recall(pairs=4, vocabulary=32, passes=passes), {"name": "linear_attention", "taps": 2}
    norm = st.norms.ErrorRate(steps=1)
    (row,) = st.sweep(task, layer | {"value_size": 1}, width=15, solver="construct", norm=norm).rows
    assert row["error"] == 0
