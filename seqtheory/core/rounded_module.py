"""The torch module of a rounded model."""

from typing import Any

import torch
from torch import Tensor, nn

from seqtheory.core import foreign
from seqtheory.core.architecture import State
from seqtheory.core.errors import InputError
from seqtheory.core.stepping import stepped
from seqtheory.numerics.fixed_point import Grid, nearest


def checked_step(module: Any, declared: State, state: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
    """The module's `step` in float64. Raises InputError if the new state is not as large as declared."""
    before = 0 if state is None else state.shape[1]
    if foreign.keeps_own_precision(module):
        dtype = foreign._input_dtype(module)
        state, x = None if state is None else state.to(dtype), x.to(dtype)
    y, state = module.step(state, x)
    shape = (len(x), before + (declared.per_step or 0) if declared.size is None else declared.size)
    if not (isinstance(state, Tensor) and state.is_floating_point() and state.shape == shape):
        given = f"{state.dtype} {tuple(state.shape)}" if isinstance(state, Tensor) else f"a {type(state).__name__}"
        raise InputError(
            f"{type(module).__name__}.step gives {given} as its state, and carried_state declares real numbers {shape}."
        )
    return y.double(), state.double()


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
        entries = state.reshape(-1, len(self.spacing))
        return y, nearest(entries, Grid(self.spacing, self.lowest), self.declared.bits, torch).reshape(state.shape)

    def forward(self, x: Tensor) -> Tensor:
        return stepped(self, x)
