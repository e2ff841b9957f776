"""The torch module of a rounded model."""

from typing import Any

import torch
from torch import Tensor, nn

from seqtheory.core.architecture import State
from seqtheory.core.errors import InputError
from seqtheory.core.stepping import one_step, stepped
from seqtheory.numerics.fixed_point import Grid, nearest


def checked_step(module: Any, declared: State, state: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
    """The module's `step` in the precision of x. Raises InputError if the new state is not as large as declared.

    A cache of limited length may take some steps to fill, and grows at each of them.
    """
    before = 0 if state is None else state.shape[1]
    y, state = one_step(module, state, x)
    shape = (x.shape[0], before + (declared.per_step or 0) if declared.size is None else declared.size)
    is_flat = isinstance(state, Tensor) and state.is_floating_point() and state.shape[:-1] == shape[:1]
    is_filling = is_flat and declared.size is not None and before < state.shape[1] < declared.size
    if not (is_filling or (is_flat and state.shape == shape)):
        given = f"{state.dtype} {tuple(state.shape)}" if isinstance(state, Tensor) else f"a {type(state).__name__}"
        raise InputError(
            f"{type(module).__name__}.step gives {given} as its state, and carried_state declares real numbers {shape}."
        )
    return y, state.to(x.dtype)


class RoundedModule(nn.Module):
    """`base`, run step by step, with its state on a grid. The entries of a growing cache all share one step's grid."""

    spacing: Tensor
    lowest: Tensor

    def __init__(self, base: nn.Module, declared: State, grid: Grid) -> None:
        super().__init__()
        self.base, self.declared = base, declared
        for name, array in grid._asdict().items():
            self.register_buffer(name, torch.tensor(array))

    def step(self, state: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output, and the new state as it is rounded."""
        y, state = checked_step(self.base, self.declared, state, x)
        if not state.numel():
            return y, state
        assert self.declared.bits
        grid = Grid(self.spacing[: state.shape[1]], self.lowest[: state.shape[1]])
        entries = state.reshape(-1, len(grid.spacing))
        return y, nearest(entries, grid, self.declared.bits, torch).reshape(state.shape)

    def forward(self, x: Tensor) -> Tensor:
        return stepped(self, x)
