"""The worst-case searches on nonlinear models, with N1."""

from ..quantities import SweepCase
from .fitted import RIDGE, TUNED_ESN
from .shared import SHORT, named

GROUPS = {
    "continuous_state": {
        "hinf": SweepCase("power_law", TUNED_ESN, solver=RIDGE, norm=named("worst_case_hinf", steps=8192), **SHORT),
        "l1": SweepCase(
            "power_law", TUNED_ESN, solver=RIDGE, norm=named("worst_case_l1", steps=8192), horizon=16, width=2
        ),
    }
}
