"""A plugin's construction joins the static contest, on the public API alone."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import seqtheory as st
from seqtheory.engine import registry


@pytest.fixture
def plugin(monkeypatch):
    """Registers the given solvers in place of those given before, for one test."""
    built_in = registry.entries

    def use(*solvers):
        added = {"solver": {cls.name: SimpleNamespace(value=cls, origin="test") for cls in solvers}}
        monkeypatch.setattr(registry, "entries", lambda kind: built_in(kind) | added.get(kind, {}))

    return use


@dataclass(frozen=True)
class Absolute(st.Function):
    """|x_0 - x_1|, for which no built-in construction is exact."""

    region = st.Cube(2)

    def evaluate(self, x):
        return np.abs(x[:, 0] - x[:, 1])


@dataclass(frozen=True)
class TwoUnits(st.Solver):
    """|t| = relu(t) + relu(-t)."""

    family = "construct"
    height: float = 1.0

    def declines(self, problem):
        is_apt = isinstance(problem.target, Absolute) and problem.architecture.name == "relu_network"
        return None if is_apt else "needs the absolute value, and ReLUs"

    def check(self, problem, budget, runtime):
        if budget["width"] < 2:
            raise st.InputError("It needs two units.")

    def solve(self, problem, jobs, runtime):
        weights = {
            "layers.0.weight": np.array([[1.0, -1.0], [-1.0, 1.0]]),
            "layers.0.bias": np.zeros(2),
            "layers.1.weight": np.full((1, 2), self.height),
            "layers.1.bias": np.zeros(1),
        }
        return (st.Solution(job, weights) for job in jobs)


def rows(target=None, architecture="relu_network", **options):
    table = st.sweep(target or Absolute(), architecture, **{"width": 2, "norm": "l2", **options}).table
    assert (table.status == "ok").all(), table.reason.tolist()
    return table


def test_a_plugin_wins_where_it_fits(plugin):
    plugin(TwoUnits)
    narrow, wide = rows(width=[1, 2]).itertuples()
    assert narrow.construction != "two_units" and "passed_over" not in narrow._fields
    assert (wide.construction, wide.error, wide.units, wide.layers) == ("two_units", 0, 2, 1)


@dataclass(frozen=True)
class Poor(TwoUnits):
    priority = 34
    height: float = 9.0


def test_priority_does_not_win_a_contest(plugin):
    plugin(Poor)
    assert rows().construction.item() in ("constant", "random_features")


@dataclass(frozen=True)
class Raises(TwoUnits):
    def solve(self, problem, jobs, runtime):
        raise KeyError("depth")


@dataclass(frozen=True)
class NotFinite(TwoUnits):
    def solve(self, problem, jobs, runtime):
        (solution,) = super().solve(problem, jobs, runtime)
        yield st.Solution(solution.job, solution.weights | {"layers.1.bias": np.array([np.nan])})


@dataclass(frozen=True)
class OverBudget(TwoUnits):
    def check(self, problem, budget, runtime):
        pass


@pytest.mark.parametrize(
    ("solver", "width", "fault"), [(Raises, 2, "KeyError"), (NotFinite, 2, "not finite"), (OverBudget, 1, "over the")]
)
def test_a_faulty_contestant_is_passed_over_and_named(plugin, solver, width, fault):
    without = rows(width=width).error.item()
    plugin(solver)
    row = rows(width=width).iloc[0]
    assert row.error == without and row.passed_over.startswith(solver.name) and fault in row.passed_over


@dataclass(frozen=True)
class ForKernels(TwoUnits):
    def declines(self, problem):
        return None if problem.target.kernel(1).any() else "needs a first tap"


def test_a_solver_that_cannot_judge_a_static_problem_is_left_out(plugin, caplog):
    plugin(ForKernels, TwoUnits)
    assert rows().construction.item() == "two_units" and "leaves out for_kernels: AttributeError" in caplog.text


@dataclass(frozen=True)
class Recentred(st.Solver):
    """The best construction, moved so that its error has mean 0."""

    family = "construct"

    def declines(self, problem):
        return st.solvers.BestConstruction().declines(problem)

    def reads(self, problem, budget):
        return st.solvers.BestConstruction().reads(problem, budget)

    def solve(self, problem, jobs, runtime):
        x, y = problem.target.sample(np.random.default_rng(0), 4000, 1)
        for best in st.solvers.BestConstruction().solve(problem, jobs, runtime):
            shift = (y - problem.model(best.job.budget, best.weights).predict(x)).mean()
            yield st.Solution(best.job, best.weights | {"layers.1.bias": best.weights["layers.1.bias"] + shift})


def test_a_contestant_may_hold_a_contest_of_its_own(plugin):
    without = rows("cusp", "threshold_network", width=3).error.item()
    plugin(Recentred)
    row = rows("cusp", "threshold_network", width=3).iloc[0]
    assert row.construction == "recentred" and row.error < without and "passed_over" not in row


@dataclass(frozen=True)
class RandomLine(st.Solver):
    family = "construct"

    def declines(self, problem):
        return None if problem.architecture.name == "polynomial" else "needs polynomials"

    def is_random(self, problem):
        return True

    def solve(self, problem, jobs, runtime):
        for job in jobs:
            yield st.Solution(job, {"coefficients": np.array([job.seed, 0.5]), "interval": np.array([0.0, 1.0])})


def test_a_plugin_meets_the_fit_of_a_series_and_brings_its_seeds(plugin):
    plugin(RandomLine)
    table = rows("square", "polynomial", norm="sup", seeds=[0, 1])
    assert table.construction.tolist() == ["minimax"] * 2 and table.error.tolist() == pytest.approx([1 / 8] * 2)


@dataclass(frozen=True)
class Perceptron(st.Architecture):
    """Its field has the name that our networks use, and its weights have other names."""

    domains = ("static",)
    axes = {"width": st.Axis((2,), 8)}  # noqa: RUF012
    activation: str = "relu"

    def build(self, budget, signature):
        from torch import nn

        return nn.Sequential(nn.Linear(signature.inputs, budget["width"]), nn.ReLU(), nn.Linear(budget["width"], 1))


def test_a_field_named_activation_makes_no_network_of_ours():
    row = st.sweep("square", Perceptron(), solver="construct").table.iloc[0]
    assert row.status == "declined"
    problem = st.Problem(st.targets.Square(), Perceptron(), "sup", None)
    assert all(entry.value().declines(problem) for entry in registry.entries("bound").values())


@dataclass(frozen=True)
class ForPerceptrons(TwoUnits):
    def declines(self, problem):
        return None if isinstance(problem.architecture, Perceptron) else "needs a perceptron"


def test_a_budget_that_no_contestant_fills_is_refused(plugin):
    plugin(ForPerceptrons)
    with pytest.raises(st.InputError, match=r"No construction fits .* for_perceptrons: .*two units"):
        st.sweep(Absolute(), Perceptron(), width=1)


def test_a_new_or_edited_contestant_makes_a_new_fit(plugin, tmp_path):
    def winner():
        return rows(out=tmp_path).construction.item() == "tunable"

    def tunable(height):
        def solve(self, problem, jobs, runtime):
            return TwoUnits(height).solve(problem, jobs, runtime)

        return dataclass(frozen=True)(type("Tunable", (TwoUnits,), {"solve": solve, "__module__": __name__}))

    assert not winner()
    plugin(tunable(1.0))
    assert winner()
    plugin(tunable(9.0))
    assert not winner()


def test_the_contest_reads_its_contestants(plugin):
    def reads(*solvers, effort="standard"):
        plugin(*solvers)
        problem = st.Problem(Absolute(), st.architectures.ReluNetwork(), "l2", None, effort)
        return st.solvers.BestConstruction().reads(problem, {"width": 2, "depth": 1})

    assert reads() == reads(effort="tight") == reads(RandomLine) != reads(TwoUnits) != reads(Poor)
    assert TwoUnits() in reads(TwoUnits)["contestants"]
