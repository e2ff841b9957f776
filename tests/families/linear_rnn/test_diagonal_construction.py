import numpy as np
import pytest
import scipy
import torch

import seqtheory as st
from seqtheory.architectures import SSM, LinearRNN
from seqtheory.core.solver import Job, Runtime
from seqtheory.engine.choose import bounds_for, candidates
from seqtheory.families.linear_rnn.numerics.diagonal_forms import DiagonalForm
from seqtheory.families.linear_rnn.numerics.pole_fit.diagonal_projection import DiagonalProjection, _derivatives
from seqtheory.families.linear_rnn.numerics.pole_fit.frequency_grid import FrequencyGrid
from seqtheory.families.linear_rnn.numerics.pole_fit.lag_grid import LagGrid
from seqtheory.families.linear_rnn.numerics.pole_fit.reweighting import Squares
from seqtheory.families.linear_rnn.solvers.width_ladder import NORMS

T, LAGS = st.targets, np.arange(64)
REAL, COMPLEX = SSM(), SSM(modes="complex")
BOTH = pytest.mark.parametrize("architecture", [REAL, COMPLEX], ids=["real", "complex"])
SLOW = pytest.mark.slow


def built(target, architecture, widths, norm="l2", horizon=64, effort="standard"):
    problem = st.Problem(target, architecture, norm, horizon, effort)
    solver, jobs = candidates("solver", "construct").pick(problem)[0], [Job({"width": width}) for width in widths]
    return problem, [problem.model(s.job.budget, s.weights) for s in solver.solve(problem, jobs, Runtime())]


def errors(*arguments, **options):
    problem, models = built(*arguments, **options)
    return np.array([NORMS[problem.norm]().measure(problem, model).error for model in models])


def rough(*channels, lags=24):
    return (np.random.default_rng(0).standard_normal((*channels, lags)) * 0.8 ** np.arange(lags)).T


def test_auto_trains_and_construct_builds_with_fewer_parameters():
    problem = st.Problem(T.PowerLaw(), REAL, "l2", 64)
    assert candidates("solver", "auto").pick(problem)[0].family == "gradient"
    table = st.sweep("power_law", [LinearRNN(), REAL], solver="construct", width=4, horizon=64, effort="fast").table
    assert table.parameters.tolist() == [24, 12]
    assert table.error[1] == pytest.approx(table.error[0], rel=1e-6)


@pytest.mark.parametrize("horizon", [64, pytest.param("all", marks=SLOW)])
@pytest.mark.parametrize("effort", ["fast", "standard", pytest.param("tight", marks=SLOW)])
@pytest.mark.parametrize("norm", ["l1", "l2", pytest.param("hinf", marks=SLOW)])
@pytest.mark.parametrize(("target", "architecture"), [(T.PowerLaw(2.2), REAL), (T.Kink(), COMPLEX)], ids=str)
def test_it_matches_the_dense_construction_where_the_poles_fit(target, architecture, norm, effort, horizon):
    options = {"widths": [2, 4], "norm": norm, "effort": effort, "horizon": horizon}
    assert (errors(target, architecture, **options) <= 1.02 * errors(target, LinearRNN(), **options)).all()


@pytest.mark.parametrize("parameterisation", ["direct", "exp", "softplus", "best"])
@pytest.mark.parametrize(
    ("modes", "poles", "width"),
    [
        ("real", [0.999, 0.6, 0.01], 3),
        ("complex", [0.9 * np.exp(2j), 0.5], 3),
        ("complex", [0.9, -0.7, 0.2], 5),  # Two of the real poles take a pair each.
    ],
)
@pytest.mark.parametrize("channels", [(1, 1), (3, 2), (2, 3)], ids=str)
def test_a_kernel_of_the_class_is_recovered_by_the_module(parameterisation, modes, poles, width, channels):
    rng = np.random.default_rng(1)
    left, right = (rng.standard_normal((len(poles), count)) for count in channels)
    rho = np.einsum("sk,ko,ki->soi", np.power(poles, LAGS[:, None]), left, right).real
    architecture = SSM(parameterisation, modes)
    problem, (model,) = built(T.Kernel(rho), architecture, [width], effort="fast")
    module = architecture.restore(model.budget, problem.target.signature, model.weights)
    with torch.no_grad():
        assert module.impulse_response(64).numpy() == pytest.approx(rho, abs=1e-9)


def test_best_cannot_forget_faster_than_its_limit():
    """For one tap, the best single pole z leaves the l2 error z, and z is at least exp(-10)."""
    assert errors(T.Delay(0), SSM("best"), [1]) == pytest.approx([np.exp(-10)], rel=1e-6)
    assert errors(T.Delay(0), SSM("exp"), [1]) < 1e-15


def test_a_negative_pole_is_out_of_reach_of_real_modes():
    """A pole z leaves 1 / (1 - a^2) - (1 - z^2) / (1 + a z)^2 of the energy of (-a)^s, which is least at z = 0."""
    least = np.sqrt(1 / (1 - 0.8**2) - 1)
    assert errors(T.Kernel((-0.8) ** LAGS), REAL, [1]) == pytest.approx([least], rel=1e-6)


@pytest.mark.parametrize(("target", "architecture"), [(T.Kink(), REAL), (T.PowerLaw(), COMPLEX)], ids=str)
def test_the_restricted_search_finds_what_a_global_one_does(target, architecture):
    rho = target.taps(64)[:, 0, 0]

    def error(x):
        if architecture.modes == "real":
            columns = np.exp(-np.outer(LAGS, np.exp(x)))
        else:
            wave = np.exp(LAGS * (-np.exp(x[0]) + 1j * np.exp(x[1])))
            columns = np.column_stack([wave.real, wave.imag])
        return np.linalg.norm(rho - columns @ np.linalg.lstsq(columns, rho)[0])

    least = scipy.optimize.differential_evolution(error, [(-8, 2)] * 2, rng=0, tol=1e-4).fun
    assert errors(target, architecture, [2]) == pytest.approx([least], rel=5e-3)


@pytest.mark.parametrize("lag", [3, 4])
def test_a_ring_of_poles_stands_in_for_a_delay(lag):
    short, enough = errors(T.Delay(lag), COMPLEX, [lag, lag + 1], norm="l1", horizon="all")
    assert short == pytest.approx(1)
    assert enough < 1e-4


@BOTH
@pytest.mark.parametrize("norm", ["l2", pytest.param("l1", marks=SLOW), pytest.param("hinf", marks=SLOW)])
@pytest.mark.parametrize("target", [T.Delay(3), T.Kernel(rough(2, 3), zero_tail=True)], ids=["delay", "channels"])
def test_errors_start_below_the_zero_model_and_never_rise(target, architecture, norm):
    problem, models = built(target, architecture, range(1, 6), norm=norm, horizon=24)
    zero = problem.model({"width": 1}, models[0].weights | {"U": 0 * models[0].weights["U"]})
    found = np.array([NORMS[norm]().measure(problem, model).error for model in (zero, *models)])
    assert (np.diff(found) <= 1e-9).all()
    assert found[-1] < 0.9 * found[0]
    assert all(np.abs(architecture.poles(model.budget, model.weights)).max() < 1 for model in models)


@BOTH
def test_the_ladder_and_the_scale_do_not_matter(architecture):
    (alone,), (_, listed) = (built(T.Kernel(rough()), architecture, each, horizon=24)[1] for each in ([3], [2, 3]))
    assert all(np.array_equal(alone.weights[name], listed.weights[name]) for name in listed.weights)
    small, large = (errors(T.Kernel(rough() * k), architecture, [3], horizon=24) / k for k in (2.0**-400, 2.0**400))
    assert small == pytest.approx(large, rel=1e-6)


@BOTH
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("rho", [[0.0, 0.0], [2.0], [1.0, -1.0]], ids=str)
def test_a_width_may_exceed_the_horizon(architecture, norm, rho):
    assert errors(T.Kernel(np.array(rho)), architecture, [5], norm=norm, horizon=len(rho)) < 1e-6


@BOTH
@pytest.mark.parametrize("norm", NORMS)
def test_the_dense_upper_bound_is_not_claimed(architecture, norm):
    """R4 gives 0 for (-0.8)^s at width 1, where an `ssm` has only a positive pole."""
    bounds = bounds_for(st.Problem(T.Kernel((-0.8) ** LAGS, zero_tail=True), architecture, norm, "all"))
    assert {bound.side for bound in bounds} == {"lower"}


@SLOW
def test_training_can_start_from_it():
    options = {"width": 3, "horizon": 32, "effort": "fast"}
    start = st.sweep("kink", COMPLEX, solver="construct", **options).table
    trained = st.sweep("kink", COMPLEX, solver=st.solvers.Gradient(steps=2, start="construction"), **options).table
    assert trained.error[0] == pytest.approx(start.error[0], rel=0.05)


@pytest.mark.parametrize("grid", [LagGrid(256, 32, 40), FrequencyGrid(np.linspace(0.1, 3, 20), 40)], ids=type)
def test_derivatives_match_differences(grid):
    rng = np.random.default_rng(0)
    form = DiagonalForm(np.array([0.2, 0.5]), np.array([0.7, 0.0]), np.array([[1, 2j + 1], [1, -1]]))
    values = rng.standard_normal((len(grid.weights), 2, 3)).astype(grid.decays.dtype)
    fit = DiagonalProjection(values, 0.999, True, 10.0).fit(form.system(3), Squares(grid))
    (W, U, C), form, step = fit.system, DiagonalForm.of(fit.system), np.array([1e-7, 0.0])
    moved = [
        (form._replace(rates=form.rates + step).system(3).W, C),
        (form._replace(angles=form.angles + step).system(3).W, C),
        (W, C + 1e-7 * (np.arange(C.size) == 0).reshape(C.shape)),
    ]
    for derivative, system in zip(_derivatives(fit), moved, strict=True):
        assert derivative[..., 0] == pytest.approx((grid.states(*system) - fit.states) @ U / 1e-7, abs=1e-4)


@SLOW
def test_a_stalled_search_resumes_when_the_dense_model_gains():
    """In l1 no model gains on a delay until the width passes it."""
    assert errors(T.Delay(24), COMPLEX, [25], norm="l1") < 1e-3
