"""How long a training sequence, or the kernel loss, is by default."""

from seqtheory.core.architecture import Budget, HasKernel, HasLongestRun, HasWindow
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.target import MAX_LAGS, DataTarget, KernelTarget
from seqtheory.core.tokens import SequenceTask
from seqtheory.sequences.reach import SHORTEST_RUN, reach

# Rules of thumb. Each trades the time of a step against the memory that it can teach.
USUAL_LENGTH = 256
MAX_DEFAULT_LENGTH = 1024
MAX_DEFAULT_LAGS = 2**14
WINDOWS_PER_SEQUENCE = 4  # So three quarters of the outputs see a whole window.
KERNEL_TAIL, SAMPLED_TAIL = 1e-4, 0.05  # The share of the kernel's norm that half of the default length may miss.


def validation_rows(problem: Problem) -> int | None:
    """The scored validation rows of a recording; None for any other target."""
    target = problem.target
    if not isinstance(target, DataTarget):
        return None
    return problem.shared("validation rows", lambda: sum(len(y) - at for _, y, at in target.segments("validation")))


def longest(problem: Problem) -> int:
    """The most steps that the target can give: a recording's longest run, or the known lags for a linear model."""
    target = problem.target
    if isinstance(target, DataTarget):
        return problem.shared("longest run", lambda: max(len(segment.x) for segment in target.segments("train")))
    if isinstance(target, KernelTarget) and isinstance(problem.architecture, HasKernel):
        return target.known_lags or MAX_LAGS
    return MAX_LAGS


def check_runs(problem: Problem, length: int) -> None:
    """Raise InputError if training on `length` steps, or scoring, needs a longer input than the model takes."""
    target, architecture = problem.target, problem.architecture
    most = architecture.longest_run() if isinstance(architecture, HasLongestRun) else None
    if most is None:
        return
    if isinstance(target, DataTarget):
        scored = max(len(run.x) for split in ("validation", "test") for run in target.segments(split))
    else:
        scored = problem.horizon if isinstance(problem.horizon, int) else SHORTEST_RUN
    if (needed := max(length, scored)) > most:
        raise InputError(f"{architecture.label} takes at most {most:,} steps, and this problem needs {needed:,}.")


def default_length(problem: Problem, budget: Budget, uses_kernel: bool) -> int:
    """Long enough for the target to fade, or to cover a finite horizon, and to train every lag of a window."""
    architecture, horizon = problem.architecture, problem.horizon
    window = (architecture.window(budget) if isinstance(architecture, HasWindow) else None) or 1
    if uses_kernel:
        if isinstance(horizon, int):
            return horizon
        return max(_memory(problem, KERNEL_TAIL, MAX_DEFAULT_LAGS), min(window, MAX_LAGS))
    if isinstance(problem.target, SequenceTask) and isinstance(horizon, int):  # Another length is another task.
        return horizon
    for_window = min(WINDOWS_PER_SEQUENCE * window, MAX_DEFAULT_LAGS)
    if isinstance(horizon, int):
        return min(horizon, max(MAX_DEFAULT_LENGTH, for_window))
    return max(_memory(problem, SAMPLED_TAIL, MAX_DEFAULT_LENGTH), for_window)


def _memory(problem: Problem, share: float, limit: int) -> int:
    """The least power of two, from 256 to `limit`, whose first half leaves at most `share` of the kernel's norm."""
    if not isinstance(problem.target, KernelTarget):
        return USUAL_LENGTH
    return 2 * reach(problem.target, share, 2 if problem.norm == "l2" else 1, USUAL_LENGTH // 2, limit // 2)
