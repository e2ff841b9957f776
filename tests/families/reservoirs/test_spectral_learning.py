"""The constructed state-affine system."""

from dataclasses import dataclass

import numpy as np
import pytest
import scipy

import seqtheory as st
from seqtheory.families.reservoirs.numerics import refinement
from seqtheory.families.reservoirs.numerics.basis import orthonormal
from seqtheory.families.reservoirs.numerics.bilinear import System
from seqtheory.families.reservoirs.numerics.dynamics import Affine, ChebyshevAffine
from seqtheory.families.reservoirs.numerics.features import chebyshev_terms
from seqtheory.families.reservoirs.numerics.internal_approximation import closeness
from seqtheory.families.reservoirs.solvers.observations import WORK, Observations

T, A, L = st.targets, st.architectures, st.laws


def constructed(target, architecture="state_affine", **keywords):
    return st.sweep(target, architecture, solver="construct", **{"effort": "fast", "horizon": 64} | keywords)


def random_system(rng, states, terms=3, outputs=2):
    transitions = 0.2 * rng.standard_normal((terms, states, states + 1))
    return System(transitions, rng.standard_normal(states), rng.standard_normal((outputs, states + 1)))


def test_the_cost_against_a_plain_run_and_its_gradient_against_differences():
    rng = np.random.default_rng(0)
    system, x = random_system(rng, 2), rng.uniform(-1, 1, (70, 6, 1))
    basis = orthonormal(x.reshape(-1, 1), np.zeros(1), np.ones(1), 0.0, 2)
    runs = refinement.Runs(x, rng.standard_normal((70, 3, 2)), np.array([1.0, 0.5, 2.0]))

    def cost(step):
        moved, outputs = system.moved(step), []
        h = np.tile(np.append(moved.rest, 1.0), (70, 1))
        for terms in basis.at(x).swapaxes(0, 1):
            h[:, :-1] = np.einsum("rk,kij,rj->ri", terms, moved.transitions, h)
            outputs.append(h @ moved.readout.T)
        return np.mean(((runs.y - np.stack(outputs[3:], 1)) * runs.emphasis[:, None]) ** 2)

    slope, expected = refinement.slope(system, basis, runs), cost(np.zeros(system.size))
    assert [slope.cost, refinement.cost(system, basis, runs)] == pytest.approx([expected] * 2)
    differences = [(cost(-step) - cost(step)) / 4e-6 for step in 1e-6 * np.eye(system.size)]
    assert slope.descent == pytest.approx(differences, abs=1e-8)


def test_the_observability_gramian_sums_the_later_outputs():
    system = random_system(np.random.default_rng(1), 3)
    transitions, readout = system.transitions[..., :-1], system.readout[:, :-1]
    gramian = np.zeros((3, 3))
    for _ in range(200):
        gramian = readout.T @ readout + 0.9 * (transitions.mT @ gramian @ transitions).sum(axis=0)
    assert system.observability(0.9) == pytest.approx(gramian)


def test_chebyshev_terms_against_cosines():
    a, b = angles = np.random.default_rng(0).uniform(0, np.pi, (2, 5))
    expected = [np.cos((total - k) * a) * np.cos(k * b) for total in range(49) for k in range(total + 1)]
    assert chebyshev_terms(np.cos(angles).T, 48, axis=0) == pytest.approx(np.array(expected), abs=1e-12)


def test_proofs_take_the_size_of_chebyshev_terms():
    """h <- c T_2(x) h + 1, where T_2(x) = 2 x^2 - 1 is -1 at 0 and 7 at 2."""

    def system(c, form=ChebyshevAffine):
        return form(np.reshape([0, 0, c], (3, 1, 1)), np.eye(3, 1), np.zeros(1), np.ones(1), 2)

    assert system(0.5).proof(-0.1, 0.1).rate == pytest.approx(0.5)
    assert system(0.1).proof(-2, 2).rate == pytest.approx(0.7)
    assert system(0.1).proof(-np.inf, np.inf) is None
    assert closeness(system(0.5), system(0.4), np.zeros((2, 1)), -0.1, 0.1).delta == pytest.approx(0.1 * 2)
    assert closeness(system(0.5), system(0.5, Affine), np.zeros((2, 1)), -0.1, 0.1) is None


def test_the_mean_square_rate():
    """h <- (0.6 + 0.9 x) h has a mean that dies out and a variance that grows."""
    system = System(np.array([[[0.6, 0.0]], [[0.9, 1.0]]]), np.zeros(1), np.ones((1, 2)))
    assert system.radius() == pytest.approx(1.17)
    assert system.stabilised().radius() == pytest.approx(0.99)
    assert system.with_states(12).radius() == pytest.approx(1.17)


def test_the_basis_is_orthonormal_and_drops_what_the_law_repeats():
    x = np.random.default_rng(0).choice([-1.0, 1.0], (4096, 2))
    basis = orthonormal(x, np.zeros(2), np.ones(2), 0.0, 4)
    values = basis.at(x)
    assert values.T @ values / len(x) == pytest.approx(np.eye(4), abs=1e-12)
    assert values[:, 0] == pytest.approx(1)


def test_a_state_affine_target_is_recovered():
    """The default Volterra series has three states."""
    table = constructed("volterra", width=[2, 3, 5]).table
    assert table.lower[0] < table.error[0] < 2 * table.lower[0]
    assert (table.error[1:] < 1e-9).all()
    assert list(table.states) == [2, 3, 5]
    assert (table.mean_square_rate < 1).all()


@pytest.mark.parametrize("target", [T.PowerLaw(), T.Multichannel(T.DampedOscillation())], ids=["scalar", "matrix"])
@pytest.mark.slow
def test_a_linear_target_is_met_as_well_as_by_a_linear_rnn(target):
    best = st.sweep(target, "linear_rnn", width=[1, 3], horizon=64).table.error
    assert (constructed(target, width=[1, 3]).table.error < 1.05 * best).all()


def test_a_short_run_is_not_fitted_at_its_last_steps_alone():
    target = T.Kernel(np.random.default_rng(0).standard_normal(32) * 0.85 ** np.arange(32))
    best = st.sweep(target, "linear_rnn", width=2, horizon=16).table.error[0]
    assert constructed(target, width=2, horizon=16).table.error[0] < 1.05 * best


@dataclass(frozen=True)
class Recursion(st.Filter):
    """y <- pole y + sin(frequency x): one state, but of a high degree in the input."""

    pole: float = 0.5
    frequency: float = 20.0
    signature = st.Signature(1, 1)
    law = L.Uniform()

    def respond(self, x):
        return scipy.signal.lfilter([1], [1, -self.pole], np.sin(self.frequency * x), axis=1)


def test_a_high_degree_is_reached():
    (row,) = constructed(Recursion(), width=1).rows
    assert row["order"] > 20
    assert row["error"] < 1e-9


@pytest.mark.parametrize(("pole", "scored"), [(0.5, 256 - 16), (0.99, 128), (1.0, 128)])
def test_earlier_steps_train_only_once_the_target_has_forgotten_its_start(pole, scored):
    """After 16 steps, the start's share of the next output is 0.5^17, which is below 1e-5."""
    assert Observations(Recursion(pole), A.StateAffine(), 256, WORK["fast"]).scored == scored


@dataclass(frozen=True)
class Limiter(T.Hammerstein):
    """One state holds it, but no polynomial of a Gaussian input does."""

    law: st.InputLaw = L.Gaussian(1e-100)

    def respond(self, x):
        return 1e100 * self.linear.respond(np.tanh(1e100 * x))


def test_unbounded_inputs_get_a_bounded_basis(tmp_path):
    constructed(T.Hammerstein(law=L.Gaussian()), width=1, out=tmp_path)
    results = st.load(tmp_path)
    (row,), x = results.rows, np.array([[[0.5], [1e9], [-3.0]]])
    model = results.fitted(row["trial"])
    assert model.weights["squash"] > 0
    assert row["error"] < 1e-3
    assert model.predict(x) == pytest.approx(T.Hammerstein().respond(x), abs=0.05)

    import torch

    assert model.module()(torch.tensor(x)).detach().numpy() == pytest.approx(model.predict(x))


@pytest.mark.slow
def test_units_do_not_matter():
    assert constructed(Limiter(), width=1).table.error[0] < 1e97


@pytest.mark.parametrize("horizon", [1, 2, 5])
def test_short_runs(horizon):
    (row,) = constructed("wiener", width=2, horizon=horizon).rows
    assert row["error"] < 0.2 * row["target_std"]


def test_budget_states_and_a_given_order():
    (row,) = constructed("wiener", A.StateAffine(order=1), states=2, horizon=16).rows
    assert (row["width"], row["order"], row["parameters"]) == (2, 1, 2 * 2 * 3 + 3 + 1)


def test_the_forms():
    drawn, learned = A.StateAffine(), A.StateAffine().for_solver("construct")
    assert drawn.for_solver("ridge") is drawn
    assert drawn.spec == A.StateAffine(order=3).spec
    assert drawn.spec["parameters"]["order"] == 3
    assert [learned.order_for(inputs) for inputs in (1, 2, 3, 100)] == [48, 10, 5, 1]
    assert learned.ladder("width", T.NARMA(), 256) == (1, 2, 4, 8)


@pytest.mark.parametrize("fields", [{"structure": "nilpotent"}, {"readout": "neural"}, {"radius": 0.5}])
def test_other_forms_are_declined(fields):
    assert constructed("wiener", A.StateAffine(**fields), width=2).rows[0]["status"] == "declined"


@pytest.mark.slow
def test_a_width_that_leaves_no_room_for_a_degree_is_no_worse_than_a_small_one():
    narrow, wide = constructed("wiener", width=[4, 20]).table.error
    assert wide < narrow


def test_too_wide():
    with pytest.raises(st.InputError, match="at most 32"):
        constructed("wiener", width=33)


@pytest.mark.slow
def test_the_state_can_be_rounded():
    coarse, fine = constructed("volterra", width=3, bits=[4, 24], horizon=16).table.error
    assert fine < 1e-4 < coarse
