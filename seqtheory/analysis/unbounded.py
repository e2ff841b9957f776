"""Why a sequence model has no lower bound, where a user would look for one."""

from collections.abc import Sequence
from contextlib import suppress

from seqtheory.analysis.curves import Curve
from seqtheory.analysis.points import grouped
from seqtheory.core.architecture import HasWindow, State
from seqtheory.core.problem import Problem
from seqtheory.core.target import DataTarget, KernelTarget
from seqtheory.core.tokens import HasPendingAnswers, SequenceTask, TokenTask
from seqtheory.engine.results import Results

MEAN_ERRORS = ("l2", "lp", "error_rate")


def unbounded(same_task: Sequence[Curve], results: Results) -> list[str]:
    """A sentence for each reason why architectures of this task have no positive lower bound at any budget."""
    reasons = {}
    for name, curves in grouped((c for c in same_task if c.points), _name).items():
        points = [point for curve in curves for point in curve.points]
        if any(point.lower or point.at_floor for point in points):
            continue
        with suppress(Exception):  # A plugin may be gone, and a report needs only the store.
            reasons[name] = _reason(results.problem(points[0].rows[0]["trial"]), curves[0])
    alike = grouped((name for name in reasons if reasons[name]), reasons.get)
    return [f"No lower bound for {', '.join(names)}: {reason}." for reason, names in alike.items()]


def _name(curve: Curve) -> str:
    return curve.architecture + " with budget.bits" * bool(curve.points[0].bits)


def _reason(problem: Problem, curve: Curve) -> str | None:
    target, architecture, budget = problem.target, problem.architecture, curve.points[0].budget
    if target.domain != "sequence":
        return None
    if isinstance(target, DataTarget):
        return "a recording does not tell its system's true map, so nothing can be proven of it"
    if isinstance(target, TokenTask) and not isinstance(target, HasPendingAnswers):
        return "the task does not say, by pending_answers, what a model must remember"
    state = architecture.carried_state(budget, target.signature)
    if state is None and curve.is_measured:
        return "the bounds on a state's size need a declared state: give st.measure one, as state="
    if state is None:
        return "the bounds on a state's size need a declared state, which only a causal model can have"
    if state.size is None:
        return "the state grows with the input, and at these sizes no theorem here keeps it from holding all of it"
    has_window = isinstance(architecture, HasWindow) and architecture.window(budget)
    if problem.norm in MEAN_ERRORS and not (state.affine or state.bits or has_window):
        return (
            "a few exact real numbers can hold a long past, so the bounds on a mean error need a state that acts "
            f"affinely{_otherwise(problem, state)}"
        )
    return "no theorem here gives a positive one for this target, norm and size"


def _otherwise(problem: Problem, state: State) -> str:
    """The other hypotheses under which a theorem applies, though it may then give 0."""
    is_linear = isinstance(problem.target, KernelTarget) and problem.norm == "l2"
    rounded = " or is rounded (budget.bits)" * (is_linear or isinstance(problem.target, SequenceTask))
    return rounded + ". That in norm=hinf needs neither" * (is_linear and state.continuous)
