"""The transformer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from seqtheory.core.architecture import Architecture, Axis, Budget, State
from seqtheory.core.component import Count
from seqtheory.core.errors import InputError
from seqtheory.core.target import Signature
from seqtheory.numerics.arrays import Arrays

if TYPE_CHECKING:
    import torch

MAX_PARAMETERS = 10**8  # With the optimiser's copies, several GB in float64.


@dataclass(frozen=True)
class Transformer(Architecture):
    """`depth` blocks of residual attention (`heads` heads, each of `width`) and a network of `feedforward` units.

    With `span`, attention is sparse: a position sees only those less than `span` steps away.
    """

    axes: ClassVar[Mapping[str, Axis]] = {
        "width": Axis((4, 8, 16), 1024),
        "feedforward": Axis((16,), 8192),
        "heads": Axis((1,), 64),
        "depth": Axis((2,), 64),
    }

    position: Literal["rotary", "sinusoidal", "none"] = "rotary"
    causal: bool = True
    span: Count | None = None
    activation: Literal["relu", "tanh"] = "relu"

    @property
    def is_causal(self) -> bool:
        return self.causal

    @property
    def is_time_invariant(self) -> bool:
        """Dense attention never forgets how far back the start lies."""
        return self.span is not None and self.position != "sinusoidal"

    def check(self, budget: Budget, signature: Signature) -> None:
        width = budget["width"]
        if budget["depth"] * width * (4 * budget["heads"] * width + 2 * budget["feedforward"]) > MAX_PARAMETERS:
            raise InputError(f"A transformer of {dict(budget)} has more than {MAX_PARAMETERS:,} parameters.")

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.attention.modules import Block, TransformerModule

        sizes = budget["width"], budget["feedforward"], budget["heads"]
        blocks = [Block(*sizes, self.activation) for _ in range(budget["depth"])]
        return TransformerModule(blocks, signature.inputs, signature.outputs, self.position, self.causal, self.span)

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        heads, width, _ = weights["blocks.0.W_Q"].shape
        depth = sum(name.endswith(".W_Q") for name in weights)
        return {"width": width, "feedforward": len(weights["blocks.0.W_1"]), "heads": heads, "depth": depth}

    def carried_state(self, budget: Budget, signature: Signature) -> State | None:
        """Each head's cache of the keys and values that later positions will see."""
        if not self.causal:
            return None
        per_position = 2 * budget["width"] * budget["heads"] * budget["depth"]
        size, per_step = (per_position * (self.span - 1), None) if self.span else (None, per_position)
        return State(size=size, per_step=per_step, continuous=True, readout=budget["width"])

    def window(self, budget: Budget) -> int | None:
        return budget["depth"] * (self.span - 1) + 1 if self.span and self.causal else None
