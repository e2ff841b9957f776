"""The construction of a linear CNN from a kernel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.core.target import KernelTarget
from seqtheory.families.linear_cnn.architectures import LinearCNN
from seqtheory.families.linear_cnn.bounds.unfoldings import Window
from seqtheory.families.linear_cnn.numerics.train_fit import Fit, Search, TrainFit
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tensor_train import Train, depth_for

# Rules of thumb: the limits on work keep a fit to about a second, or to several at effort=tight.
SEARCHES = {"fast": Search(1, 0, 0), "standard": Search(1, 60, 2e7), "tight": Search(6, 300, 1e8)}
PEAK_LAGS = 2**15  # over all lags, a fit in hinf reads the tail no further: each sweep transforms it all
PEAK_ENTRIES = 2**23  # likewise with many channels: the oversampled transform then fills 512 MB


@dataclass(frozen=True)
class TrainDecomposition(Solver):
    """Builds a linear CNN by TT-SVD; from effort=standard on, alternating sweeps then minimise the norm."""

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 30

    def declines(self, problem: Problem) -> str | None:
        if not isinstance(problem.architecture, LinearCNN):
            return "builds only linear CNNs"
        if not isinstance(problem.target, KernelTarget):
            return "needs a target with a kernel"
        return None if problem.norm in ("l1", "l2", "hinf") else "minimises l1, l2 or hinf only"

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        assert isinstance(problem.architecture, LinearCNN)
        ladders: dict[int, _Widths] = {}
        for job in jobs:
            depth = job.budget["depth"]
            if depth not in ladders:
                ladders[depth] = _Widths(problem, Window.of(problem, depth))
            yield Solution(job, problem.architecture.from_train(job.budget, ladders[depth].train(job.budget["width"])))


class _Widths:
    """The fits of one depth. A width gets the best of its own fit and every narrower one's, so errors never rise."""

    def __init__(self, problem: Problem, window: Window) -> None:
        self.window, self.norm, self.search = window, problem.norm, SEARCHES[problem.effort]
        self.taps = _with_tail(window) if problem.norm == "hinf" else window.taps
        self.active = depth_for(len(window.taps))
        self.fitter = TrainFit(self.taps, self.active, self.norm)
        self.solved: dict[int, Fit] = {}

    def train(self, width: int) -> Train:
        """The train for `width`, in the kernel's units. Narrower fits are tried until C2 rules them out."""
        _, outputs, inputs = self.taps.shape
        ranks = (min(inputs << k, outputs << max(self.active - k, 0)) for k in range(1, self.window.depth))
        width = min(width, max(ranks, default=1))
        if width not in self.solved:
            best = self._fit(width)
            for narrower in range(width - 1, 0, -1):
                if best.error <= max(self.fitter.floor, self.window.lower(narrower, self.norm)):
                    break
                best = min(best, self.solved.get(narrower) or self._fit(narrower), key=lambda fit: fit.error)
                if narrower in self.solved:
                    break
            self.solved[width] = best
        *early, last = self.solved[width].train
        return [*early, last * self.window.unit]

    def _fit(self, width: int) -> Fit:
        """Layers past the horizon's depth only pass `width` channels on, so they keep the leading output directions."""
        idle, outputs = self.window.depth - self.active, self.taps.shape[1]
        if not idle:
            return self.fitter.best(width, self.search)
        by_output = self.taps.transpose(1, 0, 2).reshape(outputs, -1)
        kept = np.eye(outputs) if outputs <= width else np.linalg.svd(by_output, full_matrices=False).U[:, :width]
        train = TrainFit(kept.T @ self.taps, self.active, self.norm).best(width, self.search).train
        passing = [*[np.eye(kept.shape[1])] * (idle - 1), kept]
        return self.fitter.measured([*train, *(np.stack([tap, np.zeros(tap.shape)], axis=1) for tap in passing)])


def _with_tail(window: Window) -> Array:
    """The window's taps and those that follow: to the horizon, or until a hundredth of the tail is left."""
    lags = len(window.taps)
    if window.horizon == "all":
        longest = min(PEAK_LAGS, PEAK_ENTRIES // window.taps[0].size)
        while lags < longest and window.target.tail(lags, 1)[1] > window.tails[1].high / 100:
            lags *= 2
    return window.target.taps(lags if window.horizon == "all" else window.horizon) / window.unit
