"""A user's bank of kernels, as taps or as a diagonal system, checked and put in the form that is fitted."""

import math
from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any

import numpy as np

from seqtheory.compression.objectives import Exponentials, Objective, Taps
from seqtheory.core.errors import InputError, unknown
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.modes import rates_of
from seqtheory.numerics.tap_norms import EPSILON, tap_norm, unit_of

MAX_LAGS = 2**20  # A channel's section then takes 0.5 GB at 16 states.
MAX_MODES = 1024  # On all lags, where a channel's modes are held as a dense matrix.
NEAREST = 1e-12  # No pole is nearer the circle: float64 holds that distance to four digits.
OPEN_WINDOW = 2**14  # The most taps that the bounds and starts read of a kernel that never ends.
TIME_CONSTANTS = 12  # They read so many of its slowest mode.
PAIRING = 1e-5  # Conjugates that were stored in float32 cancel to this share of the modes' sizes.
CONJUGATES = {"listed": 1, "implied": 2, "real_part": 1}
DISCRETISATIONS = ("zoh", "bilinear")


class Bank(ABC):
    """Kernels on a `horizon`, with an optional `skip` for each.

    With a skip, lag 0 is copied exactly to `direct`, and the later lags are what is fitted. Channel c is fitted in
    multiples of `units[c]`, a power of two. `norms` are those of the whole kernels, without the skip, in these units.
    """

    horizon: int | str
    direct: Array | None
    units: Array
    norms: Array

    @abstractmethod
    def objective(self, channels: Array) -> Objective:
        """The fitted lags of these channels."""

    @abstractmethod
    def head(self, channels: Array) -> Array:
        """The leading fitted taps: (channels, lags)."""

    @abstractmethod
    def known(self, channel: int) -> tuple[Array, float]:
        """The taps that a lower bound may read, and a bound on their rounding in l2."""


class TapBank(Bank):
    """Taps (channels, lags). On all lags, each kernel is zero after its last tap."""

    def __init__(self, taps: Array, horizon: int | str, skip: Array | None, slack: Array | None = None) -> None:
        self.horizon, self.direct = horizon, None if skip is None else taps[:, 0] + skip
        self.units = np.array([unit_of(row) for row in taps])
        taps = taps / self.units[:, None]
        self.norms = np.linalg.norm(taps, axis=1)
        self._taps = taps if skip is None else taps[:, 1:]
        self._slack = np.zeros(len(taps)) if slack is None else slack / self.units
        if not self._taps.size:
            raise InputError("With a skip, the kernels need at least 2 lags.")

    def objective(self, channels: Array) -> Objective:
        return Taps(self._taps[channels], end=self.horizon == "all")

    def head(self, channels: Array) -> Array:
        return self._taps[channels]

    def known(self, channel: int) -> tuple[Array, float]:
        taps = self._taps[channel]
        return np.pad(taps, (0, len(taps) if self.horizon == "all" else 0)), self._slack[channel]


class ModeBank(Bank):
    """The kernels Re sum_k residues[k] poles[k]^s on all lags."""

    def __init__(self, poles: Array, residues: Array, skip: Array | None) -> None:
        self.horizon, self.direct = "all", None if skip is None else residues.sum(axis=1).real + skip
        self.units = np.array([unit_of(row) for row in residues])
        residues = residues / self.units[:, None]
        self.norms = np.array([Exponentials(p[None], r[None]).norms[0] for p, r in zip(poles, residues, strict=True)])
        self._poles, self._residues = poles, residues if skip is None else residues * poles

    def objective(self, channels: Array) -> Objective:
        return Exponentials(self._poles[channels], self._residues[channels])

    def head(self, channels: Array) -> Array:
        return np.array([_mode_taps(self._poles[c], self._residues[c], OPEN_WINDOW)[0] for c in channels])

    def known(self, channel: int) -> tuple[Array, float]:
        poles = self._poles[channel]
        lags = min(OPEN_WINDOW, 4 * len(poles) + int(TIME_CONSTANTS / (1 - abs(poles).max())))
        return _mode_taps(poles, self._residues[channel], 1 << (lags - 1).bit_length())


@np.errstate(over="ignore", invalid="ignore")
def _mode_taps(poles: Array, residues: Array, lags: int) -> tuple[Array, float]:
    """One channel's taps, and a bound on their rounding in l2. That of a mode's exponent grows with the lag."""
    rates, block = rates_of(poles), math.isqrt(lags - 1) + 1
    steps = np.arange(block)[:, None]
    near, far = np.exp(-steps * rates), residues * np.exp(-steps * block * rates)
    near_rounding, far_rounding = (
        abs(part) * (len(poles) + 4 + 4 * stride * steps * abs(rates)) for part, stride in ((near, 1), (far, block))
    )
    rounding = far_rounding @ abs(near).T + abs(far) @ near_rounding.T
    return (far @ near.T).real.ravel()[:lags], EPSILON * tap_norm(rounding.ravel()[:lags], 2)


def tap_bank(kernels: Any, horizon: Any, skip: Any) -> Bank:
    """The bank for `compress(kernels)`."""
    taps = _matrix("kernels", kernels, "(channels, lags)", float)
    horizon = _horizon(taps.shape[1] if horizon is None else horizon)
    if horizon == "all":
        _horizon(taps.shape[1])
    elif int(horizon) > taps.shape[1]:
        raise InputError(
            f"horizon={horizon} is past the {taps.shape[1]} taps. If they end in zeros, give horizon='all'."
        )
    return TapBank(taps if horizon == "all" else taps[:, : int(horizon)], horizon, _skip(skip, len(taps)))


def mode_bank(
    poles: Any, residues: Any, dt: Any, discretisation: str, conjugates: str, horizon: Any, skip: Any
) -> Bank:
    """The bank for `compress(poles=..., residues=...)`."""
    if conjugates not in CONJUGATES:
        raise unknown("conjugates", conjugates, CONJUGATES)
    if discretisation not in DISCRETISATIONS:
        raise unknown("discretisation", discretisation, DISCRETISATIONS)
    horizon = _horizon("all" if horizon is None else horizon)
    poles = _matrix("poles", poles, "(channels, modes)", complex)
    residues = _matrix("residues", residues, "(channels, modes)", complex)
    if poles.shape not in (residues.shape, (1, residues.shape[1])):
        raise InputError(f"poles have the shape {poles.shape}; give the residues' {residues.shape}, or one shared row.")
    if dt is not None:
        poles, residues = _discretised(poles, residues, _steps(dt, residues.shape, len(poles)), discretisation)
    poles, residues = np.where(residues == 0, 0, poles), CONJUGATES[conjugates] * residues
    hint = " Continuous poles need their step, dt." if dt is None else ""
    if horizon == "all" and not abs(poles).max() <= 1 - NEAREST:
        raise InputError(
            f"Channel {abs(poles).max(axis=1).argmax()} has a pole of modulus {abs(poles).max():.13g}, and on all lags "
            f"none may pass 1 - {NEAREST:g}. Give a number of lags as the horizon.{hint}"
        )
    if conjugates == "listed":
        _check_real(poles, residues)
    if horizon == "all":
        if poles.shape[1] > MAX_MODES:
            raise InputError(f"On all lags a channel takes at most {MAX_MODES} modes. Give a number as the horizon.")
        return ModeBank(poles, residues, _skip(skip, len(poles)))
    taps, slack = map(np.array, zip(*map(_mode_taps, poles, residues, [int(horizon)] * len(poles)), strict=True))
    if not np.isfinite(slack).all():
        raise InputError(f"Channel {np.isfinite(slack).argmin()} overflows within {horizon} lags.{hint}")
    return TapBank(taps, horizon, _skip(skip, len(taps)), slack)


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def _discretised(poles: Array, residues: Array, dt: Array, discretisation: str) -> tuple[Array, Array]:
    rates = dt * poles
    if discretisation == "bilinear":
        poles, gains = (2 + rates) / (2 - rates), 2 / (2 - rates)
    else:
        poles, gains = np.exp(rates), np.where(rates == 0, 1, np.expm1(rates) / rates)
    if not np.isfinite([poles, gains]).all():
        raise InputError("With this dt the poles overflow. A continuous pole that decays has a negative real part.")
    return poles, dt * gains * residues


def _steps(dt: Any, shape: tuple[int, ...], pole_rows: int) -> Array:
    """dt, to broadcast against (channels, modes). S4D has one for each channel, and S5 one for each shared mode."""
    steps, (channels, modes) = _array("dt", dt, float), shape
    if steps.shape == (channels,):
        if channels == modes > pole_rows:
            raise InputError(f"dt could go by channel or by mode. Give it the shape ({channels}, 1) or (1, {modes}).")
        steps = steps[:, None]
    if steps.shape not in {(), (1,), (1, 1), (modes,), (1, modes), (channels, 1), shape} or not (steps > 0).all():
        raise InputError(f"dt must be positive: one number, or one for each of {channels} channels or {modes} modes.")
    return steps


def _check_real(poles: Array, residues: Array) -> None:
    """A sum of n modes is real if its first 2 n taps are. More are read, since slow modes differ only late."""
    lags = max(2 * poles.shape[1], 256)
    for channel, (p, r) in enumerate(zip(poles, residues, strict=True)):
        imaginary = _mode_taps(p / max(1, abs(p).max()), -1j * r, lags)[0]
        if abs(imaginary).max() > PAIRING * abs(r).sum():
            raise InputError(
                f"The modes of channel {channel} do not come in conjugate pairs. If only one of each pair is stored, "
                "as in S4D and S5, give conjugates='implied'. If the output is the real part, as in the LRU, "
                "give conjugates='real_part'."
            )


def _horizon(horizon: Any) -> int | str:
    if isinstance(horizon, str) and horizon == "all":
        return horizon
    if isinstance(horizon, bool) or not isinstance(horizon, Integral) or not 1 <= int(horizon) <= MAX_LAGS:
        raise InputError(f"The horizon must be 'all' or 1 to {MAX_LAGS:,} lags, not {horizon!r}.")
    return int(horizon)


def _skip(skip: Any, channels: int) -> Array | None:
    if skip is None:
        return None
    values = _array("skip", skip, float).squeeze()
    if values.shape not in ((), (channels,)):
        raise InputError(f"skip has the shape {values.shape}; give one number, or one for each of {channels} channels.")
    return np.broadcast_to(values, channels)


def _matrix(name: str, value: Any, layout: str, kind: type) -> Array:
    """A vector is one channel."""
    array = _array(name, value, kind)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} must have the shape {layout} and not be empty; the shape is {array.shape}.")
    return np.atleast_2d(array)


def _array(name: str, value: Any, kind: type) -> Array:
    """A finite array of floats or complex numbers, from NumPy, lists or torch."""
    if hasattr(value, "detach"):
        value = value.detach().cpu().resolve_conj().resolve_neg()
        value = value.cdouble() if value.is_complex() else value.double()
    try:
        array = np.asarray(value)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be one array or tensor, with rows of equal length.") from error
    if array.dtype.kind not in ("biufc" if kind is complex else "biuf"):
        raise InputError(f"{name} must hold {'' if kind is complex else 'real '}numbers, not {array.dtype}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} has NaN or infinity at index {np.argwhere(~np.isfinite(array))[0].tolist()}.")
    return array.astype(kind)
