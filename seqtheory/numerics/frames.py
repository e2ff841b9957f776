"""Unit vectors that are spread evenly over fewer dimensions than there are vectors."""

import numpy as np

from seqtheory.numerics.arrays import Array

DRAWS = 64  # Sets of frequencies to choose from. The largest inner product falls only slowly with more.


def tight_frame(count: int, size: int) -> Array:
    """Unit rows F (count, size): orthonormal if they fit, and else with F'F = (count / size) I.

    The columns are harmonics, at frequencies that keep the largest inner product of two rows small. With two columns
    or more, the rows are distinct.
    """
    if count <= size:
        return np.eye(count, size)
    rng, pairs, choices = np.random.default_rng(0), size // 2, np.arange(1, (count + 1) // 2)
    drawn = [choices[:pairs], *(rng.choice(choices, pairs, replace=False) for _ in range(DRAWS))]
    single = [0 if count % 2 else count // 2][: size % 2]  # The frequencies that have no sine.

    def closest(frequencies: Array) -> float:
        spectrum = np.zeros(count)
        spectrum[frequencies], spectrum[single] = 2, 1
        return round(float(np.fft.fft(spectrum).real[1:].max()), 9)  # Rounding must not decide between equals.

    turns = 2 * np.pi * np.arange(count)[:, None] / count
    angles = turns * min(drawn, key=closest)
    return np.hstack([np.sqrt(2) * np.cos(angles), np.sqrt(2) * np.sin(angles), np.cos(turns * single)]) / np.sqrt(size)
