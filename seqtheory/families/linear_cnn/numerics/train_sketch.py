"""The sketch bound C4: test matrices on all the unfoldings of a kernel at once, in l1 and hinf."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import EPSILON
from seqtheory.numerics.tensor_train import known_corners, unfolding

# These trade time against tightness. `proven` recomputes the bound, so none bears on its validity.
MINOR = 0.02  # an unfolding that drops less than this share of the largest dropped singular value gets no test
SPARE_VECTORS = 3  # test vectors beyond the width


class Test(NamedTuple):
    """Test matrices X (rows, outputs, count) and Y (columns, inputs, count) for a leading part of the unfolding B_k."""

    k: int
    X: Array
    Y: Array


Gradients = list[tuple[Array, Array]]
Gain = Callable[[Sequence[Test], float], tuple[float, Gradients]]
"""(tests, order) to a bound on sum_k ||X' B_k(e) Y||_* per unit of the norm of e, and its gradient."""


def lag_gain(tests: Sequence[Test], order: float) -> tuple[float, Gradients]:
    """For l1: the `order`-norm over the lags s = i 2^k + j of sum_k |X_i| |Y_j|."""
    block = 2 ** max(test.k for test in tests)
    loads = np.zeros(math.ceil(max(len(X) << k for k, X, _ in tests) / block) * block)
    sizes = [(_sizes(X), _sizes(Y)) for _, X, Y in tests]
    for (k, X, Y), (x, y) in zip(tests, sizes, strict=True):
        loads.reshape(-1, 1 << k)[: len(X), : len(Y)] += np.outer(x, y)
    if math.isinf(order):
        return float(loads.max()), []
    shares = np.exp(np.maximum((order - 1) * np.log(loads / loads.max() + 1e-300), -60))  # Subnormals are slow.
    gain = loads.max() * (shares @ loads / loads.max()) ** (1 / order)
    shares *= gain / (shares @ loads)
    gradients = []
    for (k, X, Y), (x, y) in zip(tests, sizes, strict=True):
        part = shares.reshape(-1, 1 << k)[: len(X), : len(Y)]
        gradients.append((X * (part @ y / x)[:, None, None], Y * (x @ part / y)[:, None, None]))
    return float(gain), gradients


def frequency_gain(size: int) -> Gain:
    """For hinf, if e ends within `size` lags, a power of two: the mean over w of sum_k |X^(2^k w)| |Y^(w)|."""

    def gain(tests: Sequence[Test], order: float) -> tuple[float, Gradients]:
        total, gradients = 0.0, []
        for k, X, Y in tests:
            left, right = scipy.fft.fft(X, size >> k, axis=0), scipy.fft.fft(Y, size, axis=0)
            x, y = _sizes(left), _sizes(right)
            folded = y.reshape(-1, len(x)).mean(axis=0)
            total += float(x @ folded) / len(x)
            d_X = scipy.fft.ifft(left * (folded / x)[:, None, None], axis=0)[: len(X)]
            d_Y = scipy.fft.ifft(right * (np.tile(x, 1 << k) / y)[:, None, None], axis=0)[: len(Y)]
            gradients.append((d_X.real, d_Y.real))
        return total, gradients

    return gain


def proven(taps: Array, width: int, tests: Sequence[Test], gain: Gain) -> float:
    """sum_k sum_{j > width} sigma_j(X' B_k Y) over the gain, with rounding allowed for in the precision of X and Y."""
    missed = 0.0
    for k, X, Y in tests:
        B, left, right = unfolding(taps, k, len(X), len(Y)), _flat(X), _flat(Y)
        values = np.linalg.svdvals((left.T @ B @ right).astype(float))
        rounding = sum(B.shape) * np.finfo(X.dtype).eps * np.linalg.norm(np.abs(left).T @ np.abs(B) @ np.abs(right))
        missed += np.maximum(values[width:] - float(rounding) - 4 * len(values) * EPSILON * values[0], 0).sum()
    return float(missed / gain(tests, math.inf)[0] * (1 - 1e-12))  # less the rounding of the gain


class JointSearch:
    """Maximises the bound over tests on every unfolding whose rank is clearly above `width`."""

    def __init__(self, taps: Array, depth: int, width: int, gain: Gain) -> None:
        parts = [_Unfolding(taps, corner, width) for corner in known_corners(len(taps), depth)]
        highest = max((part.level for part in parts), default=0.0)
        self.gain, self.parts = gain, [part for part in parts if part.level > MINOR * highest]
        starts = [part.start(highest) for part in self.parts]
        self.start, self.cuts = np.concatenate([[], *starts]), np.cumsum([len(start) for start in starts])[:-1]

    def tests(self, orders: Sequence[int], evaluations: int) -> list[Test]:
        """The result of L-BFGS from the singular vectors, with a stage for each order of smoothing."""
        if not self.parts:
            return []
        point, limit = self.start, max(1, evaluations // len(orders))
        options = {"maxfun": limit, "maxiter": limit, "ftol": 1e-7}
        for order in orders:
            point = scipy.optimize.minimize(self.objective, point, (order,), "L-BFGS-B", jac=True, options=options).x
        return [each.test for each in self._evaluated(point)]

    def objective(self, point: Array, order: int) -> tuple[float, Array]:
        """Minus the logarithm of the smoothed bound, and its gradient."""
        evaluated = self._evaluated(point)
        gain, gradients = self.gain([each.test for each in evaluated], order)
        missed = sum(each.missed for each in evaluated)
        pairs = zip(evaluated, gradients, strict=True)
        pieces = [each.backward(X / gain, Y / gain, -1 / missed) for each, (X, Y) in pairs]
        return math.log(gain / missed), np.concatenate(pieces)

    def _evaluated(self, point: Array) -> list["_Evaluated"]:
        return [part.at(piece) for part, piece in zip(self.parts, np.split(point, self.cuts), strict=True)]


class _Evaluated(NamedTuple):
    """A test, the sum of the singular values that it misses, and the chain rule from their gradients to the point's."""

    test: Test
    missed: float
    backward: Callable[[Array, Array, float], Array]


class _Unfolding:
    """One unfolding's test, in coordinates that shrink its first `width` singular values to the next, `level`.

    Any point is made feasible by solving for the Y that gives X' B Y = level w^2 diag(1, ..., 1, mu), with width + 1
    ones and mu = 1 / (1 + t^2). A point lists X, Y, w and the t.
    """

    def __init__(self, taps: Array, corner: tuple[int, int, int], width: int) -> None:
        self.k, self.rows, self.columns = corner
        self.width, self.B = width, unfolding(taps, *corner)
        left, values, right = np.linalg.svd(self.B, full_matrices=False)
        rounding = 64 * sum(self.B.shape) * EPSILON * values[0]  # with a margin over what `proven` subtracts
        self.level = float(values[width]) if len(values) > width and values[width] > rounding else 0.0
        self.count = min(width + SPARE_VECTORS, np.count_nonzero(values > 5 * MINOR * self.level))
        self.U, self.values, self.V = left[:, : self.count].copy(), values[: self.count], right[: self.count].T.copy()

    def start(self, highest: float) -> Array:
        """The singular vectors, weighted by their level's share of the `highest`."""
        t = np.sqrt(np.maximum(self.level / self.values[self.width + 1 :] - 1, 0.05))  # t = 0 is stationary
        return np.concatenate([self.U.ravel(), self.V.ravel(), [math.sqrt(self.level / highest)], t])

    def at(self, point: Array) -> _Evaluated:
        """What `point` stands for."""
        left, right, (w,), t = np.split(point, np.cumsum([self.U.size, self.V.size, 1]))
        left, right = self._shrunk(left.reshape(self.U.shape), right.reshape(self.V.shape))
        forward = self.B @ right / self.level
        inverse = np.linalg.inv(left.T @ forward)
        mu = np.concatenate([np.ones(self.width + 1), 1 / (1 + t**2)])
        solved, scales = right @ inverse, w * np.sqrt(mu)

        def backward(d_X: Array, d_Y: Array, d_missed: float) -> Array:
            d_X, d_Y = _flat(d_X), _flat(d_Y)
            d_scales = (d_X * left).sum(axis=0) + (d_Y * solved).sum(axis=0)
            d_scales[self.width :] += 2 * d_missed * self.level * scales[self.width :]
            d_right = d_Y * scales @ inverse.T
            d_core = -solved.T @ d_right
            d_left = d_X * scales + forward @ d_core.T
            d_left, d_right = self._shrunk(d_left, d_right + self.B.T @ (left @ d_core) / self.level)
            d_t = -(d_scales * scales * mu)[self.width + 1 :] * t
            return np.concatenate([d_left.ravel(), d_right.ravel(), [d_scales @ np.sqrt(mu)], d_t])

        X = (left * scales).reshape(self.rows, -1, self.count)
        Y = (solved * scales).reshape(self.columns, -1, self.count)
        return _Evaluated(Test(self.k, X, Y), self.level * float(np.sum(scales[self.width :] ** 2)), backward)

    def _shrunk(self, left: Array, right: Array) -> tuple[Array, Array]:
        shrink = 1 - np.sqrt(np.minimum(self.level / self.values, 1))[:, None]
        return left - self.U @ (shrink * (self.U.T @ left)), right - self.V @ (shrink * (self.V.T @ right))


def _flat(blocks: Array) -> Array:
    return blocks.reshape(-1, blocks.shape[-1])


def _sizes(blocks: Array) -> Array:
    return np.sqrt(np.einsum("ijk,ijk->i", blocks, blocks.conj()).real) + 1e-150  # safe to divide by
