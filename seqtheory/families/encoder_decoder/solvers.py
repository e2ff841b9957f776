"""The construction of linear encoder-decoders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy

from seqtheory.core.architecture import Budget
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.core.two_time import TwoTimeTarget
from seqtheory.families.encoder_decoder.architectures import LinearEncoderDecoder
from seqtheory.families.encoder_decoder.numerics.factored_fit import best_pair, factors, missed, shift_register
from seqtheory.families.encoder_decoder.numerics.matrix_norms import ORDERS, matrix_norm, smoothed
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.tap_norms import unit_of

ROUNDS = {"fast": 0, "standard": 60, "tight": 600}  # a rule of thumb: trades time against the last per cent
SHARPNESS = (4.0, 32.0, 256.0)  # orders of the norms that stand in for a maximum; the last is within 3% of it
MAX_FITTED_WIDTH = 128  # a Gauss-Newton step grows with a high power of the width


@dataclass(frozen=True)
class RecurrentSVD(Solver):
    """A truncated SVD of a two-time kernel, within the best pair of recurrences found for the width.

    A side with at least as many states as steps is a shift register, and loses nothing.
    """

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 30
    revision: ClassVar[int] = 2

    def declines(self, problem: Problem) -> str | None:
        if not (isinstance(problem.target, TwoTimeTarget) and isinstance(problem.architecture, LinearEncoderDecoder)):
            return "needs a two-time target and a linear encoder-decoder"
        return None if problem.norm in ORDERS else f"needs one of the norms {', '.join(ORDERS)}"

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        assert isinstance(problem.target, TwoTimeTarget)
        steps, width = max(problem.target.matrix.shape), budget["width"]
        if MAX_FITTED_WIDTH < width < steps:
            raise InputError(
                f"budget.width={width} is too large to construct on {steps} steps. "
                f"Give at most {MAX_FITTED_WIDTH}, or {steps}, at which the width costs nothing."
            )

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        for job in jobs:
            yield Solution(job, _construct(problem, job.budget["width"], job.budget["context"]))


def _construct(problem: Problem, width: int, context: int) -> Arrays:
    assert isinstance(problem.target, TwoTimeTarget)
    unit, rounds = unit_of(problem.target.matrix), ROUNDS[problem.effort]
    R = problem.target.matrix / unit
    rank = min(width, context, *R.shape)
    fitted = problem.shared(("recurrences", width, rank), lambda: best_pair(R, width, rank, rounds))[1:]
    shifts = shift_register(R.shape[0], width), shift_register(R.shape[1], width)
    left, right = min(fitted, shifts, key=lambda pair: matrix_norm(missed(R, pair[0], pair[1], rank), problem.norm))
    P, Q = factors(R, left, right, rank)
    if problem.norm != "l2" and rounds:
        P, Q = _refitted(R, left.basis, right.basis, P, Q, problem.norm, rounds)
    return {
        "W": _padded(right.W.T, width, width),
        "U": _padded(right.c[:, None], width, 1),
        "Q": _padded(Q, context, width),
        "P": _padded(P, width, context),
        "V": _padded(left.W, width, width),
        "C": _padded(unit * left.c[None], 1, width),
    }


def _padded(matrix: Array, rows: int, columns: int) -> Array:
    return np.pad(matrix, ((0, rows - matrix.shape[0]), (0, columns - matrix.shape[1])))


def _refitted(R: Array, A: Array, B: Array, P: Array, Q: Array, norm: str, rounds: int) -> tuple[Array, Array]:
    """Lower the l1 or spectral norm of R - A P Q B' by L-BFGS on ever sharper stand-ins. Never worse than P Q or 0."""

    def split(vector: Array) -> tuple[Array, Array]:
        return vector[: P.size].reshape(P.shape), vector[P.size :].reshape(Q.shape)

    def residual(vector: Array) -> Array:
        p, q = split(vector)
        return R - (A @ p) @ (q @ B.T)

    def objective(vector: Array, power: float) -> tuple[float, Array]:
        p, q = split(vector)
        value, gradient = smoothed(residual(vector), norm, power, blur=size / R.shape[1] / power)
        return np.log(value), -np.append(A.T @ (gradient @ (B @ q.T)), (A @ p).T @ gradient @ B) / value

    found = [np.append(P, Q)]
    size, values = matrix_norm(residual(found[0]), norm), np.linalg.svdvals(R)
    optimum = values[len(Q) :].max(initial=0.0) if norm == "hinf" else 0.0  # E1
    if size > max(1e-12 * values[0], 1.001 * optimum):  # Otherwise it is rounding, or within 0.1% of the best.
        # A truncated SVD may be a saddle point: leave it by about a thousandth of the error.
        noise = np.random.default_rng(0).normal(0, 1e-3 * size / np.sqrt(values[0] * R.size), len(found[0]))
        found.append(found[0] + noise)
        options = {"maxiter": 2 * rounds, "ftol": 1e-9}
        for power in SHARPNESS:
            result = scipy.optimize.minimize(objective, found[-1], (power,), "L-BFGS-B", jac=True, options=options)
            found.append(result.x)
    return split(min([*found, np.zeros_like(found[0])], key=lambda vector: matrix_norm(residual(vector), norm)))
