"""The time-varying recurrence in torch: (batch, time, channels) to the same, each channel on its own."""

import torch
from torch import Tensor, nn

from seqtheory.families.mixers.architectures import require_steps
from seqtheory.training.tensors import normal, zeros


class TimeVaryingModule(nn.Module):
    """y(t) = C[t] h + D[t] x(t), and then h <- W[t] h + U[t] x(t), from h = 0.

    The states start with memories from two steps to the whole run, and the output starts small.
    """

    readout = ("C", "D")

    def __init__(self, width: int, steps: int) -> None:
        super().__init__()
        memories = steps * (2 / steps) ** torch.linspace(0, 1, width, dtype=torch.float64)
        self.W = nn.Parameter(torch.diag(1 - 1 / memories).repeat(steps, 1, 1))
        self.U = normal(steps, width, scale=0.1)
        self.C = normal(steps, width, scale=0.1)
        self.D = zeros(steps)

    def forward(self, x: Tensor) -> Tensor:
        steps = x.shape[1]
        require_steps(steps, len(self.D))
        return self.matrix()[:steps, :steps] @ x

    def advance(self, t: int, state: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        """Step t, from 0: the output and the next state for x (batch, channels).

        The state is (batch, channels, width), and None at rest.
        """
        require_steps(t + 1, len(self.D))
        if state is None:
            state = x.new_zeros(*x.shape, self.U.shape[1])
        return state @ self.C[t] + self.D[t] * x, state @ self.W[t].T + x[..., None] * self.U[t]

    def matrix(self) -> Tensor:
        """The lower triangular matrix, (steps, steps), made by joining neighbouring stretches of steps in pairs.

        A stretch has its own matrix, maps from its inputs to the next state and from the last state to its outputs,
        and a map from state to state.
        """
        steps = len(self.D)
        padding = (0, 0, 0, 0, 0, 2 ** (steps - 1).bit_length() - steps)
        parts = self.D[:, None, None], self.U[:, :, None], self.C[:, None], self.W
        own, into, out, across = (nn.functional.pad(part, padding) for part in parts)
        while len(own) > 1:
            upper = torch.cat([own[0::2], torch.zeros_like(own[0::2])], 2)
            lower = torch.cat([out[1::2] @ into[0::2], own[1::2]], 2)
            own = torch.cat([upper, lower], 1)
            into = torch.cat([across[1::2] @ into[0::2], into[1::2]], 2)
            out = torch.cat([out[0::2], out[1::2] @ across[0::2]], 1)
            across = across[1::2] @ across[0::2]
        return own[0, :steps, :steps]
