"""What torch modules of sequences share: initial weights, delays and convolution."""

import math

import torch
from torch import Tensor, nn


def normal(*shape: int, scale: float = 1.0) -> nn.Parameter:
    """A float64 parameter with entries of standard deviation scale / sqrt(fan-in), the fan-in being the last axis."""
    return nn.Parameter(torch.randn(shape, dtype=torch.float64) * scale / math.sqrt(shape[-1]))


def zeros(*shape: int) -> nn.Parameter:
    """A float64 parameter of zeros."""
    return nn.Parameter(torch.zeros(shape, dtype=torch.float64))


def orthogonal(*shape: int) -> Tensor:
    """A random float64 matrix with orthonormal rows or columns."""
    return nn.init.orthogonal_(torch.empty(shape, dtype=torch.float64))


def delayed(x: Tensor, lag: int) -> Tensor:
    """x(t - lag) from rest, for x of shape (batch, time, channels)."""
    if torch.compiler.is_exporting():  # Comparing the lag with the length would fix the length.
        return nn.functional.pad(x, (0, 0, lag, 0))[:, :-lag] if lag else x
    lag = min(lag, x.shape[1])
    return nn.functional.pad(x, (0, 0, lag, -lag))


def convolve(kernel: Tensor, x: Tensor) -> Tensor:
    """y(t) = sum_s kernel(s) x(t-s) from rest: (lags <= time, outputs, inputs) on (batch, time, inputs), by FFT."""
    time = x.shape[1]
    response, spectrum = torch.fft.rfft(kernel.permute(1, 2, 0), 2 * time), torch.fft.rfft(x.mT, 2 * time)
    output = response[:, 0] * spectrum if x.shape[2] == 1 else torch.einsum("oif,bif->bof", response, spectrum)
    return torch.fft.irfft(output, 2 * time)[..., :time].mT
