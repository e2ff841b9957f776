"""The linear CNN's construction, the bounds on linear RNNs and CNNs, and the complexity profile."""

import resource
import time
from functools import partial

import numpy as np
from harness import DATA, Case, Goal

import seqtheory as st
from seqtheory.analysis.profile import profile
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime
from seqtheory.numerics.tensor_train import contract, depth_for, padded, tt_svd

RNN, CNN = st.architectures.LinearRNN(), st.architectures.LinearCNN()
WIDTH = 8
LAGS = (1024, 4096, 40960)
POWERS_OF_TWO = (1024, 8192, 65536)
KERNELS = (st.targets.PowerLaw(), st.targets.ExponentialSum(), st.targets.Kink(), st.targets.Airy())


def ringing(lags):
    """Forty damped tones over a slow decay, stretched to fill the horizon."""
    rng, s = np.random.default_rng(lags), np.arange(lags)[:, None]
    tones = np.exp(-s / (lags * rng.uniform(0.01, 0.2, 40))) * np.cos(s * rng.uniform(0, 1, 40) + rng.uniform(0, 6, 40))
    return tones @ 0.7 ** np.arange(40) + 1 / np.sqrt(1 + s[:, 0])


def our_train(lags):
    taps = ringing(lags)[:, None, None]
    return lambda: float(np.linalg.norm(contract(tt_svd(taps, WIDTH), lags) - taps))


def our_ladder(lags):
    """Through st.sweep, which also measures each saved model, bounds it and makes the table."""
    target = st.targets.Kernel(ringing(lags))
    return lambda: st.sweep(target, CNN, width=range(1, WIDTH + 1), effort="fast").table.error.sum()


def tensorly_ladder(lags):
    works = [tensorly_train(lags, width) for width in range(1, WIDTH + 1)]
    return lambda: sum(work() for work in works)


def tensorly_train(lags, width=WIDTH):
    from tensorly.decomposition import tensor_train

    tensor = np.ascontiguousarray(ringing(lags).reshape([2] * depth_for(lags)).T)
    return lambda: float(
        np.linalg.norm(tensor_train(tensor, [1, *[width] * (tensor.ndim - 1), 1]).to_tensor() - tensor)
    )


def construction(norm, effort, lags):
    target, budget = st.targets.Kernel(ringing(lags)), {"width": 4, "depth": depth_for(lags)}

    def work():
        list(st.solvers.TrainDecomposition().solve(Problem(target, CNN, norm, lags, effort), [Job(budget)], Runtime()))

    return work


def bound(name, architecture, norm, effort, widths, lags, kernel=ringing):
    target, theorem = st.targets.Kernel(kernel(lags)), getattr(st.bounds, name)()
    depth = depth_for(lags) - (name == "UnseenHankel")

    def work():
        problem = Problem(target, architecture, norm, lags, effort)
        assert theorem.declines(problem) is None
        for width in widths:
            theorem.evaluate(problem, {"width": width, "depth": depth})
        problem.forget()

    return work


def delay(lags):
    return padded(np.eye(1, lags // 3, lags // 3 - 1)[0], lags)


def profiled(lags):
    taps = ringing(lags)
    return lambda: profile(taps).complexity()


LADDER, SHORT = range(1, 17), range(1, 5)
CASES = [
    Case(f"TT-SVD and its error, width {WIDTH}", "lags", POWERS_OF_TWO, our_train, "tensorly", tensorly_train),
    Case("linear_cnn, fast, 8 widths", "lags", POWERS_OF_TWO, our_ladder, "tensorly, no bounds", tensorly_ladder),
    *(
        Case(f"linear_cnn, {norm}, {effort}, width 4", "lags", LAGS, partial(construction, norm, effort))
        for norm, effort in [("l2", "standard"), ("l1", "standard"), ("hinf", "standard"), ("l1", "tight")]
    ),
    *(
        Case(f"{source}, {row[2]}, {row[3]}, {len(row[4])} widths", "lags", LAGS, partial(bound, *row))
        for source, *row in [
            ("R1", "HankelRank", RNN, "hinf", "standard", LADDER),
            ("R2", "WeightedHankel", RNN, "l2", "fast", LADDER),
            ("R2", "WeightedHankel", RNN, "l2", "standard", LADDER),
            ("R3", "HankelSketch", RNN, "l2", "standard", LADDER),
            ("R3", "HankelSketch", RNN, "l1", "standard", LADDER),
            ("R3", "HankelSketch", RNN, "l2", "tight", (4, 8)),
            ("R4", "BalancedTruncation", RNN, "l2", "standard", LADDER),
            ("C2", "UnfoldingRank", CNN, "l2", "standard", LADDER),
            ("C3", "SuccessiveTruncation", CNN, "l2", "standard", LADDER),
            ("C4", "UnfoldingSketch", CNN, "l1", "tight", (2, 4)),
            ("C5", "UnseenHankel", CNN, "hinf", "standard", SHORT),
            ("(4.6)", "PublishedEstimate", CNN, "l2", "standard", LADDER),
        ]
    ),
    Case("R5, 16 widths", "lags", LAGS, partial(bound, "PureDelay", RNN, "l2", "fast", LADDER, kernel=delay)),
    Case("complexity profile", "lags", LAGS, profiled),
]  # fmt: skip


def goals():
    if (room := DATA / "rir_clap.wav").exists():
        st.sweep(st.targets.KernelFile(room), CNN, width=[1, 4, 16, 64, 128])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        yield Goal("linear_cnn on rir_clap.wav, widths to 128: peak MB", peak, "<=", 1024)
    for norm in ("l1", "hinf"):
        table = st.sweep(list(KERNELS), CNN, width=[1, 2, 3], norm=norm, horizon=1024, effort="tight").table
        yield Goal(f"linear_cnn, tight, {norm}: worst error / lower", (table.error / table.lower).max(), "<=", 3)
    for norm in ("l2", "l1"):
        start, widths = time.process_time(), (2, 6, 11, 15)
        for target in KERNELS:
            problem = Problem(target, RNN, norm, 1024, "tight")
            for width in widths:
                st.bounds.HankelSketch().evaluate(problem, {"width": width})
        seconds = (time.process_time() - start) / len(KERNELS) / len(widths)
        yield Goal(f"polished R3, {norm}: CPU seconds a width", seconds, "<=", 1.2)
