"""Gaussian priors on a kernel, and their choice by marginal likelihood.

From each input's delay on, tap k has standard deviation sigma exp(level - decay shape(k)), and taps j and k have
correlation rho^|j - k|; earlier taps are zero. With shape(k) = k this is the DC prior of Chen, Ohlsson and Ljung.
"""

from typing import Literal, NamedTuple

import numpy as np
import scipy

from seqtheory.families.recordings.numerics.lagged import Moments
from seqtheory.numerics.arrays import Array

Envelope = Literal["exponential", "power_law"]

ROUNDING = 1e-10  # The share of the output's energy below which sums of squares cannot tell one fit from another.
SMALLEST_LOG_SCALE = -30.0  # Smaller scales change nothing, and their products would be slow subnormal numbers.
LOG_DECAYS = {"exponential": (-9.0, 1.5), "power_law": (-4.0, 1.5)}  # From flat over any window to gone at once.
CORRELATIONS = (-2.0, 3.0)  # artanh rho, for rho from -0.96 to 0.995: nearer to 1, R^-1 is ill conditioned.
GUESSED_LEVELS = (-1.0, 2.0)  # Taps below the noise, and well above it.
GUESSED_DECAYS = {"exponential": (-4.5, -2.5), "power_law": (-1.5, 0.0)}  # A long memory and a short one.


class Prior(NamedTuple):
    """`parameters` holds level, log decay and artanh rho for each input: (inputs, 3)."""

    envelope: Envelope
    delays: tuple[int, ...]
    parameters: Array


class Posterior:
    """The kernel of one output under a prior, with the noise variance sigma^2 at its most likely value.

    With taps = scales * z, z has the precision (scales F'F scales + R^-1) / sigma^2, where R^-1 is tridiagonal.
    `cost` is -2 log of the marginal likelihood, up to a constant.
    """

    def __init__(self, data: Moments, prior: Prior) -> None:
        self.data, self.prior = data, prior
        lags = len(data.gram) // len(prior.delays)
        self._input = np.repeat(np.arange(len(prior.delays)), [lags - delay for delay in prior.delays])
        self._age = np.concatenate([np.arange(lags - delay) for delay in prior.delays])
        self._live = self._input * lags + np.array(prior.delays)[self._input] + self._age
        level, log_decay, correlation = prior.parameters[self._input].T
        self._fall = np.exp(log_decay) * (self._age if prior.envelope == "exponential" else np.log1p(self._age))
        self._scales = np.exp(np.maximum(level - self._fall, SMALLEST_LOG_SCALE))
        self._rho = np.tanh(correlation) * (self._age > 0)
        self._factorise()

    def _factorise(self) -> None:
        data, scales, rho = self.data, self._scales, self._rho
        matrix = data.gram.take(self._live, 0).take(self._live, 1)
        matrix *= scales
        matrix *= scales[:, None]
        weight, at = 1 / (1 - rho**2), np.arange(len(rho))
        self._diagonal, self._beside = weight + np.append((weight * rho**2)[1:], 0), -(weight * rho)[1:]
        matrix[at, at] += self._diagonal
        matrix[at[:-1], at[1:]] += self._beside
        self._factor, _ = scipy.linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        right = scales * data.cross[self._live, 0]
        self._z, _ = scipy.linalg.lapack.dpotrs(self._factor, right, lower=True)
        energy = data.energy[0, 0]
        misfit = max(energy - right @ self._z, 0) + ROUNDING * energy + np.finfo(float).tiny ** 0.5
        self.variance = float(misfit / data.rows)
        self.cost = float(data.rows * np.log(misfit) + 2 * np.log(np.diag(self._factor)).sum() - np.log(weight).sum())

    def _covariance(self) -> tuple[Array, Array]:
        """The diagonal and the subdiagonal of z's covariance, over sigma^2."""
        inverse, _ = scipy.linalg.lapack.dtrtri(self._factor, lower=True)
        return np.einsum("ij,ij->j", inverse, inverse), np.einsum("ij,ij->j", inverse[:, 1:], inverse[:, :-1])

    def _times_prior_precision(self, own: Array, beside: Array) -> Array:
        """The diagonal of R^-1 M, for a symmetric M with the given diagonal and subdiagonal."""
        product = self._beside * beside
        return self._diagonal * own + np.append(product, 0) + np.append(0, product)

    def gradient(self) -> Array:
        """The derivative of `cost` by the prior's parameters."""
        own, beside = self._covariance()
        own, beside = own + self._z**2 / self.variance, beside + self._z[1:] * self._z[:-1] / self.variance
        by_scale = 2 * (1 - self._times_prior_precision(own, beside))
        rho, age = self._rho[1:], self._age[1:]
        by_link = (2 * rho * (own[1:] + own[:-1]) - 2 * (1 + rho**2) * beside) / (1 - rho**2) - 2 * rho
        parts = (by_scale, -by_scale * self._fall, np.append(0, by_link * (age > 0)))
        return np.column_stack([np.bincount(self._input, part) for part in parts])

    def summary(self) -> tuple[Array, Array, float]:
        """The taps' means and standard deviations, each (inputs, lags), and the effective number of parameters."""
        own, beside = self._covariance()
        taps = np.zeros((2, len(self.data.gram)))
        taps[:, self._live] = self._scales * [self._z, np.sqrt(self.variance * own)]
        mean, deviation = taps.reshape(2, len(self.prior.delays), -1)
        return mean, deviation, float(np.sum(1 - self._times_prior_precision(own, beside)))

    def errors(self, count: int) -> Array:
        """Seeded draws of the estimate's error from the posterior: (count, inputs, lags)."""
        white = np.random.default_rng(0).normal(scale=np.sqrt(self.variance), size=(len(self._z), count))
        errors = np.zeros((count, len(self.data.gram)))
        z, _ = scipy.linalg.lapack.dtrtrs(self._factor, white, lower=True, trans=1)
        errors[:, self._live] = self._scales * z.T
        return errors.reshape(count, len(self.prior.delays), -1)


def most_likely(data: Moments, envelope: Envelope, delays: tuple[int, ...], start: Array | None = None) -> Posterior:
    """The posterior under the most likely prior of an envelope, searched from `start` or the best of a few guesses."""
    ceiling = np.log(1e6 / np.sqrt(max(np.diag(data.gram).max(), 1.0)))  # Scaled, F'F stays below 1e12.
    bounds = [(-12.0, ceiling), LOG_DECAYS[envelope], CORRELATIONS] * len(delays)

    def posterior(parameters: Array) -> Posterior:
        return Posterior(data, Prior(envelope, delays, parameters.reshape(-1, 3)))

    def objective(parameters: Array) -> tuple[float, Array]:
        current = posterior(parameters)
        return current.cost - reference.cost, current.gradient().ravel()

    guesses = [np.tile([level, d, 1.0], len(delays)) for level in GUESSED_LEVELS for d in GUESSED_DECAYS[envelope]]
    reference = min(map(posterior, guesses if start is None else [start]), key=lambda guess: guess.cost)
    options = {"maxfun": 30 + 10 * len(delays), "gtol": 0.3, "ftol": 1e-4}  # Costs within 1 are equal evidence.
    first = reference.prior.parameters.ravel()
    return posterior(scipy.optimize.minimize(objective, first, jac=True, bounds=bounds, options=options).x)
