"""R1 and R2: a Hankel section of a model with m states has rank at most m."""

import math
from dataclasses import dataclass

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Claim
from seqtheory.core.problem import Problem
from seqtheory.families.linear_rnn.bounds.hypotheses import StateBound, states_of
from seqtheory.families.linear_rnn.bounds.kernel_sections import KernelSections, rank_for
from seqtheory.families.linear_rnn.numerics.sketches.flat_spectra import tiled_bound, wide_squares
from seqtheory.families.linear_rnn.numerics.sketches.sections import Basis
from seqtheory.numerics.arrays import Array

FLAT = 0.01  # A spectrum whose last computed value is above this share of its first has more to give.
WIDE_ROWS = {"standard": 256, "tight": 1024}  # Of a wide section, whose Gram matrix costs rows^2 for each lag.
MAX_ROWS = 2048  # Wide models get more rows, up to these: the Gram matrix's eigenvalues cost rows^3.
WORK = 5e10  # Multiplications for one Gram matrix: a few seconds.
DIED_OUT = 1e-4  # A smaller tail, against the largest tap, adds nothing to the bound on a flat spectrum.


@dataclass(frozen=True)
class HankelRank(StateBound):
    """R1: l1 >= hinf >= sigma_{m+1}(H) for every Hankel section H within the horizon (Adamjan, Arov and Krein 1971).

    A section may start at any lag. In l1, the bounds of sections on disjoint lags add up.
    """

    side = "lower"
    source = "R1"
    norms = ("l1", "hinf")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        kernel, states = KernelSections.of(problem), states_of(problem, budget)
        bases = kernel.bases(0, states)
        values = [basis.first_missed(states) - basis.section.slack for basis in bases]
        if problem.norm == "l1" and _is_flat(kernel, bases[0], states):
            side = math.ceil(2 * (states + 1) / min(kernel.taps.shape[1:]))  # Puts sigma_{m+1} mid-spectrum.
            values.append(tiled_bound(_affordable(kernel, 4 * side), side, states))
        return Claim(kernel.unit * max(0.0, *values))


@dataclass(frozen=True)
class WeightedHankel(StateBound):
    """R2: Eckart-Young on a Hankel section whose weights count no lag more than once.

    If sum_{i+j=s} a_i b_j <= 1 for all s, then l2^2 >= sum_{k>m} sigma_k(diag(sqrt a) H diag(sqrt b))^2 and
    l1 >= sum_{k>m} sigma_k(diag(a) H diag(b)) / min(inputs, outputs).
    """

    side = "lower"
    source = "R2"
    norms = ("l1", "l2")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        kernel, states = KernelSections.of(problem), states_of(problem, budget)
        if problem.norm == "l1":
            rank, fewest = rank_for(states), min(kernel.taps.shape[1:])
            basis = kernel.basis(kernel.consecutive(2 * rank // fewest), 1, 2 * rank)
            return Claim(kernel.unit * float(basis.missed(states).sum()) / fewest)
        bases = kernel.bases(0.5, states)
        values = [float(np.linalg.norm(basis.missed(states))) - basis.section.slack for basis in bases]
        if _is_flat(kernel, bases[0], states):
            wanted = min(max(WIDE_ROWS[problem.effort], 4 * rank_for(states)), MAX_ROWS)
            rows = max(1, min(wanted // kernel.taps.shape[1], len(kernel.taps) // 2))
            squares = problem.shared((self.name, rows), lambda: wide_squares(_affordable(kernel, rows), rows))
            values.append(math.sqrt(squares[states:].sum()))
        return Claim(kernel.unit * max(0.0, *values))


def _is_flat(kernel: KernelSections, basis: Basis, states: int) -> bool:
    """Whether the singular values past the computed ones seem to matter, and the effort allows looking for them."""
    missed = basis.missed(states)
    return kernel.problem.effort != "fast" and len(missed) > 1 and missed[-1] > FLAT * basis.triplets.values[0]


def _affordable(kernel: KernelSections, rows: int) -> Array:
    """The leading taps that hold the kernel, as far as a Gram matrix of this many block rows can be paid for."""
    affordable = int(WORK / (rows**2 * kernel.taps[0].size * kernel.taps.shape[1]))
    return kernel.taps[: max(2 * rows, min(kernel.support(DIED_OUT) + rows, affordable))]
