"""Run a task under Lightning, in this process, leaving no output, files or changed settings behind."""

import logging
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from threadpoolctl import threadpool_limits
from torch.nn.attention import SDPBackend, sdpa_kernel

from seqtheory.core.solver import Solution
from seqtheory.training.checkpoint import Checkpoint
from seqtheory.training.module import Training
from seqtheory.training.task import Task

THREADED_PARAMETERS = 50_000
"""Smaller models train on one thread: more would only wait for each other, and compete with a sweep's workers."""


def fit(task: Task, options: Mapping[str, Any]) -> list[Solution]:
    """Train the task's jobs on the devices in `options`. SIGTERM ends the process with status 143."""
    start = time.perf_counter()
    with torch.random.fork_rng(devices=[]):  # It tries each module out, and one may draw noise.
        training = Training(task)
    checkpoint = Checkpoint(task.checkpoint) if task.checkpoint else None
    is_small = all(record.stack.offset.shape[1] < THREADED_PARAMETERS for record in training.records)
    with _quiet(), _threads(is_small), torch.enable_grad():
        trainer = Trainer(
            **options,
            max_epochs=1,
            barebones=True,
            callbacks=[checkpoint] if checkpoint else [],
            plugins=[LightningEnvironment()],
            use_distributed_sampler=False,
        )
        device = trainer.strategy.root_device
        with _reproducible(device), _honest_signals(trainer):
            trainer.fit(training)
    solutions = training.solutions()
    overhead = time.perf_counter() - start + (checkpoint.resumed_seconds if checkpoint else 0.0) - training.seconds
    return [replace(each, seconds=(each.seconds or 0.0) + overhead / len(solutions)) for each in solutions]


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
