"""Variable projection that keeps W diagonal: steps move each mode's rate, angle and output direction.

Where the target wants poles outside the class, the best fit is a limit in which modes merge and their residues
grow without bound. A small ridge penalty on U stops that while float64 can still add them up.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from seqtheory.families.linear_rnn.numerics.diagonal_forms import DiagonalForm, blocks, nearby_form
from seqtheory.families.linear_rnn.numerics.pole_fit.reweighting import Squares
from seqtheory.families.linear_rnn.numerics.pole_fit.variable_projection import Fit, Projection, projected
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.least_squares import RidgePath
from seqtheory.numerics.systems.state_space import System
from seqtheory.numerics.tall import triangular_inverse

RIDGE = 1e-8  # No mode is then over 1e8 times the error, so rounding leaves the error about seven digits.
LEAST_TURN = 1e-3  # Radians in a time constant. A pair that turns less is a double pole to six digits.
LONGEST_STEP = 3.0  # In the logarithm of a rate. The linear model says nothing of a longer one.
FASTEST_MOVED = 20.0  # A faster mode is one tap to within the ridge, and its rate has no gradient.


@dataclass(frozen=True, eq=False)
class DiagonalProjection(Projection):
    """Fits with positive poles or, if `is_paired`, complex pairs and at most one positive pole.

    No mode decays at a rate above `fastest`. A fit's `basis` and `misfit` end with a row for each state's penalty.
    """

    is_paired: bool
    fastest: float

    def fit(self, system: System, weighting: Squares) -> Fit | None:
        """The best U for modes of the class that are near the system's."""
        if not np.isfinite(system.W).all():
            return None
        form = nearby_form(system, self.is_paired)
        return self._fitted(form, form.angles != 0, weighting)

    def _fitted(self, form: DiagonalForm, turning: Array, weighting: Squares) -> Fit:
        rates = np.clip(form.rates, *self._limits)
        least = LEAST_TURN * np.minimum(_scales(rates, weighting), 1.0)
        angles = np.clip(np.abs(np.angle(np.exp(1j * form.angles))), least, np.pi - least)
        directions = np.where(np.sin(form.angles)[:, None] < 0, form.directions.conj(), form.directions)
        if directions.shape[1] == 1:
            directions = np.ones_like(directions)
        system = DiagonalForm(rates, turning * angles, directions).system(self.values.shape[2])
        return self._solved(system, weighting.grid.states(system.W, system.C), weighting)

    @property
    def _limits(self) -> tuple[float, float]:
        return -np.log(self.radius), min(self.fastest, FASTEST_MOVED)

    def _solved(self, system: System, states: Array, weighting: Squares) -> Fit:
        columns, count = weighting.rows(states), len(system.W)
        penalties = RIDGE * np.linalg.norm(columns, axis=0) + 1e-100  # A state may vanish on the grid.
        basis, factor = np.linalg.qr(np.vstack([columns, np.diag(penalties)]))
        wanted = _with_zero_rows(weighting.rows(self.values), count)
        coordinates = basis.T @ wanted
        U = triangular_inverse(factor) @ coordinates
        U += triangular_inverse(factor) @ (coordinates - factor @ U)  # An explicit inverse loses digits.
        residual = self.values - (states.reshape(-1, count) @ U).reshape(self.values.shape)
        return Fit(system._replace(U=U), weighting, states, residual, basis, wanted - basis @ coordinates)

    def _linearised(self, fit: Fit) -> tuple[RidgePath, Callable[[Array], Fit | None]]:
        """A rate moves in its logarithm and an angle in units of the rate, so that a unit step changes a mode alike."""
        form, (W, U, C) = DiagonalForm.of(fit.system), fit.system
        scales, turning, modes = _scales(form.rates, fit.weighting), form.angles != 0, len(form.rates)
        turns = np.minimum(scales, 1.0)
        by_rate, by_angle, by_readout = _derivatives(fit)
        parts = [by_rate * scales, (by_angle * turns)[..., turning], by_readout]
        derivatives = np.concatenate(parts, axis=-1)
        jacobian = _with_zero_rows(fit.weighting.rows(derivatives.reshape(*derivatives.shape[:2], -1)), len(W))
        jacobian = jacobian.reshape(*fit.misfit.shape, -1)

        # A rate at a limit stays there while the descent points outwards.
        descent, (slowest, fastest) = np.tensordot(fit.misfit, jacobian[..., :modes]), self._limits
        is_held = np.where(descent < 0, form.rates < 1.001 * slowest, form.rates > 0.999 * fastest)
        jacobian[..., np.flatnonzero(is_held)] = 0.0

        def take(step: Array) -> Fit:
            of_rates, of_angles, of_readout = np.split(step, [modes, modes + turning.sum()])
            rates = form.rates + scales * np.expm1(np.clip(of_rates, -LONGEST_STEP, LONGEST_STEP))
            angles = form.angles.copy()
            angles[turning] += turns[turning] * of_angles
            readout = C + of_readout.reshape(C.shape) if len(of_readout) else C
            directions = DiagonalForm.of(System(W, U, readout)).directions
            return self._fitted(DiagonalForm(rates, angles, directions), turning, fit.weighting)

        return projected(fit, jacobian.reshape(len(jacobian), -1), np.ones(jacobian.shape[-1])), take


def _scales(rates: Array, weighting: Squares) -> Array:
    """The reciprocal of the number of lags for which each mode is seen."""
    return rates + 1 / weighting.grid.stop


def _with_zero_rows(rows: Array, count: int) -> Array:
    return np.vstack([rows, np.zeros((count, rows.shape[1]))])


def _derivatives(fit: Fit) -> tuple[Array, Array, Array]:
    """Of the kernel (nodes, outputs, inputs, ...) by each mode's rate, by its angle, and by each entry of C.

    The first two are made of s C W^s, the second half of a cascade of two copies. With one output, U can do all that
    C can, so the last is empty.
    """
    (W, U, C), grid = fit.system, fit.weighting.grid
    firsts, outputs = blocks(W)[0], len(C)
    cascade = np.kron([[1.0, 1.0], [0.0, 1.0]], W)
    ramps = grid.states(cascade, np.hstack([C, np.zeros_like(C)]))[:, :, None, len(W) :]
    quarter_turn = np.sign(W - W.T)
    by_rate = np.add.reduceat(-ramps * U.T, firsts, axis=-1)
    by_angle = np.add.reduceat(ramps * (quarter_turn @ U).T, firsts, axis=-1)
    if outputs == 1:
        return by_rate, by_angle, by_rate[..., :0]
    by_readout = np.einsum("op,kin->koipn", np.eye(outputs), grid.states(W.T, U.T))
    return by_rate, by_angle, by_readout.reshape(*by_rate.shape[:3], -1)
