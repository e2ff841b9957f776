"""The linear RNN of continuous time."""

import torch
from torch import Tensor, nn

from seqtheory.core.tracing import is_open, scanned
from seqtheory.training.tensors import normal, orthogonal


class ContinuousRNNModule(nn.Module):
    """h' = W h + U x, y = C h, exact for inputs held over steps of length `dt`; y is read at each step's end."""

    dt: Tensor

    def __init__(self, width: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.W = nn.Parameter(0.5 * orthogonal(width, width) - torch.eye(width, dtype=torch.float64))
        self.U = normal(width, inputs)
        self.C = normal(outputs, width)
        self.register_buffer("dt", torch.ones(1, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        if is_open(x.shape[1]):
            return scanned(self, x)
        transition, states = self._transition(), [x.new_zeros(x.shape[0], len(self.W))]
        for held in x.unbind(1):
            states.append(torch.cat([states[-1], held], 1) @ transition)
        return torch.stack(states[1:], 1) @ self.C.T

    def step(self, state: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output and h, once the input has been held at x for the time `dt`."""
        h = x.new_zeros(x.shape[0], len(self.W)) if state is None else state
        h = torch.cat([h, x], 1) @ self._transition()
        return h @ self.C.T, h

    def _transition(self) -> Tensor:
        """The matrix from the row [h, x] to the next h."""
        width, inputs = self.U.shape
        joint = nn.functional.pad(torch.cat([self.W, self.U], 1), (0, 0, 0, inputs))
        return torch.linalg.matrix_exp(self.dt * joint)[:width].T
