"""What several modules of cases use."""

import numpy as np

import seqtheory as st

from ..quantities import FLOAT32, SweepCase


def named(name, **parameters):
    return {"name": name, **parameters}


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def decaying(*channels):
    """A random kernel of 32 lags."""
    return (noise(*channels, 32) * 0.85 ** np.arange(32)).T


def kernel(folder):
    return st.targets.Kernel(decaying(2, 2), zero_tail=True)


def kernel_file(folder):
    np.savetxt(folder / "kernel.csv", decaying(2), delimiter=",")
    return st.targets.KernelFile(folder / "kernel.csv")


def kernel_function(folder):
    return st.targets.KernelFunction(lambda t: np.exp(-t) / (1 + t), duration=4.0, dt=0.1)


def state_space(folder):
    np.savez(folder / "system.npz", A=[[0.8, 0.3], [-0.3, 0.7]], B=noise(2, 2), C=noise(1, 2), D=[[0.5, 0.0]])
    return st.targets.StateSpace(folder / "system.npz", time="discrete")


def continuous_state_space(folder):
    np.savez(folder / "system.npz", A=[[-0.5, 2.0], [-2.0, -1.0]], B=noise(2, 1), C=noise(1, 2))
    return st.targets.StateSpace(folder / "system.npz", dt=0.1)


def measurements():
    """A noisy, mildly nonlinear system with offsets."""
    x, disturbance = noise(2, 400)
    response = np.convolve(x, 0.7 ** np.arange(32) * np.cos(0.6 * np.arange(32)))[: len(x)]
    return x + 1, 2 * np.tanh(response / 2) + 0.1 * disturbance + 0.5


def recording(folder):
    return st.targets.Recording(*measurements())


def recording_file(folder):
    np.savetxt(folder / "rows.csv", np.column_stack(measurements()), delimiter=",", header="flow,level", comments="")
    return st.targets.Recording(path=folder / "rows.csv", inputs="flow", outputs="level", test_from=300)


def forecast(folder):
    return st.targets.Recording(y=measurements()[1], ahead=2)


ATTENTION = {"width": 4, "feedforward": 6, "heads": 2, "depth": 2}

ROUGH = named("kernel", rho=decaying())
"""For linear RNNs at effort=fast. On a smooth kernel, singular values at the level of rounding steer the result."""

SHORT = {"horizon": 16, "width": 4}


def trained(target, architecture, solver=None, **keywords):
    """Five steps: enough to use the optimiser's state and schedule, and too few to amplify rounding."""
    settings = {"steps": 5, "optimizer": "adam", "learning_rate": 0.01} | (solver or {})
    return SweepCase(target, architecture, FLOAT32, solver=named("gradient", **settings), **keywords)
