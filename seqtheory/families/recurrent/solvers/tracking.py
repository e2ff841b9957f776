"""Exact automata for the running product in a group."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from seqtheory.core.architecture import LOGITS, Budget, builds_own_module
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.core.tokens import HasGroup
from seqtheory.families.recurrent.architectures import RNN, Recurrent, shape
from seqtheory.families.recurrent.automata import Automaton, automaton, passing
from seqtheory.families.recurrent.layers import stacked
from seqtheory.numerics.arrays import Array, Arrays

SHARP = 64.0  # The right logit leads by half of it, which leaves a wrong class the probability 1e-14.
MOST_PAIRED = 64  # Cyclic subgroups that are joined in pairs: some 2,000 closures, and about a second.


@dataclass(frozen=True)
class GroupAutomaton(Solver):
    """Builds an `rnn`, `gru` or `lstm` that tracks a product exactly or, if it is too narrow, up to a subgroup."""

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 5  # Below training, which is what `solver=auto` means for these.

    def declines(self, problem: Problem) -> str | None:
        architecture = problem.architecture
        if not (isinstance(architecture, Recurrent) and builds_own_module(architecture)):
            return "builds only RNNs, GRUs and LSTMs"
        if not isinstance(problem.target, HasGroup):
            return "needs the product in a group as its target"
        return "builds no RNN with dt" if isinstance(architecture, RNN) and architecture.dt else None

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        return self.identity()

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        architecture, table = cast(Recurrent, problem.architecture), cast(HasGroup, problem.target).cayley_table()
        for job in jobs:
            width, depth = shape(job.budget)
            weights, tracked = _guessing(architecture, width, depth, len(table)), 1
            for answers, moves in _quotients(problem, table):
                if len((found := automaton(architecture, moves)).decoder) <= width:
                    weights, tracked = _network(architecture, found, answers, width, depth), len(moves)
                    break
            yield Solution(job, weights | {LOGITS: np.zeros(0)}, {"tracked_states": tracked})


def _quotients(problem: Problem, table: Array) -> Iterator[tuple[Array, Array]]:
    """For each subgroup H but the whole, from the least: an element of each coset H p, and the moves between them."""
    if len(table) > 1:
        yield np.arange(len(table)), table
    for subgroup in problem.shared("subgroups", lambda: _subgroups(table)):
        elements, coset = np.unique(table[list(subgroup)].min(axis=0), return_inverse=True)
        yield elements, coset[table[elements]]


def _subgroups(table: Array) -> list[tuple[int, ...]]:
    """A proper subgroup of each order that is found, from the smallest. One of each order is given a generator more."""
    cyclic = {_generated(table, [element]): element for element in range(len(table))}
    generators = list(cyclic.values())[:: -(-len(cyclic) // MOST_PAIRED)]
    found = [*cyclic, *(_generated(table, list(pair)) for pair in itertools.combinations(generators, 2))]
    by_order: dict[int, tuple[int, ...]] = {}
    while found:
        if 1 < len(subgroup := found.pop()) < len(table) and len(subgroup) not in by_order:
            by_order[len(subgroup)] = subgroup
            found += [_generated(table, [*subgroup, element]) for element in generators]
    return [by_order[order] for order in sorted(by_order)]


def _generated(table: Array, generators: list[int]) -> tuple[int, ...]:
    reached, new = {0}, {0}
    while new:
        new = set(table[np.ix_(list(new), generators)].ravel().tolist()) - reached
        reached |= new
    return tuple(sorted(reached))


def _network(architecture: Recurrent, found: Automaton, answers: Array, width: int, depth: int) -> Arrays:
    """The largest logit is that of the nearest code. An element that is no state's answer gets a code of its own."""
    units, classes = len(found.decoder), found.layer["U"].shape[1]
    codes = np.full(classes, found.codes.max() + 1)
    codes[answers] = found.codes
    C = np.outer(codes, np.pad(found.decoder, (0, width - units)))
    layers = [_widened(found.layer, units, width), *[passing(architecture, width)] * (depth - 1)]
    return stacked(layers, SHARP * C, -SHARP * codes**2 / 2)


def _guessing(architecture: Recurrent, width: int, depth: int, classes: int) -> Arrays:
    """A network that finds all classes equally likely."""
    idle = {name: 0 * array for name, array in passing(architecture, width).items()}
    first = idle | {"U": np.zeros((len(idle["U"]), classes))}
    return stacked([first, *[idle] * (depth - 1)], np.zeros((classes, width)), np.zeros(classes))


def _widened(layer: Arrays, units: int, width: int) -> Arrays:
    """The layer with idle units added to each gate."""
    widened = {}
    for name, array in (layer | {"W": np.pad(layer["W"], ((0, 0), (0, width - units)))}).items():
        idle = np.zeros((width - units, *array.shape[1:]))
        widened[name] = np.concatenate([part for gate in np.split(array, len(array) // units) for part in (gate, idle)])
    return widened
