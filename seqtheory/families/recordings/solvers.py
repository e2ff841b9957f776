"""Constructions on a recording: estimate its kernel, build a model of that, and refine it on the free-run error."""

import weakref
from abc import ABC
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from seqtheory.core.architecture import Architecture, Budget
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.core.target import DataTarget, Segment, Signature
from seqtheory.families.linear_cnn.architectures import LinearCNN
from seqtheory.families.linear_cnn.solvers import TrainDecomposition
from seqtheory.families.linear_rnn.architectures.dense import LinearRNN
from seqtheory.families.recordings.architectures import (
    MOST_STATES,
    DelayedStateSpace,
    ShiftedLinearRNN,
    StateSpaceNetwork,
)
from seqtheory.families.recordings.splits import known_segments, measured, thinned
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tensor_train import padded
from seqtheory.sequences.targets.measured import Kernel

if TYPE_CHECKING:
    from seqtheory.families.recordings.numerics.kernel_estimate import KernelEstimate
    from seqtheory.families.recordings.numerics.linear_fit import LinearFits
    from seqtheory.families.recordings.numerics.output_error import Runs

REFINED_ROWS = {"fast": 2**13, "standard": 2**15, "tight": 2**17}
"""The most rows on which a model is refined. The kernel is estimated from all of them."""

SPARE_WORK = {"fast": 0.0, "standard": 1e8, "tight": 1e9}
"""What a step of all of a network's spare starts may cost together, as `work` counts it."""

SPARE_STARTS = {"fast": (0, 0), "standard": (1, 3), "tight": (3, 16)}
"""The fewest and the most starts beyond a network's members."""

MOST_WEIGHTS = 2500
_ESTIMATES: dict[int, "KernelEstimate"] = {}


def weight_count(budget: Budget, signature: Signature) -> int:
    """The weights of one state-space network."""
    rows, columns = budget["width"] + signature.outputs, budget["width"] + signature.inputs + 1
    return rows * columns + budget.get("neurons", 0) * (rows + columns)


def work(budget: Budget, target: DataTarget, effort: str) -> float:
    """The multiplications in one Levenberg-Marquardt step of one network, roughly."""
    rows = min(sum(len(y) - start for _, y, start in known_segments(target)), REFINED_ROWS[effort])
    return rows * target.signature.outputs * (weight_count(budget, target.signature) + 50) ** 2


def start_count(budget: Budget, target: DataTarget, effort: str) -> int:
    """How many networks are started, of which the best become the members."""
    return budget["members"] + int(np.clip(SPARE_WORK[effort] / work(budget, target, effort), *SPARE_STARTS[effort]))


@dataclass(frozen=True)
class Identification(Solver, ABC):
    """Fits one architecture to a recording's training and validation rows, each output weighted by its own scale."""

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 30
    builds: ClassVar[type[Architecture]]

    def declines(self, problem: Problem) -> str | None:
        if not isinstance(problem.architecture, self.builds):
            return f"builds only {self.builds.name}"
        return None if isinstance(problem.target, DataTarget) else "needs a recording"


@dataclass(frozen=True)
class OutputErrorFit(Identification, ABC):
    """A fit by Levenberg-Marquardt, whose cost grows as the square of the number of weights."""

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        if budget["width"] > MOST_STATES or weight_count(budget, problem.target.signature) > MOST_WEIGHTS:
            raise InputError(
                f"{self.name} fits at most {MOST_STATES} states and {MOST_WEIGHTS:,} weights to a recording, and "
                f"{dict(budget)} is more. Lower the budget, or use solver=gradient."
            )


@dataclass(frozen=True)
class IdentifiedRNN(OutputErrorFit):
    """Fits a linear RNN to a recording: a realisation of its estimated kernel, refined on the free-run error."""

    builds: ClassVar[type[Architecture]] = LinearRNN

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        """An RNN reads out the state after a step and a network the one before, so the outputs move one row later."""
        from seqtheory.families.recordings.numerics.linear_fit import LinearFits

        runs = _runs(ShiftedLinearRNN(), known_segments(cast(DataTarget, problem.target)), REFINED_ROWS[problem.effort])
        late = [(np.vstack([x, x[-1]]), np.vstack([y[0], y]), start + 1) for x, y, start in runs]
        fits = LinearFits([np.concatenate([0 * taps[:1], taps]) for taps in _kernels(problem)], late, affine=False)
        for job in jobs:
            n = job.budget["width"]
            linear = fits[n].linear
            yield Solution(job, {"W": linear[:n, :n].copy(), "U": linear[:n, n:-1].copy(), "C": linear[n:, :n].copy()})


@dataclass(frozen=True)
class IdentifiedShiftedRNN(OutputErrorFit):
    """Fits a shifted linear RNN to a recording, with its offsets and its initial state."""

    builds: ClassVar[type[Architecture]] = ShiftedLinearRNN

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        fits = _affine_fits(problem, known_segments(cast(DataTarget, problem.target)))
        for job in jobs:
            yield Solution(job, {"linear": fits[job.budget["width"]].linear[None]})


@dataclass(frozen=True)
class IdentifiedNetwork(OutputErrorFit):
    """Trains a state-space network on a recording's free-run error, from the linear fit, by Levenberg-Marquardt."""

    builds: ClassVar[type[Architecture]] = StateSpaceNetwork

    def is_random(self, problem: Problem) -> bool:
        return True

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        from seqtheory.families.recordings.numerics.network_fit import Rows, fit_committee
        from seqtheory.families.recordings.numerics.output_error import Network

        target, architecture = cast(DataTarget, problem.target), cast(DelayedStateSpace, problem.architecture)
        most, effort = REFINED_ROWS[problem.effort], problem.effort
        train, validation, known = target.segments("train"), target.segments("validation"), known_segments(target)
        rows = Rows(*(_runs(architecture, part, most) for part in (train, validation, known)))
        fits = _affine_fits(problem, known)
        for job in jobs:
            width, neurons, members = (job.budget[axis] for axis in architecture.axes)
            starts, rng = start_count(job.budget, target, effort), np.random.default_rng(job.seed)
            networks, pull = fit_committee(fits, width, rows, neurons, members, starts, rng)
            weights = dict(zip(Network._fields, map(np.stack, zip(*networks, strict=True)), strict=True))
            yield Solution(job, weights, {"starts": starts, "pull": pull})


@dataclass(frozen=True)
class IdentifiedCNN(Identification):
    """Fits a linear CNN to a recording: a tensor train of its estimated kernel, refined on the output error."""

    builds: ClassVar[type[Architecture]] = LinearCNN

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        from seqtheory.families.recordings.numerics.lagged import moments
        from seqtheory.families.recordings.numerics.weighted_train import refine_train

        taps, architecture = _kernels(problem)[0], cast(LinearCNN, problem.architecture)
        gram = moments(measured(known_segments(cast(DataTarget, problem.target))), len(taps)).gram
        on_kernel = Problem(Kernel(taps, zero_tail=True), architecture, "l2", "all", problem.effort)
        for solution in TrainDecomposition().solve(on_kernel, jobs, runtime):
            train = [layer.transpose(1, 0, 2) for layer in solution.weights.values()]
            yield Solution(solution.job, architecture.from_train(solution.job.budget, refine_train(train, taps, gram)))


def recorded_kernel(target: DataTarget) -> "KernelEstimate":
    """The kernel of the training and validation rows, in standardised units; estimated once while `target` lives."""
    from seqtheory.families.recordings.numerics.kernel_estimate import estimate_kernel

    if id(target) not in _ESTIMATES:
        _ESTIMATES[id(target)] = estimate_kernel(measured(known_segments(target)))
        weakref.finalize(target, _ESTIMATES.pop, id(target))
    return _ESTIMATES[id(target)]


def _kernels(problem: Problem) -> list[Array]:
    """The regularised kernel, and an ARX model's, which holds modes that outlast the other's window."""
    from seqtheory.families.recordings.numerics.lagged import autoregression

    target = cast(DataTarget, problem.target)
    taps = recorded_kernel(target).taps
    with np.errstate(over="ignore", invalid="ignore"):
        recursive = autoregression(measured(known_segments(target))).kernel(len(taps))
    return [taps, recursive] if np.abs(recursive).max() < 1e6 else [taps]


def _affine_fits(problem: Problem, segments: Sequence[Segment]) -> "LinearFits":
    from seqtheory.families.recordings.numerics.linear_fit import LinearFits

    architecture = cast(DelayedStateSpace, problem.architecture)
    delays = list(enumerate(architecture.delays(problem.target.signature.inputs)))
    kernels = [np.stack([padded(taps[d:, :, i], len(taps)) for i, d in delays], axis=2) for taps in _kernels(problem)]
    return LinearFits(kernels, _runs(architecture, segments, REFINED_ROWS[problem.effort]), affine=True)


def _runs(architecture: DelayedStateSpace, segments: Sequence[Segment], rows: int) -> "Runs":
    """At most `rows` rows, as the network reads them. Rows that a delay fills with unknown inputs are not scored."""
    unknown = max(architecture.delay)
    return thinned(
        [Segment(architecture.drive(x), y, max(at, min(unknown, len(y) // 2))) for x, y, at in segments], rows
    )
