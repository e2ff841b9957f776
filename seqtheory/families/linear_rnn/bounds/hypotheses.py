"""What the bounds on linear RNNs share: their hypotheses, and the Hankel sections that they read."""

import math
from abc import ABC
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from seqtheory.core.architecture import Budget, HasStateSpace
from seqtheory.core.bound import Bound
from seqtheory.core.expansion import HasExpansion
from seqtheory.core.problem import Problem
from seqtheory.core.target import MAX_LAGS, KernelTarget
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.tap_norms import tap_norm, unit_of

if TYPE_CHECKING:
    from seqtheory.families.linear_rnn.numerics.sketches.sections import Basis, Graded, Section

FIRST_RANK = 24
LAGS_OF_ALL = {"fast": 2**10, "standard": 2**13, "tight": 2**15}
"""Over all lags, how many are read one by one from a kernel that goes on."""

BASIS_ENTRIES = 2**23
FAST_SIDE = 384
GRADED_FROM = 2**11
MAX_SIDE = 2**15
FARTHEST_CELL = 2**44
MAX_GRADED_ROWS = 1024
NEGLIGIBLE = 1e-15


@dataclass(frozen=True)
class StateBound(Bound, ABC):
    """A theorem about models with few states against a linear target, in the operator norms `norms`."""

    norms: ClassVar[tuple[str, ...]] = ("l1", "l2", "hinf")

    def declines(self, problem: Problem) -> str | None:
        if not (isinstance(problem.target, KernelTarget) and isinstance(problem.architecture, HasStateSpace)):
            return "needs a linear target and a linear state-space model"
        return None if problem.norm in self.norms else f"holds in {', '.join(self.norms)} only"


def states_of(problem: Problem, budget: Budget) -> int:
    """The number of real states that the budget allows."""
    assert isinstance(problem.architecture, HasStateSpace)
    return problem.architecture.states(budget)


def rank_for(states: int) -> int:
    """How many singular triplets serve a model. Widths share a factorisation, and none depends on its neighbours."""
    return FIRST_RANK * 2 ** max(0, math.ceil(math.log2((states + 4) / FIRST_RANK)))


class Survey:
    """A kernel's sections and their factorisations, each made once. They hold the kernel in multiples of `unit`."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.target, KernelTarget)
        self.problem, self.target = problem, problem.target
        self.p = 2 if problem.norm == "l2" else 1
        taps = self.target.taps(problem.horizon if isinstance(problem.horizon, int) else self._reach())
        self.unit = unit_of(taps)
        self.taps = taps / self.unit

    @staticmethod
    def of(problem: Problem) -> "Survey":
        """The problem's survey."""
        return problem.shared(Survey, lambda: Survey(problem))

    def _reach(self) -> int:
        """Twice the lags that hold the kernel; if it goes on, enough to hold most of it."""
        lags, whole = 32, self.target.tail(0, 2)[1]
        while lags < MAX_LAGS // self.target.signature.inputs // self.target.signature.outputs:
            share = NEGLIGIBLE if 2 * lags < LAGS_OF_ALL[self.problem.effort] else 0.3 if lags < 2**18 else 0.9
            if self.target.tail(lags, 2)[1] <= share * whole:
                break
            lags *= 2
        return 2 * lags

    def tail(self, start: int, p: int) -> float:
        """An overestimate of the lp norm from `start` to the horizon, in multiples of `unit`."""
        if self.problem.horizon == "all":
            return self.target.tail(start, p)[1] / self.unit
        return tap_norm(self.taps[start:], p)

    @cached_property
    def _energies(self) -> Array:
        return np.einsum("soi,soi->s", self.taps, self.taps)

    @cached_property
    def _remaining(self) -> Array:
        return np.sqrt(np.cumsum(self._energies[::-1]))

    def support(self, level: float) -> int:
        """The number of lags after which the taps' l2 norm is at most `level`."""
        return len(self.taps) - int(np.searchsorted(self._remaining, level, side="right"))

    def consecutive(self, side: int) -> "Section":
        """The section of at most this side that starts at lag 0, or later if the largest tap would else be left out."""
        from seqtheory.families.linear_rnn.numerics.sketches.sections import Consecutive

        side = max(1, min(side, (len(self.taps) + 1) // 2))
        start = min(max(int(self._energies.argmax()) - side + 1, 0), len(self.taps) - 2 * side + 1)
        return self.problem.shared((Survey, side), lambda: Consecutive(self.taps[start : start + 2 * side - 1], start))

    def graded(self, edges: Array) -> "Graded | None":
        """The section on these cells, if the target is a sum of decaying exponentials from lag 0 on."""
        from seqtheory.families.linear_rnn.numerics.sketches.sections import Graded

        expansion = self.target.expansion(0, 2.0 * edges[-1]) if isinstance(self.target, HasExpansion) else None
        if expansion is None or not expansion.modes.rates.real.min(initial=math.inf) > 0:
            return None
        modes = expansion.modes._replace(residues=expansion.modes.residues / self.unit)
        return Graded(modes, edges, expansion.remainder(self.p) / self.unit)

    def placed(self, certificate: Arrays) -> "Section | None":
        """The section that a certificate's test vectors belong to, read afresh; None if it leaves the horizon."""
        from seqtheory.families.linear_rnn.numerics.sketches.sections import Consecutive

        start = int(certificate["start"][0]) if "start" in certificate else 0
        edges = certificate.get("edges", np.arange(certificate["X"].shape[-1] + 1))
        stop = start + 2 * int(edges[-1]) - 1
        if min(start, edges[0], np.diff(edges).min() - 1) < 0:
            return None
        if isinstance(self.problem.horizon, int) and stop > self.problem.horizon:
            return None
        if "edges" in certificate:
            return self.graded(edges)
        return Consecutive(self.target.at(np.arange(start, stop)) / self.unit, start)

    def far(self, rank: int, level: float = NEGLIGIBLE) -> "Section | None":
        """A graded section that spans the horizon, or the lags until the tail is below `level`, if these are many."""
        from seqtheory.families.linear_rnn.numerics.sketches.sections import graded_edges

        fast = self.problem.effort == "fast"
        cells = min((2 if fast else 4) * rank, MAX_GRADED_ROWS // max(self.taps.shape[1:]))
        side = FARTHEST_CELL if self.problem.horizon == "all" else (len(self.taps) + 1) // 2
        fewest = FAST_SIDE if fast else GRADED_FROM
        whole = self.graded(np.array([0, side])) if side > fewest and cells >= FIRST_RANK else None
        if whole is None:
            return None
        sizes, decays = whole.modes.sizes(self.p), whole.modes.rates.real
        while side > fewest and sizes @ np.exp(-decays * (side // 128)) <= level:
            side //= 128
        if side <= fewest:
            return None
        return self.problem.shared((Survey, side, cells), lambda: self.graded(graded_edges(side, cells)))

    def near(self, rank: int) -> "Section":
        """The largest consecutive section that the effort affords."""
        longest = FAST_SIDE if self.problem.effort == "fast" else MAX_SIDE
        side = min(self.support(NEGLIGIBLE), max(longest, 4 * rank), BASIS_ENTRIES // (rank * self.taps[0].size))
        return self.consecutive(side)

    def basis(self, section: "Section", power: float, rank: int) -> "Basis":
        """The leading `rank` singular triplets of a section under the binomial weights to this power."""
        return self.problem.shared((section, power, rank), lambda: section.basis(power, rank))

    def bases(self, power: float, states: int) -> list["Basis"]:
        """`basis` of the near section, and of the far one if there is one."""
        rank = rank_for(states)
        sections = self.problem.shared((Survey, "sections", rank), lambda: (self.near(rank), self.far(rank)))
        return [self.basis(section, power, rank) for section in sections if section]
