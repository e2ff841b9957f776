"""An architecture whose state is rounded after every step: what `budget.bits` measures."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NoReturn

from seqtheory.core.architecture import Architecture, Axis, Budget, HasWindow, State, builds_own_module
from seqtheory.core.target import Signature
from seqtheory.numerics.arrays import Arrays
from seqtheory.numerics.fixed_point import Grid

if TYPE_CHECKING:
    import torch

BITS = "bits"
GRID = "#grid/"
"""What the names of the grid's arrays begin with, among a rounded model's weights."""


@dataclass(frozen=True)
class Rounded(Architecture):
    """`base`, with each number of its state rounded to one of 2^bits levels after every step.

    Its budget is that of `base` and `bits`; its weights are those of `base` and a grid. It offers none of the
    capabilities that rounding breaks, so norms and bounds that rest on them decline.
    """

    axes: ClassVar[Mapping[str, Axis]] = {}
    base: Architecture

    @property
    def is_time_invariant(self) -> bool:
        return self.base.is_time_invariant

    def build(self, budget: Budget, signature: Signature) -> NoReturn:
        raise NotImplementedError("a rounded model is made from a fitted one")

    def restore(self, budget: Budget, signature: Signature, weights: Arrays) -> "torch.nn.Module":
        from seqtheory.core.rounded_module import RoundedModule

        module = self.base.restore(without_bits(budget), signature, without_grid(weights))
        grid = Grid(*(weights[GRID + name] for name in Grid._fields))
        return RoundedModule(module, self.carried_state(budget, signature), grid).eval()

    def count(self, budget: Budget, weights: Arrays) -> int:
        return self.base.count(without_bits(budget), without_grid(weights))

    def carried_state(self, budget: Budget, signature: Signature) -> State:
        """A step's output is computed before its new state is rounded, so the input feeds through."""
        state = self.base.carried_state(without_bits(budget), signature)
        assert state
        return State(size=state.size, per_step=state.per_step, readout=state.readout, bits=budget[BITS])

    def window(self, budget: Budget) -> int | None:
        """A built-in's window comes from which numbers feed which, and so survives rounding.

        A plugin's may come from cancellation, as that of a running sum does.
        """
        if isinstance(self.base, HasWindow) and builds_own_module(self.base):
            return self.base.window(without_bits(budget))
        return None


def without_bits(budget: Budget) -> Budget:
    """A rounded model's budget, as its base knows it."""
    return {axis: value for axis, value in budget.items() if axis != BITS}


def without_grid(weights: Arrays) -> Arrays:
    """A rounded model's weights, as its base knows them."""
    return {name: array for name, array in weights.items() if not name.startswith(GRID)}
