"""A declared state implies ranks, which are what the lower bounds use. A higher rank refutes the declaration."""

from typing import Any

import numpy as np

from seqtheory.core.architecture import State
from seqtheory.core.maps import Map, require, tolerance
from seqtheory.numerics.arrays import Array

LARGEST_RANK = 64  # each costs a sequence of the batch, and singular values this far down are mostly rounding
CLEAR_RANK = 8  # a fading memory shows this many singular values far above rounding
TABLE_RUNS = 96  # pasts x futures: a dozen futures for a clear rank, since each shows only its first few steps
SPARE = 4  # sequences beyond the declared rank, so that a random sample shows the next singular value in full


def ranks(state: State, module: Any, f: Map, x: Array, epsilon: float) -> None:
    """Cut time in the middle of two sequences `x`: the past reaches the future only through the state."""
    cut, rng = x.shape[1] // 2, np.random.default_rng(0)

    def require_rank(matrix: Array, whole: Array, most: int, what: str) -> None:
        # `matrix` is a part of `whole`, and may be all rounding. Weights drawn at random do not cancel.
        rounding = tolerance(epsilon, least=0) * np.linalg.norm(whole)
        rank = np.linalg.matrix_rank(matrix.reshape(len(matrix), -1), rounding)
        require(rank <= most, f"{state} allows rank {most}, but {what} has rank {rank} or more")

    if state.readout is not None:
        y = np.concatenate(f(x))
        require_rank(y - y.mean(0), y, state.readout, "the covariance of the outputs")
    if state.size is None:
        return
    if state.size <= LARGEST_RANK:
        first = cut if state.feedthrough else cut - 1
        gradients = _gradients(module, np.repeat(x[:1], state.size + SPARE, axis=0), first)
        require_rank(gradients[:, :cut], gradients, state.size, "the Jacobian of future outputs in past inputs")
    if (state.affine or not state.size) and (size := state.size - state.buffered) <= LARGEST_RANK:
        free = max(cut - (state.span - 1), 0)  # The inputs in the buffer are the same throughout the table.
        pasts = rng.choice(np.concatenate(x), (size + SPARE, free))
        futures = rng.choice(np.concatenate(x), (max(2, TABLE_RUNS // len(pasts)), x.shape[1] - cut))
        grid = np.array([np.concatenate([past, x[0, free:cut], future]) for past in pasts for future in futures])
        y = f(grid)
        first = cut if state.feedthrough or state.span > 1 else cut - 1
        table = y[:, first:].reshape(len(pasts), -1)
        require_rank(table - table.mean(0), y, size, "the centred table of outputs, by past and future,")


def recurrent_layers(state: State, module: Any, x: Array) -> None:
    """The RNN, GRU and LSTM layers of torch that run along `x` carry no more than is declared, however faintly."""
    import torch

    carried: list[int] = []

    def count(layer: Any, inputs: Any, result: Any) -> None:
        y, last = result
        if isinstance(y, torch.Tensor) and y.shape[:2] == (x.shape[:2] if layer.batch_first else x.shape[1::-1]):
            carried.extend(part.numel() // len(x) for part in (last if isinstance(last, tuple) else [last]))

    for layer in module.modules():
        if type(layer).forward in (torch.nn.RNN.forward, torch.nn.GRU.forward, torch.nn.LSTM.forward):
            layer.register_forward_hook(count)
    with torch.no_grad():
        module(torch.tensor(x))
    fits = state.size is None or sum(carried) <= state.size
    require(fits, f"the size is {state.size}, but its recurrent layers carry {sum(carried)} numbers")


def _gradients(module: Any, x: Array, first: int) -> Array:
    """For each sequence, the gradient of a random sum of the outputs from step `first`. Zero where there is none."""
    import torch

    inputs = torch.tensor(x, requires_grad=True)
    try:
        future = module(inputs)[:, first:]
        weights = torch.tensor(np.random.default_rng(0).normal(size=future.shape))
        (gradients,) = torch.autograd.grad(future, inputs, weights)
    except RuntimeError:  # The model is not differentiable.
        return np.zeros_like(x)
    return gradients.numpy() if gradients.isfinite().all() else np.zeros_like(x)
