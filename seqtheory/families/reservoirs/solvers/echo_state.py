"""The columns that say what is known of a reservoir's echo state property, whichever solver gave its weights."""

import math
from typing import TYPE_CHECKING

import numpy as np

from seqtheory.core.problem import Details, Problem
from seqtheory.core.target import Filter
from seqtheory.families.reservoirs.architectures.reservoir import Reservoir
from seqtheory.numerics.arrays import Arrays

if TYPE_CHECKING:
    from seqtheory.families.reservoirs.numerics.echo_state import EchoState

OBSERVED_STEPS = 256


def columns(echo: "EchoState") -> Details:
    """The status, its proof, the rate of contraction and the washout."""
    proof = echo.proof
    return {
        "echo_state": echo.status,
        "echo_state_proof": proof.source if proof else None,
        "contraction": proof.rate if proof and not proof.depth else None,
        "washout": echo.washout,
    }


def examined(problem: Problem, weights: Arrays) -> Details:
    """`columns` for these weights, on the target's inputs; none if the model is no reservoir."""
    target, reservoir = problem.target, problem.architecture
    if not (isinstance(reservoir, Reservoir) and weights):
        return {}
    from seqtheory.families.reservoirs.numerics.echo_state import examine

    x, _ = target.sample(np.random.default_rng(0), 1, OBSERVED_STEPS)
    support = target.law.support if isinstance(target, Filter) else (-math.inf, math.inf)
    return columns(examine(reservoir.dynamics(weights), weights["rest"], x[0], support))
