"""Rounded states, N2 and the queue."""

from ..quantities import LawCase, SweepCase, TargetCase
from .shared import ROUGH, named

ROUNDED = {"width": [1, 2], "bits": [2, 6], "horizon": 16, "effort": "fast"}

GROUPS = {
    "law": {"binary": LawCase("binary")},
    "target": {"binary_delay": TargetCase("binary_delay")},
    "bits": {
        "linear_rnn": SweepCase(ROUGH, "linear_rnn", **ROUNDED),
        "queue": SweepCase(
            "binary_delay", named("rnn", activation="relu"), solver="queue", width=3, bits=[2, 17], horizon=32
        ),
    },
}
