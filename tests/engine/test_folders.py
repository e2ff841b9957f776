"""Several folders as one, and trials taken out of one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import seqtheory as st

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1"


def sweep(out, seed, **options):
    kernel = st.targets.Kernel(np.random.default_rng(seed).standard_normal(16))
    return st.sweep(kernel, "linear_rnn", effort="fast", out=out, **{"width": [1, 2]} | options)


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_several_folders_open_as_one_and_stay_as_they_are(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    first, second, third = sweep(a, 0), sweep(b, 0, width=[2, 3]), sweep(b, 1)
    before = files(a), files(b)
    both = st.load(a, b)
    assert set(both.records) == {*first.records, *second.records, *third.records} and len(both.table) == 5
    assert st.load([a, str(b)]).table.equals(both.table)
    assert both.table.target.nunique() == 2 and not st.verify(both)
    assert st.write_report(both, tmp_path / "page", match="nothing").exists()
    assert (files(a), files(b)) == before
    with pytest.raises(st.InputError, match="nowhere holds no results"):
        st.load(a, tmp_path / "nowhere")


def test_a_released_folder_joins_a_new_one(tmp_path):
    old = next(path.parent for path in sorted(FORMAT_1.rglob("store.json")))
    sweep(tmp_path, 0)
    alone, both = st.load(old), st.load(tmp_path, old)
    assert len(both.records) == len(alone.records) + 2
    for trial in (trial for trial, record in alone.records.items() if record["status"] == "ok"):
        np.testing.assert_equal(*(r.store.arrays(r.record(trial), "weights") for r in (alone, both)))


def test_removal_leaves_exactly_what_the_other_trials_need(tmp_path):
    sweep(tmp_path, 0)
    before = files(tmp_path)
    rest = st.remove(tmp_path, sweep(tmp_path, 1).table.trial)
    assert files(tmp_path) == before
    assert len(rest.records) == 2 == len((tmp_path / "results.csv").read_text().splitlines()) - 1
    assert not st.verify(tmp_path) and sweep(tmp_path, 0).reused == 2 and sweep(tmp_path, 1).reused == 0


def test_a_fit_stays_while_another_trial_scores_it(tmp_path):
    solver = st.solvers.Gradient(steps=2, length=8)
    results = st.sweep("exponential", "linear_rnn", solver=solver, width=1, horizon=[8, 16], out=tmp_path)
    short, long = results.table.trial
    st.remove(tmp_path, short)
    assert not st.verify(tmp_path) and len(list(tmp_path.glob("fits/*"))) == 1
    assert not st.remove(tmp_path, long).records
    assert not [*tmp_path.glob("fits/*"), *tmp_path.glob("weights/*"), *tmp_path.glob("evidence/*")]


def test_trials_of_a_released_folder_can_be_removed(tmp_path):
    folder = shutil.copytree(next(path.parent for path in sorted(FORMAT_1.rglob("store.json"))), tmp_path / "old")
    first, *others = st.load(folder).records
    assert list(st.remove(folder, first).records) == others and not list(folder.rglob(f"{first}.*"))


def test_the_command_lists_first_and_removes_only_when_told(cli, tmp_path):
    sweep(tmp_path / "r", 0, width=[1, 2, 3])
    st.write_report(tmp_path / "r", match="nothing")
    assert "would remove 2 of 3" in cli("remove", "r", "width=1,3", "target=kernel").out
    assert len(st.load(tmp_path / "r").records) == 3
    for bad, message in {"width=7": "They have: 1, 2, 3", "widht=1": "Did you mean 'width'", "abc": "No trial"}.items():
        run = cli("remove", "r", bad, "--yes")
        assert run.status == 2 and message in run.err
    assert "Removed 2 of 3" in cli("remove", "r", "--yes", "width=1,3").out
    assert st.load(tmp_path / "r").table.width.tolist() == [2]
    assert "1 trials: 1 ok" in (tmp_path / "r" / "report.html").read_text()
