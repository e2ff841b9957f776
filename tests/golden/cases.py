"""The golden cases. Each is small and well conditioned, so that its numbers are the same on another machine.

A case's name is its identity: one whose arguments change needs a new name. After any change, run scripts/golden.
"""

import numpy as np

import seqtheory as st

from .quantities import FLOAT32, SEARCH, ArchitectureCase, LawCase, SweepCase, TargetCase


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


LAWS = {name: LawCase(name) for name in ("coloured", "gaussian", "sinusoids", "tanh_gaussian", "uniform")}

DEFAULT_TARGETS = (
    *("airy", "damped_oscillation", "delay", "echoes", "exponential", "exponential_sum", "kink", "multichannel"),
    *("power_law", "tensor_train"),
    *("forced_oscillator", "hammerstein", "lorenz96", "narma", "volterra", "wiener"),
    *("continuous_oscillation", "continuous_power_law", "delayed_gamma", "gaussian_bump"),
    *("copying", "hilbert", "reversal", "two_time"),
    *("barron", "bell", "cusp", "daniely", "euler_spline", "periodic_cusp", "polynomial", "product", "radial"),
    *("ramp", "single_relu", "square", "tent", "wave", "zigzag"),
)

TARGETS = {name: TargetCase(name) for name in DEFAULT_TARGETS} | {
    "hammerstein-cube": TargetCase(named("hammerstein", nonlinearity="cube", law="coloured")),
    "kernel": TargetCase(kernel),
    "kernel_file": TargetCase(kernel_file),
    "kernel_function": TargetCase(kernel_function),
    "recording": TargetCase(recording),
    "recording-file": TargetCase(recording_file),
    "recording-forecast": TargetCase(forecast),
    "sampled": TargetCase(named("sampled", base=named("continuous_power_law", dt=0.1))),
    "state_space": TargetCase(state_space),
    "state_space-continuous": TargetCase(continuous_state_space),
    "two_time-random": TargetCase(named("two_time", decay="power", basis="random")),
    "two_time_kernel": TargetCase(named("two_time_kernel", R=noise(6, 8))),
    "volterra_kernels": TargetCase(named("volterra_kernels", kernels=(0.5, noise(4), noise(3, 3)))),
    "wiener-relu": TargetCase(named("wiener", nonlinearity="relu")),
    "wiener-square": TargetCase(named("wiener", nonlinearity="square")),
}

ATTENTION = {"width": 4, "feedforward": 6, "heads": 2, "depth": 2}

ARCHITECTURES = {
    "continuous_rnn": ArchitectureCase("continuous_rnn", width=3),
    "cosine_network": ArchitectureCase("cosine_network", width=4),
    "encoder_decoder": ArchitectureCase("encoder_decoder", width=4, context=2),
    "esn": ArchitectureCase("esn", width=8),
    # No case has structure="gaussian": its draw follows the order of np.argpartition, which depends on the CPU.
    "esn-neural": ArchitectureCase(named("esn", readout="neural"), width=8),
    "gru": ArchitectureCase("gru", width=3),
    "linear_cnn": ArchitectureCase("linear_cnn", width=2, depth=3),
    "linear_encoder_decoder": ArchitectureCase("linear_encoder_decoder", width=4, context=2),
    "linear_reservoir": ArchitectureCase("linear_reservoir", width=4),
    "linear_reservoir-diagonal": ArchitectureCase(named("linear_reservoir", structure="diagonal"), width=4),
    "linear_reservoir-nilpotent": ArchitectureCase(named("linear_reservoir", structure="nilpotent"), width=4),
    "linear_rnn": ArchitectureCase("linear_rnn", width=3),
    "lstm": ArchitectureCase("lstm", width=3),
    "polynomial": ArchitectureCase("polynomial", width=4),
    "radial_network": ArchitectureCase("radial_network", width=4),
    "relu_network": ArchitectureCase("relu_network", width=4, depth=2),
    "rnn": ArchitectureCase("rnn", width=3),
    "rnn-continuous": ArchitectureCase(named("rnn", activation="hardtanh", dt=0.5), width=3),
    "rnn-relu": ArchitectureCase(named("rnn", activation="relu"), width=3),
    "shifted_linear_rnn": ArchitectureCase(named("shifted_linear_rnn", delay=(1, 3)), width=3),
    "ssm": ArchitectureCase("ssm", width=4),
    "ssm-best": ArchitectureCase(named("ssm", parameterisation="best"), width=4),
    "ssm-complex": ArchitectureCase(named("ssm", modes="complex"), width=4),
    "ssm-direct": ArchitectureCase(named("ssm", parameterisation="direct"), width=4),
    "ssm-softplus": ArchitectureCase(named("ssm", parameterisation="softplus"), width=4),
    "state_affine": ArchitectureCase("state_affine", width=8),
    "state_affine-nilpotent": ArchitectureCase(named("state_affine", structure="nilpotent"), width=8),
    "state_space_network": ArchitectureCase("state_space_network", width=2, neurons=3, members=2),
    "tcn": ArchitectureCase("tcn", width=3, depth=3),
    "tcn-relu": ArchitectureCase(named("tcn", activation="relu"), width=3, depth=3),
    "threshold_network": ArchitectureCase("threshold_network", width=8, depth=2),
    "transformer": ArchitectureCase("transformer", **ATTENTION),
    "transformer-acausal": ArchitectureCase(named("transformer", position="none", causal=False), **ATTENTION),
    "transformer-span": ArchitectureCase(named("transformer", position="sinusoidal", span=4), **ATTENTION),
    "trigonometric_polynomial": ArchitectureCase("trigonometric_polynomial", width=4),
}

ROUGH = named("kernel", rho=decaying())
"""For linear RNNs at effort=fast. On a smooth kernel, singular values at the level of rounding steer the result."""

LINEAR_RNN = {
    "l2-all": SweepCase("power_law", "linear_rnn", SEARCH, norm="l2", horizon="all", width=[2]),
    "l1-all": SweepCase("exponential_sum", "linear_rnn", SEARCH, norm="l1", horizon="all", width=[2]),
    "hinf-all": SweepCase("exponential_sum", "linear_rnn", SEARCH, norm="hinf", horizon="all", width=[1]),
    "channels": SweepCase(kernel, "linear_rnn", SEARCH, norm="l2", width=[3]),
}
DIAGONAL = {
    "modal": SweepCase("power_law", "ssm", SEARCH, solver="construct", horizon=32, width=[1, 2]),
    "real": SweepCase(
        "exponential_sum", named("ssm", parameterisation="best"), SEARCH, solver="construct", horizon=1024, width=[3]
    ),
    "complex": SweepCase(kernel, named("ssm", modes="complex"), SEARCH, solver="construct", width=[2]),
}
LINEAR_CNN = {
    "l2-all": SweepCase("power_law", "linear_cnn", SEARCH, norm="l2", horizon="all", width=[1, 2], depth=5),
    "hinf-all": SweepCase("kink", "linear_cnn", norm="hinf", horizon="all", effort="fast", width=[2], depth=5),
    "channels": SweepCase(kernel, "linear_cnn", SEARCH, norm="l2", width=[2], depth=4),
}
ENCODER_DECODER = {}
for norm in ("l1", "l2", "hinf"):
    for effort in ("fast", "standard", "tight"):
        options = {"norm": norm, "effort": effort}
        if effort != "fast":
            options["tolerance"] = SEARCH
        target = ROUGH if effort == "fast" else "power_law"
        LINEAR_RNN[f"{norm}-{effort}"] = SweepCase(target, "linear_rnn", horizon=32, width=[1, 2], **options)
        LINEAR_CNN[f"{norm}-{effort}"] = SweepCase("power_law", "linear_cnn", horizon=24, width=1, depth=4, **options)
        ENCODER_DECODER[f"{norm}-{effort}"] = SweepCase(
            named("hilbert", input_steps=8, output_steps=6), "linear_encoder_decoder", width=2, context=1, **options
        )
ENCODER_DECODER["shift-registers"] = SweepCase(
    named("two_time_kernel", R=noise(6, 8)), "linear_encoder_decoder", norm="l2", width=8, context=[1, 3]
)

CONTINUOUS = {
    "all": SweepCase(named("delayed_gamma", dt=0.25), "continuous_rnn", effort="fast", width=[1, 2]),
    "duration": SweepCase(kernel_function, "continuous_rnn", SEARCH, width=[1]),
}

RIDGE = named("ridge", rows=512)
TUNED_ESN = named("esn", radius=0.8, input_scale=0.5, leak=1.0, bias=0.2)
SHIFT_REGISTER = named("linear_reservoir", structure="nilpotent")
SHORT = {"horizon": 16, "width": 4}

RESERVOIRS = {
    "esn": SweepCase("wiener", "esn", solver=RIDGE, effort="fast", horizon=16, width=8),
    "linear_reservoir": SweepCase("volterra", "linear_reservoir", solver=RIDGE, **SHORT),
    "state_affine": SweepCase("narma", "state_affine", solver=RIDGE, effort="fast", **SHORT),
    "recording": SweepCase(recording, TUNED_ESN, width=8),
    "lp": SweepCase("wiener", TUNED_ESN, solver=RIDGE, norm="sampled_lp", **SHORT),
    "sampled-sup": SweepCase("wiener", TUNED_ESN, solver=RIDGE, norm="sampled_sup", **SHORT),
    "worst-case-l1": SweepCase(
        "exponential", TUNED_ESN, solver=RIDGE, norm=named("worst_case_l1", steps=8192), **SHORT
    ),
    "volterra-l2": SweepCase("volterra", SHIFT_REGISTER, solver="volterra_truncation", norm="l2", **SHORT),
    "volterra-sup": SweepCase(
        "volterra", SHIFT_REGISTER, solver="volterra_truncation", norm=named("worst_case_sup", steps=8192), **SHORT
    ),
}

IDENTIFICATION = {
    "rnn": SweepCase(recording, "linear_rnn", SEARCH, width=[1, 2]),
    "shifted_rnn": SweepCase(recording, "shifted_linear_rnn", SEARCH, width=[1, 2]),
    "cnn": SweepCase(recording, "linear_cnn", SEARCH, width=[1, 2], depth=4),
    "network": SweepCase(recording, "state_space_network", SEARCH, effort="fast", width=2, neurons=1, members=1),
}


def trained(target, architecture, solver=None, **keywords):
    """Five steps: enough to use the optimiser's state and schedule, and too few to amplify rounding."""
    settings = {"steps": 5, "optimizer": "adam", "learning_rate": 0.01} | (solver or {})
    return SweepCase(target, architecture, FLOAT32, solver=named("gradient", **settings), **keywords)


TRAINING = {
    "kernel-l2": trained("power_law", "linear_rnn", norm="l2", seeds=[0, 1], **SHORT),
    "kernel-l1": trained("power_law", "linear_cnn", norm="l1", depth=3, **SHORT),
    "kernel-hinf": trained("power_law", "ssm", norm="hinf", **SHORT),
    "kernel-all": trained("exponential", "ssm", norm="l2", horizon="all", width=2),
    # For the bound pure_delay. A construction will not do: a delay's singular values tie, and rounding picks one.
    "delay": trained(named("delay", lag=5), "linear_rnn", norm="l2", **SHORT),
    "periodic": trained("power_law", "linear_rnn", {"loss": "sampled"}, norm="l2", **SHORT),
    "lbfgs-kernel": trained("power_law", "linear_rnn", {"optimizer": "lbfgs"}, norm="l2", **SHORT),
    "lbfgs-sampled": trained("wiener", "rnn", {"optimizer": "lbfgs"}, **SHORT),
    "construction": trained(
        ROUGH, "linear_rnn", {"start": "construction", "learning_rate": 1e-5}, effort="fast", horizon=32, width=2
    ),
    "float64": trained("wiener", "gru", {"precision": 64}, **SHORT),
    "auto": trained("wiener", "rnn", {"optimizer": "auto", "steps": 12, "precision": 64}, **SHORT),
    "auto-kernel": trained("power_law", "ssm", {"optimizer": "auto", "steps": 12}, norm="l2", **SHORT),
    "auto-recording": trained(recording, "rnn", {"optimizer": "bfgs", "length": 32, "precision": 64}, width=2),
    "search": trained("wiener", "rnn", {"learning_rate": "auto"}, **SHORT),
    "adamw": trained("wiener", "rnn", {"optimizer": "adamw", "weight_decay": 1.0}, **SHORT),
    "lstm": trained("wiener", "lstm", **SHORT),
    "tcn": trained("volterra", "tcn", depth=2, **SHORT),
    "transformer": trained("wiener", "transformer", horizon=8, **ATTENTION),
    "recording": trained(recording, "rnn", {"length": 32}, width=4),
    "two_time": trained(named("reversal", steps=4), "encoder_decoder", width=4, context=2),
    "static": trained("wave", "relu_network", norm="l2", width=4, depth=2),
}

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

GROUPS = {
    "law": LAWS,
    "target": TARGETS,
    "architecture": ARCHITECTURES,
    "linear_rnn": LINEAR_RNN,
    "ssm": DIAGONAL,
    "linear_cnn": LINEAR_CNN,
    "encoder_decoder": ENCODER_DECODER,
    "continuous": CONTINUOUS,
    "reservoir": RESERVOIRS,
    "identification": IDENTIFICATION,
    "training": TRAINING,
    "static": STATIC,
}
CASES = {f"{group}/{name}": case for group, cases in GROUPS.items() for name, case in cases.items()}
