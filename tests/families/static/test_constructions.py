"""Each construction is a real network within its budget, or is refused with the size that it needs."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.engine import registry
from seqtheory.families.static.solvers.construction import Construction

T = st.targets
CASES = [
    ("uniform_steps", T.Cusp(), "threshold_network"),
    ("adaptive_steps", T.Zigzag(), "threshold_network"),
    ("uniform_knots", T.Wave(), "relu_network"),
    ("adaptive_knots", T.Tent(3), "relu_network"),
    ("balanced_knots", T.PeriodicCusp(), "relu_network"),
    ("sampled_units", T.Barron(3), "cosine_network"),
    ("random_features", T.Bell(2), "threshold_network"),
    ("constant", T.Daniely(), "relu_network"),
    ("box_grid", T.Barron(1), "relu_network"),
    ("box_grid", T.Barron(3), "relu_network"),
    ("box_grid", T.Barron(12), "threshold_network"),
    ("bump_grid", T.Barron(3), "radial_network"),
    ("tent_composition", T.Tent(7), "relu_network"),
    ("leading_teeth", T.Tent(7), "relu_network"),
    ("radial_composition", T.Daniely(), "relu_network"),
    ("yarotsky_polynomial", T.Square(), "relu_network"),
    ("yarotsky_polynomial", T.Product(7), "relu_network"),
    ("yarotsky_polynomial", T.Polynomial((1.0,) * 7), "relu_network"),
    ("yarotsky_smooth", T.Wave(1), "relu_network"),
    ("yarotsky_smooth", T.Barron(2), "relu_network"),
]


@pytest.mark.parametrize(("name", "target", "architecture"), CASES, ids=lambda value: getattr(value, "label", None))
def test_a_construction_keeps_to_its_size_and_is_a_torch_network(name, target, architecture):
    problem = st.Problem(target, registry.make("architecture", architecture), "l2", None)
    solver, x, built = registry.make("solver", name), target.sample(np.random.default_rng(0), 50, 1)[0], 0
    for width, depth in itertools.product([1, 2, 3, 7, 40, 200], [1, 2, 7]):
        budget = {
            axis: value for axis, value in [("width", width), ("depth", depth)] if axis in problem.architecture.axes
        }
        size = solver.size(problem, budget)
        if not size.fits(budget):
            with pytest.raises(st.InputError, match=f"needs width {size.width} and depth {size.depth}"):
                solver.check(problem, budget, st.Runtime())
            continue
        (solution,) = solver.solve(problem, [st.Job(budget, 0)], st.Runtime())
        model, used = problem.model(budget, solution.weights), problem.architecture.declared(budget, solution.weights)
        module, built = model.module(), built + 1
        assert used["width"] <= size.width and used.get("depth", 1) == solution.details["layers"] <= size.depth
        parameters = sum(tensor.numel() for tensor in module.parameters())
        assert parameters == problem.architecture.count(budget, solution.weights)
        assert sum(tensor.count_nonzero() for tensor in module.parameters()) <= size.weights
        np.testing.assert_allclose(module(torch.tensor(x)).detach(), model.predict(x), rtol=1e-6, atol=1e-6)
    assert built


@pytest.mark.parametrize(
    ("name", "target", "architecture"),
    [*CASES, *((fit, T.Cusp(), "polynomial") for fit in ("minimax", "least_squares", "least_deviations"))],
    ids=lambda value: getattr(value, "label", None),
)
def test_a_construction_reads_the_norm_just_where_its_weights_depend_on_it(name, target, architecture):
    solver, family = registry.make("solver", name), registry.make("architecture", architecture)
    budget = {axis: {"width": 150, "depth": 7}[axis] for axis in family.axes}
    target = T.Cusp() if name == "adaptive_knots" else target
    problems = st.Problem(target, family, "l1", None), st.Problem(target, family, "l2", 8, "tight")
    one, other = (next(solver.solve(problem, [st.Job(budget, 0)], st.Runtime())).weights for problem in problems)
    same = all(np.array_equal(one[key], other[key]) for key in one)
    assert (solver.reads(problems[0], budget) == solver.reads(problems[1], budget)) == same
    assert solver.reads(problems[0], budget) == solver.reads(st.Problem(target, family, "l1", 8, "fast"), budget)


def test_every_construction_has_a_case():
    classes = [entry.value for entry in registry.entries("solver").values()]
    assert {cls.name for cls in classes if issubclass(cls, Construction)} == {name for name, _, _ in CASES}


@pytest.mark.parametrize(
    ("solver", "architecture", "size"),
    [
        ({"name": "box_grid", "cells": 4}, "relu_network", "3.40e38"),
        ({"name": "bump_grid", "cells": 2}, "radial_network", "18,446,744,073,709,551,616"),
        ("yarotsky_smooth", "relu_network", "2.37e23"),
        ("sampled_units", "relu_network", "69,206,017 weights"),
    ],
)
def test_a_construction_past_the_limit_is_refused_with_its_size(solver, architecture, size):
    with pytest.raises(st.InputError, match=f"{size}.*the limit is 33,554,432"):
        st.sweep(T.Barron(64), architecture, solver=solver, width=2**20 if "relu" in architecture else 64)


@pytest.mark.parametrize(
    ("target", "width", "depth", "winner"),
    [
        (T.Square(), 16, 1, "balanced_knots"),
        (T.Square(), 3, 8, "yarotsky_polynomial"),
        (T.Tent(10), 2, 10, "tent_composition"),
        (T.Tent(10), 4, 4, "leading_teeth"),
        (T.Radial(), 64, 2, "radial_composition"),
        (T.Barron(2), 64, 1, "random_features"),
    ],
    ids=lambda value: getattr(value, "label", None),
)
def test_auto_gives_the_best_construction_of_each_budget(target, width, depth, winner):
    table = st.sweep(target, "relu_network", width=width, depth=depth, norm="l2").table
    assert table.construction.tolist() == [winner]


def test_auto_runs_once_on_an_interval():
    assert st.sweep("ramp", "threshold_network", width=4, seeds=[0, 1, 2]).table.seed.isna().tolist() == [True]


def test_adaptive_knots_land_on_the_corners():
    table = st.sweep(T.Zigzag(turns=20), "relu_network", solver="adaptive_knots", width=[21, 50]).table
    assert (table.error < 1e-14).all() and (table.pieces == 21).all()


def test_bumps_converge_fast_in_few_dimensions_and_stall_in_many():
    few, many = (st.sweep(T.Barron(d), "radial_network", width=256).table.error.item() for d in (2, 64))
    assert few < 1e-4 and 0.4 < many < 0.7


def test_a_sparse_network_survives_the_store(tmp_path):
    st.sweep(T.Barron(2), "relu_network", solver="box_grid", width=400, depth=2, out=tmp_path)
    results = st.load(tmp_path)
    module = results.model(results.table.trial.item())
    x, y = T.Barron(2).sample(np.random.default_rng(0), 4000, 1)
    assert "layers.1.indices" in module.state_dict()
    assert (module(torch.tensor(x)).detach().numpy() - y).std() == pytest.approx(results.table.error.item(), rel=0.05)


def test_a_dense_network_past_the_limit_is_not_built():
    with pytest.raises(st.InputError, match="100,040,001 weights"):
        st.architectures.ReluNetwork().build({"width": 10_000, "depth": 2}, st.Signature(1, 1))


@dataclass(frozen=True)
class FarParabola(st.Function):
    """x^2 on [0, 1], in other units."""

    region = st.Cube(1, 1e10, 1e10 + 300)

    def evaluate(self, x):
        return 1e3 * ((x - 1e10) / 300) ** 2


@pytest.mark.parametrize("architecture", ["relu_network", "threshold_network", "radial_network", "polynomial"])
def test_training_beats_a_constant_in_any_units(architecture):
    results = st.sweep(FarParabola(), architecture, solver={"name": "gradient", "steps": 300}, width=8, norm="l2")
    error, (x, y) = results.table.error.item(), FarParabola().sample(np.random.default_rng(0), 4000, 1)
    assert error < 0.3 * 1e3 * (4 / 45) ** 0.5
    found = results.model(results.table.trial.item())(torch.tensor(x)).detach().numpy()
    assert np.sqrt(np.mean((found - y) ** 2)) == pytest.approx(error, rel=0.1)
