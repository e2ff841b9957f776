import numpy as np

from seqtheory.core.target import Segment
from seqtheory.training.data import Windows, whole


def segment(first, size, start):
    rows = np.arange(first, first + size, dtype=float)[:, None]
    return Segment(rows, -rows, start)


SEGMENTS = [segment(0, 200, 10), segment(1000, 12, 3), segment(2000, 5, 5)]


def test_windows_score_every_scored_row_and_only_after_a_warm_up():
    x, y, scored = Windows(SEGMENTS, 40).draw(np.random.default_rng(0), 4000)
    assert x.shape == (4000, 40, 1) and np.array_equal(y, -x)
    assert set(x[scored]) == {*range(10, 200), *range(1003, 1012)}
    assert not scored[~np.isin(x[:, 0, 0], [0, 1000]), :10].any()
    assert (np.diff(x, axis=1)[scored[:, 1:]] == 1).all() and scored.any(axis=1).all()


def test_whole_segments_keep_their_starts():
    batches = whole([*SEGMENTS, segment(3000, 12, 11)])
    assert [batch.mask.sum(axis=(1, 2)).tolist() for batch in batches] == [[0], [9, 1], [190]]
