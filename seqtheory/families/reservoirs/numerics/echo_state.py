"""The echo state property: proven where a theorem applies, else watched on the inputs at hand."""

import math
from typing import Literal, NamedTuple

import numpy as np

from seqtheory.families.reservoirs.numerics.dynamics import STRIDE, Dynamics, Proof, have_met
from seqtheory.numerics.arrays import Array

FORGOTTEN = 1e-8  # Of the first distance of two runs: its square is rounding, so no regression sees it.
PATIENCE = 4096  # Steps watched: enough to forget at the rate 0.995.
STARTS = 16  # They fill the lanes of one scan, so they cost no more than two would.


class EchoState(NamedTuple):
    """What is known of a reservoir's echo state property, and after how many steps its start is forgotten.

    `observed`: runs from different states met. `undecided`: they were still approaching after PATIENCE steps.
    `fails`: they had stopped approaching. In those two cases `washout` is None.
    """

    status: Literal["proven", "observed", "undecided", "fails"]
    washout: int | None
    proof: Proof | None = None


def examine(dynamics: Dynamics, rest: Array, x: Array, support: tuple[float, float]) -> EchoState:
    """Prove the property for all inputs with entries in `support`, or else observe it on x (time, inputs)."""
    proof = dynamics.proof(*support)
    if proof is None:
        return observe(dynamics, rest, x)
    steps = proof.depth or math.ceil(math.log(FORGOTTEN / proof.constant) / math.log(max(proof.rate, FORGOTTEN)))
    return EchoState("proven", steps, proof)


def observe(dynamics: Dynamics, rest: Array, x: Array) -> EchoState:
    """Drive the reservoir by x, repeated as needed, from `rest` and from random states in the unit cube."""
    h = np.random.default_rng(0).uniform(-1, 1, (STARTS, len(rest)))
    h[0] = rest
    distances = []
    for start in range(0, PATIENCE, STRIDE):
        inputs = x.take(np.arange(start, start + STRIDE), axis=0, mode="wrap")
        h = dynamics.run(np.broadcast_to(inputs, (STARTS, *inputs.shape)), h)[:, -1]
        if not np.isfinite(h).all():
            return EchoState("fails", None)
        distances.append(np.abs(h - h[0]).max())
        if distances[-1] <= FORGOTTEN:
            return EchoState("observed", start + STRIDE)
    _, _, earlier, later = np.reshape(distances, (4, -1))
    has_fallen = later.max() < 0.75 * earlier.max()  # By more than the peaks of a lasting distance vary.
    approaching = has_fallen or (np.diff(later) < 0).all()
    return EchoState("undecided" if approaching else "fails", None)


def rest_state(dynamics: Dynamics, level: Array) -> Array:
    """The state that the constant input `level` (inputs,) leads to."""
    h, silence = np.zeros((1, dynamics.units)), np.tile(level, (1, 4 * STRIDE, 1))
    for _ in range(PATIENCE // silence.shape[1]):
        states = dynamics.run(silence, h)
        h = states[:, -1]
        if have_met(h, states[:, -2]):
            break
    return h[0].copy()


def columns(echo: EchoState) -> dict[str, float | int | str | bool | None]:
    """The status, its proof, the rate of contraction and the washout, as columns of the results table."""
    proof = echo.proof
    return {
        "echo_state": echo.status,
        "echo_state_proof": proof.source if proof else None,
        "contraction": proof.rate if proof and not proof.depth else None,
        "washout": echo.washout,
    }
