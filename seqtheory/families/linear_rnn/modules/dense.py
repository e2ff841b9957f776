"""The linear RNN. It is a convolution, so training reads only its kernel."""

import torch
from torch import Tensor, nn

from seqtheory.training.tensors import normal, orthogonal


class LinearRNNModule(nn.Module):
    """h(t) = W h(t-1) + U x(t), y(t) = C h(t). The initial poles lie on the circle of radius 0.4 around 0.5."""

    readout = ("C",)
    vectorises = True

    def __init__(self, width: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.W = nn.Parameter(0.5 * torch.eye(width, dtype=torch.float64) + 0.4 * orthogonal(width, width))
        self.U = normal(width, inputs)
        self.C = normal(outputs, width, scale=0.1)

    def forward(self, x: Tensor) -> Tensor:
        states = [x.new_zeros(len(x), len(self.W))]
        for drive in (x @ self.U.T).unbind(1):
            states.append(torch.addmm(drive, states[-1], self.W.T))
        return torch.stack(states[1:], 1) @ self.C.T

    def impulse_response(self, lags: int) -> Tensor:
        """C W^s U for s < lags: (lags, outputs, inputs)."""
        return self.impulse_responses(lags, self.W[None], self.U[None], self.C[None])[0]

    @staticmethod
    def impulse_responses(lags: int, W: Tensor, U: Tensor, C: Tensor) -> Tensor:
        """The same for tensors with a first axis of models.

        With s = i n + j and n near sqrt(lags), the rows C W^(i n) and the columns W^j U are each built by doubling.
        """
        doublings = (lags - 1).bit_length()
        power, columns, rows = W, U, C
        for level in range(doublings):
            power = power.bmm(power) if level else power
            if level < doublings // 2:
                columns = torch.cat([columns, power.bmm(columns)], 2)
            else:
                rows = torch.cat([rows, rows.bmm(power)], 1)
        (models, outputs, _), inputs = C.shape, U.shape[2]
        blocks = rows.bmm(columns).reshape(models, rows.shape[1] // outputs, outputs, -1, inputs)
        return blocks.transpose(2, 3).reshape(models, -1, outputs, inputs)[:, :lags]
