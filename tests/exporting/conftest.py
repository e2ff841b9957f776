from dataclasses import dataclass

import numpy as np
import pytest

import seqtheory as st


@dataclass(frozen=True)
class Untrained(st.Solver):
    """The initial weights, with no parameter left at zero."""

    def declines(self, problem):
        return None

    def solve(self, problem, jobs, runtime):
        for job in jobs:
            module, rng = (
                problem.architecture.initial(job.budget, problem.target.signature, 0),
                np.random.default_rng(0),
            )
            weights = {name: tensor.numpy() for name, tensor in module.state_dict().items()}
            for name, _ in module.named_parameters():
                weights[name] = weights[name] + rng.normal(0, 0.03, weights[name].shape).astype(weights[name].dtype)
            yield st.Solution(job, weights)


@dataclass(frozen=True)
class Unscored(st.Norm):
    """Runs no model, and brings no bound."""

    def declines(self, problem):
        return None

    def measure(self, problem, model):
        return st.Measurement(1.0, "exact")


@pytest.fixture(scope="session")
def rig():
    """A recording with two inputs and two outputs, each in units of its own."""
    x = np.random.default_rng(0).normal([100, -3], [20, 0.1], (200, 2))
    y = [5, -400] + np.roll(x, 1, 0) @ [[0.1, 2], [3, -50]]
    return st.targets.Recording(x, y, inputs=["valve", "heat"], outputs=["flow", "level"])


@pytest.fixture(scope="session")
def untrained(rig):
    """untrained(architecture, target, **keys) gives results with one random model, by default of `rig`."""

    def sweep(architecture, target=rig, **keys):
        results = st.sweep(target, architecture, solver=Untrained(), norm=Unscored(), **keys)
        assert [row["status"] for row in results.rows] == ["ok"], results.rows
        return results

    return sweep
