"""What a training keeps on disk while it runs. It is deterministic, so any checkpoint leads to the same weights."""

import pickle
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from seqtheory.training.files import replacing

INTERVAL_SECONDS = 2.0  # The work that a kill may cost a small model.
STATUS_SECONDS = 0.5  # As often as the terminal is redrawn.
WORK_PER_SAVE = 50  # So saving takes at most 2% of the time.


class Status(Callback):
    """Writes the step, the error and the time left to a file, where the terminal finds them from any process."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_start(self, trainer: Trainer, training: Any) -> None:
        self.first_step = trainer.global_step
        self.began = self.written = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, training: Any, *_: Any) -> None:
        now, step, recipe = time.monotonic(), trainer.global_step, training.recipe
        if now < self.written + STATUS_SECONDS or step == self.first_step or not trainer.is_global_zero:
            return
        left = timedelta(seconds=round((now - self.began) / (step - self.first_step) * (recipe.steps - step)))
        name = training.task.architecture.name
        with replacing(self.path) as file:
            line = f"{name}: {recipe.optimizer} step {step:,}/{recipe.steps:,}, loss {training.error:.3g}, {left} left"
            file.write(line.encode())
        self.written = now

    def teardown(self, trainer: Trainer, training: Any, stage: str) -> None:
        self.path.unlink(missing_ok=True)


class Checkpoint(Callback):
    """Keeps one file, replaced atomically between two epochs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.resumed_seconds = 0.0
        self.began = time.monotonic()
        self.due = self.began + INTERVAL_SECONDS

    def setup(self, trainer: Any, training: Any, stage: str) -> None:
        """Continue from the file. Rank 0 reads it for all, since another sweep may replace it at any moment."""
        self._state = trainer.strategy.broadcast(self._read() if trainer.is_global_zero else None)
        if self._state:
            training.load_state_dict(self._state["module"])
            self.resumed_seconds = self._state["seconds"]
            epochs, loop = trainer.fit_loop.epoch_progress.current, trainer.fit_loop.epoch_loop
            epochs.ready = epochs.started = epochs.processed = epochs.completed = self._state["epoch"]
            loop.automatic_optimization.optim_progress.optimizer.step.total.completed = self._state["step"]

    def on_fit_start(self, trainer: Trainer, training: Any) -> None:
        """By now the optimiser exists."""
        for part, state in zip(_stateful(trainer), self._state["parts"], strict=True) if self._state else ():
            part.load_state_dict(state)

    def _read(self) -> dict[str, Any] | None:
        """A file that is absent or damaged only means starting again."""
        try:
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except (OSError, EOFError, RuntimeError, pickle.UnpicklingError):
            return None

    def on_train_epoch_start(self, trainer: Trainer, training: Any) -> None:
        start = time.monotonic()
        if start < self.due or not trainer.is_global_zero:
            return
        state = {
            "module": training.state_dict(),
            "parts": [part.state_dict() for part in _stateful(trainer)],
            "epoch": trainer.current_epoch,
            "step": trainer.global_step,
            "seconds": self.resumed_seconds + start - self.began,
        }
        with replacing(self.path) as file:
            torch.save(state, file)
        self.due = time.monotonic() + max(INTERVAL_SECONDS, WORK_PER_SAVE * (time.monotonic() - start))


def _stateful(trainer: Any) -> list[Any]:
    schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
    return [*trainer.optimizers, *schedulers, trainer.precision_plugin, *trainer.callbacks]
