"""How a model's error grows when its weights move: the perturbation error E(beta) of Wang, Li and Li (2024)."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from seqtheory.core.errors import InputError
from seqtheory.core.model import Model
from seqtheory.core.trainable import HasRecurrence
from seqtheory.numerics.arrays import Array, Arrays

Protocol = Literal["random", "directed"]
BETAS = 1e-3 * 2 ** (np.arange(-7, 21) / 2)  # from 1e-4, less than the margin of a slow pole, to 1
DRAWS = 30  # each costs a measurement, and their maximum grows only slowly with their number


def perturbation_curve(
    model: Model, error: Callable[[Model], float], protocol: Protocol, betas: Array = BETAS, draws: int = DRAWS
) -> Array:
    """The running maximum of `error` as no weight moves by more than beta, for ascending `betas`.

    `random` adds `draws` uniform draws to every tensor; `directed` makes the one move of the recurrent weights toward
    instability. Either tries only some moves, so the curve lies below the true supremum. An overflow gives infinity.
    """
    if protocol == "directed" and not isinstance(model.architecture, HasRecurrence):
        raise InputError(f"The directed protocol needs recurrent weights, and {model.architecture.label} names none.")
    rng, worst = np.random.default_rng(0), error(model)
    curve = np.full(len(betas), np.inf)
    for index, beta in enumerate(betas):
        with np.errstate(all="ignore"):
            errors = [error(replace(model, weights=moved)) for moved in _moves(model, protocol, beta, draws, rng)]
        if not np.isfinite(errors).all():
            break
        curve[index] = worst = max(worst, *errors)
    return curve


def crossing(narrow: Array, wide: Array, betas: Array = BETAS) -> float | None:
    """The first beta at which the wider model's curve is above the narrower one's; None if it never is."""
    return next((float(beta) for beta in betas[wide > narrow]), None)


def _moves(model: Model, protocol: Protocol, beta: float, draws: int, rng: np.random.Generator) -> Iterator[Arrays]:
    if protocol == "directed":
        assert isinstance(model.architecture, HasRecurrence)
        yield model.architecture.destabilised(model.budget, model.weights, beta)
        return
    for _ in range(draws):
        yield {name: array + rng.uniform(-beta, beta, array.shape) for name, array in sorted(model.weights.items())}
