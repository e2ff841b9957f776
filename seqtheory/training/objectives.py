"""Losses. Each is a squared error, one for each member of a stack, in the stack's scales."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqtheory.core.architecture import HasKernel
from seqtheory.core.target import DataTarget, KernelTarget
from seqtheory.numerics.arrays import Array
from seqtheory.training.data import Batch, Windows, generator, whole
from seqtheory.training.stack import Scales, Stack
from seqtheory.training.task import Recipe, Task

HINF_OVERSAMPLING = 8  # Frequencies to a lag. By Bernstein's inequality, the grid then misses the peak by under 2%.
FALLBACK_LAGS = 256  # Over so few lags, the loss of a pole overflows only beyond about 4.


class Shard(NamedTuple):
    """Device `rank` of `ranks`."""

    rank: int = 0
    ranks: int = 1


class Objective(ABC):
    """`scales` holds the target's RMS input and output. The loss `is_fixed` if it is the same at every step."""

    scales: Scales
    is_fixed: bool
    validation: Sequence[Batch] = ()
    fallback: "Objective | None" = None
    """A milder loss, whose gradient leads back from weights at which this one overflows."""

    def __init__(self) -> None:
        self._step = 0
        self._drawn: dict[tuple[int, ...], Any] = {}

    @abstractmethod
    def losses(self, stack: Stack, seeds: tuple[int, ...], step: int, shard: Shard) -> Tensor:
        """This device's share of each member's loss. The shares of all devices add up to the loss."""

    @abstractmethod
    def outputs(self, stack: Stack) -> Tensor:
        """What the loss reads of each member, at one step."""

    def validate(self, stack: Stack) -> Tensor:
        """Each member's loss on the `validation` batches, which training never sees."""
        batches = [_Tensors([batch] * len(stack.offset), Shard(), stack) for batch in self.validation]
        return torch.stack([batch.squared_errors(stack) for batch in batches]).sum(0) / sum(b.rows for b in batches)

    def _shared(self, seeds: tuple[int, ...], step: int, draw: Callable[[list[np.random.Generator]], Any]) -> Any:
        """What `draw` makes of each seed's randomness at `step`, once for all budgets. A fixed loss keeps step 0's."""
        if step != self._step and not self.is_fixed:
            self._step, self._drawn = step, {}
        if seeds not in self._drawn:
            self._drawn[seeds] = draw([generator(seed, self._step) for seed in seeds])
        return self._drawn[seeds]


def objective_of(task: Task) -> Objective:
    """The loss that the task's recipe asks for."""
    target, recipe = task.target, task.recipe
    if isinstance(target, KernelTarget) and isinstance(task.architecture, HasKernel):
        return KernelLoss(target, recipe) if recipe.kernel_norm else PeriodicLoss(target, recipe)
    if isinstance(target, DataTarget):
        draw = partial(Windows(target.segments("train"), recipe.length).draw, batch=recipe.batch_size)
        return SampledLoss(draw, recipe, whole(target.segments("validation")))
    return SampledLoss(lambda rng: Batch(*target.sample(rng, recipe.batch_size, recipe.length)), recipe)


class KernelLoss(Objective):
    """The recipe's norm of the difference between the two kernels, on `length` lags."""

    is_fixed = True

    def __init__(self, target: KernelTarget, recipe: Recipe) -> None:
        super().__init__()
        taps = target.taps(recipe.length)
        self.taps, self.recipe = torch.tensor(taps.copy()), recipe
        self.scales = Scales(1.0, _rms(taps) * math.sqrt(len(taps)))
        if len(taps) > FALLBACK_LAGS:  # Over 16,384 lags, a pole that strays to 1.03 already overflows.
            self.fallback = type(self)(target, replace(recipe, length=FALLBACK_LAGS))

    def losses(self, stack: Stack, seeds: tuple[int, ...], step: int, shard: Shard) -> Tensor:
        error = self._errors(stack)
        if self.recipe.kernel_norm == "l2":
            return error.square().sum((1, 2, 3)) / shard.ranks
        if self.recipe.kernel_norm == "l1":
            return _spectral(error).sum(1).square() / shard.ranks
        response = torch.fft.rfft(error, HINF_OVERSAMPLING * len(self.taps), 1)
        return _spectral(response).amax(1).square() / shard.ranks

    def outputs(self, stack: Stack) -> Tensor:
        return stack.kernels(len(self.taps), self.taps.shape[2])

    def _errors(self, stack: Stack) -> Tensor:
        """(members, lags, outputs, inputs)."""
        self.taps = self.taps.to(stack.offset.device)
        return self.outputs(stack) - self.taps / stack.scales.y


class PeriodicLoss(KernelLoss):
    """The sampled loss of a linear model of a linear target, with each input sequence as its own warm-up.

    Every output then depends on all `length` lags; from rest, lag s would count only (length - s) / length times. The
    convolution is circular, so by Parseval the loss is the error's spectrum weighted by the batch's periodogram.
    """

    def __init__(self, target: KernelTarget, recipe: Recipe) -> None:
        super().__init__(target, recipe)
        self.law, self.is_fixed = target.law, recipe.optimizer == "lbfgs"

    def losses(self, stack: Stack, seeds: tuple[int, ...], step: int, shard: Shard) -> Tensor:
        periodograms = self._shared(seeds, step, lambda rngs: self._periodograms(rngs).to(stack.offset.device))
        error = torch.fft.rfft(self._errors(stack), dim=1)
        weighted = (error[..., None] * periodograms[:, :, None]).sum(3)
        return (torch.view_as_real(weighted) * torch.view_as_real(error)).flatten(1).sum(1) / shard.ranks

    def _periodograms(self, rngs: Sequence[np.random.Generator]) -> Tensor:
        """(members, frequencies, inputs, inputs), with the weight of each frequency in a mean over the rows."""
        batch, (lags, _, inputs) = self.recipe.batch_size, self.taps.shape
        spectra = [np.fft.rfft(self.law.draw(rng, (batch, lags, inputs)), axis=1) for rng in rngs]
        power = np.stack([(x[:, :, :, None] * x[:, :, None, :].conj()).sum(0) for x in spectra])
        power[:, 1 : (lags + 1) // 2] *= 2
        return torch.from_numpy(power / (batch * lags**2))


class SampledLoss(Objective):
    """The mean, over a batch's scored rows, of the squared Euclidean error."""

    def __init__(
        self, draw: Callable[[np.random.Generator], Batch], recipe: Recipe, validation: Sequence[Batch] = ()
    ) -> None:
        super().__init__()
        self.draw, self.is_fixed, self.validation = draw, recipe.optimizer == "lbfgs", validation
        self.typical = draw(generator(0, 0))
        self.scales = Scales(_rms(self.typical.x), _rms(self.typical.y))

    def outputs(self, stack: Stack) -> Tensor:
        return stack.respond(_Tensors([self.typical] * len(stack.offset), Shard(), stack).x)

    def losses(self, stack: Stack, seeds: tuple[int, ...], step: int, shard: Shard) -> Tensor:
        batch = self._shared(seeds, step, lambda rngs: _Tensors([self.draw(rng) for rng in rngs], shard, stack))
        return batch.squared_errors(stack) / batch.rows


class _Tensors:
    """A shard of each member's batch, as the stack reads it. `rows` counts the scored rows of all shards."""

    def __init__(self, batches: Sequence[Batch], shard: Shard, stack: Stack) -> None:
        def tensor(arrays: Any) -> Tensor:
            own = np.stack([array[shard.rank :: shard.ranks] for array in arrays])
            return torch.from_numpy(own).to(stack.offset.device, stack.dtype)

        x, y, scored = zip(*batches, strict=True)
        self.x = tensor([each / stack.scales.x for each in x])
        self.y = tensor([each / stack.scales.y for each in y])
        self.scored = None if scored[0] is None else tensor(scored)
        rows = [math.prod(b.y.shape[:-1]) if b.scored is None else int(b.scored.sum()) for b in batches]
        self.rows = torch.tensor(rows, device=stack.offset.device)

    def squared_errors(self, stack: Stack) -> Tensor:
        output = stack.respond(self.x)
        if output.shape != self.y.shape:
            raise ValueError(f"the model gives {tuple(output.shape[1:])}, the target {tuple(self.y.shape[1:])}")
        error = output - self.y if self.scored is None else (output - self.y) * self.scored
        return error.square().flatten(1).sum(1).double()


def _spectral(matrices: Tensor) -> Tensor:
    if 1 in matrices.shape[-2:]:
        return torch.linalg.vector_norm(matrices, dim=(-2, -1))
    finite = matrices.isfinite()  # The SVD refuses NaN, which must still reach the loss.
    return torch.linalg.matrix_norm(matrices.where(finite, 0), 2).where(finite.all((-2, -1)), math.nan)


def _rms(y: Array) -> float:
    peak = float(np.abs(y).max())
    return peak * float(np.sqrt(np.mean((y / peak) ** 2) * y.shape[-1])) if 0 < peak < math.inf else peak
