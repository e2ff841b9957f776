"""Causal convolution."""

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array

DIRECT = 128  # steps x channels, about where the FFT overtakes a matrix product


def convolve(kernel: Array, x: Array) -> Array:
    """y(t) = sum_s kernel(s) x(t-s) from rest: (lags, outputs, inputs) on (batch, time, inputs).

    Short sequences are multiplied by the Toeplitz matrix, and others go through the FFT.
    """
    time = x.shape[1]
    kernel = kernel[:time]
    if time * max(kernel.shape[1:]) <= DIRECT:
        padded = np.concatenate([kernel, np.zeros((2 * time - len(kernel), *kernel.shape[1:]))])
        steps = np.arange(time)
        toeplitz = padded[steps - steps[:, None]].transpose(0, 3, 1, 2).reshape(time * x.shape[2], -1)
        return (x.reshape(len(x), len(toeplitz)) @ toeplitz).reshape(len(x), time, kernel.shape[1])
    size = scipy.fft.next_fast_len(time + len(kernel) - 1, real=True)
    spectrum = np.einsum("foi,bfi->bfo", scipy.fft.rfft(kernel, size, axis=0), scipy.fft.rfft(x, size, axis=1))
    return scipy.fft.irfft(spectrum, size, axis=1)[:, :time]
