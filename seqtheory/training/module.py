"""The LightningModule: every job of a task, advanced by one optimiser. An epoch is the steps between validations."""

import itertools
import math
import time
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.utils.data import Dataset

from seqtheory.core.solver import Solution
from seqtheory.core.target import DataTarget
from seqtheory.training.members import records_of, with_notes
from seqtheory.training.objectives import Batch, Objective, Shard, objective_of
from seqtheory.training.progress import Progress
from seqtheory.training.task import Task

CURVE_POINTS = 150  # On each of two scales: about what a plot resolves.
VALIDATIONS = 50  # More find the best step more closely, and each runs all the validation rows.
LONGEST_EPOCH = 100  # Steps. A checkpoint waits for an epoch's end.


class Training(LightningModule):
    """What the optimisers share: batches, losses, validation and curves. It logs `train_loss` and `val_loss`.

    Unless `is_watched`, by the user's callbacks or logger, it logs nothing, and validates only where that is needed.
    """

    def __init__(self, task: Task, is_watched: bool = False) -> None:
        super().__init__()
        self.task, self.recipe, self.is_watched = task, task.recipe, is_watched
        self.objective = objective_of(task)
        self.records = cast(list[Progress], nn.ModuleList(records_of(task, self.objective)))
        self.seeds = sorted({seed for record in self.records for seed in record.seeds})
        self.boundaries = self._boundaries()
        """The first step of each epoch, and last the number of steps."""
        steps = task.recipe.steps
        self.plotted = {*_spaced(np.linspace(0, steps, CURVE_POINTS)), *_spaced(np.geomspace(1, steps, CURVE_POINTS))}
        self.error = math.nan
        """The median of the members' latest training errors."""
        self._losses: dict[Progress, Tensor] = {}
        self._validation: dict[Progress, Tensor] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        """Lightning notes the running hook fifty times a step, and torch would search each note for tensors."""
        (object if name == "_current_fx_name" else LightningModule).__setattr__(self, name, value)

    def _boundaries(self) -> list[int]:
        epochs = max(VALIDATIONS, math.ceil(self.recipe.steps / LONGEST_EPOCH))
        return _spaced(np.linspace(0, self.recipe.steps, epochs + 1))

    @property
    def validates_often(self) -> bool:
        """Whether the kept weights are the best of every epoch's. Else fresh batches make the last ones the best."""
        return self.is_watched or self.recipe.searches_lines or isinstance(self.task.target, DataTarget)

    @property
    def seconds(self) -> float:
        """The time spent on the models' own forward passes, that before a resume included."""
        return sum(record.seconds for record in self.records)

    @property
    def shard(self) -> Shard:
        return Shard(self.global_rank, self.trainer.world_size)

    @property
    def epoch_steps(self) -> range:
        return range(*self.boundaries[self.current_epoch : self.current_epoch + 2])

    def train_dataloader(self) -> Iterable[Batch]:
        each = self.trainer.accumulate_grad_batches
        draws = range(self.epoch_steps.start * each, self.epoch_steps.stop * each)
        return cast(Iterable[Batch], _Batches(self.objective, self.seeds, draws, self.shard))

    def val_dataloader(self) -> Iterable[Batch]:
        return Repeated(self.objective.validation, 1)

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        """The sum of the members' losses: they share no weight, so each gets the gradient of its own."""
        self._batch, losses = batch, {}
        draw = self._draw(batch_index)
        for record in self._active():
            start = time.perf_counter()
            if not record.stack.hints.vectorises:
                seed_dropout(self.device, record.seeds[0], draw)
            losses[record] = self.objective.losses(record.stack, batch.of(self._rows(record)))
            record.seconds += time.perf_counter() - start
        self._losses = {record: self._mean(loss.detach()) for record, loss in losses.items()}
        return torch.cat(list(losses.values())).sum()

    def _draw(self, batch_index: int) -> int:
        """The number that seeds whatever the module draws on this batch."""
        return self.epoch_steps.start * self.trainer.accumulate_grad_batches + batch_index

    def _active(self) -> list[Progress]:
        """Several devices wait for every tensor's gradient, so there a stack goes on after it has diverged."""
        return [record for record in self.records if record.is_alive or self.trainer.world_size > 1]

    def _rows(self, record: Progress) -> slice | list[int]:
        return slice(None) if list(record.seeds) == self.seeds else [self.seeds.index(seed) for seed in record.seeds]

    def _mean(self, losses: Tensor) -> Tensor:
        return self.trainer.strategy.reduce(losses.clone(), reduce_op="mean") if self.trainer.world_size > 1 else losses

    def _note(self, step: int, losses: dict[Progress, Tensor]) -> None:
        """Add the training losses after `step` steps to the curves."""
        if step in self.plotted:
            for record, each in losses.items():
                record.plot("loss", step, each)
        if step in self.plotted or self.is_watched:
            self.error = _median(losses)
        if self.is_watched:
            self.log("train_loss", torch.tensor(self.error, dtype=torch.float64), batch_size=1)

    def validation_step(self, batch: Batch, batch_index: int) -> None:
        for record in self.records:
            added = self.objective.validate(record.stack, batch)
            self._validation[record] = self._validation[record] + added if batch_index else added

    def on_validation_epoch_end(self) -> None:
        if self.trainer.sanity_checking and self.global_step:  # A resumed run has validated these weights.
            return
        for record, losses in self._validation.items():
            if self.validates_often and not self.objective.is_exact:
                record.plot("validation", self.global_step, losses)
            record.keep_if_better(self.global_step, losses)
        if self.is_watched:
            self.log("val_loss", torch.tensor(_median(self._validation), dtype=torch.float64), batch_size=1)

    @torch.no_grad()
    def on_train_end(self) -> None:
        """End each loss curve at the last weights, on a batch that they have not seen."""
        step = self.global_step
        batch = self.transfer_batch_to_device(self.objective.batch(self.seeds, step, Shard()), self.device, 0)
        for record in self.records:
            seed_dropout(self.device, record.seeds[0], step)
            record.plot("loss", step, self.objective.losses(record.stack, batch.of(self._rows(record))))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch if device.type == "cpu" else batch.to(device)

    def solutions(self) -> list[Solution]:
        """The results, in the order of the task's jobs."""
        solutions = [with_notes(self.task, each) for record in self.records for each in record.solutions()]
        for solution in solutions:
            solution.details["steps_run"] = self.global_step
        return solutions


class _Batches(Dataset[Batch]):
    """An epoch's batches, each drawn when it is needed."""

    def __init__(self, objective: Objective, seeds: Sequence[int], draws: range, shard: Shard) -> None:
        self.objective, self.seeds, self.draws, self.shard = objective, seeds, draws, shard

    def __len__(self) -> int:
        return len(self.draws)

    def __getitem__(self, index: int) -> Batch:
        return self.objective.batch(self.seeds, self.draws[index], self.shard)


class Repeated:
    """Ready batches. Lightning would take a plain list for several loaders."""

    def __init__(self, batches: Sequence[Batch], times: int) -> None:
        self.batches, self.times = batches, times

    def __len__(self) -> int:
        return len(self.batches) * self.times

    def __iter__(self) -> Any:
        return itertools.chain.from_iterable(itertools.repeat(self.batches, self.times))


def seed_dropout(device: torch.device, seed: int, draw: int) -> None:
    """Make what a module draws from torch's global generator a function of its own seed and the batch."""
    source = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    source.manual_seed(hash((seed, draw)))


def _median(losses: dict[Progress, Tensor]) -> float:
    errors = [error for record, each in losses.items() for error in record.errors(each)]
    return float(np.median(np.nan_to_num(errors, nan=math.inf, posinf=math.inf)))


def _spaced(steps: Any) -> list[int]:
    return sorted(set(np.rint(steps).astype(int).tolist()))
