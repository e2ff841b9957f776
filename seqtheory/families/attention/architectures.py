"""The transformer."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from seqtheory.core.architecture import Architecture, Axis, Budget, State
from seqtheory.core.component import Count
from seqtheory.core.errors import InputError
from seqtheory.core.target import DEFAULT_STEPS, Signature
from seqtheory.numerics.arrays import Arrays

if TYPE_CHECKING:
    import torch

MAX_PARAMETERS = 10**8  # With the optimiser's copies, several GB in float64.


@dataclass(frozen=True)
class Transformer(Architecture):
    """`depth` blocks of residual attention, with `heads` heads, and a network of `feedforward` units.

    A head has `width` channels, or with `head_size=split` its share of them, or the number that is given.
    `position=learned` has a table of `positions` rows, and takes no longer input.

    With `span`, attention is sparse: a position sees only those less than `span` steps away.
    """

    axes: ClassVar[Mapping[str, Axis]] = {
        "width": Axis((4, 8, 16), 1024),
        "feedforward": Axis((16,), 8192),
        "heads": Axis((1,), 64),
        "depth": Axis((2,), 64),
    }

    position: Literal["rotary", "sinusoidal", "learned", "none"] = "rotary"
    causal: bool = True
    span: Count | None = None
    activation: Literal["relu", "tanh"] = "relu"
    normalisation: Literal["none", "layer", "rms"] = "none"
    head_size: Literal["full", "split"] | Count = "full"
    positions: Count = DEFAULT_STEPS

    @property
    def is_causal(self) -> bool:
        return self.causal

    @property
    def is_time_invariant(self) -> bool:
        """Dense attention never forgets how far back the start lies."""
        return self.span is not None and not self.has_clock

    @property
    def has_clock(self) -> bool:
        """Whether the steps must be counted: positions are absolute, and the cache is too short to tell."""
        return self.span is not None and self.position in ("sinusoidal", "learned")

    def channels(self, budget: Budget) -> int:
        """The size of a head. A share of the width is rounded up."""
        if isinstance(self.head_size, int):
            return self.head_size
        return budget["width"] if self.head_size == "full" else math.ceil(budget["width"] / budget["heads"])

    def longest_run(self) -> int | None:
        return self.positions if self.position == "learned" else None

    def check(self, budget: Budget, signature: Signature) -> None:
        block = 4 * budget["heads"] * self.channels(budget) + 2 * budget["feedforward"]
        if budget["width"] * (budget["depth"] * block + (self.longest_run() or 0)) > MAX_PARAMETERS:
            raise InputError(f"A transformer of {dict(budget)} has more than {MAX_PARAMETERS:,} parameters.")

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.attention.modules import TransformerModule

        return TransformerModule(self, budget, signature)

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        heads, _, width = weights["blocks.0.W_Q"].shape
        depth = sum(name.endswith(".W_Q") for name in weights)
        return {"width": width, "feedforward": len(weights["blocks.0.W_1"]), "heads": heads, "depth": depth}

    def carried_state(self, budget: Budget, signature: Signature) -> State | None:
        """Each head's cache of the keys and values that later positions will see, and the clock if there is one."""
        if not self.causal:
            return None
        per_position = 2 * self.channels(budget) * budget["heads"] * budget["depth"]
        size, per_step = (per_position * (self.span - 1) + self.has_clock, None) if self.span else (None, per_position)
        return State(size=size, per_step=per_step, continuous=True, readout=budget["width"])

    def window(self, budget: Budget) -> int | None:
        return budget["depth"] * (self.span - 1) + 1 if self.span and self.causal else None
