"""The gated linear recurrences, as stacks and as bare layers, and their automata."""

from ..quantities import ArchitectureCase, SweepCase
from .shared import SHORT, named, trained

NAMES = ["linear_attention", "gla", "mamba2", "deltanet", "gated_deltanet", "mamba", "min_gru"]
REFLECTING = named("deltanet", negative_eigenvalues=True, reflections=2)

GROUPS = {
    "architecture": {name: ArchitectureCase(name, width=3, depth=2) for name in NAMES},
    "selective": {
        **{name: trained("wiener", name, {"precision": 64}, depth=2, **SHORT) for name in NAMES},
        **{f"bare-{name}": trained("wiener", named(name, bare=True), {"precision": 64}, **SHORT) for name in NAMES},
        "automaton": SweepCase("group_product", REFLECTING, solver="reflection_automaton", effort="fast", width=2),
    },
}
