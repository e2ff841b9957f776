import numpy as np
import pytest

import seqtheory as st
from seqtheory.families.recordings.splits import known_segments, measured, thinned

ROWS = np.arange(1000.0)


def scored(recording, split):
    return np.concatenate([y[start:, 0] for _, y, start in recording.rows(split)]).tolist()


def test_default_splits_and_units():
    recording = st.targets.Recording(ROWS, ROWS)
    assert scored(recording, "train") == list(range(50, 640))
    assert scored(recording, "validation") == list(range(640, 800))
    assert scored(recording, "test") == list(range(800, 1000))
    assert recording.units.y_offset == pytest.approx(319.5)
    assert recording.units.x_scale == pytest.approx(ROWS[:640].std())


@pytest.mark.parametrize("fold", range(4))
@pytest.mark.parametrize("x", [ROWS, None])
def test_a_fold_hides_the_test_rows_and_its_own_outputs(x, fold):
    recording = st.targets.Recording(x, ROWS, test_rows=":200", fold=fold)
    held = set(scored(recording, "test"))
    assert held == set(range(840 - 160 * fold, 1000 - 160 * fold))
    for split in ("train", "validation"):
        for inputs, y, _ in recording.rows(split):
            assert inputs.min() >= 200 and not held & set(y[:, 0])
    assert sum(len(y) for _, y in measured(known_segments(recording))) == 640


def test_five_experiments_are_held_out_whole():
    y = np.arange(10)[:, None, None] + np.zeros((10, 30, 1))
    recording = st.targets.Recording(y, y)
    assert [set(scored(recording, split)) for split in ("validation", "test")] == [{6, 7}, {8, 9}]


def test_experiments_may_differ_in_length():
    recording = st.targets.Recording([ROWS[:100], ROWS[:50]], [ROWS[:100], ROWS[:50]])
    assert scored(recording, "test") == [*range(80, 100), *range(40, 50)]


def test_a_test_set_in_other_columns_or_another_file(tmp_path):
    np.savetxt(tmp_path / "a.txt", np.column_stack([ROWS % 7, ROWS % 5, ROWS % 3, -ROWS % 11]))
    np.save(tmp_path / "b.npy", np.column_stack([ROWS % 3, -ROWS % 11]))
    common = {"path": tmp_path / "a.txt", "inputs": 0, "outputs": 1}
    for options in {"test_inputs": 2, "test_outputs": 3}, {"test_path": tmp_path / "b.npy"}:
        assert scored(st.targets.Recording(**common, **options), "test") == (-ROWS % 11)[50:].tolist()


def test_a_lone_series_is_forecast():
    x, y, start = st.targets.Recording(y=ROWS, ahead=3).rows("test")[0]
    assert (y - x)[start:].ravel().tolist() == [3] * 200


def test_samples_are_windows_of_the_training_rows():
    recording = st.targets.Recording(ROWS, 2 * ROWS)
    x, y = recording.sample(np.random.default_rng(0), 50, 100)
    assert x.shape == (50, 100, 1) and np.allclose(x, y)
    assert (x * recording.units.x_scale + recording.units.x_offset).max() < 639.5


def test_thinning_spreads_its_rows():
    long = np.arange(200_000.0)
    pieces = thinned(st.targets.Recording(long, long).rows("train"), 20_000)
    assert 15_000 < sum(len(y) - start for _, y, start in pieces) < 25_000
    assert pieces[0].y[0] == 0 and pieces[-1].y[-1] == 127_999


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": ROWS[1:]}, "same rows"),
        ({"x": np.where(ROWS == 17, np.nan, ROWS)}, "row 17"),
        ({"test_from": 1000}, "not a stretch"),
        ({"train_rows": "0:600", "test_from": 500}, "overlap"),
        ({"test_from": 6}, "Too few rows"),
        ({"ahead": 2}, "without inputs"),
        ({"sheet": 1}, "in a file"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(st.InputError, match=message):
        st.targets.Recording(**{"x": ROWS, "y": ROWS, **options})


@pytest.mark.parametrize("scale", [1e-150, 1.0, 1e150])
def test_the_error_is_the_free_run_rmse_in_the_files_units(scale):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    y = 50 + np.outer(np.convolve(x, [1, 0.5])[:400], [1, 30]) + rng.normal(size=(400, 2))
    results = st.sweep(st.targets.Recording(x / scale, y * scale), "linear_rnn", width=2)
    row = results.table.iloc[0]
    error = (results.fitted(row.trial).predict(x[None, :, None] / scale)[0] / scale - y)[320:]
    assert np.array([row["rmse.0"], row["rmse.1"]]) / scale == pytest.approx(np.sqrt(np.mean(error**2, axis=0)))
    assert row.error / scale == pytest.approx(np.sqrt(np.sum(error**2) / 80))
    assert 0.02 < row.error_se / row.error < 0.15
