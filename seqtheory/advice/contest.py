"""Candidate models, fitted as ordinary trials on folds of a recording, and compared on held-out rows."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from seqtheory.core.architecture import Architecture, Budget
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Effort
from seqtheory.engine import reuse
from seqtheory.engine.plan import Ladder, Request, plan
from seqtheory.engine.results import Results
from seqtheory.engine.run import run, runtime_for
from seqtheory.engine.store import Store
from seqtheory.families.recordings.architectures import DelayedStateSpace
from seqtheory.families.recordings.norms import BLOCKS, residuals
from seqtheory.families.recordings.splits import FOLDS, known_segments
from seqtheory.families.recordings.targets import Recording
from seqtheory.numerics.arrays import Array
from seqtheory.readers.fitted import Fitted

ENOUGH_HELD_OUT = 800  # Rows, over all folds. So many independent errors give an RMSE to 2.5%.
NEGLIGIBLE = 0.02  # An error that is larger by this share is as good, however surely it differs.
ROUNDING = 1e-5  # Of an output's deviation: below it, fits differ by where their iterations stopped.
STUCK = 1.25  # A sound fit errs no more on its own rows than on unseen ones; the margin is for harder rows.
REFITS = 3  # Seeds for a fit that gets stuck. Each costs a fit to all rows.
USUAL_REQUESTS = 14  # The search decides its own length, so progress is a guess from the number of ladders run.


@dataclass(frozen=True, eq=False)
class Candidate:
    """An architecture at a budget, and its held-out errors.

    `blocks` (blocks, outputs) holds RMS errors over consecutive held-out rows, in each output's standard
    deviations. `size` counts the stored weights and the inputs that a delay line keeps.
    """

    architecture: Architecture
    budget: Budget
    size: int
    blocks: Array

    @property
    def error(self) -> float:
        """The mean over blocks and outputs. Averaged squares would let one hard block decide everything."""
        return float(self.blocks.mean())

    @property
    def squared_error(self) -> float:
        """The mean squared error over rows and outputs."""
        return float(np.mean(self.blocks**2))

    def rmse(self, recording: Recording) -> list[float]:
        """Each output's RMS error, in the file's units."""
        return (np.sqrt(np.mean(self.blocks**2, axis=0)) * recording.units.y_scale).tolist()

    def beats(self, other: "Candidate") -> bool:
        """Whether `other` is worse by more than noise.

        Noise is the standard error of the paired difference, or of this error if that is less: one very bad block
        must not excuse the other model.
        """
        own = self.blocks.mean(axis=1)
        spread = min(own.std(ddof=1), (other.blocks.mean(axis=1) - own).std(ddof=1))
        return other.error - self.error > max(spread / math.sqrt(len(own)), NEGLIGIBLE * self.error, ROUNDING)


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


def best(candidates: Sequence[Candidate]) -> Candidate:
    """The candidate of least held-out error."""
    return min(candidates, key=lambda candidate: candidate.error)


def simplest(candidates: Sequence[Candidate]) -> Candidate:
    """The smallest candidate within noise of the best."""
    leader = best(candidates)
    return min((c for c in candidates if not leader.beats(c)), key=lambda c: (c.size, c.error))


class Contest:
    """Runs trials into `store`, and remembers the `requests` that reproduce them. Its folds hold no test row."""

    def __init__(
        self,
        recording: Recording,
        store: Store,
        effort: Effort,
        progress: Callable[[float, str], None],
        force: bool = False,
    ) -> None:
        self.recording, self.store, self.effort, self.progress = recording, store, effort, progress
        rows = sum(span.stop - span.start for span in recording.layout["validation"])
        count = min(math.ceil(ENOUGH_HELD_OUT / rows), FOLDS)
        self.folds = [dataclasses.replace(recording, fold=fold) for fold in range(count)]
        self._held_out = [fold.segments("test") for fold in self.folds]
        self.requests: list[Request] = []
        self.force = force
        self.work: dict[str, reuse.Work] = {}

    def enter(self, architecture: Architecture, seed: int = 0, **budget: Any) -> list[Candidate]:
        """Fit a ladder of budgets on every fold. A budget that fails or diverges on one of them drops out."""
        ladders, results = self._run(self.folds, architecture, budget, seed)
        entered = []
        for jobs in zip(*(ladder.jobs for ladder in ladders), strict=True):
            records = [results.record(job.key) for job in jobs]
            if any(record["status"] != "ok" for record in records):
                continue
            size = records[0]["parameters"]
            if isinstance(architecture, DelayedStateSpace):
                size += sum(architecture.delays(self.recording.signature.inputs))
            models = [results.fitted(job.key) for job in jobs]
            errors = [residuals(model, held_out) for model, held_out in zip(models, self._held_out, strict=True)]
            entered.append(Candidate(architecture, jobs[0].budget, size, self._blocks(errors)))
        return entered

    def beats_constant(self, candidate: Candidate) -> bool:
        """Whether the candidate beats predicting each fold's training mean, which is 0 in standardised units."""
        errors = [np.concatenate([y[start:] for _, y, start in held_out]) for held_out in self._held_out]
        return candidate.beats(dataclasses.replace(candidate, blocks=self._blocks(errors)))

    def repeated(self, candidate: Candidate) -> Candidate:
        """The candidate with the mean errors of two seeds. Of many random fits, the best one has also been lucky."""
        again = self.enter(candidate.architecture, seed=1, **candidate.budget)
        blocks = np.sqrt(np.mean([own.blocks**2 for own in (candidate, *again)], axis=0))
        return dataclasses.replace(candidate, blocks=blocks)

    def refit(self, candidate: Candidate) -> tuple[Recommendation, Fitted]:
        """The candidate fitted on all but the test rows, and only then measured on those.

        A random fit that is worse on its own rows than the candidate was on unseen ones is stuck, and is drawn again.
        """
        architecture, known, fits = candidate.architecture, known_segments(self.recording), []
        for seed in range(REFITS):
            _, results = self._run([self.recording], architecture, candidate.budget, seed)
            ((trial, record),) = results.records.items()
            if record["status"] == "ok":
                model = results.fitted(trial)
                own_error = np.mean(residuals(model, known) ** 2)
                fits.append((own_error, trial, record, model))
                if record["spec"]["seed"] is None or own_error <= STUCK**2 * candidate.squared_error:
                    break
        if not fits:
            raise InputError(f"{architecture.label} was chosen, but its fit to all rows failed: {record['reason']}")
        _, trial, record, model = min(fits, key=itemgetter(0))
        return Recommendation(
            architecture=architecture.name,
            label=architecture.label,
            budget=candidate.budget,
            parameters=record["parameters"],
            trial=trial,
            validation_rmse=candidate.rmse(self.recording),
            test_rmse=[record["measurement"]["details"][f"rmse.{j}"] for j in range(model.signature.outputs)],
        ), model

    def _run(
        self, targets: list[Recording], architecture: Architecture, budget: Any, seed: int
    ) -> tuple[list[Ladder], Results]:
        done = 0.05 + 0.9 * (1 - math.exp(-((len(self.requests) / USUAL_REQUESTS) ** 2)))
        self.progress(done, " ".join([architecture.name, *(f"{axis}={values}" for axis, values in budget.items())]))
        self.requests.append(Request(targets, architecture, dict(budget), effort=self.effort, seeds=seed))
        runtime = runtime_for(self.store, None)
        ladders = plan(self.requests[-1], runtime, self.store)
        results = run(ladders, self.store, runtime, self.force)
        self.work = results.work | self.work
        return ladders, results

    def _blocks(self, by_fold: Sequence[Array]) -> Array:
        """A candidate's blocks, from its errors in each fold's own standardised units."""
        errors = np.concatenate([own * fold.units.y_scale for own, fold in zip(by_fold, self.folds, strict=True)])
        blocks = np.array_split(errors / self.recording.units.y_scale, min(BLOCKS, len(errors)))
        return np.sqrt([np.mean(block**2, axis=0) for block in blocks])
