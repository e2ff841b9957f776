"""The largest width at which an architecture keeps within a number of parameters, or of states."""

from collections.abc import Mapping

from seqtheory.core.architecture import Budget, builds_own_module
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.engine.sizes import HEAVY, MOST_BUILT, ParameterCounts, TooLargeToCount, states

SIZES = ("parameters", "states")
Limits = Mapping[str, int]
"""The most that a model may have of one or both of SIZES."""

REFUSED_RUN = 64  # So many refused widths in a row are stepped over: the gap between the squares near 1,024.
DIP = 8  # A size may fall back within so many widths, as it does where they are split into up to eight heads.
NARROW = 256  # Up to this width a dip is a share of the budget that matters, and looking for one is quick.


class Widths:
    """The widths of a problem's architecture, with its other axes held at `others`."""

    def __init__(self, problem: Problem, others: Budget) -> None:
        self.problem, self.others = problem, others
        self._count = ParameterCounts(problem.architecture, problem.target.signature)
        self._sizes: dict[tuple[str, int], int | None] = {}
        self._refusals: dict[int, Exception] = {}

    def budget(self, width: int) -> Budget:
        """With the axes in the architecture's own order."""
        return {axis: width if axis == "width" else self.others[axis] for axis in self.problem.architecture.axes}

    def widest(self, limits: Limits) -> Budget | str:
        """The budget of the largest width within `limits`, or the reason why there is none."""
        architecture = self.problem.architecture
        if "width" not in architecture.axes:
            return f"{architecture.name} has no width to fit to budget.{next(iter(limits))}"
        most = architecture.axes["width"].limit
        first = self._next_accepted(1, most, limits)
        if first is None:
            return self._why_refused()
        if "states" in limits and self._size("states", first) is None:
            return self._why_stateless(first)
        width = self._bisect(0, most, limits)
        while dip := self._dip_after(width, most, limits):
            width = self._bisect(dip, most, limits)
        return self.budget(width) if width else self._why_too_large(first, limits)

    def _bisect(self, fitting: int, most: int, limits: Limits) -> int:
        """From a width that fits, or 0. Widths double until one is too large, so none is built far past the limits."""
        top = most
        while fitting < top:
            probe = min(2 * fitting or 1, top if top == most else (fitting + top + 1) // 2)
            width = self._next_accepted(probe, top, limits)
            if width and not self._excess(width, limits):
                fitting = width
            else:
                top = probe - 1
        return fitting

    def _dip_after(self, width: int, most: int, limits: Limits) -> int | None:
        """A slightly larger width that fits too, although the next one does not."""
        if width > NARROW or (self._sizes.get(("parameters", width)) or 0) > HEAVY:
            return None
        nearby = range(width + 1, min(width + DIP, most) + 1)
        return next((w for w in nearby if self._is_accepted(w, limits) and not self._excess(w, limits)), None)

    def _next_accepted(self, start: int, top: int, limits: Limits) -> int | None:
        """The least width from `start` to `top` that is not refused. Past a long run, only round ones are tried."""
        rounded = (-(-start // 2**power) * 2**power for power in range(top.bit_length()))
        usual = self.problem.architecture.axes["width"].ladder
        widths = sorted({*range(start, start + REFUSED_RUN), *rounded, *usual})
        return next((w for w in widths if start <= w <= top and self._is_accepted(w, limits)), None)

    def _is_accepted(self, width: int, limits: Limits) -> bool:
        """Whether the width passes `check` and, unless its state is too large to matter, a plugin's `build`."""
        architecture = self.problem.architecture
        if width in self._refusals:
            return False
        try:
            architecture.check(self.budget(width), self.problem.target.signature)
            if not self._excess(width, limits) and not builds_own_module(architecture):
                self._require_builds(width)
        except TooLargeToCount:
            raise InputError(
                f"{architecture.label} has over {MOST_BUILT:,} parameters below width {width:,}, and can be counted "
                "only by building it. Give a smaller budget, or budget.width."
            ) from None
        except Exception as error:
            self._refusals[width] = error.with_traceback(None)
            return False
        return True

    def _require_builds(self, width: int) -> None:
        try:
            self._size("parameters", width)
        except NotImplementedError:  # It has no module, only `predict` on arrays.
            return

    def _excess(self, width: int, limits: Limits) -> str | None:
        """The size that is past its limit, if any. The state comes first, since it takes no building."""
        for name in (name for name in reversed(SIZES) if name in limits):
            size = self._size(name, width)
            if size is None or size > limits[name]:
                return name
        return None

    def _size(self, name: str, width: int) -> int | None:
        if (name, width) not in self._sizes:
            budget = self.budget(width)
            self._sizes[name, width] = states(self.problem, budget) if name == "states" else self._count(budget)
        return self._sizes[name, width]

    def _why_refused(self) -> str:
        """That no width can be built is a fault of the input, unless the architecture has no module at all."""
        label, error = self.problem.architecture.label, self._refusals[1]
        if isinstance(error, NotImplementedError):
            return f"{label} builds no module whose parameters could be counted"
        if isinstance(error, InputError):
            raise error
        raise InputError(f"{label} refuses every width that was tried; at width 1, {type(error).__name__}: {error}")

    def _why_stateless(self, width: int) -> str:
        architecture = self.problem.architecture
        state = architecture.carried_state(self.budget(width), self.problem.target.signature)
        if state is None:
            return f"{architecture.name} declares no state to hold to budget.states"
        reason = f"the state of {architecture.name} grows with the length, and has no bound here"
        cures = ["a horizon, such as horizon=64"] if state.per_step and self.problem.horizon == "all" else []
        if "span" in architecture.parameters():
            cures.append("architecture.span, to limit its cache")
        return f"{reason}. Give {', or '.join(cures)}" if cures else reason

    def _why_too_large(self, width: int, limits: Limits) -> str:
        name = self._excess(width, limits)
        assert name
        shape = ", ".join(f"{axis} {value}" for axis, value in self.budget(width).items())
        reason = f"no width fits budget.{name}={limits[name]}: {shape} has {self._size(name, width):,} {name}"
        architecture, horizon = self.problem.architecture, self.problem.horizon
        state = (
            architecture.carried_state(self.budget(width), self.problem.target.signature) if name == "states" else None
        )
        return f"{reason} on horizon {horizon}" if state and state.size is None and horizon else reason
