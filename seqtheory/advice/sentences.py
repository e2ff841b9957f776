"""The advice in plain sentences."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from seqtheory.advice.limits import DECISIVE_SHARE

if TYPE_CHECKING:
    from seqtheory.advice.diagnosis import Diagnosis
    from seqtheory.advice.recommendation import Advice, Recommendation

MUCH_WORSE = 2.0
_MEMORY = {
    "exponential": "The memory fades exponentially, which suits a recurrent model",
    "power_law": "The memory fades as a power law, so each further digit costs a recurrent model more states",
    "sparse": "The memory is sparse, a few separate lags, which suits a convolution",
    "unknown": "The data cannot tell which kind of memory this is",
}


def summary(advice: "Advice") -> list[str]:
    """What was measured, what is recommended, and how it fared on the test rows."""
    found = measured(advice.diagnosis, advice.recording.is_forecast)
    return [*found, *(_chosen(advice, advice.recommended) if advice.recommended else ())]


def measured(found: "Diagnosis", is_forecast: bool) -> list[str]:
    """The diagnosis."""
    share = found.shares[found.limited_by]
    extent = f"makes {share:.0%} of its squared error"
    if found.limited_by == "memory" and share < DECISIVE_SHARE:
        extent = "does not fade"
    limit = f"A linear model is limited by {found.limited_by}, which {extent}."
    if not found.length:
        return [f"{_MEMORY[found.memory]}.", limit]
    delay = f"After a pure delay of {_count(found.delay, 'row')}" if found.delay else "With no delay"
    length = f"{'at least' if found.unfinished else 'about'} {_count(found.length, 'row')}"
    reach = f"The best linear forecast looks back about {_count(found.delay + found.length, 'row')}"
    ranks = (
        f"Above the noise, the kernel has Hankel rank {found.hankel.rank} without its delay (the states of an RNN) "
        f"and tensor-train rank {found.train_rank} (the channels of a CNN)."
    )
    return [
        f"{_MEMORY[found.memory]}. {reach if is_forecast else f'{delay}, the response lasts {length}'}.",
        ranks if found.hankel.rank else "The kernel's shape is too uncertain to count the states that it needs.",
        limit,
    ]


def described(model: "Recommendation") -> str:
    """A model's architecture and size."""
    budget = ", ".join(f"{axis} {value}" for axis, value in model.budget.items())
    return f"{model.label} with {budget} ({model.parameters:,} parameters)"


def _chosen(advice: "Advice", model: "Recommendation") -> list[str]:
    recording = advice.recording
    kind = f"RMSE {_count(recording.ahead, 'row')} ahead" if recording.is_forecast else "free-run RMSE"
    sentences = [
        f"Recommended: {described(model)}, the smallest of {len(advice.candidates)} candidates within noise of the "
        f"best on validation rows ({_count(advice.folds, 'fold')}).",
        f"Its {kind} on the test rows, which affected no choice, is {_errors(model.test_rmse, recording.output_names)}"
        f" (validation: {_errors(model.validation_rmse)}).",
    ]
    if advice.linear and advice.linear is not model:
        sentences.append(f"Among linear models, {described(advice.linear)} scores {_errors(advice.linear.test_rmse)}.")
    pairs = zip(model.test_rmse, model.validation_rmse, recording.units.y_scale, strict=True)
    if any(test > MUCH_WORSE * validation + 1e-4 * scale for test, validation, scale in pairs):
        sentences.append(
            "The test error is over twice the validation error: the system drifts, or the test inputs reach new ground."
        )
    return sentences


def _errors(values: Sequence[float], names: Sequence[str] = ()) -> str:
    return ", ".join(f"{value:.3g}" + (f" for {names[j]}" if len(names) > 1 else "") for j, value in enumerate(values))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
