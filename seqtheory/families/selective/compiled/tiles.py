"""Copies between lanes (channels, time, tiles) and the small matrix (steps, channels) that a scan works on."""

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.lanes import inner


@inner
def load(local: Array, whole: Array, start: int, steps: int, tile: int) -> None:
    """Fill `local` with one tile's steps from `start`."""
    for channel in range(whole.shape[0]):
        for t in range(steps):
            local[t, channel] = whole[channel, start + t, tile]


@inner
def store(local: Array, whole: Array, start: int, steps: int, tile: int) -> None:
    """The reverse of `load`."""
    for channel in range(whole.shape[0]):
        for t in range(steps):
            whole[channel, start + t, tile] = local[t, channel]
