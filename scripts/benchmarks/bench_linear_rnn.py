"""The linear RNN's construction, through st.sweep, against pyMOR."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from harness import DATA, Case, Goal, Work, timed

import seqtheory as st
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.state_space import impulse_response

WIDTHS = range(1, 17)
FLOOR = 1e-9
"""Errors are compared only down to this share of the kernel's norm."""

USUAL = [
    st.targets.PowerLaw(),
    st.targets.Delay(),
    st.targets.ExponentialSum(),
    st.targets.Kink(),
    st.targets.Airy(),
]


def unseen(lags: int) -> list[Array]:
    """Five kernels that the construction was not tuned on."""
    s = np.arange(lags)
    return [
        np.cos(0.15 * s) / np.sqrt(1 + s) * np.exp(-s / 400),
        np.exp(-(np.log((1 + s) / 30) ** 2)),
        np.sin(0.004 * s**2) * np.exp(-s / 35),
        np.maximum(0, 1 - np.abs(s - 15) / 25),
        1 / (1 + ((s - 25) / 6) ** 2),
    ]


def drawn(lags: int) -> list[Array]:
    """Five more, with seeded random parameters: noise, many tones, a windowed sinc, a stretched decay and a box."""
    rng, s = np.random.default_rng(1), np.arange(lags)
    tones = np.exp(-s[:, None] / rng.uniform(5, 200, 14)) * np.cos(s[:, None] * rng.uniform(0, 2.5, 14))
    return [
        rng.standard_normal(lags) * np.exp(-s / rng.uniform(5, 30)),
        tones @ rng.standard_normal(14),
        np.sinc((s - rng.uniform(5, 40)) / rng.uniform(2, 8)) * np.exp(-s / rng.uniform(50, 300)),
        np.exp(-((s / rng.uniform(3, 30)) ** rng.uniform(0.3, 0.8))),
        (s < rng.uniform(10, 60)) + 0.5 * np.exp(-(((s - rng.uniform(30, 90)) / 6) ** 2)),
    ]


def sweep(target, widths: Sequence[int] = WIDTHS, **options):
    target = st.targets.Kernel(target) if isinstance(target, np.ndarray) else target
    return st.sweep(target, st.architectures.LinearRNN(), width=widths, **options).table


def errors(target, widths: Sequence[int] = WIDTHS, **options) -> Array:
    return sweep(target, widths, **options).error.to_numpy()


def looseness(rho: Array, table) -> Array:
    """error / lower in each row whose error is above the floor."""
    return (table.error / table.lower)[table.error > FLOOR * np.abs(rho).sum()].to_numpy()


def pymor_error(rho: Array, model) -> float:
    """The l2 error of a pyMOR model. Our own kernel routine evaluates it: it is far faster than pyMOR's."""
    A, B, C, _, E = model.to_abcde_matrices()
    if E is not None:
        A, B = np.linalg.solve(E, A), np.linalg.solve(E, B)
    return float(np.linalg.norm(rho - impulse_response(A, B, C, len(rho))))


def randomized_era(rho: Array) -> Array:
    """pyMOR's errors at each width. The widest comes first, so that it samples once."""
    from pymor.core.logger import set_log_levels
    from pymor.reductors.era import RandomizedERAReductor
    from pymor.tools.random import new_rng

    set_log_levels({"pymor": "ERROR"})
    taps = rho[:, None, None] if rho.ndim == 1 else rho
    with new_rng(0):
        reductor = RandomizedERAReductor(taps, sampling_time=1)
        return np.array([pymor_error(taps, reductor.reduce(width)) for width in reversed(WIDTHS)])[::-1]


def worst_ratio(ours: Array, theirs: Array, rho: Array) -> float:
    floor = FLOOR * np.linalg.norm(rho)
    return float((np.maximum(ours, floor) / np.maximum(theirs, floor)).max())


def usual(lags: int) -> list[Array]:
    return [target.taps(lags) for target in USUAL]


def race(kernels: list[Array], effort: str) -> tuple[float, float]:
    """The largest ratios of our time, and of our error at any width, to pyMOR's, over the kernels."""
    times, ratios = [], []
    for rho in kernels:
        ours, theirs = partial(errors, rho, effort=effort), partial(randomized_era, rho)
        ratios.append(worst_ratio(ours(), theirs(), rho))
        times.append(timed(ours, 0.5)[0] / timed(theirs, 0.5)[0])
    return max(times), max(ratios)


def against_balanced_truncation(name: str, dt: float) -> float:
    from pymor.models.iosys import LTIModel
    from pymor.reductors.bt import BTReductor

    target = st.targets.StateSpace(DATA / name, dt=dt)
    rho = impulse_response(*target.system, 2**16)
    reductor = BTReductor(LTIModel.from_matrices(*target.system, sampling_time=dt))
    return worst_ratio(errors(target), np.array([pymor_error(rho, reductor.reduce(width)) for width in WIDTHS]), rho)


def room_megabytes() -> float:
    from run import peak_megabytes

    sweep(st.targets.KernelFile(DATA / "rir_clap.wav"), [1, 2, 4, 8, 16, 32, 64, 128])
    return peak_megabytes()


def goals() -> Iterator[Goal]:
    if DATA.is_dir():
        yield Goal("linear RNN, rir_clap.wav to width 128: peak MB", room_megabytes(), "<=", 1000)
    for kernels, lags in ((usual, 1024), (usual, 4096), (usual, 65536), (unseen, 4096), (drawn, 4096)):
        time, error = race(kernels(lags), "fast")
        label = f"linear RNN, fast, five {kernels.__name__} kernels of {lags:,} lags"
        yield Goal(f"{label}: least speed-up over pyMOR's randomized ERA", 1 / time, ">=", 2)
        yield Goal(f"{label}: worst error / pyMOR's", error, "<=", 1.05)
    for kernels in (usual, unseen, drawn):
        time, error = race(kernels(4096), "standard")
        label = f"linear RNN, standard, five {kernels.__name__} kernels of 4,096 lags"
        yield Goal(f"{label}: worst time / pyMOR's", time, "<=", 3)
        yield Goal(f"{label}: worst error / pyMOR's", error, "<=", 1)
    worst = max(looseness(rho, sweep(rho)).max() for rho in usual(1024))
    yield Goal("linear RNN, standard, l2: worst error / lower", worst, "<=", 1.7)
    for name in ("building.mat", "heat-cont.mat") if DATA.is_dir() else ():
        ratio = against_balanced_truncation(name, 0.01)
        yield Goal(f"linear RNN, {name}, dt = 0.01: worst l2 error / pyMOR's balanced truncation", ratio, "<=", 1)


def mean_error(values: Array) -> float:
    return float(np.exp(np.log(values).mean()))


def scalar(lags: int) -> Array:
    return unseen(lags)[0]


def three_by_two(lags: int) -> Array:
    return np.stack([*unseen(lags), 1 / (1 + np.arange(lags))], axis=1).reshape(lags, 3, 2)


def constructed(kernel, **options):
    def prepare(lags: int) -> Work:
        rho = kernel(lags)
        return lambda: mean_error(errors(rho, **options))

    return prepare


def reduced(kernel):
    def prepare(lags: int) -> Work:
        rho = kernel(lags)
        return lambda: mean_error(randomized_era(rho))

    return prepare


def all_lags(width: int) -> Work:
    return lambda: float(errors(st.targets.PowerLaw(1.8), [width], norm="l1")[0])


def model_kernel(evaluate):
    def prepare(lags: int) -> Work:
        rng = np.random.default_rng(0)
        system = 0.9999 * np.linalg.qr(rng.standard_normal((16, 16)))[0], rng.random((16, 1)), rng.random((1, 16))

        def work() -> None:
            evaluate(*system, lags)

        return work

    return prepare


def scipy_impulse(W: Array, U: Array, C: Array, lags: int) -> None:
    from scipy.signal import dimpulse

    dimpulse((W, U, C, np.zeros((1, 1)), 1), n=lags)


SIZES = (1024, 4096, 40960)
ERA = "pyMOR RandomizedERAReductor"
CASES = [
    Case("linear RNN, fast, widths 1-16", "lags", SIZES, constructed(scalar, effort="fast"), ERA, reduced(scalar)),
    Case(
        "linear RNN, fast, 3 x 2 channels",
        "lags",
        SIZES,
        constructed(three_by_two, effort="fast"),
        ERA,
        reduced(three_by_two),
    ),
    Case("linear RNN, standard, l2, widths 1-16", "lags", SIZES, constructed(scalar), ERA, reduced(scalar)),
    Case("linear RNN, standard, l2, 3 x 2 channels", "lags", SIZES, constructed(three_by_two)),
    Case("linear RNN, standard, l1, widths 1-16", "lags", SIZES, constructed(scalar, norm="l1")),
    Case("linear RNN, standard, hinf, widths 1-16", "lags", SIZES, constructed(scalar, norm="hinf")),
    Case("linear RNN, standard, l1, all lags", "states", (1, 2, 20), all_lags),
    Case(
        "linear RNN kernel, width 16",
        "lags",
        SIZES,
        model_kernel(impulse_response),
        "scipy.signal.dimpulse",
        model_kernel(scipy_impulse),
    ),
]
