"""A convolution on a run from rest, as a lower triangular block Toeplitz matrix. It has as many taps as steps."""

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.convolution import convolve
from seqtheory.numerics.tap_norms import spectral_norms, unit_of

KRYLOV_VECTORS = 32  # From a tone at the peak, they find the largest gain to about four digits.
OVERSAMPLING = 4  # frequencies for each that the run resolves


def transposed(taps: Array, y: Array) -> Array:
    """The transpose of the convolution, on (batch, time, outputs)."""
    return convolve(taps.swapaxes(1, 2), y[:, ::-1])[:, ::-1]


def strongest_input(taps: Array) -> Array:
    """Nearly the leading right singular vector, (time, inputs), of energy 1.

    The leading values cluster, so it is the best vector in a Krylov space of fixed size, converged or not.
    """
    taps = taps / unit_of(taps)
    start = _peak_tone(taps)
    basis, images = [start.ravel() / np.linalg.norm(start)], []
    while True:
        y = convolve(taps, basis[-1].reshape(1, *start.shape))
        images.append(y.ravel())
        vector = transposed(taps, y).ravel()
        known, size = np.array(basis), np.linalg.norm(vector)
        for _ in range(2):  # Twice is enough to orthogonalise.
            vector = vector - known.T @ (known @ vector)
        if len(basis) == KRYLOV_VECTORS or np.linalg.norm(vector) <= 1e-10 * size:
            break
        basis.append(vector / np.linalg.norm(vector))
    best = np.linalg.eigh(np.inner(images, images))[1][:, -1] @ known
    return best.reshape(start.shape) / np.linalg.norm(best)


def _peak_tone(taps: Array) -> Array:
    """The frequency and direction of the largest gain, under a window, plus a pulse for late responses."""
    size = OVERSAMPLING * len(taps)
    response = scipy.fft.rfft(taps, size, axis=0)
    peak = spectral_norms(response).argmax()
    direction = np.linalg.svd(response[peak]).Vh[0].conj()
    time = np.arange(len(taps))[:, None]
    tone = (np.exp(2j * np.pi * peak * time / size) * direction).real * np.sin(np.pi * (time + 1) / (len(taps) + 1))
    tone[0] += np.linspace(0.1, 0.2, taps.shape[2])  # unequal, so that no symmetry hides a channel
    return tone
