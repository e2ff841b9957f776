"""The state-space network, which without neurons is the shifted linear RNN."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from seqtheory.core.tracing import is_open, scanned
from seqtheory.training.tensors import delayed, normal


class StateSpaceNetworkModule(nn.Module):
    """The mean over members of [h(t); y(t)] = linear v + correction tanh(hidden v), v = [h(t-1); x(t - delay); 1]."""

    def __init__(self, width: int, neurons: int, members: int, delays: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.width, self.neurons, self.delays = width, neurons, delays
        self.linear = normal(members, width + outputs, width + len(delays) + 1, scale=0.2)
        self.linear.data[:, :width, :width] += 0.5 * torch.eye(width)  # Stable poles, with a few steps of memory.
        if neurons:
            self.hidden = normal(members, neurons, width + len(delays) + 1)
            self.correction = normal(members, width + outputs, neurons, scale=0.1)

    def forward(self, x: Tensor) -> Tensor:
        if is_open(x.shape[1]):
            return scanned(self, x)
        channels = [delayed(x[..., i : i + 1], delay) for i, delay in enumerate(self.delays)]
        h, outputs = x.new_zeros(len(self.linear), x.shape[0], self.width), []
        for drive in torch.cat([*channels, torch.ones_like(x[..., :1])], 2).unbind(1):
            y, h = self._advance(h, drive)
            outputs.append(y)
        return torch.stack(outputs, 1)

    def step(self, state: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output and the new state: each member's h, and then each input's delay line, oldest first."""
        members = len(self.linear)
        sizes = [members * self.width, *self.delays]
        h, *lines = (x.new_zeros(x.shape[0], sum(sizes)) if state is None else state).split(sizes, 1)
        lines = [torch.cat([line, x[:, i : i + 1]], 1) for i, line in enumerate(lines)]
        drive = torch.cat([*(line[:, :1] for line in lines), torch.ones_like(x[:, :1])], 1)
        y, h = self._advance(h.unflatten(1, (members, self.width)).transpose(0, 1), drive)
        return y, torch.cat([*h.unbind(), *(line[:, 1:] for line in lines)], 1)

    def _advance(self, h: Tensor, drive: Tensor) -> tuple[Tensor, Tensor]:
        """The output and the next h (members, batch, width), for the delayed inputs and a 1 in `drive`."""
        v = torch.cat([h, drive.expand(len(h), -1, -1)], 2)
        both = v @ self.linear.mT
        if self.neurons:
            both = both + torch.tanh(v @ self.hidden.mT) @ self.correction.mT
        return both[..., self.width :].mean(0), both[..., : self.width]
