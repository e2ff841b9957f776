"""Spheres for nonlinear targets, within the box of the law's range. Each reduces the target to a linear map."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from seqtheory.core.architecture import State
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.ascent import Box
from seqtheory.numerics.tap_norms import EPSILON, unit_of
from seqtheory.sequences.cascades import HammersteinForm, WienerForm
from seqtheory.sequences.cuts.sections import SPARE_TERMS, Section, consecutive
from seqtheory.sequences.cuts.spheres import Sphere, best_sphere, cuts
from seqtheory.sequences.volterra import HasVolterra

VOLTERRA_LAGS = 256  # The second kernel is formed in full, and a section of it is factorised for every base.
PAST_LEVELS, FUTURE_LEVELS = (0.0, -0.5, 0.5), (-1.0, 1.0)  # in radii; a square is best with a past at one half
BISECTIONS = 64  # They narrow an interval to its rounding.


def through_wiener(sphere: Sphere, form: WienerForm, box: Box) -> Sphere:
    """The linear part's sphere, about the box's centre. Some output of that part moves by `swing` to either side."""
    taps = form.linear.taps(sphere.layout.steps)
    levels = box.centre * taps.sum(axis=2).cumsum(axis=0)[sphere.layout.first_output :]
    rounding = EPSILON * (taps.size + SPARE_TERMS) * abs(box.centre) * np.abs(taps).sum()
    swing = max(box.radius * sphere.value - rounding, 0.0)
    value = _half_gaps(form.f(levels - swing), form.f(levels + swing)).min()
    return replace(sphere, value=float(value), driven=lambda runs: box.centre + box.radius * runs)


def through_hammerstein(sphere: Sphere, form: HammersteinForm) -> Sphere:
    """The linear part's sphere, in the values that f takes on its interval."""
    first, last = form.f(np.array(form.interval))

    def driven(runs: Array) -> Array:
        wanted = (first + last) / 2 + (last - first) / 2 * runs
        low, high = (np.full_like(runs, end) for end in form.interval)
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            is_short = (form.f(middle) < wanted) == (first < last)
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        return low

    return replace(sphere, value=sphere.value * float(_half_gaps(first, last)), driven=driven)


def volterra_spheres(target: HasVolterra, box: Box, steps: int, state: State) -> Iterator[Sphere]:
    """About any base input b, a series of order 2 has y(b + z) - y(b - z) = 2 J z, where J is its derivative at b.

    The bases tried are constant on the past, where they leave room for z, and at an end of the box afterwards.
    """
    steps, lag = min(steps, VOLTERRA_LAGS), int(state.feedthrough)
    shapes = list(cuts(steps - lag, (1, 1), state, (2, 8)))
    if not shapes:
        return
    linear, quadratic = target.volterra_kernel(1, steps), target.volterra_kernel(2, steps)
    mass = np.abs(linear).sum() + 2 * (abs(box.centre) + box.radius) * np.abs(quadratic).sum()
    candidates, drives = [], []
    for (rows, columns, count), past, future in itertools.product(shapes, PAST_LEVELS, FUTURE_LEVELS):
        layout, room = consecutive(rows, columns, lag), box.radius * (1 - abs(past))
        base = box.centre + box.radius * np.where(np.arange(steps) < columns, past, future)
        matrix = room * _derivative(linear, quadratic, base, layout.first_output, columns)
        unit = unit_of(matrix)
        slack = EPSILON * (2 * steps + SPARE_TERMS) * room * mass / unit
        candidates.append((Section(matrix / unit, layout, (1, 1), unit, slack), count))
        drives.append(partial(_about, base, room))
    if best := best_sphere(candidates, in_a_box=True):
        yield replace(best[1], driven=drives[best[0]])


def _derivative(linear: Array, quadratic: Array, base: Array, first_output: int, columns: int) -> Array:
    """That of the outputs from `first_output` on, with respect to the first `columns` inputs, newest first."""
    outputs = np.arange(first_output, len(base))[:, None]
    read = outputs - np.arange(len(base))
    by_lag = linear + 2 * np.where(read >= 0, base[read], 0.0) @ quadratic
    return np.take_along_axis(by_lag, outputs - np.arange(columns)[::-1], axis=1)


def _about(base: Array, room: float, runs: Array) -> Array:
    return base[:, None] + room * runs


def _half_gaps(first: Array, second: Array) -> Array:
    """Half the distance between two values of f, less their rounding."""
    return np.maximum(np.abs(second - first) / 2 - SPARE_TERMS * EPSILON * (np.abs(first) + np.abs(second)), 0.0)
