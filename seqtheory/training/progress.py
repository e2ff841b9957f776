"""What is remembered of a stack while it trains: curves, the best weights so far, and who diverged."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqtheory.core.solver import Job, Solution
from seqtheory.training.stack import Stack


class Progress(nn.Module):
    """The record of one stack. All of it is in the state_dict, so a checkpoint restores it."""

    best_offset: Tensor
    best_loss: Tensor
    best_step: Tensor

    def __init__(self, stack: Stack, jobs: Sequence[Job], is_squared: bool) -> None:
        super().__init__()
        self.stack, self.jobs, self.is_squared = stack, jobs, is_squared
        self.seeds = tuple(job.seed or 0 for job in jobs)
        self.register_buffer("best_offset", torch.zeros_like(stack.origin))
        self.register_buffer("best_loss", torch.full((len(jobs),), math.inf, dtype=torch.float64))
        self.register_buffer("best_step", torch.zeros(len(jobs), dtype=torch.int64))
        self.curves: dict[str, list[list[float]]] = {}
        self.diverged: dict[int, str] = {}
        self.seconds = 0.0
        self.best_buffers: dict[str, Tensor] = {}

    def get_extra_state(self) -> Any:
        return self.curves, self.diverged, self.seconds, self.best_buffers, self.stack.dtype

    def set_extra_state(self, state: Any) -> None:
        self.curves, self.diverged, self.seconds, self.best_buffers, self.stack.dtype = state

    @property
    def is_alive(self) -> bool:
        """Whether any member is still training."""
        return len(self.diverged) < len(self.jobs)

    def plot(self, curve: str, step: int, losses: Tensor) -> None:
        """Add a point to each member's curve, in the units of the error."""
        errors = self.errors(losses)
        points = [math.nan if member in self.diverged else error for member, error in enumerate(errors)]
        self.curves.setdefault(curve, []).append([step, *points])

    def errors(self, losses: Tensor) -> list[float]:
        """The losses in the target's units."""
        return (losses.sqrt() * self.stack.scales.y if self.is_squared else losses).tolist()

    def keep_if_better(self, step: int, losses: Tensor) -> None:
        """Remember the present weights of each member whose loss is its lowest yet."""
        better = losses < self.best_loss
        self.best_loss = torch.where(better, losses, self.best_loss)
        self.best_offset = torch.where(better[:, None], self.stack.offset.detach(), self.best_offset)
        self.best_step.masked_fill_(better, step)
        buffers = dict(self.stack.caller.model.named_buffers())  # Such as running statistics. Then there is one member.
        if buffers and better.item():
            self.best_buffers = {name: buffer.clone() for name, buffer in buffers.items()}

    def retire(self, broken: set[int], step: int, losses: Tensor, gradient: Tensor) -> None:
        """Mark the `broken` members as diverged, and zero the gradient of all that are."""
        for member in broken - self.diverged.keys():
            self.diverged[member] = f"{self._culprit(member, losses, gradient)} at step {step}"
        for member in self.diverged:
            gradient[member] = 0

    def _culprit(self, member: int, losses: Tensor, gradient: Tensor) -> str:
        def first(row: Tensor) -> str | None:
            return next((name for name, tensor in self.stack.named(row).items() if not tensor.isfinite().all()), None)

        weight, slope = first(self.stack.rows(self.stack.offset)[member]), first(gradient[member])
        if weight:
            return f"{weight} is not finite"
        if losses[member].isfinite():
            return f"the gradient of {slope or 'the loss'} is not finite"
        return f"the loss and the gradient of {slope} are not finite" if slope else "the loss is not finite"

    def solutions(self) -> list[Solution]:
        """Each member's best weights, with its curves. `validation_error` is the loss by which they were chosen."""
        self.stack.caller.model.load_state_dict(self.best_buffers, strict=False)
        solutions, errors = [], self.errors(self.best_loss)
        for member, weights in enumerate(self.stack.weights(self.best_offset)):
            if not math.isfinite(errors[member]):
                self.diverged.setdefault(member, "the validation loss is never finite")
            curves = {name: np.array(points)[:, [0, member + 1]] for name, points in self.curves.items()}
            solutions.append(
                Solution(
                    self.jobs[member],
                    weights,
                    {
                        "best_step": int(self.best_step[member]),
                        "validation_error": None if member in self.diverged else errors[member],
                    },
                    {name: curve[np.isfinite(curve[:, 1])] for name, curve in curves.items()},
                    self.diverged.get(member),
                    self.seconds / len(self.jobs),
                )
            )
        return solutions
