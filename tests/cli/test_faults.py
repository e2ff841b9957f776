"""Sweeps that are killed, crowded, short of disk or run by other launchers still give the same table."""

import errno
import os
import random
import time
from pathlib import Path

import pandas as pd
import pytest

import seqtheory as st

PLUGIN = Path(__file__).parents[1] / "fixtures" / "troubled_plugin.py"
QUICK = ("horizon=64", "effort=fast", "logger=none", "report=false")
SLOW = ("--plugin", PLUGIN, "solver=truncation", "solver.pause=0.02", f"budget.width={list(range(1, 41))}", *QUICK)


def table(folder):
    return pd.read_csv(folder / "results.csv").drop(columns="seconds")


def finish(process):
    _, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors


def records(folder):
    return {path.name: path.read_bytes() for path in folder.glob("records/*.json")}


def test_killing_a_sweep_at_random_moments_loses_nothing(spawn, tmp_path):
    finish(spawn(*SLOW, "out=calm"))
    rng, folder, kept = random.Random(0), tmp_path / "killed", {}
    for _ in range(3):
        process = spawn(*SLOW, "out=killed")
        while len(records(folder)) <= len(kept) and process.poll() is None:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.1))
        process.kill()
        process.wait()
        assert kept.items() <= records(folder).items()
        kept = records(folder)
    assert 0 < len(kept) < 40
    finish(spawn(*SLOW, "out=killed"))
    assert kept.items() <= records(folder).items()
    pd.testing.assert_frame_equal(table(folder), table(tmp_path / "calm"))


def test_sweeps_share_a_folder_at_the_same_time(spawn, tmp_path):
    for process in [spawn(*SLOW, f"target={target}", "out=a") for target in ("kink", "kink", "airy")]:
        finish(process)
    assert table(tmp_path / "a").groupby("target").size().to_dict() == {"airy": 40, "kink": 40}
    assert st.verify(tmp_path / "a") == []


def test_a_full_disk_keeps_what_was_finished(cli, tmp_path, monkeypatch):
    write, allowed = Path.write_bytes, iter(range(7))

    def filling(path, content):
        if next(allowed, None) is None:
            write(path, content[:10])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        run = cli("budget=dense", *QUICK, "out=a")
    kept = records(tmp_path / "a")
    assert (run.status, "No space left" in run.err, "Traceback" in run.err) == (1, True, False)
    assert 0 < len(kept) == len(st.load("a").table) < 16
    assert not list(tmp_path.rglob("*.tmp"))
    assert cli("budget=dense", *QUICK, "out=a").status == 0
    assert kept.items() < records(tmp_path / "a").items()


def test_results_are_stored_when_wandb_fails(cli, monkeypatch):
    monkeypatch.setattr("wandb.init", lambda **_: 1 / 0)
    run = cli("budget.width=1", *QUICK, "logger=offline", "out=a")
    assert (run.status, len(st.load("a").table)) == (0, 1)
    assert "Weights & Biases failed" in run.err


@pytest.mark.parametrize(
    "launcher", [pytest.param("cores", marks=pytest.mark.slow), pytest.param("cluster", marks=pytest.mark.slurm)]
)
def test_workers_see_the_plugins_and_do_not_oversubscribe(spawn, tmp_path, launcher):
    sweep = "-m", "--plugin", PLUGIN, "target=fractional,delay", "solver=truncation,construct", "budget=small", *QUICK
    workers = {"cores": f"n_jobs={max(2, os.cpu_count())}", "cluster": "cpus_per_task=1"}[launcher]
    unlimited = {key: value for key, value in os.environ.items() if not key.endswith("_NUM_THREADS")}
    finish(spawn(*sweep, f"hydra/launcher={launcher}", f"hydra.launcher.{workers}", "out=parallel", env=unlimited))
    finish(spawn(*sweep, "out=serial"))
    pd.testing.assert_frame_equal(table(tmp_path / "parallel"), table(tmp_path / "serial"))
    assert set(table(tmp_path / "parallel").threads.dropna()) == {1}


@pytest.mark.slurm
def test_two_devices_in_a_slurm_job(spawn, tmp_path):
    sweep = "architecture=gru", "budget.width=2", "solver.steps=5", "solver.length=16", "trainer.devices=2"
    finish(spawn("-m", "hydra/launcher=submitit_slurm", *sweep, *QUICK, "out=a"))
    assert list(table(tmp_path / "a").status) == ["ok"]
