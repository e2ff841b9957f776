"""Mixing matrices, the time-varying RNN, and N5."""

import numpy as np

from ..quantities import SEARCH, ArchitectureCase, SweepCase, TargetCase
from .shared import named, noise

MIXER = named("mixer", A=np.tril(noise(12, 12)))


def mixer_file(folder):
    np.savetxt(folder / "head.csv", MIXER["A"], delimiter=",")
    return named("mixer_file", path=folder / "head.csv")


GROUPS = {
    "target": {"mixer": TargetCase(MIXER), "mixer_file": TargetCase(mixer_file)},
    "architecture": {"time_varying_rnn": ArchitectureCase("time_varying_rnn", width=2)},
    "mixers": {norm: SweepCase(MIXER, "time_varying_rnn", SEARCH, norm=norm, width=[1, 3]) for norm in ("l2", "hinf")},
}
