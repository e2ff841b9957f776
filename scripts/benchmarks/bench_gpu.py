"""A step of training on CUDA against the same machine's CPU. Without a GPU there is nothing to run."""

import torch
from harness import Goal, timed

import seqtheory as st
from seqtheory.engine import registry

STEPS = 20
WIDTHS = (16, 256)
ARCHITECTURES = ("linear_rnn", "rnn", "gru", "lstm", "tcn", "transformer")
CASES = []


def milliseconds(name, width, accelerator):
    """The time of one more step, at a batch of 32 sequences of 256 steps."""
    architecture = registry.make("architecture", name)
    job = st.Job({axis: ladder[0] for axis, (ladder, _) in architecture.axes.items()} | {"width": width}, 0)
    problem = st.Problem(st.targets.Wiener(), architecture, "l2", 256)
    runtime = st.Runtime(trainer={"accelerator": accelerator})

    def seconds(steps):
        return timed(
            lambda: len(
                list(st.solvers.Gradient(steps, optimizer="adam", learning_rate=0.01).solve(problem, [job], runtime))
            ),
            patience=0,
        )[0]

    seconds(1)
    return 1000 * (seconds(3 * STEPS) - seconds(STEPS)) / (2 * STEPS)


def goals():
    for name in ARCHITECTURES if torch.cuda.is_available() else ():
        for width in WIDTHS:
            cpu, cuda = (milliseconds(name, width, accelerator) for accelerator in ("cpu", "cuda"))
            yield Goal(f"{name}, width {width}: speed-up on the CPU's {cpu:.1f} ms a step", cpu / cuda, ">=", 1)
