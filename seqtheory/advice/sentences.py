"""The advice in plain sentences."""

from collections.abc import Sequence

from seqtheory.advice.contest import NEGLIGIBLE, Recommendation
from seqtheory.advice.diagnosis import Diagnosis
from seqtheory.advice.limits import DECISIVE_SHARE
from seqtheory.advice.ranks import MOST_RANK
from seqtheory.families.recordings.targets import Recording

EXACT = 1e-4  # Of an output's deviation: errors this small may differ twofold and mean nothing.
_MEMORY = {
    "exponential": "The memory fades exponentially, which suits a recurrent model",
    "power_law": "The memory fades as a power law, so each further digit costs a recurrent model more states",
    "sparse": "The memory is sparse, a few separate lags, which suits a convolution",
    "unknown": "The data cannot tell which kind of memory this is",
}


def measured(found: Diagnosis, is_forecast: bool) -> list[str]:
    """The diagnosis."""
    if not found.length:
        return [f"{_MEMORY[found.memory]}.", _limit(found)]
    about = "at least" if found.unfinished else "about"
    if is_forecast:
        reach = f"The best linear forecast looks back {about} {_count(found.delay + found.length, 'row')}"
    else:
        delay = f"After a pure delay of {_count(found.delay, 'row')}" if found.delay else "With no delay"
        reach = f"{delay}, the response lasts {about} {_count(found.length, 'row')}"
    return [f"{_MEMORY[found.memory]}. {reach}.", _ranks(found), _limit(found)]


def chosen(recording: Recording, model: Recommendation, linear: Recommendation, among: int, folds: int) -> list[str]:
    """The model chosen among so many candidates, and how it and the linear one fared on the test rows."""
    kind = f"RMSE {_count(recording.ahead, 'row')} ahead" if recording.is_forecast else "free-run RMSE"
    sentences = [
        f"Recommended: {_described(model)}. Of {among} candidates, it is the smallest whose validation error "
        f"({_count(folds, 'fold')}) is within noise, or {NEGLIGIBLE:.0%}, of the least.",
        f"Its {kind} on the test rows, which affected no choice, is {_errors(model.test_rmse, recording.output_names)}"
        f" (validation: {_errors(model.validation_rmse)}).",
    ]
    if linear is not model:
        sentences.append(
            f"Among linear models the same rule picks {_described(linear)}, "
            f"with a test error of {_errors(linear.test_rmse)}."
        )
    pairs = zip(model.test_rmse, model.validation_rmse, recording.units.y_scale, strict=True)
    if any(test > 2 * validation + EXACT * scale for test, validation, scale in pairs):
        sentences.append(
            "The recommended model's test error is over twice its validation error, so the validation rows were a "
            "poor guide. Drift, new kinds of input and a poor fit can each cause that."
        )
    return sentences


def _ranks(found: Diagnosis) -> str:
    if not (rank := found.hankel.rank):
        return "The kernel's shape is too uncertain to count the states that it needs."
    return (
        f"Above the noise, the kernel has Hankel rank {rank}{' or more' if rank >= MOST_RANK else ''} without its "
        f"delay (the states of an RNN) and tensor-train rank {found.train_rank} (the channels of a CNN)."
    )


def _limit(found: Diagnosis) -> str:
    share = found.shares[found.limited_by]
    if found.limited_by == "noise":
        return f"No cause was found for {share:.0%} of a linear model's squared error, which is taken for noise."
    extent = f"makes {share:.0%} of its squared error" if share >= DECISIVE_SHARE else "does not fade"
    return f"A linear model is limited by {found.limited_by}, which {extent}."


def _described(model: Recommendation) -> str:
    budget = ", ".join(f"{axis} {value}" for axis, value in model.budget.items())
    return f"{model.label} with {budget} ({model.parameters:,} parameters)"


def _errors(values: Sequence[float], names: Sequence[str] = ()) -> str:
    return ", ".join(f"{value:.3g}" + (f" for {names[j]}" if len(names) > 1 else "") for j, value in enumerate(values))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
