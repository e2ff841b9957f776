"""Stacked recurrent networks, their constructions, and the norms that enclose them."""

from ..quantities import ArchitectureCase, SweepCase
from .shared import ROUGH, named

EMBEDDED = {"solver": "construct", "effort": "fast", "width": 3}

GROUPS = {
    "recurrent": {
        "rnn-deep": ArchitectureCase("rnn", width=3, depth=2),
        "gru-deep": ArchitectureCase("gru", width=3, depth=2),
        "lstm-deep": ArchitectureCase("lstm", width=3, depth=2),
        "embedded-l2": SweepCase(ROUGH, named("rnn", activation="relu"), norm="l2", **EMBEDDED),
        "embedded-l1": SweepCase(ROUGH, "lstm", norm="l1", **EMBEDDED),
        "embedded-hinf": SweepCase(ROUGH, "gru", norm="hinf", **EMBEDDED),
        "automaton": SweepCase("group_product", "gru", solver="construct", width=[2, 5]),
    }
}
