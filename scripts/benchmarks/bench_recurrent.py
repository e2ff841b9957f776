"""How tight the bracket of a nonlinear recurrent network is on linear targets."""

from collections.abc import Iterator

import numpy as np
from harness import Goal

import seqtheory as st

WIDTHS = [1, 2, 4, 8]
RESOLVED = 100  # floors: nearer to rounding, a ratio says nothing


def targets() -> list[st.KernelTarget]:
    """Drawn at random, and used for nothing else."""
    rng, lags = np.random.default_rng(1915), np.arange(128)
    kernels = [rng.normal(size=128) * rng.uniform(0.7, 0.95) ** lags for _ in range(2)]
    for _ in range(2):
        poles = rng.uniform(0.6, 0.93, 8) * np.exp(1j * np.pi * rng.random(8))
        kernels.append((poles ** lags[:, None]).real @ rng.normal(size=8))
    kernels.append(np.exp(-(((lags - rng.uniform(5, 20)) / rng.uniform(2, 6)) ** 2)))
    kernels.append(rng.normal(size=(128, 2, 2)) * 0.8 ** lags[:, None, None])
    named = [st.targets.PowerLaw(rng.uniform(1.6, 2)), st.targets.PowerLaw(rng.uniform(2, 3)), st.targets.Delay(11)]
    return [*named, *(st.targets.Kernel(kernel, zero_tail=True) for kernel in kernels)]


def ratios(architecture: str) -> list[float]:
    """The enclosed error over the lower bound, in hinf on all lags."""
    results = st.sweep(targets(), architecture, width=WIDTHS, solver="construct", norm="hinf")
    assert {row["error_kind"] for row in results.rows} == {"enclosed"}
    floors = [results.record(row["trial"])["measurement"]["floor"] for row in results.rows]
    rows = [row for row, floor in zip(results.rows, floors, strict=True) if row["error"] > RESOLVED * floor]
    return [row["error"] / row["lower"] for row in rows]


def goals() -> Iterator[Goal]:
    for architecture in ("rnn", "gru"):
        found, name = ratios(architecture), f"{architecture} on linear targets in hinf: error over lower bound"
        yield Goal(f"{name}, median of {len(found)}", float(np.median(found)), "<=", 1.5)
        yield Goal(f"{name}, worst", max(found), "<=", 2)
