"""torch's own recurrent layers as scans. Traced as they are, nn.RNN, nn.GRU and nn.LSTM fix the length."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from seqtheory.core.tracing import scan


def _lstm_cell(x: Tensor, state: Tensor, *weights: Tensor) -> Tensor:
    return torch.cat(torch.lstm_cell(x, state.chunk(2, 1), *weights), 1)


CELLS: dict[Any, Callable[..., Tensor]] = {
    torch.rnn_tanh: torch.rnn_tanh_cell,
    torch.rnn_relu: torch.rnn_relu_cell,
    torch.gru: torch.gru_cell,
    torch.lstm: _lstm_cell,
}


class AsScans(TorchFunctionMode):
    """Inside, those layers are scanned. Packed sequences and an LSTM's projection are left to torch."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in CELLS and not kwargs and args[0].ndim == 3:
            x, start, weights, has_biases, layers, _, _, both_ways, batch_first = args
            each = 4 if has_biases else 2
            if len(weights) == each * layers * (1 + both_ways):
                cells = [weights[i : i + each] for i in range(0, len(weights), each)]
                is_lstm = function is torch.lstm
                starts = torch.cat(list(start), 2) if is_lstm else start
                y, ends = _stack(CELLS[function], x.transpose(0, 1) if batch_first else x, starts, cells, both_ways)
                return y.transpose(0, 1) if batch_first else y, *ends.chunk(1 + is_lstm, 2)
        return function(*args, **(kwargs or {}))


def _stack(
    cell: Callable[..., Tensor], x: Tensor, starts: Tensor, weights: Sequence[Sequence[Tensor]], both_ways: bool
) -> tuple[Tensor, Tensor]:
    """The top layer's h for x (time, batch, inputs), and every layer's last state. A state begins with h."""
    ends, directions = [], 1 + both_ways
    for first in range(0, len(weights), directions):
        outputs = []
        for index in range(first, first + directions):
            is_backward, width = index > first, weights[index][1].shape[1]
            states = scan(partial(_step, cell), starts[index], [x.flip(0) if is_backward else x], weights[index])
            ends.append(states[-1])
            outputs.append((states.flip(0) if is_backward else states)[..., :width])
        x = torch.cat(outputs, 2)
    return x, torch.stack(ends)


def _step(cell: Callable[..., Tensor], state: Tensor, x: Tensor, *weights: Tensor) -> tuple[Tensor, Tensor]:
    state = cell(x, state, *weights)
    return state, state
