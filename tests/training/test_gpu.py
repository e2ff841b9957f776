"""Training on CUDA against the CPU: `scripts/test -m gpu`. With a GPU, the other training tests use it too."""

import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.architectures import RNN, SSM, Transformer
from seqtheory.core.trainable import Untrainable
from seqtheory.engine import registry
from seqtheory.solvers import Gradient
from seqtheory.training import checkpoint
from seqtheory.training.module import Training

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]

TARGETS = {"sequence": "wiener", "static": "wave", "two_time": "copying", "mixer": st.targets.Mixer(np.tri(8))}
REGISTERED = [registry.make("architecture", name) for name in registry.entries("architecture")]
VARIANTS = [RNN("hardtanh", 0.5), RNN("relu"), SSM(modes="complex"), Transformer("sinusoidal", span=3)]
TRAINABLE = [each for each in [*REGISTERED, *VARIANTS] if not isinstance(each, Untrainable)]


def train(target, architecture, accelerator, solver, **options):
    axes = registry.make("architecture", architecture).axes
    options = {"seeds": [0, 1], **dict.fromkeys(axes, 2), **options}
    table = st.sweep(target, architecture, solver=solver, trainer={"accelerator": accelerator}, **options).table
    assert set(table.status) == {"ok"}, table.reason[0]
    return table.error.to_numpy()


@pytest.mark.parametrize(("precision", "tolerance"), [(64, 1e-8), ("auto", 1e-3)])
@pytest.mark.parametrize("architecture", TRAINABLE, ids=lambda architecture: architecture.label)
def test_every_architecture_trains_as_on_the_cpu_and_repeats_itself(architecture, precision, tolerance):
    domain = architecture.domains[0]
    solver, horizon = Gradient(steps=10, precision=precision), 32 if domain == "sequence" else None
    cpu, cuda, again = (
        train(TARGETS[domain], architecture, device, solver, horizon=horizon) for device in ("cpu", "cuda", "cuda")
    )
    np.testing.assert_allclose(cuda, cpu, rtol=tolerance)
    np.testing.assert_array_equal(again, cuda)


@pytest.mark.parametrize("norm", ["l1", "l2", "hinf"])
@pytest.mark.parametrize("optimizer", ["adam", "lbfgs", "bfgs"])
@pytest.mark.parametrize("architecture", ["linear_rnn", "linear_cnn", "ssm"])
def test_the_kernel_losses_agree(architecture, optimizer, norm):
    target = st.targets.Kernel(np.random.default_rng(0).standard_normal((16, 2, 3)))
    solver = Gradient(steps=6, optimizer=optimizer, learning_rate=0.01)
    cpu, cuda = (train(target, architecture, device, solver, norm=norm) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(cuda, cpu, rtol=1e-6)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("architecture", ["linear_rnn", "lstm", "tcn", "transformer"])
def test_a_lower_precision_still_learns(architecture, precision):
    def error(**trainer):
        solver = Gradient(steps=100, optimizer="adam", learning_rate=0.02)
        return st.sweep("wiener", architecture, width=8, horizon=32, solver=solver, trainer=trainer).table.error[0]

    assert error(accelerator="cuda", precision=precision) < 1.5 * error(accelerator="cpu")


def test_soap_agrees():
    solver = Gradient(steps=30, optimizer="soap", learning_rate=0.01, precision=64)
    cpu, cuda = (train("wiener", "gru", device, solver, horizon=32, width=4) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(cuda, cpu, rtol=0.2)  # Equal eigenvalues leave the bases to rounding.


@pytest.mark.parametrize("architecture", ["rnn", "gru", "lstm"])
def test_a_recording_may_be_longer_than_cudnn_allows(architecture):
    x = np.random.default_rng(0).standard_normal(100_000)
    target = st.targets.Recording(x, np.roll(x, 1), train_rows="0:20000", validation_rows="20000:90000")
    solver = Gradient(steps=2, precision=64)
    cpu, cuda = (train(target, architecture, device, solver, seeds=0) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(cuda, cpu, rtol=1e-8)


@pytest.mark.parametrize("architecture", ["lstm", "transformer"])
def test_an_interrupted_training_resumes_to_the_same_bits(architecture, tmp_path, monkeypatch):
    solver, step, steps = Gradient(steps=20, optimizer="adam", learning_rate=0.01), Training.training_step, []
    whole = train("wiener", architecture, "cuda", solver, horizon=32)

    def interrupted(self, *arguments):
        steps.append(self.global_step)
        if len(steps) == 10:
            raise KeyboardInterrupt
        return step(self, *arguments)

    monkeypatch.setattr(checkpoint, "INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "WORK_PER_SAVE", 0)
    monkeypatch.setattr(Training, "training_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train("wiener", architecture, "cuda", solver, horizon=32, out=tmp_path)
    np.testing.assert_array_equal(train("wiener", architecture, "cuda", solver, horizon=32, out=tmp_path), whole)
    assert steps.count(0) == 1
