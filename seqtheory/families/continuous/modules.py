"""The linear RNN of continuous time."""

import torch
from torch import Tensor, nn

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
        width, inputs = self.U.shape
        joint = nn.functional.pad(torch.cat([self.W, self.U], 1), (0, 0, 0, inputs))
        step = torch.linalg.matrix_exp(self.dt * joint)[:width].T
        states = [x.new_zeros(len(x), width)]
        for held in x.unbind(1):
            states.append(torch.cat([states[-1], held], 1) @ step)
        return torch.stack(states[1:], 1) @ self.C.T
