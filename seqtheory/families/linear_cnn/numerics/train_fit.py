"""Fit a tensor train to taps, in l2, l1 or hinf."""

from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from seqtheory.families.linear_cnn.numerics.splitting import PeakGain, SumOfGains
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import tap_norm
from seqtheory.numerics.tensor_train import Train, contract, depth_for, padded, sweep, tt_svd, tt_svd_open

EXACT = 1e-14  # an error below this share of the taps' norm is rounding
OVERSAMPLING = 4  # frequencies a lag: by Bernstein's inequality, the grid's peak is within 8% of the true one
PENALTIES = {"l1": (10, 3, 30), "hinf": (0.2, 0.05)}  # of ADMM; the best depends on the kernel, so starts take turns
WORTHWHILE = 0.003  # sweeps in l2 stop once all of them, at the present pace, would gain a smaller share


class Search(NamedTuple):
    """How hard to try: the number of starts, the sweeps from each, and the most sweeps x lags x width in all."""

    starts: int
    sweeps: int
    work: float


class Fit(NamedTuple):
    """A train, and its error as the fit estimates it."""

    error: float
    train: Train


class TrainFit:
    """Trains of `depth` cores against `taps`, which should be of order 1.

    Lags past the taps are free. Taps past 2^depth are out of every train's reach, yet they bear on a fit in hinf.
    """

    def __init__(self, taps: Array, depth: int, norm: str) -> None:
        self.taps, self.norm, self.span = taps, norm, 2**depth
        self.seen = taps[: self.span]
        self.gauge = PeakGain(OVERSAMPLING * 2 ** depth_for(len(taps))) if norm == "hinf" else SumOfGains()
        self.floor = EXACT * tap_norm(taps, 2 if norm == "l2" else 1)

    def best(self, width: int, search: Search) -> Fit:
        """The best train found of bond rank `width`; never worse than TT-SVD."""
        affordable = int(search.work / (self.span * self.taps[0].size * width))
        sweeps = min(search.sweeps, affordable)
        starts = islice(self._starts(width), max(1, min(search.starts, affordable // max(sweeps, 1))))
        fits = []
        for index, fit in enumerate(starts):
            fits.append(self._refined(fit, sweeps, index) if sweeps and fit.error > self.floor else fit)
            if fits[-1].error <= self.floor:
                break
        return min(fits, key=itemgetter(0))

    def measured(self, train: Train) -> Fit:
        """The train with its error."""
        residual = self.taps - contract(train, len(self.taps))
        return Fit(tap_norm(residual, 2) if self.norm == "l2" else self.gauge.value(self.gauge.image(residual)), train)

    def _starts(self, width: int) -> Iterator[Fit]:
        """TT-SVD, then TT-SVD of the taps under ever stronger noise, which leads to other local minima."""
        trains = [tt_svd(padded(self.seen, self.span), width)]
        if len(self.seen) < self.span:
            trains.append(tt_svd_open(self.seen, width))
        first = min(map(self.measured, trains), key=itemgetter(0))
        yield first
        rng = np.random.default_rng(width)
        fitted = contract(first.train, self.span)
        residual = padded(self.seen - fitted[: len(self.seen)], self.span)
        for strength in np.geomspace(1, 8, 8):
            yield self.measured(tt_svd(fitted + residual * (1 + strength * rng.standard_normal(residual.shape)), width))

    def _refined(self, start: Fit, sweeps: int, index: int) -> Fit:
        if self.norm == "l2":
            return self._least_squares(start, sweeps)
        penalties = PENALTIES[self.norm]
        return self._admm(start, sweeps, penalties[index % len(penalties)])

    def _admm(self, best: Fit, sweeps: int, penalty: float) -> Fit:
        """The best iterate of ADMM, whose least-squares step is one sweep. The errors are not monotone."""
        gauge, train = self.gauge, best.train
        fitted = contract(train, len(self.taps))
        residual = gauge.image(self.taps - fitted)
        radius = penalty * gauge.radius(residual)
        dual = np.zeros_like(residual)
        for _ in range(sweeps):
            previous, dual = dual, gauge.clip(residual + dual, radius)
            train, fitted = self._step(train, fitted + gauge.adjoint(2 * dual - previous, len(self.taps)))
            residual = gauge.image(self.taps - fitted)
            best = min(best, Fit(gauge.value(residual), train), key=itemgetter(0))
        return best

    def _least_squares(self, fit: Fit, sweeps: int) -> Fit:
        for _ in range(sweeps):
            train, fitted = self._step(fit.train, self.taps)
            previous = fit.error
            fit = min(fit, Fit(tap_norm(self.taps - fitted, 2), train), key=itemgetter(0))
            if previous - fit.error <= WORTHWHILE / sweeps * fit.error:
                break
        return fit

    def _step(self, train: Train, wanted: Array) -> tuple[Train, Array]:
        """One sweep towards `wanted`. On the free lags, the train is asked to stay as it is."""
        if len(wanted) < self.span:
            wanted = np.concatenate([wanted, contract(train, self.span)[len(wanted) :]])
        train = sweep(train, wanted[: self.span])
        return train, contract(train, len(self.taps))
