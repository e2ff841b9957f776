"""The spheres that serve a problem. N1 claims the best value, and the worst-case searches look for its input."""

import math
from typing import cast

from seqtheory.core.architecture import HasKernel, HasStateSpace, State
from seqtheory.core.problem import Problem
from seqtheory.core.target import Filter, KernelTarget
from seqtheory.numerics.ascent import Box
from seqtheory.sequences.cascades import HammersteinForm, HasHammersteinForm, HasWienerForm, WienerForm
from seqtheory.sequences.cuts.nonlinear import through_hammerstein, through_wiener, volterra_spheres
from seqtheory.sequences.cuts.sections import Sections
from seqtheory.sequences.cuts.spheres import Sphere, amplitude_spheres, energy_spheres
from seqtheory.sequences.reach import SHORTEST_RUN
from seqtheory.sequences.volterra import HasVolterra


def without_spheres(problem: Problem) -> str | None:
    """Why no sphere serves this target and norm; None if one may."""
    target = problem.target
    if isinstance(target, KernelTarget):
        if isinstance(problem.architecture, HasKernel | HasStateSpace):
            return "leaves linear models of a linear target to their own bounds"
        return None if problem.norm in ("hinf", "l1") else "holds in hinf and l1 only"
    if not isinstance(target, Filter) or problem.norm != "sup" or not isinstance(problem.horizon, int):
        return "needs a linear target in hinf or l1, or another filter in sup on a finite horizon"
    if not all(map(math.isfinite, target.law.support)):
        return "needs bounded inputs"
    if _cascade(target) or (isinstance(target, HasVolterra) and target.volterra_order() in (1, 2)):
        return None
    return "needs a monotone Wiener or Hammerstein target, or a Volterra series of order 1 or 2"


def spheres(problem: Problem, state: State | None) -> list[Sphere]:
    """The spheres on which a model with this state confuses two opposite points. None serves a state that may jump."""
    if state is None or not state.continuous or without_spheres(problem):
        return []
    key = Sphere, state.size, state.per_step, state.feedthrough
    return problem.shared(key, lambda: [sphere for sphere in _spheres(problem, state) if sphere.value > 0])


def _spheres(problem: Problem, state: State) -> list[Sphere]:
    target = cast(Filter, problem.target)
    if isinstance(target, KernelTarget):
        sections = _sections(problem, target, state)
        if problem.norm == "hinf":
            return list(energy_spheres(sections, state))
        return list(amplitude_spheres(sections, state, in_a_box=False))
    low, high = target.law.support
    box, form = Box((low + high) / 2, (high - low) / 2), _cascade(target)
    if form is None:
        return list(volterra_spheres(cast(HasVolterra, target), box, cast(int, problem.horizon), state))
    linear = amplitude_spheres(_sections(problem, form.linear, state), state, in_a_box=True)
    if isinstance(form, WienerForm):
        # Off 0, the linear part may hold f where it is flat. So the largest box about 0 is tried too.
        boxes = [box, Box(0.0, min(-low, high))] if box.centre and low < 0 < high else [box]
        return [through_wiener(sphere, form, each) for sphere in linear for each in boxes]
    return [through_hammerstein(sphere, form) for sphere in linear]


def _cascade(target: Filter) -> WienerForm | HammersteinForm | None:
    if isinstance(target, HasWienerForm) and (form := target.wiener_form()):
        return form
    return target.hammerstein_form() if isinstance(target, HasHammersteinForm) else None


def _sections(problem: Problem, kernel: KernelTarget, state: State) -> Sections:
    """Those within the horizon. On all lags, a time-invariant model is held to runs of every length."""
    steps = None if problem.architecture.is_time_invariant else SHORTEST_RUN
    steps = problem.horizon if isinstance(problem.horizon, int) else steps
    first = int(state.feedthrough)
    return problem.shared((Sections, first), lambda: Sections(kernel, first, steps))
