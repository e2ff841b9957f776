"""N6: outputs that are read linearly from m numbers lie in an affine space of dimension m."""

import math
from abc import ABC
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Bound, Claim
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.target import Filter, KernelTarget
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.sequences import black_box
from seqtheory.sequences.norms.runs import shortest_run
from seqtheory.sequences.numerics.betting import least_mean
from seqtheory.sequences.numerics.tables import beyond, tails
from seqtheory.sequences.reach import taps_from

GROUPS = {"fast": 64, "standard": 256, "tight": 1024}  # The confidence then costs 11%, 3% and 1% of the bound.
SHARE_OF_STEPS = 1 / 8  # of what N3 may run: every scored step is a sample here, so fewer are needed


@dataclass(frozen=True)
class LinearReadout(Bound, ABC):
    """A lower bound on every model with y(t) = C z(t) + c, for fewer numbers z than there are outputs."""

    side = "lower"
    source = "N6"

    @classmethod
    def example(cls) -> dict[str, Any]:
        return {"architecture": "esn", "norm": "l2", "effort": "fast", "horizon": 16, "width": [1, 2]}

    def declines(self, problem: Problem) -> str | None:
        return "needs several outputs" if problem.target.signature.outputs == 1 else black_box.not_mean_square(problem)


def _rank(problem: Problem, budget: Budget) -> int | None:
    """The numbers that are read, if they are fewer than the outputs."""
    state = problem.architecture.carried_state(budget, problem.target.signature)
    if state is None or state.readout is None or state.readout >= problem.target.signature.outputs:
        return None
    return state.readout


@dataclass(frozen=True)
class OutputCovariance(LinearReadout):
    """A linear readout of m numbers misses a linear target by all but the m largest eigenvalues of its covariance.

    At the last step of a run, under independent inputs of variance v, that is v sum_s rho(s) rho(s)'.
    """

    @classmethod
    def example(cls) -> dict[str, Any]:
        return super().example() | {"target": _three_delays()}

    def declines(self, problem: Problem) -> str | None:
        if not black_box.has_closed_form(problem):
            return "needs a linear target under independent inputs"
        return super().declines(problem)

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        target = cast(KernelTarget, problem.target)
        if (rank := _rank(problem, budget)) is None or (moments := target.law.iid_moments) is None:
            return None

        def spectrum() -> tuple[Array, float]:
            taps = taps_from(target, 0, shortest_run(problem))
            unit = float(np.abs(taps).max()) or 1.0
            return tails(taps.mT.reshape(-1, target.signature.outputs) / unit), unit

        sums, unit = problem.shared("N6 covariance", spectrum)
        value = moments.deviation * unit * math.sqrt(beyond(sums, rank))
        return Claim(value) if value else None


@dataclass(frozen=True)
class SampledCovariance(LinearReadout):
    """With confidence 1 - 1e-6, a linear readout of m numbers misses a filter by the tail of its sampled outputs.

    On each of many independent groups of runs, the model's squared errors over the later half hold at least the tail
    of the target's centred outputs. The inputs may have any law.
    """

    @classmethod
    def example(cls) -> dict[str, Any]:
        return super().example() | {"target": {"name": "wiener", "linear": _three_delays()}}

    def declines(self, problem: Problem) -> str | None:
        if black_box.has_closed_form(problem) or problem.horizon == "all":
            return "needs a target that is not linear"
        return super().declines(problem)

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        if _rank(problem, budget) is None or (behaviour := black_box.behaviour(problem)) is None:
            return None
        runs = SHARE_OF_STEPS * black_box.affordable_steps(problem, behaviour.seconds) / shortest_run(problem)
        groups = int(min(runs, GROUPS[problem.effort]))
        if not groups:
            return None
        certificate = {"layout": np.array([groups, runs // groups], int)}
        value = self.recheck(problem, budget, certificate)
        return Claim(value, certificate, 1 - black_box.RISK) if value else None

    def recheck(self, problem: Problem, budget: Budget, certificate: Arrays) -> float | None:
        if (rank := _rank(problem, budget)) is None or (behaviour := black_box.behaviour(problem)) is None:
            return None
        groups, runs = certificate["layout"].tolist()
        sums = problem.shared(("N6 groups", groups, runs), lambda: _sampled(problem, groups, runs, behaviour.size))
        if sums is None:
            return None
        rounding = behaviour.rounding * math.sqrt(problem.target.signature.outputs)
        return behaviour.size * max(math.sqrt(least_mean(beyond(sums, rank), black_box.RISK)) - rounding, 0.0)


def _sampled(problem: Problem, groups: int, runs: int, unit: float) -> Array | None:
    """Each group's tails, for one step and over unit^2. None if the target overflows on one of these many runs."""
    target, length = cast(Filter, problem.target), shortest_run(problem)

    def group(index: int) -> Array:
        x = target.law.draw(black_box.draws(black_box.COVARIANCE, index), (runs, length, target.signature.inputs))
        y = np.asarray(black_box.respond(target, x, length - length // 2), float) / unit
        y = y.reshape(-1, target.signature.outputs)
        return tails(y - y.mean(axis=0)) / len(y)

    try:
        return np.array([group(index) for index in range(groups)])
    except InputError:
        return None


def _three_delays() -> KernelTarget:
    from seqtheory.sequences.targets.measured import Kernel

    return Kernel(np.eye(3)[..., None], zero_tail=True)
