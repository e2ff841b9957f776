"""Sweeps of static functions."""

from ..quantities import SEARCH, SweepCase
from .shared import named

PLANE_WAVE = named("wave", dimension=2)

STATIC = {
    "adaptive_knots": SweepCase("cusp", "relu_network", solver="adaptive_knots", width=[4, 7]),
    "adaptive_steps": SweepCase("zigzag", "threshold_network", solver="adaptive_steps", width=[4, 7]),
    "balanced_knots": SweepCase("wave", "relu_network", solver="balanced_knots", width=[4, 7]),
    "best_construction": SweepCase("polynomial", "relu_network", solver="best_construction", width=[4, 7]),
    "box_grid-relu": SweepCase(PLANE_WAVE, "relu_network", solver="box_grid", norm="l1", width=16, depth=2),
    "box_grid-threshold": SweepCase("product", "threshold_network", solver="box_grid", width=16, depth=2),
    "bump_grid": SweepCase(PLANE_WAVE, "radial_network", solver="bump_grid", norm="l2", width=9),
    "constant": SweepCase("cusp", "relu_network", solver="constant", norm="l2", width=1),
    "leading_teeth": SweepCase("tent", "relu_network", solver="leading_teeth", norm="l1", width=[3, 5]),
    "least_deviations": SweepCase("cusp", "polynomial", SEARCH, solver="least_deviations", norm="l1", width=4),
    "least_squares-fourier": SweepCase(
        "periodic_cusp", "trigonometric_polynomial", solver="least_squares", norm="l2", width=[2, 4]
    ),
    "least_squares-legendre": SweepCase("wave", "polynomial", solver="least_squares", norm="l2", width=[2, 4]),
    "minimax-algebraic": SweepCase("cusp", "polynomial", solver="minimax", width=[3, 5]),
    "minimax-trigonometric": SweepCase("euler_spline", "trigonometric_polynomial", solver="minimax", width=[2, 4]),
    "radial_composition": SweepCase(
        "radial", "relu_network", solver="radial_composition", norm="l2", width=16, depth=2
    ),
    "random_features": SweepCase("bell", "relu_network", solver="random_features", norm="l2", width=8),
    "sampled_units-cosine": SweepCase("barron", "cosine_network", solver="sampled_units", norm="l2", width=8),
    "sampled_units-threshold": SweepCase("barron", "threshold_network", solver="sampled_units", norm="l2", width=8),
    "tent_composition": SweepCase("tent", "relu_network", solver="tent_composition", width=4, depth=3),
    "uniform_knots": SweepCase("square", "relu_network", solver="uniform_knots", norm="l2", width=[4, 7]),
    "uniform_steps": SweepCase("ramp", "threshold_network", solver="uniform_steps", norm="l1", width=[4, 7]),
    "yarotsky_polynomial": SweepCase("square", "relu_network", solver="yarotsky_polynomial", width=4, depth=[2, 3]),
    "yarotsky_polynomial-product": SweepCase(
        "product", "relu_network", solver="yarotsky_polynomial", norm="l2", width=12, depth=3
    ),
    "yarotsky_smooth": SweepCase("wave", "relu_network", solver="yarotsky_smooth", norm="l2", width=64, depth=6),
}


GROUPS = {"static": STATIC}
