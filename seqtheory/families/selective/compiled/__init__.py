"""Forward and backward passes for the CPU, on arrays (..., channels, time, batch).

A scan takes the batch a tile of 16 sequences at a time, as the lanes of a vector, so its batch is a multiple of 16.
"""
