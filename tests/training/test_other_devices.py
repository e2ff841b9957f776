"""What can be checked of the GPU path without one. torch's `meta` device, which holds no numbers, stands in for it."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import seqtheory as st
from seqtheory.architectures import GRU, LSTM, RNN, SSM, TCN, LinearCNN, LinearRNN, Transformer
from seqtheory.targets import Kernel, Recording, Wiener
from seqtheory.training import devices, fit
from seqtheory.training.descent import Descent
from seqtheory.training.objectives import Shard
from seqtheory.training.task import Recipe, Task

aten = torch.ops.aten
NOISE = np.random.default_rng(0).standard_normal((2, 24, 2, 3))
NONLINEAR = [RNN(), RNN("hardtanh", 0.5), GRU(), LSTM(), TCN(), Transformer(), Transformer("sinusoidal", span=2)]
PROBLEMS = [
    *((Wiener(), architecture, None) for architecture in [*NONLINEAR, LinearRNN()]),
    *((Kernel(NOISE[0]), architecture, "l2") for architecture in (LinearRNN(), LinearCNN(), SSM(modes="complex"))),
    *((Kernel(NOISE[0]), SSM("softplus"), norm) for norm in ("l1", "hinf", None)),
    (Recording(*NOISE.reshape(2, -1)), TCN(), None),
    (st.targets.Copying(steps=3), st.architectures.EncoderDecoder(), None),
    (st.targets.Tent(), st.architectures.ReluNetwork(), None),
]


class OneDevice(TorchDispatchMode):
    """Refuses what CUDA does: an operation on tensors of two devices, scalars and indices apart. Reads give ones."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation is aten._to_copy.default and args[0].is_meta and kwargs.get("device") == torch.device("cpu"):
            return torch.ones(args[0].shape, dtype=args[0].dtype)
        places = {t.device for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor) and t.ndim}
        assert len(places) < 2, f"{operation} mixes {places}"
        return operation(*args, **kwargs)


@pytest.mark.parametrize(("target", "architecture", "norm"), PROBLEMS, ids=lambda part: getattr(part, "name", part))
def test_a_step_keeps_every_tensor_on_the_device(target, architecture, norm, monkeypatch):
    monkeypatch.setattr("seqtheory.training.module.seed_dropout", lambda *_: None)
    jobs = [st.Job(dict.fromkeys(architecture.axes, 2), seed) for seed in (0, 1)]
    training = Descent(Task(target, architecture, Recipe("adam", 1, 0.01, 2, 4, norm, True), jobs, [], None))
    batch = training.objective.batch(training.seeds, 0, Shard()).to("meta")
    training.to("meta").trainer = SimpleNamespace(world_size=1, accumulate_grad_batches=1, current_epoch=0)
    with OneDevice():
        training.training_step(batch, 0).backward()
        training.configure_gradient_clipping(None)
    assert all(record.stack.offset.grad.is_meta and record.best_offset.is_meta for record in training.records)


def test_the_stand_in_notices_a_tensor_left_behind():
    with OneDevice(), pytest.raises(AssertionError, match="mixes"):
        torch.ones(2, 2, device="meta") @ torch.ones(2, 2)


def test_a_gpu_is_held_to_deterministic_full_precision_kernels(monkeypatch):
    def settings():
        cudnn = torch.backends.cudnn
        return cudnn.enabled, cudnn.deterministic, cudnn.allow_tf32, torch.backends.cuda.mem_efficient_sdp_enabled()

    for name in ("torch.random.fork_rng", "torch.cuda.device"):
        monkeypatch.setattr(name, lambda _: torch.enable_grad())
    before = settings()
    with fit._reproducible(torch.device("cuda", 0)):
        assert settings() == (True, True, False, False)
    assert settings() == before


@pytest.mark.parametrize(
    ("asked", "chosen"), [(1, [0]), (2, [0, 1]), ("auto", [0, 1, 2]), ([2], [2]), (4, None), ([3], None)]
)
def test_gpus_are_picked_up_when_present(asked, chosen, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    if chosen:
        assert devices.resolve({"devices": asked}) == {"accelerator": "cuda", "devices": chosen}
    else:
        with pytest.raises(st.InputError, match="up to 3"):
            devices.resolve({"devices": asked})
