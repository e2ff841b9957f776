"""The linear CNN. It is a convolution, so training reads only its kernel."""

import torch
from torch import Tensor, nn

from seqtheory.training.tensors import delayed, orthogonal


class LinearCNNModule(nn.Module):
    """z_{k+1}(t) = A_k[0] z_k(t) + A_k[1] z_k(t - 2^k), with `layers[k]` = A_k of shape (2, out, in).

    Each [A_k[0], A_k[1]] starts orthogonal, so that signals keep their size at any depth.
    """

    vectorises = True

    def __init__(self, width: int, depth: int, inputs: int, outputs: int) -> None:
        super().__init__()
        sizes = [inputs, *[width] * (depth - 1), outputs]
        self.layers = nn.ParameterList(
            orthogonal(sizes[k + 1], 2 * sizes[k]).unflatten(1, (2, -1)).transpose(0, 1).contiguous()
            for k in range(depth)
        )
        self.readout = (f"layers.{depth - 1}",)

    def forward(self, x: Tensor) -> Tensor:
        for k, taps in enumerate(self.layers):
            x = x @ taps[0].T + delayed(x, 2**k) @ taps[1].T
        return x

    def step(self, state: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output and the new state, which holds each layer's last 2^k inputs, oldest first."""
        sizes = [2**k * taps.shape[2] for k, taps in enumerate(self.layers)]
        lines = (x.new_zeros(x.shape[0], sum(sizes)) if state is None else state).split(sizes, 1)
        kept = []
        for taps, line in zip(self.layers, lines, strict=True):
            channels = taps.shape[2]
            kept += [line[:, channels:], x]
            x = x @ taps[0].T + line[:, :channels] @ taps[1].T
        return x, torch.cat(kept, 1)

    def impulse_response(self, lags: int) -> Tensor:
        """A_{K-1}[b_{K-1}] ... A_0[b_0] at the lag with binary digits b, for lags below `lags`."""
        first, *others = self.layers
        kernel = first
        for taps in others:
            used = taps if len(kernel) < lags else taps[:1]
            kernel = torch.einsum("bom,smi->bsoi", used, kernel).flatten(0, 1)
        return nn.functional.pad(kernel, (0, 0, 0, 0, 0, lags - len(kernel)))
