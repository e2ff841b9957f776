"""The automata for products in groups are exact, at the widths that the manual gives."""

import numpy as np
import pytest

import seqtheory as st
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime
from seqtheory.core.tokens import one_hot
from seqtheory.families.recurrent.architectures import GRU, LSTM, RNN
from seqtheory.families.recurrent.solvers.tracking import GroupAutomaton

CELLS = {"tanh": RNN(), "relu": RNN("relu"), "hardtanh": RNN("hardtanh"), "gru": GRU(), "lstm": LSTM()}
UNITS = {
    "Z2": (2, 2, 2, 1, 1),
    "Z3": (4, 3, 2, 2, 2),
    "Z7": (12, 3, 2, 6, 6),
    "S3": (10, 6, 6, 5, 5),
    "A5": (118, 60, 60, 59, 59),
}
CASES = [(group, *each) for group, widths in UNITS.items() for each in zip(CELLS, widths, strict=True)]


def constructed(group, cell, **budget):
    problem = Problem(st.targets.GroupProduct(group=group), CELLS[cell], "error_rate", 16)
    (solution,) = GroupAutomaton().solve(problem, [Job(budget)], Runtime())
    return problem.target, problem.model(budget, solution.weights), solution.details["tracked_states"]


def answers(target, model, batch, length):
    tokens, labels = target.labelled(np.random.default_rng(0), batch, length)
    return model.predict(one_hot(tokens, target.signature.inputs)), labels


@pytest.mark.parametrize(("group", "cell", "width"), CASES)
def test_long_words_have_no_mistake(group, cell, width):
    target, model, tracked = constructed(group, cell, width=width)
    probabilities, labels = answers(target, model, 4, 2000)
    assert tracked == target.signature.outputs
    assert np.take_along_axis(probabilities, labels[..., None], 2).min() > 1 - 1e-12
    assert width == 1 or constructed(group, cell, width=width - 1)[2] < tracked


@pytest.mark.parametrize(("group", "cell", "width"), [case for case in CASES if case[0] in ("Z2", "S3")])
def test_spare_units_and_layers_change_nothing(group, cell, width):
    target, model, _ = constructed(group, cell, width=width + 2, depth=3)
    probabilities, labels = answers(target, model, 32, 50)
    assert np.array_equal(probabilities.argmax(2), labels)


@pytest.mark.parametrize(
    ("group", "cell", "width", "states"),
    [
        ("S3", "gru", 4, 3),
        ("S3", "lstm", 1, 2),
        ("S4", "relu", 9, 8),
        ("Z12", "tanh", 7, 4),
        ("Z5", "gru", 3, 1),
        ("Z2xZ2xZ2xZ2", "gru", 1, 2),
    ],
)
def test_a_narrow_network_tracks_cosets(group, cell, width, states):
    target, model, tracked = constructed(group, cell, width=width, depth=2)
    probabilities, labels = answers(target, model, 16, 1000)
    assert tracked == states
    assert np.mean(probabilities.argmax(2) == labels) == pytest.approx(states / target.signature.outputs, abs=0.02)


def test_a_sweep_scores_it_at_any_length_and_with_one_bit():
    table = st.sweep("parity", "gru", width=1, solver="construct", horizon=[16, 512]).table
    assert list(table.error) == [0, 0]
    assert st.sweep("parity", "gru", width=1, bits=1, solver="construct").table.error[0] == 0
    (row,) = st.sweep("parity", RNN(dt=0.5), width=2, solver="construct").rows
    assert "builds no RNN with dt" in row["reason"]
