"""Lightning's own options do what they do anywhere."""

import re

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

import seqtheory as st
from seqtheory.cli import terminal
from seqtheory.solvers import Gradient
from seqtheory.training import checkpoint

ADAM = {"optimizer": "adam", "learning_rate": 0.01, "batch_size": 4}
COMMAND = "target=wiener", "architecture=rnn", "budget.width=2", "horizon=16", "logger=none", "report=false", "out=a"


def sweep(steps=20, solver=None, architecture="rnn", seeds=0, out=None, **trainer):
    solver = Gradient(steps, **ADAM | (solver or {}))
    return st.sweep("wiener", architecture, width=3, horizon=16, solver=solver, seeds=seeds, trainer=trainer, out=out)


class Watcher(Callback):
    def __init__(self):
        self.batches, self.lengths, self.metrics = [], [], set()

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_index):
        self.batches.append(batch)
        self.metrics |= trainer.callback_metrics.keys()
        self.lengths.append(float(next(module.parameters()).grad.norm()))


def test_a_callback_sees_real_batches_and_the_logged_losses():
    sweep(callbacks=[watcher := Watcher()], accelerator="cpu")
    assert len(watcher.batches) == 20 and watcher.metrics == {"train_loss", "val_loss"}
    x, y = (part[0].numpy() for part in watcher.batches[7][:2])
    np.testing.assert_allclose(y, st.targets.Wiener().respond(x))
    np.testing.assert_allclose(watcher.lengths, 1)


def test_early_stopping_stops_each_model_on_its_own():
    stopper = EarlyStopping("val_loss", min_delta=0.02, patience=3)
    together = sweep(500, seeds=[0, 1], callbacks={"mine": stopper})
    for seed, row in enumerate(together.table.itertuples()):
        steps, errors = together.curves(row.trial)["validation"].T
        assert steps[-1] < 500 and row.best_step == steps[errors.argmin()]
        assert sweep(500, seeds=seed, callbacks=stopper).table.error[0] == row.error


def test_the_table_counts_the_steps_that_really_ran():
    class Stop(Callback):
        def on_train_batch_end(self, trainer, *_):
            trainer.should_stop = trainer.global_step >= 7

    results = sweep(100, {"optimizer": "auto"}, callbacks=Stop())
    (row,) = results.rows
    assert (row["steps"], row["adam_steps"], row["steps_run"]) == (100, 50, 14)
    assert (row["best_step"], row["weights_from"]) == (14, "bfgs")
    assert results.curves(row["trial"])["loss"][-1, 0] == 14


def test_a_callback_carries_nothing_from_one_seed_to_the_next():
    class Counts(Callback):
        def __init__(self):
            self.seen = []

        def on_train_batch_end(self, trainer, *_):
            self.seen.append(trainer.global_step)
            trainer.should_stop = len(self.seen) >= 5

    both, alone = (sweep(seeds=seeds, callbacks=Counts()).table for seeds in ([0, 1], [1]))
    assert list(both.steps_run) == [5, 5] and both.error[1] == alone.error[0]


def test_what_changes_the_weights_is_in_the_key(tmp_path):
    def reused(**trainer):
        return sweep(3, out=tmp_path, **trainer).reused

    assert [reused(), reused(accelerator="cpu", accumulate_grad_batches=1, callbacks={})] == [0, 1]
    assert [reused(callbacks=EarlyStopping("val_loss", patience=n)) for n in (1, 2, 1)] == [0, 0, 1]
    assert [reused(gradient_clip_val=value) for value in (0.5, 0.6, 0.5)] == [0, 0, 1]
    assert st.verify(tmp_path) == []


def test_accumulation_takes_a_step_for_several_batches():
    results = sweep(6, callbacks=(watcher := Watcher()), accumulate_grad_batches=3)
    assert len({batch.x.sum().item() for batch in watcher.batches}) == 18
    assert results.curves(results.table.trial[0])["loss"][-1, 0] == 6


@pytest.mark.parametrize("optimizer", ["adam", "soap"])
def test_the_users_clipping_replaces_ours(optimizer):
    sweep(4, {"optimizer": optimizer}, callbacks=(watcher := Watcher()), gradient_clip_val=1e-3)
    np.testing.assert_allclose(watcher.lengths, 1e-3, rtol=1e-3)


@pytest.mark.parametrize("optimizer", ["adamw", "soap"])
def test_weight_decay_pulls_the_weights_to_zero(optimizer):
    def size(decay):
        results = sweep(40, {"optimizer": optimizer, "weight_decay": decay})
        return np.linalg.norm(results.fitted(results.table.trial[0]).weights["W"])

    assert size(50.0) < size(0.0) / 10


@pytest.mark.parametrize("architecture", ["lstm", "tcn", "linear_rnn"])
def test_precision_is_that_of_the_forward_pass(architecture):
    errors = {
        precision: sweep(10, architecture=architecture, precision=precision).table.error[0]
        for precision in ("64-true", "32-true", "bf16-mixed")
    }
    assert errors["64-true"] == sweep(10, {"precision": 64}, architecture).table.error[0]
    assert 0 < abs(errors["32-true"] / errors["64-true"] - 1) < 1e-4
    assert errors["bf16-mixed"] == pytest.approx(errors["64-true"], rel=0.05)


def test_a_logger_and_a_model_checkpoint_write_their_files(tmp_path):
    sweep(logger=CSVLogger(tmp_path), log_every_n_steps=5, callbacks=ModelCheckpoint(tmp_path, "best", "val_loss"))
    assert "val_loss" in next(tmp_path.rglob("metrics.csv")).read_text()
    assert "state_dict" in torch.load(tmp_path / "best.ckpt")


@pytest.mark.parametrize(
    ("solver", "trainer", "message"),
    [
        ({}, {"max_steps": 5}, r"solver\.steps"),
        ({}, {"precision": "16-true"}, "bf16-mixed"),
        ({}, {"calbacks": []}, "Did you mean 'callbacks'"),
        ({}, {"callbacks": [{"patience": 3}]}, "_target_"),
        ({}, {"accumulate_grad_batches": 0}, "whole number"),
        ({}, {"logger": "csv"}, "_target_"),
        ({"precision": 64}, {"precision": "16-mixed"}, "contradicts"),
        ({}, {"num_nodes": 2}, "MASTER_"),
        ({"optimizer": "bfgs"}, {"accumulate_grad_batches": 2}, "cannot be used with"),
        ({"optimizer": "lbfgs", "weight_decay": 0.1}, {}, "cannot be used with"),
    ],
)
def test_a_wrong_option_is_named(solver, trainer, message):
    with pytest.raises(st.InputError, match=message):
        sweep(solver=solver, **trainer)


def test_callbacks_come_from_the_config(cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")  # So that the path is restored.
    (tmp_path / "my_callbacks.py").write_text(
        "from lightning.pytorch import Callback\n"
        "class Stop(Callback):\n"
        "    def __init__(self, at): self.at = at\n"
        "    def on_train_batch_end(self, trainer, *_): trainer.should_stop |= trainer.global_step == self.at\n"
    )
    adam = "solver.optimizer=adam", "solver.learning_rate=0.01", "solver.steps=40"
    own = "+trainer.callbacks.stop={_target_:my_callbacks.Stop,at:7}"
    run = cli(*COMMAND, *adam, own, "trainer/callbacks=early_stopping", "trainer.callbacks.early_stopping.patience=20")
    assert run.status == 0, run.err
    results = st.load("a")
    assert results.curves(results.table.trial[0])["loss"][-1, 0] == 7
    run = cli(*COMMAND, "+trainer.callbacks.stop._target_=my_callbacks.Absent")
    assert (run.status, "Absent" in run.err, "Traceback" in run.err) == (2, True, False)


def test_the_terminal_shows_step_loss_and_time_left(cli, monkeypatch):
    shown, write = [], checkpoint.Status.on_train_batch_end

    def look(self, *arguments):
        write(self, *arguments)
        bar = terminal._RecordProgress()
        bar.scratch = [self.path.parent]
        shown.extend(map(str, bar._trainings()))

    monkeypatch.setattr(checkpoint, "STATUS_SECONDS", 0)
    monkeypatch.setattr(checkpoint.Status, "on_train_batch_end", look)
    assert cli(*COMMAND, "solver.steps=8").status == 0
    assert re.fullmatch(r"rnn: adam step 2/4, loss 0\.\d+, 0:00:\d\d left", shown[1]) and "bfgs step 4/4" in shown[-1]
