"""The recurrence with weights of its own at every step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from seqtheory.core.architecture import Architecture, Axis, Budget, State
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.target import Horizon, Signature, Target
from seqtheory.families.mixers.numerics.recurrence import Recurrence
from seqtheory.families.mixers.targets import Mixer, MixerTarget
from seqtheory.numerics.arrays import Array, Arrays

if TYPE_CHECKING:
    import torch

WIDTHS = (1, 2, 4, 8, 16, 32)
MAX_WIDTH = 256  # The largest key size in common use.
MAX_PARAMETERS = 2**26  # 512 MiB, of which the construction holds three copies.


@dataclass(frozen=True)
class TimeVaryingRNN(Architecture):
    """y(t) = C[t] h + D[t] x(t), then h <- W[t] h + U[t] x(t), with `width` numbers in h and free weights at each step.

    On one sequence, it includes every linear-attention or state-space head of that state size, however it is gated.
    """

    domains: ClassVar[tuple[str, ...]] = ("mixer",)
    axes: ClassVar[Mapping[str, Axis]] = {"width": Axis(WIDTHS, MAX_WIDTH)}
    is_time_invariant = False

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.mixers.modules import TimeVaryingModule  # imports torch

        assert signature.output_steps
        return TimeVaryingModule(budget["width"], signature.output_steps)

    def ladder(self, axis: str, target: Target, horizon: Horizon) -> tuple[int, ...]:
        """Half as many states as steps are exact, so the default ladder stops there."""
        steps = target.signature.output_steps
        return tuple(width for width in WIDTHS if not steps or width <= steps // 2)

    def check(self, budget: Budget, signature: Signature) -> None:
        if (count := self.parameter_count(budget, signature)) > MAX_PARAMETERS:
            raise InputError(
                f"{self.name} of width {budget['width']} has {count:,} parameters on {signature.output_steps:,} steps; "
                f"the limit is {MAX_PARAMETERS:,}."
            )

    def parameter_count(self, budget: Budget, signature: Signature) -> int:
        return (signature.output_steps or 0) * (budget["width"] + 1) ** 2

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        return {"width": weights["U"].shape[1]}

    def carried_state(self, budget: Budget, signature: Signature) -> State:
        return State(size=budget["width"])

    def matrix(self, weights: Arrays) -> Array:
        """The model's lower triangular matrix, (steps, steps)."""
        return Recurrence(**weights).matrix()

    def predict(self, budget: Budget, signature: Signature, weights: Arrays, x: Array) -> Array:
        M, steps = self.matrix(weights), x.shape[1]
        require_steps(steps, len(M))
        return M[:steps, :steps] @ x

    @classmethod
    def example(cls) -> dict[str, Any]:
        return Mixer.example()


def require_steps(steps: int, most: int) -> None:
    """Raise InputError for a run that is longer than a model's weights."""
    if steps > most:
        raise InputError(f"This time-varying model has weights for {most} steps, and was given {steps}.")


def unless_mixing(problem: Problem, *norms: str) -> str | None:
    """Why a method of this family, in one of these norms, declines the problem; None if it does not."""
    if not (isinstance(problem.target, MixerTarget) and isinstance(problem.architecture, TimeVaryingRNN)):
        return "needs a mixer and a time-varying RNN"
    return None if problem.norm in norms else f"needs the norm {' or '.join(norms)}"
