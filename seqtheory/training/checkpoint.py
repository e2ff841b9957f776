"""Checkpoints. Training is deterministic, so any checkpoint of a task leads to the same final weights."""

import pickle
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from seqtheory.training.files import replacing

INTERVAL_SECONDS = 2.0  # The work that a kill may cost a small model.
WORK_PER_SAVE = 50  # So saving takes at most 2% of the time.


class Checkpoint(Callback):
    """Keeps one file, replaced atomically."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.resumed_seconds = 0.0
        self.due = time.monotonic() + INTERVAL_SECONDS

    def setup(self, trainer: Trainer, training: Any, stage: str) -> None:
        """Continue from the file. Rank 0 reads it for all, since another sweep may replace it at any moment."""
        if state := trainer.strategy.broadcast(self._read() if trainer.is_global_zero else None):
            training.load_state_dict(state["module"])
            training.optimizer_state, training.next_step = state["optimizer"], state["step"]
            self.resumed_seconds = training.seconds

    def _read(self) -> dict[str, Any] | None:
        """A file that is absent or damaged only means starting again."""
        try:
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except (OSError, EOFError, RuntimeError, pickle.UnpicklingError):
            return None

    def on_train_batch_end(self, trainer: Trainer, training: Any, *_: Any) -> None:
        start = time.monotonic()
        if start < self.due or not trainer.is_global_zero or trainer.should_stop:
            return
        state = {"module": training.state_dict(), "optimizer": training.optimizer.state_dict()}
        with replacing(self.path) as file:
            torch.save(state | {"step": training.next_step}, file)
        self.due = time.monotonic() + max(INTERVAL_SECONDS, WORK_PER_SAVE * (time.monotonic() - start))
