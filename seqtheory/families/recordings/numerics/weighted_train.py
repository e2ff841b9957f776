"""A tensor train fitted to a kernel in the norm that a recorded input gives it."""

import numpy as np

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tensor_train import Train, contract, padded

SWEEPS = 4  # The train starts near its best, and each sweep builds every core's Jacobian.
WHITE_SHARE = 1e-2  # White input added to the recorded one, so that directions never excited stay near the kernel.
MOST_ENTRIES = 2**21  # A train is left as it is if a core's Jacobian would take more than 16 MB.


def refine_train(train: Train, taps: Array, gram: Array) -> Train:
    """Alternating least squares on the output error of `train` against `taps` (lags, outputs, inputs).

    `gram` is the input's F'F, as in `lagged.Moments`. Lags past the taps are held to zero as under white input.
    """
    lags, outputs, inputs = taps.shape
    power, window = np.diag(gram).mean() or 1.0, max(lags, 2 ** len(train))
    if max(core.size for core in train) * window * outputs * inputs > MOST_ENTRIES:
        return train
    root = np.linalg.cholesky(gram / power + WHITE_SHARE * np.eye(len(gram))).T

    def weighted(kernels: Array) -> Array:
        """(count, window, outputs, inputs) as the columns of a least-squares problem."""
        seen = root @ kernels[:, :lags].transpose(3, 1, 2, 0).reshape(len(gram), -1)
        return np.vstack([seen.reshape(-1, len(kernels)), kernels[:, lags:].reshape(len(kernels), -1).T])

    train, wanted = list(train), weighted(padded(taps, window)[None])[:, 0]
    for k in SWEEPS * list(range(len(train))):
        units = np.eye(train[k].size).reshape(-1, *train[k].shape)
        design = weighted(np.stack([contract([*train[:k], unit, *train[k + 1 :]], window) for unit in units]))
        step = np.linalg.lstsq(design, wanted - design @ train[k].ravel(), rcond=1e-6)[0]  # Unused channels stay put.
        train[k] = train[k] + step.reshape(train[k].shape)
    return train
