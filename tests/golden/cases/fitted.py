"""Sweeps that fit or train a model on examples."""

from ..quantities import SEARCH, SweepCase
from .shared import ATTENTION, ROUGH, SHORT, named, recording, trained

RIDGE = named("ridge", rows=512)
TUNED_ESN = named("esn", radius=0.8, input_scale=0.5, leak=1.0, bias=0.2)
SHIFT_REGISTER = named("linear_reservoir", structure="nilpotent")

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


GROUPS = {"reservoir": RESERVOIRS, "identification": IDENTIFICATION, "training": TRAINING}
