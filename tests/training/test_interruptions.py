"""Checkpoints, signals and several devices. Nothing here leaves the loopback interface."""

import os
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from lightning.pytorch.callbacks import EarlyStopping

import seqtheory as st
from seqtheory.engine.store import Store
from seqtheory.solvers import Gradient
from seqtheory.training import checkpoint

SWEEP = """
import os, sys
from dataclasses import dataclass
import seqtheory as st
from seqtheory.training import checkpoint

@dataclass(frozen=True)
class Counted(st.targets.Wiener):
    def sample(self, *arguments):
        calls.append(1)
        if len(calls) == int(sys.argv[2]):
            os.kill(os.getpid(), int(sys.argv[3]))
        return super().sample(*arguments)

calls, checkpoint.INTERVAL_SECONDS, checkpoint.WORK_PER_SAVE = [], 0, 0
solver = st.solvers.Gradient(steps=30, batch_size=4, length=16, optimizer="adam", learning_rate=0.01)
results = st.sweep(Counted(), "lstm", width=[2, 3], seeds=[0, 1], horizon=16, solver=solver, out=sys.argv[1])
"""


def in_child(out, calls, number):
    command = [sys.executable, "-c", SWEEP, str(out), str(calls), str(int(number))]
    return subprocess.run(command, capture_output=True, timeout=600, check=False)


def in_process(out, monkeypatch, calls=0, number=0):
    monkeypatch.setattr(sys, "argv", ["", str(out), str(calls), str(int(number))])
    for name in ("INTERVAL_SECONDS", "WORK_PER_SAVE"):
        monkeypatch.setattr(checkpoint, name, getattr(checkpoint, name))
    names = {"__name__": "__main__"}
    exec(SWEEP, names)
    return names["results"], len(names["calls"])


def weights(results):
    return {(t, name): array for t in results.table.trial for name, array in results.fitted(t).weights.items()}


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 143)])
def test_a_killed_sweep_fails_and_resumes_to_the_same_bits(number, status, tmp_path, monkeypatch):
    child = in_child(tmp_path / "killed", 40, number)
    assert child.returncode == status, child.stderr.decode()
    assert not files(tmp_path / "killed/records") and files(tmp_path / "killed/checkpoints")
    (resumed, calls), (whole, all_calls) = (in_process(tmp_path / name, monkeypatch) for name in ("killed", "whole"))
    assert calls < all_calls - 30 and not files(tmp_path / "killed/checkpoints")
    np.testing.assert_equal(weights(resumed), weights(whole))
    np.testing.assert_equal(*([results.curves(t) for t in whole.table.trial] for results in (resumed, whole)))


def test_ctrl_c_is_a_keyboard_interrupt_and_a_damaged_checkpoint_is_ignored(tmp_path, monkeypatch):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        in_process(tmp_path / "a", monkeypatch, 40, signal.SIGINT)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    (file,) = tmp_path.glob("a/checkpoints/**/*.ckpt")
    file.write_bytes(file.read_bytes()[:1000])
    np.testing.assert_equal(*(weights(in_process(tmp_path / name, monkeypatch)[0]) for name in "ab"))


def test_a_stop_among_the_measurements_loses_no_training(tmp_path, monkeypatch):
    def run(out):
        options = {"width": 3, "horizon": 16, "seeds": [0, 1, 2], "solver": Gradient(5, optimizer="adam")}
        return st.sweep("power_law", st.architectures.SSM(), effort="fast", out=out, **options)

    def stop_at_the_second(self, *arguments):
        if files(tmp_path / "records"):
            raise SystemExit(9)
        write(self, *arguments)

    write, whole = Store.write, run(None)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Store, "write", stop_at_the_second)
        run(tmp_path)
    monkeypatch.delattr("seqtheory.training.devices.train")
    resumed = run(tmp_path)
    np.testing.assert_equal(weights(resumed), weights(whole))
    np.testing.assert_equal(*([results.curves(t) for t in whole.table.trial] for results in (resumed, whole)))
    assert not files(tmp_path / "checkpoints")


@pytest.mark.parametrize(
    ("settings", "trainer"),
    [
        ({"optimizer": "lbfgs"}, {}),
        ({"optimizer": "auto", "steps": 450}, {}),
        ({"optimizer": "soap", "learning_rate": [0.01, 0.03]}, {}),
        ({"optimizer": "adamw", "learning_rate": 0.01}, {"accumulate_grad_batches": 2}),
        ({"optimizer": "adam", "learning_rate": 0.3}, {"callbacks": EarlyStopping("val_loss", 1e9, patience=14)}),
    ],
    ids=["lbfgs", "auto", "soap", "adamw", "early stopping"],
)
def test_every_optimiser_resumes_to_the_same_bits(settings, trainer, tmp_path, monkeypatch):
    def run(out):
        solver = Gradient(**{"steps": 30, "batch_size": 4} | settings)
        return st.sweep("wiener", "rnn", width=3, horizon=16, solver=solver, trainer=trainer, out=out)

    def save_then_stop(self, trainer, training):
        self.due = 0
        save(self, trainer, training)
        epochs.append((training.recipe.optimizer, trainer.global_step))
        if len(epochs) == stop:
            raise SystemExit(9)

    save, epochs, stop = checkpoint.Checkpoint.on_train_epoch_start, [], 52 if "steps" in settings else 12
    whole = run(None)
    monkeypatch.setattr(checkpoint.Checkpoint, "on_train_epoch_start", save_then_stop)
    with pytest.raises(SystemExit):
        run(tmp_path)
    resumed = run(tmp_path)
    assert epochs[stop] == epochs[stop - 1] and epochs[stop][1] > 0
    np.testing.assert_equal(weights(resumed), weights(whole))
    np.testing.assert_equal(*([results.curves(t) for t in whole.table.trial] for results in (resumed, whole)))


@pytest.mark.slow
def test_two_nodes_on_loopback_give_the_result_of_one(tmp_path, spawn, cli):
    with socket.create_server(("127.0.0.1", 0)) as server:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(server.getsockname()[1]), "GLOO_SOCKET_IFNAME": "lo"}
    sweep = "target=wiener", "architecture=gru", "budget.width=3", "horizon=16", "trainer=cpu", "report=false"
    sweep += "solver.steps=8", "solver.batch_size=5", "solver.precision=64", "logger=none"
    nodes = [
        spawn(*sweep, "trainer.num_nodes=2", "out=two", env=os.environ | meeting | {"NODE_RANK": node}) for node in "01"
    ]
    assert cli(*sweep, "out=one").status == 0
    for node in nodes:
        _, errors = node.communicate(timeout=300)
        assert node.returncode == 0, errors
    two = weights(st.load("two"))
    for key, array in weights(st.load("one")).items():
        np.testing.assert_allclose(two[key], array, rtol=0, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["adam", "lbfgs", "soap"])
def test_two_ranks_give_the_result_of_one(optimizer, tmp_path):
    """Every matrix is square. Else a covariance has a null space, in which rounding picks the basis of SOAP."""
    target = st.targets.Kernel(np.random.default_rng(0).standard_normal((16, 3, 3)))

    def run(count):
        solver = Gradient(steps=10, batch_size=5, length=16, optimizer=optimizer, learning_rate=0.01, precision=64)
        trainer = {"accelerator": "cpu", "devices": count}
        return st.sweep(target, "rnn", width=3, horizon=16, solver=solver, trainer=trainer, out=tmp_path / str(count))

    one, two = run(1), run(2)
    assert list(two.table.status) == ["ok"] and len(files(tmp_path / "2/records")) == 1
    for key, array in weights(one).items():
        np.testing.assert_allclose(weights(two)[key], array, rtol=0, atol=1e-9)


@pytest.mark.slow
def test_a_failing_rank_fails_the_trial():
    @dataclass(frozen=True)
    class Fragile(st.targets.Wiener):
        def sample(self, *arguments):
            if os.environ.get("LOCAL_RANK") == "1":
                calls.append(1)
                assert len(calls) < 5, "rank 1 gave up"
            return super().sample(*arguments)

    calls, trainer = [], {"accelerator": "cpu", "devices": 2}
    with pytest.warns(RuntimeWarning, match="2 devices ended with status"):
        st.sweep(Fragile(), "rnn", width=2, horizon=16, solver=Gradient(steps=10), trainer=trainer)
