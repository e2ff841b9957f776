"""The advice: a diagnosis, the contest that checked it, and the model that won."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from seqtheory.advice.contest import Candidate, Contest, best, simplest
from seqtheory.advice.diagnosis import Diagnosis
from seqtheory.advice.limits import Limit, limiting
from seqtheory.advice.memory import Memory
from seqtheory.advice.shortlist import linear_models, nonlinear_models
from seqtheory.core.architecture import Budget
from seqtheory.core.errors import InputError
from seqtheory.core.model import Model
from seqtheory.families.recordings.targets import Recording

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Recommendation:
    """A model refitted on all but the test rows. Errors are free-run, in the file's units, one for each output."""

    architecture: str
    label: str
    budget: Budget
    parameters: int
    trial: str
    validation_rmse: list[float]
    test_rmse: list[float]


@dataclass(frozen=True, eq=False, repr=False)
class Advice:
    """What `seqtheory.advise` returns. After a diagnosis alone, only `recording` and `diagnosis` are set.

    `model.predict` takes and gives the file's units. `linear` is the simplest good linear model, for comparison.
    """

    recording: Recording
    diagnosis: Diagnosis
    candidates: Sequence[Candidate] = ()
    folds: int = 0
    recommended: Recommendation | None = None
    linear: Recommendation | None = None
    model: Model | None = None

    def __repr__(self) -> str:
        from seqtheory.advice.sentences import summary

        return "\n".join([*summary(self), *self.warnings])

    @property
    def memory(self) -> Memory:
        """exponential, power_law, sparse or unknown."""
        return self.diagnosis.memory

    @property
    def delay(self) -> int:
        """The pure delay, in rows."""
        return self.diagnosis.delay

    @property
    def limited_by(self) -> Limit:
        """What limits a linear model's error: memory, nonlinearity, noise or drift."""
        return self.diagnosis.limited_by

    @property
    def warnings(self) -> list[str]:
        """Why the theory, or the advice, may not apply."""
        return list(self.diagnosis.warnings)

    @property
    def shortlist(self) -> "pd.DataFrame":
        """The candidates, best first."""
        import pandas as pd

        rows, leader = [], best(self.candidates) if self.candidates else None
        for candidate in sorted(self.candidates, key=lambda candidate: candidate.error):
            errors = zip(self.recording.output_names, _rmse(candidate, self.recording), strict=True)
            rows.append(
                {
                    "architecture": candidate.architecture.label,
                    "budget": " ".join(f"{axis}={value}" for axis, value in candidate.budget.items()),
                    "size": candidate.size,
                    **{f"validation RMSE of {name}": error for name, error in errors},
                    "within noise of the best": not (leader and leader.beats(candidate)),
                }
            )
        return pd.DataFrame(rows)

    def as_dict(self) -> dict[str, Any]:
        """The contents of advice.json."""
        found = self.diagnosis
        return {
            **{key: getattr(self, key) for key in ("memory", "delay", "limited_by", "warnings")},
            "recommended": self.recommended and vars(self.recommended),
            "linear": self.linear and vars(self.linear),
            "inputs": self.recording.input_names,
            "outputs": self.recording.output_names,
            "rows": found.rows,
            "folds": self.folds,
            "delays": list(found.delays),
            "memory_length": found.length,
            "hankel_rank": found.hankel.rank,
            "tensor_train_rank": found.train_rank,
            "error_shares": found.shares,
            "estimated_lower_bounds": found.estimated_bounds,
            "kernel": {"estimate": found.kernel.tolist(), "low": found.low.tolist(), "high": found.high.tolist()},
        }


def recommend(contest: Contest, diagnosis: Diagnosis) -> Advice:
    """Run the contest, and refit its simplest good candidate. Only that last step reads the test rows."""
    linear = linear_models(contest, diagnosis)
    if not linear:
        raise InputError("No model could be fitted to these rows; the records in the results folder say why.")
    nonlinear = nonlinear_models(contest, diagnosis, linear)
    if nonlinear and best(nonlinear).beats(best(linear)):
        diagnosis = _with_nonlinearity(diagnosis, 1 - best(nonlinear).squared_error / best(linear).squared_error)
    chosen, plain = simplest(linear + nonlinear), simplest(linear)
    recommended, model = _refitted(contest, chosen)
    baseline = recommended if chosen in linear else _refitted(contest, plain)[0]
    return Advice(contest.recording, diagnosis, linear + nonlinear, len(contest.folds), recommended, baseline, model)


def _with_nonlinearity(diagnosis: Diagnosis, removed: float) -> Diagnosis:
    """The diagnosis, if a fitted nonlinear model removed more of the linear error than the regressors had."""
    share = diagnosis.shares["nonlinearity"]
    if removed <= share:
        return diagnosis
    shares = {cause: part * (1 - removed) / (1 - share) for cause, part in diagnosis.shares.items()}
    shares["nonlinearity"] = removed
    limit: Limit = "nonlinearity" if limiting(shares) == "nonlinearity" else diagnosis.limited_by
    return replace(diagnosis, shares=shares, limited_by=limit)


def _refitted(contest: Contest, candidate: Candidate) -> tuple[Recommendation, Model]:
    results = contest.refit(candidate)
    ((trial, record),) = results.records.items()
    model, details = results.fitted(trial), record["measurement"]["details"]
    recommendation = Recommendation(
        architecture=candidate.architecture.name,
        label=candidate.architecture.label,
        budget=candidate.budget,
        parameters=record["parameters"],
        trial=trial,
        validation_rmse=_rmse(candidate, contest.recording),
        test_rmse=[details[f"rmse.{j}"] for j in range(model.signature.outputs)],
    )
    return recommendation, model


def _rmse(candidate: Candidate, recording: Recording) -> list[float]:
    return (np.sqrt(np.mean(candidate.blocks**2, axis=0)) * recording.units.y_scale).tolist()
