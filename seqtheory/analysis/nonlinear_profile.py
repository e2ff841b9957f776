"""The profile of a filter that is known only by running it: how long it remembers, and what few states must miss."""

from dataclasses import dataclass

import numpy as np

from seqtheory.analysis.claims import bound_text, confidence_text
from seqtheory.analysis.memory import Forgetting, fading_memory
from seqtheory.analysis.states import AffineBounds
from seqtheory.core.problem import Effort
from seqtheory.core.study import Panel, Series
from seqtheory.core.target import Filter, Horizon
from seqtheory.numerics.arrays import Array

SIZES = (0, 1, 2, 4, 8, 16, 32, 64)  # No grid has the pasts for twice the last.
RUNS = 64  # pairs, which give the RMS of a difference to about a tenth
FLOOR = 1e-15  # of the largest difference: float64 resolves no less


@dataclass(frozen=True, eq=False)
class NonlinearProfile:
    """`forgetting` is the estimate of `fading_memory`, over half of the horizon.

    `lower[m]` is an l2 error that no model with m affine states goes below (N3), each with `confidence`. It ends where
    the sampled tables show no more, and is empty for the reason `no_bound`.
    """

    forgetting: Forgetting
    lower: dict[int, float]
    confidence: float
    no_bound: str | None = None

    @property
    def memory(self) -> Array:
        """By k, the RMS difference between two outputs whose inputs agree on the last k steps."""
        return self.forgetting.rms

    def __str__(self) -> str:
        lags, tried = self.forgetting.lags(), len(self.memory) - 1
        fades = f"was not seen to fade in {tried} steps" if lags is None else f"fades to 1% within {lags} steps"
        if not self.lower:
            return f"On sampled inputs, the memory {fades}. N3 gives no bound: it {self.no_bound}."
        rows = [f"{states:>8}  {bound_text(value, 'lower')}" for states, value in self.lower.items()]
        opening = f"On sampled inputs, the memory {fades}. With an affine state ({self._sure}):"
        return "\n".join([opening, "  states  l2 error at least", *rows])

    @property
    def _sure(self) -> str:
        return f"N3; {confidence_text(self.confidence)} each"

    def panels(self) -> list[Panel]:
        """The profile as figures."""
        steps = np.arange(len(self.memory)).tolist()
        series = [
            Series("RMS", steps, self.memory.tolist(), "line"),
            Series("largest seen", steps, self.forgetting.largest.tolist(), "dashed"),
        ]
        floor = FLOOR * float(self.memory.max()) or None
        panels = [Panel("Fading memory", "steps of equal input", "output difference", series, "linear", floor=floor)]
        if self.lower:
            bound = Series(f"lower bound ({self._sure})", list(self.lower), list(self.lower.values()), "points")
            panels.append(Panel("What an affine state must miss", "states", "l2 error", [bound], "linear"))
        return panels


def nonlinear_profile(target: Filter, horizon: Horizon, effort: Effort) -> NonlinearProfile:
    """No run is longer than the horizon, which may be all that the target takes."""
    bounds = AffineBounds(target, horizon, effort)
    assert isinstance(bounds.problem.horizon, int)
    forgetting = fading_memory(target, max(bounds.problem.horizon // 2, 1), runs=RUNS)
    lower = {}
    for states in () if bounds.declined else SIZES:
        if not bounds.at(states):
            break
        lower[states] = bounds.at(states)
    reason = None if lower else bounds.declined or "finds no influence of the past in the runs that it can afford"
    return NonlinearProfile(forgetting, lower, bounds.confidence, reason)
