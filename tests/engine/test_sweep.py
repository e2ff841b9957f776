import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch

import seqtheory as st
from seqtheory.engine import registry

FIXTURES = Path(__file__).parents[1] / "fixtures"
RHO = 1 / (1 + np.arange(64)) ** 1.5


def small(out=None, target=None, **options):
    options = {"width": [1, 2, 3], "effort": "fast", **options}
    return st.sweep(target or st.targets.Kernel(RHO), st.architectures.LinearRNN(), out=out, **options)


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in (folder / "records").iterdir()}


def bound_plugin(value, revision=1):
    @dataclass(frozen=True)
    class Claimed(st.Bound):
        side: ClassVar = "lower"
        source: ClassVar = "X1"

        def declines(self, problem):
            return None

        def evaluate(self, problem, budget):
            return st.Claim(value)

    Claimed.revision = revision
    return SimpleNamespace(__name__=f"claims {value}", seqtheory_bounds=st.hookimpl(lambda: [Claimed]))


def test_nothing_is_written_without_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert list(small().table.status) == ["ok"] * 3
    assert not list(tmp_path.iterdir())


def test_memory_disk_and_csv_hold_the_same_rows(tmp_path):
    table = small(tmp_path).table
    pd.testing.assert_frame_equal(st.load(tmp_path).table, table)
    saved = pd.read_csv(tmp_path / "results.csv")
    assert list(saved.columns) == list(table.columns)
    np.testing.assert_allclose(saved.error, table.error, rtol=1e-12)


def test_the_saved_model_has_the_reported_error(tmp_path):
    small(tmp_path)
    results = st.load(tmp_path)
    for row in results.table.itertuples():
        module = results.model(row.trial)
        response = module(torch.eye(64, 1, dtype=torch.float64)[None]).detach().numpy().ravel()
        assert np.linalg.norm(response - RHO) == pytest.approx(row.error, rel=1e-9)
        assert row.parameters == sum(tensor.numel() for tensor in module.parameters())


def test_a_rerun_adds_only_what_is_missing(tmp_path):
    small(tmp_path, width=[1, 2])
    before = stamps(tmp_path)
    small(tmp_path, width=[1, 2, 3])
    assert before.items() < stamps(tmp_path).items()


def test_a_deterministic_solver_runs_once():
    table = small(seeds=[0, 1, 2]).table
    assert len(table) == 3
    assert table.seed.isna().all()


def test_ladders_may_be_any_iterable():
    both = st.sweep(["delay", "kink"], "linear_rnn", width=iter(np.arange(1, 3)), horizon=64, effort="fast")
    assert list(both.table.width) == [1, 2, 1, 2]


def test_a_pair_that_does_not_apply_is_declined_with_the_reason():
    row = st.sweep("narma", "linear_cnn", solver="construct", width=1, depth=2).table.iloc[0]
    assert row.status == "declined"
    assert "needs" in row.reason


def test_other_data_and_other_revisions_are_never_pooled(tmp_path, monkeypatch):
    small(tmp_path)
    small(tmp_path, st.targets.Kernel(2 * RHO))
    monkeypatch.setattr(st.targets.Kernel, "revision", 99)
    small(tmp_path)
    assert list(st.load(tmp_path).table.groupby("target").size()) == [3, 3, 3]


def test_a_file_is_keyed_by_content_and_the_store_outlives_it(tmp_path):
    keys = []
    for name, rho in (("a.npy", RHO), ("b.npy", RHO), ("a.npy", -RHO)):
        np.save(tmp_path / name, rho)
        keys.append(set(small(tmp_path / "out", {"name": "kernel_file", "path": tmp_path / name}).table.trial))
        (tmp_path / name).unlink()
    assert keys[0] == keys[1] != keys[2]
    assert st.verify(tmp_path / "out") == []


def test_one_failure_spares_the_rest_and_is_retried(tmp_path, plugins, monkeypatch):
    plugins(FIXTURES / "troubled_plugin.py")
    solver = {"name": "truncation", "raises_at": 2}
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError: on purpose"):
        results = small(tmp_path, solver=solver)
    assert list(results.table.status) == ["ok", "failed", "ok"]
    with pytest.raises(st.InputError, match="has no model"):
        results.model(results.table.trial[1])
    monkeypatch.setenv("MENDED", "1")
    errors = small(tmp_path, solver=solver).table.error
    np.testing.assert_allclose(errors, [np.linalg.norm(RHO[width:]) for width in (1, 2, 3)])


def test_an_error_below_a_lower_bound_fails_loudly(tmp_path, plugins):
    plugins(bound_plugin(0.05))
    with pytest.raises(st.BoundViolation, match=r"below the lower bound 0\.05"):
        small(tmp_path)
    assert list(st.load(tmp_path).table.status) == ["ok", "failed", "failed"]


def test_a_new_bound_joins_finished_trials_without_solving_them_again(tmp_path, plugins):
    before = small(tmp_path).table
    plugins(bound_plugin(1e-7))
    after = small(tmp_path).table
    assert list(after.seconds) == list(before.seconds)
    assert list(after["bound.claimed"]) == [1e-7] * 3


def test_a_bound_that_no_longer_applies_leaves_the_finished_trials(tmp_path, plugins, monkeypatch):
    before = small(tmp_path).table
    plugins(bound_plugin(1e-7))
    assert "bound.claimed" in small(tmp_path).table
    monkeypatch.setattr(registry.entries("bound")["claimed"].value, "declines", lambda *_: "was wrong here")
    pd.testing.assert_frame_equal(small(tmp_path).table, before)


def test_a_bound_that_fails_later_does_not_cost_the_finished_model(tmp_path, plugins):
    before = small(tmp_path).table
    plugins(bound_plugin(10.0))
    with pytest.raises(st.BoundViolation):
        small(tmp_path)
    assert st.load(tmp_path).table.error.isna().all()
    registry.entries("bound").pop("claimed")
    pd.testing.assert_frame_equal(small(tmp_path).table, before)


@pytest.mark.parametrize("folder", ["records", "weights"])
def test_a_truncated_file_is_named_and_redone(tmp_path, caplog, folder):
    before = small(tmp_path).table
    victim = next((tmp_path / folder).iterdir())
    victim.write_bytes(victim.read_bytes()[:40])
    assert len(st.load(tmp_path).table) == 2
    assert victim.name in caplog.text
    assert list(small(tmp_path).table.error) == list(before.error)


def test_a_newer_format_is_refused(tmp_path):
    small(tmp_path)
    (tmp_path / "store.json").write_text('{"format": 3}')
    for use in (st.load, small):
        with pytest.raises(st.InputError, match="format 3"):
            use(tmp_path)


@pytest.mark.parametrize("fixture", ["format_1", "format_2"])
def test_a_store_of_any_format_opens_whole(tmp_path, fixture):
    folder = shutil.copytree(FIXTURES / fixture, tmp_path / "store")
    results, saved = st.load(folder), pd.read_csv(folder / "results.csv")
    for column in ("trial", "target", "architecture", "status", "error", "lower", "upper"):
        pd.testing.assert_series_equal(results.table[column], saved[column])
    for row in results.table.query("status == 'ok'").itertuples():
        kernel = results.model(row.trial)(torch.eye(32, 1, dtype=torch.float64)[None]).detach().numpy()[0, :, 0]
        target = results.problem(row.trial).target.taps(32)[:, 0, 0]
        assert np.linalg.norm(kernel - target, {"l1": 1, "l2": 2}[row.norm]) == pytest.approx(row.error)
    assert st.write_report(results).exists()


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda record: record["measurement"].update(error=record["measurement"]["error"] * 1.01), "the error is"),
        (lambda record: [b.update(value=b["value"] * 1.01) for b in record["bounds"].values() if b["value"]], "lower"),
        (lambda record: record.update(parameters=1), "parameters"),
        (lambda record: record["spec"].update(seed=5), "key"),
    ],
)
def test_verify_catches_a_changed_number(tmp_path, tamper, message):
    trial = small(tmp_path, effort="standard").table.trial[1]
    assert st.verify(tmp_path) == []
    path = tmp_path / "records" / f"{trial}.json"
    tamper(record := json.loads(path.read_text()))
    path.write_text(json.dumps(record))
    defects = st.verify(tmp_path)
    assert {defect.trial for defect in defects} == {trial}
    assert message in defects[0].message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": 0}, "from 1 to"),
        ({"width": 2.5}, "whole number"),
        ({"width": range(1, 10**12)}, "from 1 to"),
        ({"width": []}, "empty"),
        ({"widht": 2}, "Did you mean 'width'"),
        ({"norm": "linf"}, "Did you mean 'hinf'"),
        ({"horizon": 65}, "only 64 lags"),
        ({"horizon": 10**9}, "horizon"),
        ({"horizon": "all"}, "no proven tail"),
        ({"seeds": [-1]}, "seeds"),
        ({"solver": {"name": "gradient", "step": 3}}, "Did you mean 'steps'"),
    ],
)
def test_bad_requests_are_refused_before_any_work(tmp_path, options, message):
    with pytest.raises(st.InputError, match=message):
        small(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_predict_names_the_shape_that_it_takes():
    results = small(width=1)
    with pytest.raises(st.InputError, match=r"shape \(1, 5, 2\); this model takes \(batch, time, 1\)"):
        results.fitted(results.table.trial[0]).predict(np.ones((1, 5, 2)))
