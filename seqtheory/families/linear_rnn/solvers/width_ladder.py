"""The best linear RNN of each width: the best of every candidate of that width or less, so errors never rise."""

import math
from functools import cached_property
from itertools import dropwhile
from operator import itemgetter

import numpy as np

from seqtheory.core.norm import Measurement
from seqtheory.core.problem import Problem
from seqtheory.families.linear_rnn.solvers.hankel_models import HankelModels
from seqtheory.families.linear_rnn.solvers.kernel_samples import KernelSamples
from seqtheory.families.linear_rnn.solvers.pole_search import PLANS, PoleSearch
from seqtheory.numerics.arrays import Arrays
from seqtheory.numerics.systems.realisation import modal, rescaled, shift_register, stabilised
from seqtheory.numerics.systems.state_space import System, impulse_response
from seqtheory.numerics.tap_norms import spectral_norms, tap_norm
from seqtheory.sequences.norms.kernel import KernelHinf, KernelL1, KernelL2

NORMS = {norm.family: norm for norm in (KernelL1, KernelL2, KernelHinf)}

Candidate = tuple[float, System]  # An estimate of a system's error, and the system.

LEAST_GAIN = 1e-10  # A smaller relative gain may be rounding, so the simpler model stays.
STALLED = 0.9  # If doubling the width leaves this share of the error, wider models are not worth their time.
EXACT = 1e-13  # Below this share of the target's norm an error is rounding: the first width that gains little is last.
MODAL_ROUNDING = 1e-4  # A modal form is trusted if its rounding leaves the error four digits.


def rank_for(width: int) -> int:
    """The rank to which sections are factorised for a width. Its tiers are fixed, so the ladder does not matter."""
    return max(16, 1 << (width - 1).bit_length())


def is_tried(width: int) -> bool:
    """Every width up to 128 has candidates of its own; beyond that, 16 widths in each doubling do."""
    return width <= 128 or width % (rank_for(width) // 32) == 0


class WidthLadder:
    """Walks up the widths from the zero model, keeping the system with the least error in the problem's own norm."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._samples, self._norm = problem, KernelSamples(problem), NORMS[problem.norm]()
        _, self._outputs, inputs = self._samples.taps.shape
        self._sections: dict[tuple[int, bool], HankelModels] = {}
        self._is_plain_sum = problem.horizon != "all" and not self._norm.spectral
        self._width, self._error, self._is_finished = 0, math.inf, False
        self._errors: dict[int, float] = {}
        self._best = System.empty(self._outputs, inputs).padded(1)
        self._size = self._offer(self._best).error

    def weights(self, width: int) -> Arrays:
        """The tensors for `width`. Widths must be asked for in ascending order."""
        samples = self._samples
        if 0 < samples.support * self._outputs <= width and samples.remaining[samples.support] == 0:
            self._offer(shift_register(samples.taps[: samples.support]))
        while self._width < width and self._error and not self._is_finished:
            self._width += 1
            if is_tried(self._width):
                before = self._error
                self._try(self._width)
                self._errors[self._width] = self._error
                is_exact = before / 2 < self._error <= EXACT * self._size
                self._is_finished = is_exact or self._is_out_of_reach()
        return samples.weights(self._best, width)

    def best(self, width: int) -> Candidate:
        """The error of `weights(width)`, and their system in working form, with no padding."""
        self.weights(width)
        return self._error, self._best

    def _is_out_of_reach(self) -> bool:
        """Whether most of the error lies past the taps, and doubling the width has done little against it."""
        if not self._samples.unread or self._width < 2 * rank_for(1) or self._width != rank_for(self._width):
            return False
        is_stalled = self._error > STALLED * self._errors[self._width // 2]
        return is_stalled and self._error > 2 * self._estimate(self._best)

    @np.errstate(over="ignore", invalid="ignore")
    def _try(self, width: int) -> None:
        """Offer the realisations, the refined fit and, unless the dropped taps rule it out, the shift register."""
        samples, lags = self._samples, width // self._outputs
        realised = self._realised(width)
        if realised and self._problem.norm == "l2" and self._error > self._size / 2:  # A poor model is best shrunk.
            self._offer(rescaled(realised[0], samples.taps))
        if self._problem.effort != "fast" and self._error:
            self._search.improve(width, realised, self._offer_modal if self._problem.horizon == "all" else self._offer)
        if 0 < lags <= samples.support and samples.remaining[lags] * samples.unit < self._error * self._outputs**0.5:
            self._offer(shift_register(samples.taps[:lags]))

    @cached_property
    def _search(self) -> PoleSearch:
        return PoleSearch(self._samples, self._problem.norm, PLANS[self._problem.effort, self._problem.norm])

    def _realised(self, width: int) -> list[System]:
        """Offer the Hankel realisations, and return them, best first.

        A kernel that ends within half the taps needs only balanced truncation. Otherwise the zero padding makes a jump
        that wastes states, so Kung's realisations come first. They stand alone if one is stable and beats R4.
        """
        samples, found, is_settled = self._samples, list[Candidate](), False
        if 2 * samples.support > len(samples.taps):
            models = self._models(width, is_padded=False)
            if found := self._offer_stable(systems := models.of_width(width)):
                guaranteed = 2 * samples.unit * models.values[width:].sum() + samples.unread
                is_settled = self._error <= guaranteed + EXACT * self._size
            elif self._problem.horizon != "all":
                found = self._offer_stable([stabilised(systems[0], samples.radius)])
        if not is_settled:
            found += self._offer_stable(self._models(width, is_padded=True).of_width(width))
        return [system for _, system in sorted(found, key=itemgetter(0)) if len(system.W) == width]

    def _offer_stable(self, systems: list[System]) -> list[Candidate]:
        """Offer those that may win. Return the most promising stable one, and all that are less so."""
        ranked = sorted(((self._estimate(system), system) for system in systems), key=itemgetter(0))
        ranked = list(dropwhile(lambda candidate: not self._is_stable(candidate[1]), ranked))
        for place, (estimate, system) in enumerate(ranked):
            if estimate < self._error and (not place or self._is_stable(system)):
                self._keep(system, estimate if self._is_plain_sum else self._measure(system).error)
        return ranked

    def _is_stable(self, system: System) -> bool:
        return bool(np.abs(np.linalg.eigvals(system.W)).max() <= (1 + self._samples.radius) / 2)

    def _models(self, width: int, is_padded: bool) -> HankelModels:
        key = rank_for(width), is_padded
        if key not in self._sections:
            self._sections[key] = HankelModels(self._samples, *key)
        return self._sections[key]

    def _offer(self, system: System) -> Measurement:
        """Measure a system, and keep it if it is the best so far."""
        measured = self._measure(system)
        self._keep(system, measured.error)
        return measured

    def _keep(self, system: System, error: float) -> None:
        if error < (1 - LEAST_GAIN) * self._error:
            self._best, self._error = system, error

    def _estimate(self, system: System) -> float:
        """The error on the taps and, in hinf, on a grid of frequencies: cheap, and if anything too small."""
        taps = self._samples.taps
        residual = taps - impulse_response(*system, len(taps))
        if self._norm.spectral:
            error = float(spectral_norms(np.fft.rfft(residual, 2 << (len(taps) - 1).bit_length(), axis=0)).max())
        else:
            error = tap_norm(residual, self._norm.p)
        return self._samples.unit * error if error < math.inf else math.inf

    def _measure(self, system: System) -> Measurement:
        """The norm's own measurement or, where that is a plain sum, the same number with no estimate of rounding."""
        if self._is_plain_sum:
            return Measurement(error := self._estimate(system), low=error)
        states = len(system.W)
        model = self._problem.model({"width": states}, self._samples.weights(system, states))
        return self._norm.measure(self._problem, model)

    def _offer_modal(self, system: System) -> Measurement:
        """Prefer the modal form, whose tail is enclosed best, unless it is lost in its own rounding."""
        measured = self._offer(modal(system))
        return measured if measured.floor < MODAL_ROUNDING * measured.error else self._offer(system)
