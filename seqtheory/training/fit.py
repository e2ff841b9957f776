"""Run a task under Lightning, in this process, leaving no output, files or changed settings behind."""

import logging
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar
from lightning.pytorch.plugins.environments import LightningEnvironment
from threadpoolctl import threadpool_limits
from torch.nn.attention import SDPBackend, sdpa_kernel

from seqtheory.core.solver import Solution
from seqtheory.training.checkpoint import Checkpoint, Status
from seqtheory.training.descent import Descent
from seqtheory.training.files import STATUS
from seqtheory.training.module import Training
from seqtheory.training.options import NARROW, lent
from seqtheory.training.quasi_newton import DenseBFGS, LimitedBFGS
from seqtheory.training.task import Task

MODULES: dict[str, type[Training]] = {"bfgs": DenseBFGS, "lbfgs": LimitedBFGS}
THREADED_PARAMETERS = 50_000
"""Smaller models train on one thread: more would only wait for each other, and compete with a sweep's workers."""


def fit(task: Task, options: Mapping[str, Any]) -> list[Solution]:
    """Train the task's jobs under the trainer's `options`. SIGTERM ends the process with status 143."""
    start, options = time.perf_counter(), {"logger": False, **options}
    users = options.pop("callbacks", [])
    with torch.random.fork_rng(devices=[]):  # It tries each module out, and one may draw noise.
        training = MODULES.get(task.recipe.optimizer, Descent)(task, is_watched=bool(users or options["logger"]))
    for record in training.records if str(options.get("precision")) in NARROW else ():
        record.stack.narrow()
    path = task.checkpoint
    checkpoint = Checkpoint(path) if path else None
    epochs = len(training.boundaries) - 1
    is_small = all(record.stack.offset.shape[1] < THREADED_PARAMETERS for record in training.records)
    with _quiet(), _threads(is_small), torch.enable_grad(), lent(users):
        trainer = Trainer(
            **options,
            max_epochs=epochs,
            reload_dataloaders_every_n_epochs=1,
            check_val_every_n_epoch=1 if training.validates_often else epochs,
            num_sanity_val_steps=-1 if training.validates_often or task.starts else 0,
            callbacks=[*users, *([checkpoint, Status(path.with_suffix(STATUS))] if checkpoint and path else [])],
            enable_checkpointing=any(isinstance(each, ModelCheckpoint) for each in users),
            enable_progress_bar=any(isinstance(each, ProgressBar) for each in users),
            enable_model_summary=False,
            inference_mode=False,
            plugins=[LightningEnvironment()],
            use_distributed_sampler=False,
        )
        with _reproducible(trainer.strategy.root_device), _honest_signals(trainer):
            trainer.fit(training)
    solutions = training.solutions()
    seconds = time.perf_counter() - start + (checkpoint.resumed_seconds if checkpoint else 0.0)
    return [replace(each, seconds=seconds * (each.seconds or 0.0) / training.seconds) for each in solutions]


@contextmanager
def _reproducible(device: torch.device) -> Iterator[None]:
    """Restore torch's generators afterwards, and keep a GPU to kernels that are deterministic and in full float32.

    By default cuDNN's recurrences round to TF32's three digits, and fused attention sums its gradient in any order.
    """
    with ExitStack() as undo:
        undo.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        if device.type == "cuda":
            cudnn = torch.backends.cudnn
            undo.enter_context(cudnn.flags(cudnn.enabled, benchmark=False, deterministic=True, allow_tf32=False))
            undo.enter_context(sdpa_kernel(SDPBackend.MATH))
            undo.enter_context(torch.cuda.device(device))
        else:  # Lightning asks for this way of finding GPUs, which then costs each optimiser step half a millisecond.
            undo.enter_context(mock.patch.dict(os.environ, PYTORCH_NVML_BASED_CUDA_CHECK="0"))
        yield


@contextmanager
def _honest_signals(trainer: Trainer) -> Iterator[None]:
    """Lightning answers SIGTERM with exit status 0, and Ctrl-C with SystemExit and SIGINT ignored from then on."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        if not trainer.received_sigterm:
            raise
    finally:
        for number, handler in handlers.items():
            if handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(number, handler)
    if trainer.received_sigterm:
        raise SystemExit(128 + signal.SIGTERM)


@contextmanager
def _quiet() -> Iterator[None]:
    with ExitStack() as undo, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")  # float16 skips its first steps.
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
        for name in ("lightning.pytorch", "lightning.fabric"):
            logger = logging.getLogger(name)
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


@contextmanager
def _threads(only_one: bool) -> Iterator[None]:
    with ExitStack() as undo:
        if only_one:
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            undo.enter_context(threadpool_limits(1, "blas"))
            torch.set_num_threads(1)
        yield
