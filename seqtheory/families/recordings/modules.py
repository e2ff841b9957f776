"""The state-space network, which without neurons is the shifted linear RNN."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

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
        channels = [delayed(x[..., i : i + 1], delay) for i, delay in enumerate(self.delays)]
        drive = torch.cat([*channels, torch.ones_like(x[..., :1])], 2).expand(len(self.linear), -1, -1, -1)
        state, outputs = x.new_zeros(len(self.linear), len(x), self.width), []
        for now in drive.unbind(2):
            v = torch.cat([state, now], 2)
            step = v @ self.linear.mT
            if self.neurons:
                step = step + torch.tanh(v @ self.hidden.mT) @ self.correction.mT
            state = step[..., : self.width]
            outputs.append(step[..., self.width :].mean(0))
        return torch.stack(outputs, 1)
