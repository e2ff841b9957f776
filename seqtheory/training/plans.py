"""What each choice of optimiser means for a model of a given size. docs/training.md has the measurements behind it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from seqtheory.training.lengths import USUAL_LENGTH
from seqtheory.training.options import WIDE
from seqtheory.training.stages import CLEAR_GAIN, RATES, SHORT, Plan
from seqtheory.training.task import Optimizer, Recipe

USUAL_STEPS = 2000
BFGS_STEPS = 3000  # With half the batch, they take about as long.
LEAST_WARM_UP = 200  # Steps of Adam, or half of a short run: BFGS is slower to leave a random start.
MAX_DENSE = 4000  # Parameters. Beyond, updating the dense curvature costs several times the model's own passes.
USUAL_RATES = {"random": 1e-2, "stored": 1e-3, "construction": 1e-5}  # The better the start, the smaller the step.
USUAL_DECAY = 0.01  # AdamW's own in torch.
LEAST_VALIDATION = 128
"""Rows of a recording. With errors that are alike over some ten rows, an RMS of fewer is uncertain by over a fifth, and
so cannot show a clear gain."""

# Rules of thumb. Each trades the time of a step against the noise in its gradient.
USUAL_BATCH, LEAST_BATCH = 32, 8
USUAL_POINTS = 256  # The batch of a domain without time.
TOKEN_ROWS, MOST_TOKEN_BATCH = 2048, 128  # Short sequences hold few answers, and with 32 recall stays at guessing.
LASTING_BATCHES = 4  # A batch that is kept is this many usual ones, where it would else be overfitted.
BFGS_ROWS, ROWS_PER_PARAMETER = 4096, 2  # BFGS keeps a batch for a hundred steps, which must not be able to learn it.


@dataclass(frozen=True)
class Wishes:
    """The solver's parameters on one problem. None and "auto" are for `plan` to resolve."""

    optimizer: str
    steps: int | None
    learning_rate: float | tuple[float, ...] | str
    weight_decay: float | None
    batch_size: int | None
    length: int
    kernel_norm: str | None
    start: str
    allow_single: bool
    trainer: Mapping[str, Any]
    domain: str
    output_steps: int | None
    validation_rows: int | None
    """Those of a recording; None for any other target."""
    on_tokens: bool = False

    @property
    def against_line_search(self) -> str | None:
        """A setting under which a loss and its gradient do not belong together."""
        if self.weight_decay:
            return "solver.weight_decay"
        if str(self.trainer.get("precision", 64)) not in (*WIDE, "32", "32-true"):
            return f"trainer.precision={self.trainer['precision']}"
        keys = ("accumulate_grad_batches", "gradient_clip_val")
        return next((f"trainer.{key}" for key in keys if key in self.trainer), None)


def plan(wishes: Wishes, parameters: int) -> Plan:
    """The runs that train a model of so many parameters."""
    if wishes.optimizer == "lbfgs":
        batch = wishes.batch_size or LASTING_BATCHES * usual_batch(wishes)
        return Plan(replace(_recipe(wishes, "lbfgs", batch), allow_single=False))
    if wishes.optimizer in ("adam", "adamw", "soap"):
        return _descent(wishes, cast(Optimizer, wishes.optimizer))
    if wishes.on_tokens and wishes.optimizer == "auto":  # BFGS would learn its batch, and pilots end on a plateau.
        return Plan(_recipe(wishes, "adam"), rates=_listed(wishes))
    is_dense = wishes.optimizer == "bfgs" or (parameters <= MAX_DENSE and not wishes.against_line_search)
    if wishes.validation_rows and wishes.start == "random":
        return _on_recording(wishes, parameters, is_dense)
    if not is_dense:
        return replace(_descent(wishes, "soap"), pilots=True)
    steps = wishes.steps or BFGS_STEPS
    bfgs = replace(_recipe(wishes, "bfgs", wishes.batch_size or _bfgs_batch(wishes, parameters)), steps=steps)
    if wishes.start != "random" or steps < 2:
        return Plan(bfgs)
    adam, warm_up = _recipe(wishes, "adam"), min(max(steps // SHORT, LEAST_WARM_UP), steps // 2)
    rescue = None if wishes.kernel_norm else adam
    return Plan(replace(adam, steps=warm_up), replace(bfgs, steps=steps - warm_up), _listed(wishes), rescue=rescue)


def usual_batch(wishes: Wishes) -> int:
    """Adam's batch."""
    if wishes.domain != "sequence":
        return USUAL_POINTS
    batch = min(max(USUAL_BATCH * USUAL_LENGTH // wishes.length, LEAST_BATCH), USUAL_BATCH)
    return max(batch, min(TOKEN_ROWS // wishes.length, MOST_TOKEN_BATCH)) if wishes.on_tokens else batch


def _bfgs_batch(wishes: Wishes, parameters: int) -> int:
    """It grows in whole multiples, so that the small models of a ladder share one plan."""
    each = wishes.length if wishes.domain == "sequence" else wishes.output_steps or 1
    least = LASTING_BATCHES * USUAL_POINTS if wishes.domain == "static" else BFGS_ROWS
    rows = least * math.ceil(ROWS_PER_PARAMETER * parameters / least)
    return max(math.ceil(rows / each), LEAST_BATCH)


def _descent(wishes: Wishes, optimizer: Optimizer) -> Plan:
    recipe = _recipe(wishes, optimizer)
    if wishes.learning_rate != "auto":
        return Plan(recipe, rates=_listed(wishes))
    usual = RATES.index(USUAL_RATES[wishes.start])
    return Plan(recipe, rates=RATES[usual - 1 : usual + 2], extends=True)


def _on_recording(wishes: Wishes, parameters: int, is_dense: bool) -> Plan:
    """Noise, not the optimiser, limits most recordings. So Adam runs in full, and what follows must clearly gain."""
    adam = _recipe(wishes, "adam")
    if wishes.optimizer == "auto" and (wishes.validation_rows or 0) < LEAST_VALIDATION:
        return Plan(adam, rates=_listed(wishes))
    finish = _recipe(wishes, "bfgs" if is_dense else "soap")
    return Plan(adam, replace(finish, steps=math.ceil(adam.steps / 2)), _listed(wishes), gain=CLEAR_GAIN)


def _listed(wishes: Wishes) -> tuple[float, ...]:
    rates = wishes.learning_rate
    return tuple(sorted(set(rates))) if isinstance(rates, tuple) and len(set(rates)) > 1 else ()


def _recipe(wishes: Wishes, optimizer: Optimizer, batch: int | None = None) -> Recipe:
    rate: Any = USUAL_RATES[wishes.start] if wishes.learning_rate == "auto" else wishes.learning_rate
    decay = USUAL_DECAY if optimizer == "adamw" and wishes.weight_decay is None else wishes.weight_decay or 0.0
    recipe = Recipe(
        optimizer=optimizer,
        steps=wishes.steps or USUAL_STEPS,
        learning_rate=min(rate) if isinstance(rate, tuple) else rate,
        batch_size=batch or wishes.batch_size or usual_batch(wishes),
        length=wishes.length,
        kernel_norm=wishes.kernel_norm,
        allow_single=wishes.allow_single,
        weight_decay=decay,
    )
    return replace(recipe, learning_rate=None) if recipe.searches_lines else recipe
