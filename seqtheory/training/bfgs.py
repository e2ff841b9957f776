"""Dense BFGS with Al-Baali's self-scaling and a backtracking line search, one evaluation to a step."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

FIRST_STEP = 1e-2  # The length of the first trial step: about one of Adam's, for weights of size 1.
ARMIJO = 1e-4  # The share of the promised decrease that a step must give: the textbook value.
SHORTEST_CUT, LONGEST_CUT = 0.1, 0.5  # A failed step is cut to the parabola's minimum, within the usual safeguards.
TRIALS = 12  # After so many cuts a step is at most 1/4096 of the proposed one, and the failure is rounding's.
CURVATURE = 1e-12  # The least cosine between a step and its change of gradient that rounding cannot explain.


class BFGS(torch.optim.Optimizer):
    """Minimises a function of one tensor. Each `step` evaluates it at one point, and moves the tensor to the next.

    So the tensor holds a trial point, and `settle` returns it to the best accepted one. The inverse Hessian is
    `scale` times `inverse`. Before each update it is multiplied by max(1, s'Bs / s'y) (Al-Baali 1998), which lets
    the steps grow where BFGS would take many iterations to correct a curvature that it overestimates.
    """

    def __init__(self, weights: Tensor) -> None:
        super().__init__([weights], {})
        self.weights = weights
        self.accepted = False
        """Whether the last step's point was kept."""
        self.stalled = False
        """Whether the last step ended a line search that found no descent."""

    @property
    def _now(self) -> dict[str, Any]:
        return self.state[self.weights]

    def settle(self) -> None:
        """End the line search. The function may change now; the curvature is kept."""
        if "point" in self._now:
            self.weights.detach().view(-1).copy_(self._now.pop("point"))

    def forget(self) -> None:
        """Start again from the gradient alone."""
        self.settle()
        self._now.clear()

    def step(self, closure: Callable[[], float]) -> float:  # type: ignore[override]
        """`closure` gives the value, infinite where there is none, and leaves the gradient in the tensor."""
        value, now = closure(), self._now
        assert self.weights.grad is not None
        gradient = self.weights.grad.view(-1).clone()
        is_first = "point" not in now
        self.accepted = (
            math.isfinite(value) if is_first else value <= now["value"] + ARMIJO * now["size"] * now["slope"]
        )
        self.stalled = False
        if self.accepted:
            direction = self._first_direction(gradient) if is_first else self._updated_direction(gradient)
            point, slope = self.weights.detach().view(-1).clone(), float(gradient @ direction)
            now.update(point=point, value=value, gradient=gradient, direction=direction, slope=slope, size=1.0, cuts=0)
        elif not is_first:
            promised = -now["slope"] * now["size"]
            cut = promised / (2 * (value - now["value"] + promised))
            now.update(size=now["size"] * min(LONGEST_CUT, max(SHORTEST_CUT, cut)), cuts=now["cuts"] + 1)
        if "point" in now and now["slope"] < 0 and now["cuts"] < TRIALS:
            self.weights.detach().view(-1).copy_(now["point"].add(now["direction"], alpha=now["size"]))
        else:
            self.stalled = True
            self.settle()
        return value

    def _first_direction(self, gradient: Tensor) -> Tensor:
        now = self._now
        if "inverse" not in now:
            now["inverse"] = torch.eye(len(gradient), dtype=gradient.dtype, device=gradient.device)
            now["scale"] = FIRST_STEP / (float(gradient.norm()) or 1.0)
        return -now["scale"] * (now["inverse"] @ gradient)

    def _updated_direction(self, gradient: Tensor) -> Tensor:
        """Update H to growth (H + s u' + u s'), which maps y to s, and return -H g. That takes one product with H."""
        now = self._now
        s, y = now["size"] * now["direction"], gradient - now["gradient"]
        Hg, sy = now["scale"] * (now["inverse"] @ gradient), float(s @ y)
        if not sy > CURVATURE * float(s.norm() * y.norm()):  # The function is not convex along s: go further.
            now["scale"] *= 2
            return -2 * Hg
        Hy = Hg + now["direction"]
        growth = max(1.0, -(now["size"] ** 2) * now["slope"] / sy)
        u = (1 / growth + float(y @ Hy) / sy) / (2 * sy) * s - Hy / sy
        now["inverse"].addmm_(torch.stack([s, u], 1), torch.stack([u, s]), alpha=1 / now["scale"])
        now["scale"] *= growth
        return -growth * (Hg + s * (u @ gradient) + u * (s @ gradient))
