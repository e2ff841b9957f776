"""Readers, the diagnosis, the fits to recordings, and the advice on public records."""

import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, Case, Goal
from scipy import io
from synthetic_records import filtered, record

import seqtheory as st
from seqtheory.advice.advise import advise
from seqtheory.readers.files import read_table

FOLDER = tempfile.TemporaryDirectory()
TANKS = {"inputs": "uEst", "outputs": "yEst", "test_inputs": "uVal", "test_outputs": "yVal", "validation_rows": "768:"}
RECORDS = {
    "dryer": ("dryer.dat", {"inputs": 0, "outputs": 1, "test_from": 500}),
    "exchanger": ("exchanger.dat", {"inputs": 1, "outputs": 2, "test_from": 3000}),
    "tanks": ("dataBenchmark.csv", TANKS),
    "Silverbox": (
        "SNLS80mV_first90000.csv",
        {"inputs": "V1", "outputs": "V2", "train_rows": "40650:60650", "test_rows": "150:32100"},
    ),
    "furnace": ("gas-furnace.csv", {"inputs": 0, "outputs": 1, "test_from": 200}),
    "ballbeam": ("ballbeam.dat", {"inputs": 0, "outputs": 1}),
}
FORMATS = {
    "csv": (lambda frame, path: frame.to_csv(path, index=False), partial(np.loadtxt, delimiter=",", skiprows=1)),
    "xlsx": (lambda frame, path: frame.to_excel(path, index=False), pd.read_excel),
    "npz": (lambda frame, path: np.savez(path, **frame), lambda path: pd.DataFrame(dict(np.load(path)))),
    "mat": (lambda frame, path: io.savemat(path, {key: frame[key].to_numpy() for key in frame}), io.loadmat),
}


def reading(suffix, ours, rows):
    path, (write, peer) = Path(FOLDER.name) / f"{rows}.{suffix}", FORMATS[suffix]
    if not path.exists():
        write(pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 3)).round(6), columns=[*"abc"]), path)

    def work():
        read_table(path).numbers() if ours else peer(path)

    return work


def saturated(rows):
    """A resonance, a saturation and a lag in a row, with 2% noise."""
    rng, lags = np.random.default_rng(5), np.arange(200)
    x = rng.normal(size=rows)
    y = filtered(0.3 * 0.7**lags, np.tanh(filtered(0.5 * 0.9**lags * np.sin(0.4 * lags), x) + 0.3))
    return x, y + 0.02 * y.std() * rng.normal(size=rows)


def fitting(architecture, budget, rows, solver="auto"):
    x, y = record(5001, rows)[2:] if "linear" in architecture else saturated(rows)
    return lambda: float(st.sweep(st.targets.Recording(x, y), architecture, solver=solver, **budget).table.error[0])


def diagnosing(rows):
    _, taps, x, y = record(5001, rows)

    def work():
        kernel = advise(x, y, fit=False).diagnosis.kernel.ravel()
        return float(np.linalg.norm(kernel - taps[: len(kernel)]))

    return work


def least_squares(rows):
    _, taps, x, y = record(5001, rows)
    lags = min(256, rows // 5)

    def work():
        design = np.lib.stride_tricks.sliding_window_view(x - x.mean(), lags)[:, ::-1]
        return float(np.linalg.norm(np.linalg.lstsq(design, (y - y.mean())[lags - 1 :])[0] - taps[:lags]))

    return work


def fit_case(architecture, budget, rival, rival_budget):
    adam = {"name": "gradient", "optimizer": "adam", "learning_rate": 0.01}
    peer = partial(fitting, rival, rival_budget, solver=adam)
    ours = partial(fitting, architecture, budget)
    return Case(f"{architecture} on a recording", "rows", (500, 5000, 50_000), ours, f"{rival} by Adam", peer)


CASES = [
    *(
        Case(
            f"read {suffix}",
            "rows",
            sizes,
            partial(reading, suffix, True),
            "np.loadtxt" if suffix == "csv" else "its parser alone",
            partial(reading, suffix, False),
        )
        for suffix in FORMATS
        for sizes in [(100, 1000, 10_000) if suffix == "xlsx" else (1000, 100_000, 1_000_000)]
    ),
    Case("diagnosis", "rows", (500, 5000, 50_000), diagnosing, "plain least-squares taps", least_squares),
    fit_case("linear_rnn", {"width": 6}, "linear_rnn", {"width": 6}),
    fit_case("linear_cnn", {"width": 4, "depth": 7}, "linear_cnn", {"width": 4, "depth": 7}),
    fit_case("state_space_network", {"width": 3}, "gru", {"width": 8}),
]


def public_records():
    found = {name: advise(DATA / file, **options) for name, (file, options) in RECORDS.items()}
    for name, goal in {"dryer": 0.12, "exchanger": 0.19, "tanks": 0.45, "Silverbox": 0.002}.items():
        yield Goal(f"advise: test RMSE on {name}", found[name].recommended.test_rmse[0], "<=", goal)
    dryer, said = found["dryer"].recommended, {name: " ".join(advice.warnings) for name, advice in found.items()}
    yield Goal("advise: the dryer's model is linear", "linear" in dryer.architecture, ">=", 1)
    yield Goal("advise: its width", dryer.budget["width"], "<=", 5)
    yield Goal(
        "advise: the exchanger's nonlinearity is named", found["exchanger"].limited_by == "nonlinearity", ">=", 1
    )
    named = "Too few rows" in said["furnace"] or "Drift" in said["furnace"]
    yield Goal("advise: the furnace's drift or few rows are named", named, ">=", 1)
    yield Goal("advise: the ball and beam's integrator is named", "integrator" in said["ballbeam"], ">=", 1)


def synthetic_systems():
    wrong, unknown, covered = [], [], []
    for seed in range(200):
        kind, taps, x, y = record(seed)
        found = advise(x, y, fit=False).diagnosis
        true = taps[: len(found.kernel), None, None]
        wrong.append(found.memory not in (kind, "unknown"))
        unknown.append(found.memory == "unknown")
        covered.extend(((found.low <= true) & (true <= found.high)).ravel())
    yield Goal("advise: wrong kind of memory, of 200 systems", np.mean(wrong), "<=", 0.05)
    yield Goal("advise: unknown kind of memory", np.mean(unknown), "<=", 0.25)
    yield Goal("advise: true taps in the 95% band", np.mean(covered), ">=", 0.90)
    yield Goal("advise: true taps in the 95% band", np.mean(covered), "<=", 0.99)


def cost(rows, **options):
    """Seconds, and the peak of traced bytes if only the diagnosis runs."""
    x, y = saturated(rows)
    if not options.get("fit", True):
        tracemalloc.start()
    start = time.perf_counter()
    advise(x, y, **options)
    spent = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array(spent)


def goals():
    if DATA.is_dir():
        yield from public_records()
    yield from synthetic_systems()
    yield Goal("advise: seconds for 5,000 rows of a nonlinear system", cost(5000)[0], "<=", 60)
    yield Goal("advise: seconds for their diagnosis", cost(5000, fit=False)[0], "<=", 5)
    seconds, memory = np.log10(cost(1_000_000, fit=False) / cost(100_000, fit=False))
    yield Goal("advise: growth exponent of the diagnosis's time, to a million rows", seconds, "<=", 1.1)
    yield Goal("advise: growth exponent of its memory", memory, "<=", 1.1)
    yield Goal("advise: seconds for a million rows at effort=fast", cost(1_000_000, effort="fast")[0], "<=", 200)
