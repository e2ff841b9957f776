"""How many states a model needs for a given error, if they act affinely: N3, asked of every size and of no model."""

import bisect
import math
import numbers
import typing
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, NoReturn

from seqtheory.analysis.claims import bound_text, confidence_text
from seqtheory.core.architecture import Architecture, Budget, State
from seqtheory.core.bound import Claim
from seqtheory.core.errors import InputError, unknown
from seqtheory.core.model import Model
from seqtheory.core.norm import Measurement
from seqtheory.core.problem import Effort, Problem
from seqtheory.core.solver import Runtime
from seqtheory.core.target import MAX_LAGS, Horizon, Signature, Target
from seqtheory.engine import registry
from seqtheory.engine.budgets import integers
from seqtheory.engine.plan import Request, plan
from seqtheory.engine.run import run
from seqtheory.engine.store import Store
from seqtheory.numerics.threads import one_blas_pool
from seqtheory.sequences import black_box
from seqtheory.sequences.bounds.affine_state import TILE_ROWS, AffineHankel, AffineTable

STUDENTS = 4  # The width doubles from the bound, so the last student has eight times the states that are needed.


@dataclass(frozen=True)
class _AnyAffine(Architecture):
    """Every model with `states` affine numbers, behind a convolution of `span` taps whose buffer is not counted."""

    axes: ClassVar = {}
    span: int = 1

    @property
    def is_time_invariant(self) -> bool:
        """Some of these models change with time, and on all lags those are scored on shorter runs."""
        return False

    def build(self, budget: Budget, signature: Signature) -> NoReturn:
        raise NotImplementedError("this stands for a class of models")

    def carried_state(self, budget: Budget, signature: Signature) -> State:
        return State(size=budget["states"], affine=True, span=self.span)


class AffineBounds:
    """N3 on one target in l2, for any number of states. `declined` says why there is no bound, if there is none."""

    def __init__(self, target: Target, horizon: Horizon, effort: Effort, span: int = 1) -> None:
        if effort not in typing.get_args(Effort):
            raise unknown("effort", effort, typing.get_args(Effort))
        if horizon not in (None, "all"):
            (horizon,) = integers("horizon", [horizon], 1, MAX_LAGS, " or 'all'")
        architecture = _AnyAffine(integers("span", [span], 1, MAX_LAGS)[0])
        self.problem = Problem(target, architecture, "l2", target.horizon(horizon, "l2"), effort)
        self.is_proven = black_box.has_closed_form(self.problem)
        self.bound = AffineHankel() if self.is_proven else AffineTable()
        self.declined = self.bound.declines(self.problem)
        if not (self.declined or self.is_proven or black_box.behaviour(self.problem)):
            self.declined = "needs outputs that are finite, not all zero, and the same when the target is run again"
        self.lower: dict[int, float] = {}

    @property
    def confidence(self) -> float:
        """That of each bound on its own."""
        return 1.0 if self.is_proven else 1 - black_box.RISK

    def at(self, states: int) -> float:
        """The error that so many states cannot go below; 0 where N3 says nothing."""
        if states not in self.lower:
            claim = self.bound.evaluate(self.problem, {"states": states}) or Claim(0.0)
            self.lower[states] = claim.value
        return self.lower[states]

    def needed(self, error: float) -> int:
        """A number n of states such that n - 1, and so any fewer, cannot reach `error`.

        Sampled bounds are tried from 0 upwards, until one allows the error. If n* states can reach it, the answer then
        exceeds n* only if the one bound at n* fails. So it has that bound's confidence, however many were tried.
        """
        if self.is_proven:
            return bisect.bisect_left(range(TILE_ROWS), True, key=lambda states: self.at(states) <= error)
        return next(states for states in range(TILE_ROWS) if self.at(states) <= error)


@dataclass(frozen=True, eq=False)
class StatesNeeded:
    """With `confidence`, no model with fewer than `at_least` affine states has an RMS error of `error` or less.

    `lower` holds the bound at each number of states that was tried. `students` holds the sampled error of each
    constructed width. `suffices` is the first that is safely within `error`, and `student` that model, else the best.
    """

    target: str
    horizon: Horizon
    error: float
    at_least: int
    confidence: float
    lower: dict[int, float]
    students: dict[int, float] = field(default_factory=dict)
    suffices: int | None = None
    student: Model | None = field(default=None, repr=False)
    span: int = 1

    def __str__(self) -> str:
        task = f"an l2 error of {self.error:g} on {self.target}, {self.horizon} lags"
        task += ", with no convolution" if self.span == 1 else f", behind a convolution of {self.span} taps"
        if self.at_least:
            sure = confidence_text(self.confidence) or "proven"
            text = f"For {task}, an affine state needs a size of at least {self.at_least} ({sure})."
            if self.confidence == 1:  # A sampled bound at a size that the samples chose has less confidence.
                text += f" No smaller one goes below {bound_text(self.lower[self.at_least - 1], 'lower')}."
        else:
            text = f"For {task}, N3 rules out no size of an affine state."
        if self.confidence < 1 and not self.lower[self.at_least]:
            text += f" The sampled tables show nothing at the size {self.at_least}; more effort makes them larger."
        if not self.students:
            return f"{text} That size may not suffice." if self.at_least else text
        width = self.suffices or min(self.students, key=self.students.__getitem__)
        reached = f"of width {width} reaches {self.students[width]:.3g} on the test sample"
        if self.suffices:
            return f"{text} A constructed state_affine {reached}."
        widest = max(self.students)
        return f"{text} No state_affine constructed up to width {widest} is safely within it; the one {reached}."


@one_blas_pool()
def states_needed(
    target: registry.Choice,
    error: float,
    *,
    horizon: Horizon = None,
    effort: Effort = "standard",
    span: int = 1,
    construct: bool = False,
) -> StatesNeeded:
    """How many states a model must have for this RMS `error` on a filter or a torch module, if they act affinely.

    The answer is a lower bound, and nothing is trained for it. It covers h(t) = A(x) h(t-1) + b(x) and
    y(t) = C(x) h(t-1) + d(x), where A, b, C and d are any functions of the last `span` inputs. With `construct`,
    state-affine students are built from that size upwards, until one reaches the error.
    """
    if not (isinstance(error, numbers.Real) and 0 < error < math.inf):
        raise InputError(f"error={error!r:.80}: expected a positive number, in the units of the target's output.")
    subject = registry.make("target", target)
    bounds = AffineBounds(subject, horizon, effort, span)
    if bounds.declined:
        raise InputError(f"N3 does not apply to {subject.label}: it {bounds.declined}.")
    at_least, problem = bounds.needed(error), bounds.problem
    lower = dict(sorted(bounds.lower.items()))
    found = StatesNeeded(subject.label, problem.horizon, float(error), at_least, bounds.confidence, lower, span=span)
    for width, measurement, model in _students(problem, max(at_least, 1)) if construct else ():
        if measurement.ceiling <= error:
            return replace(found, students=found.students | {width: measurement.error}, suffices=width, student=model)
        is_best = measurement.error < min(found.students.values(), default=math.inf)
        students = found.students | {width: measurement.error}
        found = replace(found, students=students, student=model if is_best else found.student)
    return found


def _students(problem: Problem, first: int) -> Iterator[tuple[int, Measurement, Model]]:
    """Ever wider ones, as far as the construction goes. Raises InputError if it cannot make the first."""
    for width in (first * 2**doublings for doublings in range(STUDENTS)):
        budget = {"width": width}
        request = Request(problem.target, "state_affine", budget, "construct", "l2", problem.horizon, problem.effort)
        try:
            (ladder,) = plan(request, Runtime())
        except InputError as error:
            if width > first:
                return
            raise InputError(f"At least {first} states are needed, and no student is constructed. {error}") from None
        results = run([replace(ladder, bounds=[])], Store(), Runtime())
        ((trial, record),) = results.records.items()
        if record["status"] != "ok":
            raise InputError(f"The student of width {width} is {record['status']}: {record['reason']}")
        yield width, Measurement(**record["measurement"]), results.fitted(trial)
