"""R3: the sketch bound, started from singular vectors and, at effort=tight, polished."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Claim
from seqtheory.core.problem import Problem
from seqtheory.families.linear_rnn.bounds.hypotheses import StateBound, Survey, rank_for, states_of
from seqtheory.numerics.arrays import Arrays

if TYPE_CHECKING:
    from seqtheory.families.linear_rnn.numerics.sketches.sections import Basis
    from seqtheory.families.linear_rnn.numerics.sketches.sketch import Proof, Sketch

MAX_VECTORS = 48
SKETCH_ENTRIES = {"standard": 2**22, "tight": 2**23}
"""The most numbers that a sketch's convolutions may hold."""

STORED_ENTRIES = 2**15
"""A starting sketch larger than this is found again, not stored."""

GRADED_POWER = 0.65
"""Over many decades of lags, weights steeper than R2's give the better l2 start."""

MINOR = 1e-2
"""Below this share of sigma_{m+1}, a singular value adds nothing to a bound."""

NEAR_FLOOR = 1e-6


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
        survey = Survey.of(problem)
        proof = _best(survey, states_of(problem, budget))
        if proof is None:
            return None
        stored = problem.effort == "tight" or proof.X.size + proof.Y.size <= STORED_ENTRIES
        return Claim(survey.unit * proof.value, {"X": proof.X, "Y": proof.Y, **proof.section.place} if stored else {})

    def recheck(self, problem: Problem, budget: Budget, certificate: Arrays) -> float | None:
        from seqtheory.families.linear_rnn.numerics.sketches.sketch import Sketch

        survey, states = Survey.of(problem), states_of(problem, budget)
        if certificate:
            section, X, Y = survey.placed(certificate), certificate["X"], certificate["Y"]
        elif proof := _best(survey, states):
            _, section, X, Y = proof
        else:
            return None
        if section is None:
            return None
        value = Sketch(section, X, Y).proof(states, survey.p).value
        if value < NEAR_FLOOR * section.mass:
            value = Sketch(section, X.astype(np.longdouble), Y.astype(np.longdouble)).proof(states, survey.p).value
        return survey.unit * value


def _basis(survey: Survey, states: int) -> "Basis | None":
    """The section to sketch: no longer than the kernel is at this width's level, and graded if that sees as much."""
    rank, power = rank_for(states), 0.5 * (survey.p - 1)
    if rank > MAX_VECTORS:
        return None
    near, *far = survey.bases(power, states)
    if far and (shorter := survey.far(rank, MINOR * far[0].missed(states).max(initial=0))):
        far = [survey.basis(shorter, power, rank)]
    affordable = SKETCH_ENTRIES[survey.problem.effort] // (rank * (rank + 1) * survey.taps[0].size)
    side, needed = min(len(near.weights), affordable), survey.support(MINOR * near.missed(states).max(initial=0))
    while side >= 2 * max(needed, 2 * rank):
        side //= 2
    bases = [survey.basis(survey.consecutive(side), power, rank), *far] if affordable else []
    levels = [basis.missed(states).max(initial=0) for basis in bases]
    if not any(levels):
        return None
    basis = bases[-1] if levels[-1] >= 0.99 * levels[0] else bases[0]
    if survey.p == 1 or basis is bases[0]:
        return basis
    steeper = survey.basis(basis.section, GRADED_POWER, rank)
    return steeper if steeper.missed(states).any() else basis


def _best(survey: Survey, states: int) -> "Proof | None":
    from seqtheory.families.linear_rnn.numerics.sketches.polish import polish
    from seqtheory.families.linear_rnn.numerics.sketches.sketch import Sketch

    basis = _basis(survey, states)
    if basis is None:
        return None
    vectors = basis.triplets.left, basis.triplets.right
    sketch = survey.problem.shared((Sketch, id(basis)), lambda: Sketch(basis.section, *basis.vectors(*vectors)))
    counts = _counts(sketch, basis, states) if survey.p == 2 else [states + 1]
    start = sketch.proof(states, survey.p, basis.scales(states, counts[0]))
    if survey.problem.effort != "tight":
        return start
    return max(start, polish(basis, states, counts, survey.p), key=lambda proof: proof.value)


def _counts(sketch: "Sketch", basis: "Basis", states: int) -> list[int]:
    """How many test vectors to use in l2: the fewest that start nearly best, then a rival that may polish better."""
    missed = basis.missed(states)
    spare = max(1, int(np.count_nonzero(missed > MINOR * missed[0])))
    counts = sorted({states + min(extra, spare) for extra in (1, 2, 4, 8, spare)})
    if spare == 1:
        return counts
    promises = np.array([sketch.promise(states, basis.scales(states, count)) for count in counts])
    best = counts[np.argmax(promises >= 0.99 * promises.max())]
    return [best, states + (1 if best > states + 1 else min(3, spare))]
