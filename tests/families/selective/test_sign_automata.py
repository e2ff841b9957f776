"""The constructed automata make no mistake, however long the word."""

import numpy as np
import pytest

import seqtheory as st
from seqtheory.families.selective.automata import reflections

A = st.architectures
NEGATIVE = {"negative_eigenvalues": True, "bare": True}


def assert_exact(target, architecture, width, length=600):
    problem, budget = st.Problem(target, architecture, "error_rate", length), {"width": width, "depth": 1}
    solver = st.solvers.ReflectionAutomaton()
    assert solver.declines(problem) is None
    solver.check(problem, budget, st.Runtime())
    (solution,) = solver.solve(problem, [st.Job(budget)], st.Runtime())
    x, y = target.sample(np.random.default_rng(0), 3, length)
    np.testing.assert_allclose(problem.model(budget, solution.weights).predict(x), y, atol=1e-12)


@pytest.mark.parametrize("cls", [A.GLA, A.Mamba2, A.DeltaNet, A.GatedDeltaNet, A.Mamba, A.MinGRU])
def test_one_state_holds_parity(cls):
    architecture = cls(**NEGATIVE, **({} if cls in (A.Mamba, A.MinGRU) else {"value_size": 1}))
    assert architecture.carried_state({"width": 1, "depth": 1}, st.Signature(2, 2)).size == 1
    assert_exact(st.targets.Parity(), architecture, 1, length=4096)


@pytest.mark.parametrize(
    "architecture",
    [
        A.GLA(**NEGATIVE, heads=2),
        A.Mamba2(**NEGATIVE, heads=4),
        A.Mamba(**NEGATIVE, state_size=2),
        A.MinGRU(**NEGATIVE),
    ],
    ids=lambda each: each.name,
)
def test_diagonal_layers_hold_several_parities_with_room_to_spare(architecture):
    assert_exact(st.targets.GroupProduct(group="Z2xS2xZ2"), architecture, 4)


@pytest.mark.parametrize("value_size", [1, None])
@pytest.mark.parametrize(
    ("group", "width", "count"),
    [("S3", 2, 2), ("Z60", 2, 2), ("S4", 3, 2), ("A5", 3, 2), ("S5", 4, 4), ("S3xZ2", 5, 4)],
)
def test_reflections_hold_any_group(group, width, count, value_size):
    architecture = A.GatedDeltaNet(**NEGATIVE, reflections=count, value_size=value_size, heads=1 + (width == 5))
    assert_exact(st.targets.GroupProduct(group=group), architecture, width)


def test_a_permutation_takes_as_many_reflections_as_swaps():
    """Stirling's numbers of the first kind count the permutations of five by their cycles."""
    counts = [len(reflections(R)) for R in st.targets.GroupProduct(group="S5").representation()]
    assert np.bincount(counts).tolist() == [1, 10, 35, 50, 24]


@pytest.mark.parametrize(
    ("group", "architecture", "reason"),
    [
        ("Z2", A.LinearAttention(), "linear attention has only 1"),
        ("Z2", A.DeltaNet(), "negative_eigenvalues=true"),
        ("Z2", A.GLA(**NEGATIVE, taps=2), "taps=1"),
        ("S3", A.DeltaNet(**NEGATIVE), "reflections=2"),
        ("Z3", A.Mamba(**NEGATIVE), "cannot rotate"),
        ("Z2xZ2", A.Mamba2(**NEGATIVE), "heads=2"),
    ],
)
def test_the_others_are_declined_with_the_reason(group, architecture, reason):
    problem = st.Problem(st.targets.GroupProduct(group=group), architecture.for_solver("construct"), "error_rate", 16)
    assert reason in st.solvers.ReflectionAutomaton().declines(problem)


def test_a_sweep_builds_the_bare_layer_and_refuses_too_narrow_a_one():
    architecture = A.DeltaNet(negative_eigenvalues=True, reflections=2, value_size=1)
    row = st.sweep("group_product", architecture, width=2, solver="construct", effort="fast").table.iloc[0]
    assert (row.error, row.states, row.unbuffered_states, row.depth) == (0, 2, 2, 1)
    with pytest.raises(st.InputError, match="width of at least 2"):
        st.sweep("group_product", architecture, width=1, solver="construct")
