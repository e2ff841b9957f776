"""R3: the sketch bound, started from singular vectors and, at effort=tight, polished."""

from dataclasses import dataclass

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Claim
from seqtheory.core.problem import Problem
from seqtheory.families.linear_rnn.bounds.hypotheses import StateBound, states_of
from seqtheory.families.linear_rnn.bounds.kernel_sections import KernelSections, rank_for
from seqtheory.families.linear_rnn.numerics.sketches.polish import polish
from seqtheory.families.linear_rnn.numerics.sketches.sections import Basis
from seqtheory.families.linear_rnn.numerics.sketches.sketch import Proof, Sketch
from seqtheory.numerics.arrays import Arrays

MAX_VECTORS = 48  # r vectors have r^2 / 2 convolutions, whose Gram matrix costs r^4 for each lag.
SKETCH_ENTRIES = {"standard": 2**22, "tight": 2**23}  # In a sketch's convolutions: 32 MB and 64 MB.
STORED_ENTRIES = 2**15  # A starting sketch past 256 kB is found again, not stored.
GRADED_POWER = 0.65  # Over many decades of lags, weights steeper than R2's 0.5 give the better l2 start.
MINOR = 1e-2  # Below this share of sigma_{m+1}, a singular value adds nothing to a bound.
NEARLY = 0.99  # A bound within 1% of another is as good, so the cheaper sketch is taken.
NEAR_FLOOR = 1e-6  # Below this share of the kernel, a bound has lost enough digits to be rechecked in longdouble.


@dataclass(frozen=True)
class HankelSketch(StateBound):
    """R3: any test matrices X, Y turn the rank of a Hankel section into a bound; effort=tight optimises them.

    Let S_s be the symmetric part of sum_{i+j=s} X_i' Y_j, and g_1 >= g_2 >= ... the eigenvalues of the symmetric part
    of X'HY, clipped at 0. Then l1 >= g_{m+1} / max_s ||S_s|| and l2 >= sqrt(sum_{k>m} g_k^2) / ||S||, where the rows of
    S are the flattened S_s. docs/bounds.md has the proof, and the form for several channels.
    """

    side = "lower"
    source = "R3"
    norms = ("l1", "l2")

    def declines(self, problem: Problem) -> str | None:
        return super().declines(problem) or ("is left out at effort=fast" if problem.effort == "fast" else None)

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        kernel = KernelSections.of(problem)
        proof = _best(kernel, states_of(problem, budget))
        if proof is None:
            return None
        stored = problem.effort == "tight" or proof.X.size + proof.Y.size <= STORED_ENTRIES
        return Claim(kernel.unit * proof.value, {"X": proof.X, "Y": proof.Y, **proof.section.place} if stored else {})

    def recheck(self, problem: Problem, budget: Budget, certificate: Arrays) -> float | None:
        kernel, states = KernelSections.of(problem), states_of(problem, budget)
        if certificate:
            section, X, Y = kernel.for_certificate(certificate), certificate["X"], certificate["Y"]
        elif proof := _best(kernel, states):
            _, section, X, Y = proof
        else:
            return None
        if section is None:
            return None
        value = Sketch(section, X, Y).proof(states, kernel.p).value
        if value < NEAR_FLOOR * section.mass:
            value = Sketch(section, X.astype(np.longdouble), Y.astype(np.longdouble)).proof(states, kernel.p).value
        return kernel.unit * value


def _basis(kernel: KernelSections, states: int) -> Basis | None:
    """The section to sketch: no longer than the kernel is at this width's level, and graded if that sees as much."""
    rank, power = rank_for(states), 0.5 if kernel.p == 2 else 0.0
    if rank > MAX_VECTORS:
        return None
    near, *far = kernel.bases(power, states)
    if far and (shorter := kernel.far(rank, MINOR * far[0].first_missed(states))):
        far = [kernel.basis(shorter, power, rank)]
    affordable = SKETCH_ENTRIES[kernel.problem.effort] // (rank * (rank + 1) * kernel.taps[0].size)
    side, needed = min(len(near.weights), affordable), kernel.support(MINOR * near.first_missed(states))
    while side >= 2 * max(needed, 2 * rank):
        side //= 2
    bases = [kernel.basis(kernel.consecutive(side), power, rank), *far] if affordable else []
    levels = [basis.first_missed(states) for basis in bases]
    if not any(levels):
        return None
    basis = bases[-1] if levels[-1] >= NEARLY * levels[0] else bases[0]
    if kernel.p == 1 or basis is bases[0]:
        return basis
    steeper = kernel.basis(basis.section, GRADED_POWER, rank)
    return steeper if steeper.missed(states).any() else basis


def _best(kernel: KernelSections, states: int) -> Proof | None:
    basis = _basis(kernel, states)
    if basis is None:
        return None
    vectors = basis.triplets.left, basis.triplets.right
    sketch = kernel.problem.shared((Sketch, id(basis)), lambda: Sketch(basis.section, *basis.vectors(*vectors)))
    counts = _counts(sketch, basis, states) if kernel.p == 2 else [states + 1]
    start = sketch.proof(states, kernel.p, basis.scales(states, counts[0]))
    if kernel.problem.effort != "tight":
        return start
    return max(start, polish(basis, states, counts, kernel.p), key=lambda proof: proof.value)


def _counts(sketch: Sketch, basis: Basis, states: int) -> list[int]:
    """How many test vectors to use in l2: the fewest that start nearly best, then a rival that may polish better."""
    missed = basis.missed(states)
    spare = max(1, int(np.count_nonzero(missed > MINOR * missed[0])))
    counts = sorted({states + min(extra, spare) for extra in (1, 2, 4, 8, spare)})
    if spare == 1:
        return counts
    estimates = np.array([sketch.estimate(states, basis.scales(states, count)) for count in counts])
    best = counts[np.argmax(estimates >= NEARLY * estimates.max())]
    return [best, states + (1 if best > states + 1 else min(3, spare))]
