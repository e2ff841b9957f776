"""What static solvers and bounds ask of a problem. Each `lacks_` function says why it fails, or None if it holds."""

from seqtheory.core.function import Activation, Function, HasMixture, HasMonomials, Mixture, cube_of
from seqtheory.core.problem import Problem
from seqtheory.families.static.architectures.networks import Network
from seqtheory.families.static.architectures.series import Expansion
from seqtheory.families.static.numerics.bases import Basis
from seqtheory.families.static.regions import Cube


def lacks_interval(problem: Problem) -> str | None:
    target = problem.target
    return None if isinstance(target, Function) and target.interval else "needs a function on an interval"


def lacks_cube(problem: Problem) -> str | None:
    target = problem.target
    return None if isinstance(target, Function) and isinstance(target.region, Cube) else "needs a function on a cube"


def lacks_network(problem: Problem) -> str | None:
    is_apt = isinstance(problem.target, Function) and isinstance(problem.architecture, Network)
    return None if is_apt else "needs a static function, and a network of threshold, ReLU or cosine units"


def lacks_units(problem: Problem, *activations: Activation) -> str | None:
    is_apt = isinstance(problem.architecture, Network) and problem.architecture.activation in activations
    return None if is_apt else f"needs a network of {' or '.join(activations)} units"


def lacks_basis(problem: Problem) -> str | None:
    target = problem.target
    if not (isinstance(problem.architecture, Expansion) and isinstance(target, Function) and target.interval):
        return "needs polynomials or trigonometric polynomials, and a function on an interval"
    return "needs a periodic function" if basis_of(problem).periodic and not target.periodic else None


def lacks_mixture(problem: Problem) -> str | None:
    return None if mixture_of(problem) else "needs a target that is an integral of the network's units"


def lacks_monomials(problem: Problem) -> str | None:
    return None if total_degree(problem) >= 2 else "needs a polynomial of degree 2 or more on the unit cube"


def basis_of(problem: Problem) -> Basis:
    """The architecture's basis on the target's interval."""
    assert isinstance(problem.architecture, Expansion)
    return problem.architecture.basis(cube_of(problem.target))


def mixture_of(problem: Problem) -> Mixture | None:
    """The target as an infinite-width network of the architecture's units, if it is known to be one."""
    target, architecture = problem.target, problem.architecture
    if not (isinstance(target, HasMixture) and isinstance(architecture, Network)):
        return None
    return problem.shared("mixture", lambda: target.mixture(architecture.activation))


def monomials_of(problem: Problem) -> dict[tuple[int, ...], float]:
    """The terms of a polynomial on the unit cube; none for another target."""
    target = problem.target
    on_unit_cube = isinstance(target, Function) and target.region == Cube(target.region.inputs)
    return problem.shared("monomials", target.monomials) if on_unit_cube and isinstance(target, HasMonomials) else {}


def total_degree(problem: Problem) -> int:
    return max((len(factors) for factors, c in monomials_of(problem).items() if c), default=0)
