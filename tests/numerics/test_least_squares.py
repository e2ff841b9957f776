import numpy as np
import pytest
from scipy import optimize

from seqtheory.numerics.least_squares import Damping, Regression, RidgePath, Trial, levenberg_marquardt_step


def streamed(H, Y, ridge=0.0, block=70):
    regression = Regression(H.shape[1], Y.shape[1], ridge)
    for start in range(0, len(H), block):
        regression.add(H[start : start + block], Y[start : start + block])
    return regression


def direct(H, Y, ridge):
    design = np.block([[np.ones((len(H), 1)), H], [np.zeros((H.shape[1], 1)), ridge**0.5 * np.eye(H.shape[1])]])
    return np.linalg.lstsq(design, np.vstack([Y, np.zeros((H.shape[1], Y.shape[1]))]))[0]


@pytest.mark.parametrize("block", [5, 70, 500])
def test_every_ridge_agrees_with_least_squares(block):
    rng = np.random.default_rng(0)
    H, Y = rng.standard_normal((300, 12)) + 3, rng.standard_normal((300, 2))
    ridges, path = streamed(H, Y, block=block).path(np.array([1e-6, 1.0, 100.0]))
    for index, ridge in enumerate(ridges):
        np.testing.assert_allclose(path[:, index], direct(H, Y, ridge), atol=1e-11)
        np.testing.assert_allclose(streamed(H, Y, ridge, block).solve(), direct(H, Y, ridge), atol=1e-11)


def test_a_direction_lost_to_the_normal_equations_is_fitted():
    rng = np.random.default_rng(0)
    basis, mixing = np.linalg.qr(rng.standard_normal((400, 20)))[0], np.linalg.qr(rng.standard_normal((20, 20)))[0]
    H, Y = basis * np.logspace(0, -11, 20) @ mixing, basis[:, -1:]
    solution = streamed(H, Y, 1e-30).solve()
    assert np.linalg.norm(solution[0] + H @ solution[1:] - Y) < 1e-4
    assert np.linalg.norm(H @ np.linalg.lstsq(H.T @ H, H.T @ Y)[0] - Y) > 0.5


def test_rows_that_spoil_the_conditioning_later_lose_nothing():
    rng = np.random.default_rng(0)
    H = np.vstack([rng.standard_normal((70, 5)), 1e8 * np.outer(rng.standard_normal(70), np.ones(5))])
    truth = np.array([[1.0], [-2.0], [3.0], [-1.0], [-1.0]])
    np.testing.assert_allclose(streamed(H, H @ truth, 1e-20).solve()[1:], truth, atol=1e-6)


def test_constant_features_give_the_mean():
    _, path = streamed(np.zeros((50, 3)), np.arange(50.0)[:, None]).path()
    np.testing.assert_allclose(path[:, :, 0].T, [[24.5, 0, 0, 0]] * path.shape[1])


@pytest.mark.parametrize("rows", [4, 30])
def test_a_ridge_path_solves_the_normal_equations(rows):
    rng = np.random.default_rng(0)
    A, b = rng.standard_normal((rows, 6)), rng.standard_normal(rows)
    x = np.linalg.solve(A.T @ A + 0.7 * np.eye(6), A.T @ b)
    assert RidgePath(A, b).solution(0.7) == pytest.approx(x)
    assert RidgePath(A, b).gain(0.7) == pytest.approx(b @ b - np.sum((A @ x - b) ** 2))


@pytest.mark.parametrize("promises", [True, False])
def test_steps_reach_minpacks_minimum(promises):
    t = np.linspace(0, 4, 50)
    y = 2 * np.exp(-1.3 * t) + 0.05 * np.random.default_rng(0).standard_normal(50)

    def residual(p):
        return y - p[0] * np.exp(-p[1] * t)

    def attempt(damping):
        path = RidgePath(
            np.column_stack([np.ones(50), -point[0] * t]) * np.exp(-point[1] * t)[:, None], residual(point)
        )
        moved = point + path.solution(damping)
        gain = np.sum(residual(point) ** 2) - np.sum(residual(moved) ** 2)
        return Trial(moved, gain, path.gain(damping) if promises else None)

    point, damping = np.array([0.1, 3.0]), 1e-2
    for _ in range(100):
        moved, damping = levenberg_marquardt_step(attempt, damping, Damping(growth=4, relief=0.3, tries=20))
        point = point if moved is None else moved
    assert point == pytest.approx(optimize.least_squares(residual, [1, 1], method="lm", ftol=1e-14).x, rel=1e-6)


@pytest.mark.parametrize("limit", [{"tries": 3}, {"ceiling": 50}])
def test_a_step_that_always_fails_is_given_up(limit):
    tried = []
    rule = Damping(growth=10, first_retry=1, **limit)
    assert levenberg_marquardt_step(lambda damping: tried.append(damping) or Trial(), 0.0, rule) == (None, 100)
    assert tried == [0, 1, 10]
