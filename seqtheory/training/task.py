"""What to train and how, as plain data: it can be handed to another process, and needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from seqtheory.core.architecture import Architecture
from seqtheory.core.solver import Job
from seqtheory.core.target import Target
from seqtheory.numerics.arrays import Arrays

Optimizer = Literal["adam", "adamw", "soap", "lbfgs", "bfgs"]
LINE_SEARCHES = ("lbfgs", "bfgs")


@dataclass(frozen=True)
class Recipe:
    """One run of one optimiser, with every default resolved.

    With `kernel_norm`, the loss is that norm of the kernel's error on `length` lags. Else it is the target's loss on
    batches of `batch_size` sequences of `length` steps. A line search has no `learning_rate`.
    """

    optimizer: Optimizer
    steps: int
    learning_rate: float | None
    batch_size: int
    length: int
    kernel_norm: str | None
    allow_single: bool
    weight_decay: float = 0.0

    @property
    def searches_lines(self) -> bool:
        """Whether the optimiser compares losses, and so needs the same batch over many steps."""
        return self.optimizer in LINE_SEARCHES


@dataclass(frozen=True, eq=False)
class Task:
    """Jobs that are trained in one run. `starts` holds each job's first weights, and is empty for random starts."""

    target: Target
    architecture: Architecture
    recipe: Recipe
    jobs: Sequence[Job]
    starts: Sequence[Arrays]
    checkpoint: Path | None
