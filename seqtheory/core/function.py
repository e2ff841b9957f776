"""Static targets: real functions of a vector, and what they may declare about themselves."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from seqtheory.core.capability import Capability
from seqtheory.core.errors import InputError
from seqtheory.core.target import Horizon, Signature, Target
from seqtheory.families.static.promises import MAX_ORDER, DifferenceBound, Sample
from seqtheory.families.static.regions import Cube, Region
from seqtheory.numerics.arrays import Array, Arrays

Activation = Literal["threshold", "relu", "cosine"]

POWERS = {"l1": 1.0, "l2": 2.0, "sup": math.inf}
"""The norms of a static function, each with the p of its L^p."""

PREVIEW_POINTS = 2000  # about one for each pixel of a figure's width


class Hoelder(NamedTuple):
    """|f(x) - f(y)| <= constant |x - y|^exponent, with 0 < exponent <= 1."""

    constant: float
    exponent: float


@dataclass(frozen=True)
class Function(Target):
    """A real function on a region, by default [0, 1]. A subclass needs only `evaluate`.

    All else is an optional promise. Bounds and enclosures rely on each one, so it must be proven; a sweep
    only makes spot checks.
    """

    domain: ClassVar[str] = "static"
    default_norm: ClassVar[str] = "sup"
    periodic: ClassVar[bool] = False
    """Whether the region is one period, of length 2 pi. The promises of regularity then hold on the whole line."""

    @abstractmethod
    def evaluate(self, x: Array) -> Array:
        """The values at points (batch, inputs): (batch,) or (batch, 1)."""

    @property
    def region(self) -> Region:
        return Cube(1, -math.pi, math.pi) if self.periodic else Cube(1)

    def derivative_bound(self, order: int) -> float:
        """A Lipschitz constant, along each axis, of every partial derivative of order - 1; infinite if unknown."""
        return math.inf

    @property
    def hoelder(self) -> Hoelder | None:
        """A modulus of continuity, for a function of one input."""
        lipschitz = self.derivative_bound(1)
        return Hoelder(lipschitz, 1.0) if math.isfinite(lipschitz) else None

    @property
    def smoothness(self) -> float | None:
        """The a for which the function has a derivatives in the Hoelder sense and no more; None if there is none."""
        return None

    @property
    def breaks(self) -> Array | None:
        """For a continuous function on an interval: ascending points, from end to end, between each two of which
        it is monotone, and either convex or concave."""
        return None

    @property
    def degree(self) -> int | None:
        """Set where the function is a polynomial of at most this degree between each two `breaks`."""
        return None

    @property
    def interval(self) -> Cube | None:
        """The region, if it is an interval."""
        region = self.region
        return region if isinstance(region, Cube) and region.inputs == 1 else None

    @property
    def signature(self) -> Signature:
        return Signature(self.region.inputs, 1)

    def at(self, x: Array) -> Array:
        """`evaluate` as finite float64 of shape (batch,). A function of one input also takes points (batch,)."""
        points = x[:, None] if x.ndim == 1 else x
        values = np.asarray(self.evaluate(points))
        if values.shape not in ((len(x),), (len(x), 1)) or values.dtype.kind not in "biuf":
            raise InputError(
                f"{self.label}: evaluate() gave {values.dtype} of shape {values.shape} for points of shape "
                f"{points.shape}; expected one real number a point."
            )
        values = values.reshape(-1).astype(np.float64, copy=False)
        if not np.isfinite(values).all():
            raise InputError(f"{self.label} is NaN or infinite at {points[np.argmin(np.isfinite(values))].tolist()}.")
        return values

    def sample(self, rng: np.random.Generator, batch: int, length: int) -> tuple[Array, Array]:
        x = self.region.draw(rng, batch)
        return x, self.at(x)[:, None]

    def horizon(self, requested: Horizon, norm: str) -> Horizon:
        self.sample(np.random.default_rng(0), 64, 1)  # A faulty `evaluate` is refused here, before any work.
        if broken := next(_broken_promises(self), None):
            raise InputError(f"{self.label}: {broken}.")
        return None

    def preview(self, horizon: Horizon) -> Arrays:
        """The graph; with several inputs, along the diagonal of a cube, or else from one point to another."""
        region = self.region
        if isinstance(region, Cube):
            position, breaks = np.linspace(region.low, region.high, PREVIEW_POINTS), self.breaks
            if breaks is not None and len(breaks) <= PREVIEW_POINTS:
                position = np.union1d(position, breaks)
            points = np.repeat(position[:, None], region.inputs, axis=1)
        else:
            position = np.linspace(0.0, 1.0, PREVIEW_POINTS)
            start, end = region.draw(np.random.default_rng(0), 2)
            points = region.project(start + np.outer(position, end - start))
        return {"graph": np.column_stack([position, self.at(points)])}


def _broken_promises(target: Function) -> Iterator[str]:
    """What is wrong with the function's period, breaks, degree and constants of regularity."""
    interval, breaks = target.interval, target.breaks
    hoelder = target.hoelder if interval else None
    if target.periodic and not (interval and math.isclose(interval.side, 2 * math.pi, rel_tol=4 * math.ulp(1.0))):
        yield "it is periodic, so its region must be an interval of length 2 pi"
    elif breaks is not None and not _spans(breaks, interval):
        yield "breaks must be an array that rises from one end of an interval to the other"
    elif hoelder is not None and not (isinstance(hoelder, Hoelder) and 0 < hoelder.exponent <= 1):
        yield f"hoelder must be Hoelder(constant, exponent) with 0 < exponent <= 1, not {hoelder}"
    elif isinstance(target.region, Cube):
        orders = range(1, (MAX_ORDER if interval else 2) + 1)
        bounds = [DifferenceBound(f"derivative_bound({k})", target.derivative_bound(k), k, k) for k in orders]
        if hoelder:
            bounds.append(DifferenceBound("the constant of hoelder", hoelder.constant, 1, hoelder.exponent))
        sample = Sample(target.at, target.region, target.periodic)
        yield from sample.broken_constants(bounds)
        if breaks is not None:
            yield from sample.broken_shapes(breaks, target.degree)


def _spans(breaks: Array, interval: Cube | None) -> bool:
    if not (interval and isinstance(breaks, np.ndarray) and breaks.ndim == 1 and len(breaks) >= 2):
        return False
    return bool((breaks[0], breaks[-1]) == (interval.low, interval.high) and (np.diff(breaks) > 0).all())


@dataclass(frozen=True)
class Centred(Function):
    """A function on a cube, moved to [-1, 1]^inputs: how training from a random start sees it."""

    function: Function

    def evaluate(self, x: Array) -> Array:
        cube = cube_of(self.function)
        return self.function.at(cube.project(cube.middle + cube.side / 2 * x))

    @property
    def region(self) -> Region:
        return Cube(self.function.region.inputs, -1.0, 1.0)


def as_function(target: Target) -> Function:
    """The target of a problem that a static method has accepted."""
    assert isinstance(target, Function)
    return target


def cube_of(target: Target) -> Cube:
    """The region of a target that a method for functions on a cube, or on an interval, has accepted."""
    region = as_function(target).region
    assert isinstance(region, Cube)
    return region


class HasMonomials(Capability):
    """The function is a polynomial on [0, 1]^inputs."""

    @abstractmethod
    def monomials(self) -> dict[tuple[int, ...], float]:
        """The coefficient of each monomial, keyed by its factors in ascending order: (0, 0, 2) is x_0^2 x_2."""


class Profile(NamedTuple):
    """f(x) = shape(|directions x|^2). On the region, each entry of directions x is at most `reach` in size, and the
    squared length is at most `top`."""

    directions: Array
    reach: float
    top: float
    shape: Callable[[Array], Array]


class HasProfile(Capability):
    """The function is radial, after a linear map."""

    @abstractmethod
    def profile(self) -> Profile: ...


class Mixture(NamedTuple):
    """An infinite-width network: f(x) = offset + variation E[sign activation(w.x + b)].

    `draw(rng, count)` gives independent w (count, inputs), b (count,) and signs (count,). `deviation`^2 is no less
    than variation^2 E||activation(w.x + b)||^2 - ||f - offset||^2, in L2 of the region.
    """

    offset: float
    variation: float
    deviation: float
    draw: Callable[[np.random.Generator, int], tuple[Array, Array, Array]]


class HasMixture(Capability):
    """The function is an integral of units against a signed measure of finite total variation."""

    @abstractmethod
    def mixture(self, activation: Activation) -> Mixture | None:
        """The representation by units of this activation, if one is known."""
