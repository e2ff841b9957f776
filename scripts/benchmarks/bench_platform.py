"""The store, the subcommands and the launchers."""

import atexit
import itertools
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from harness import Case, Goal, Work, timed

import seqtheory as st

_TEMPORARY = tempfile.TemporaryDirectory()
atexit.register(_TEMPORARY.cleanup)
_NUMBERS = itertools.count()
SEEDS = 10
LADDER = {"width": range(1, 11), "horizon": 32, "effort": "fast"}


@dataclass(frozen=True)
class Guess(st.Solver):
    """Random weights, so that a sweep's time is the platform's."""

    def declines(self, problem: st.Problem) -> None:
        return None

    def is_random(self, problem: st.Problem) -> bool:
        return True

    def solve(self, problem: st.Problem, jobs: Sequence[st.Job], runtime: st.Runtime) -> Iterator[st.Solution]:
        for job in jobs:
            u = np.random.default_rng(job.seed).uniform(0, 0.9, (job.budget["width"], 1))
            yield st.Solution(job, {"W": np.diag(u[:, 0]), "U": u, "C": u.T / len(u)})


def folder() -> Path:
    return Path(_TEMPORARY.name, str(next(_NUMBERS)))


def many(trials: int, out: Path | None) -> None:
    targets = [st.targets.PowerLaw(1 + index / 100) for index in range(trials // (10 * SEEDS))]
    st.sweep(targets, "linear_rnn", solver=Guess(), seeds=range(SEEDS), out=out, **LADDER)


@cache
def filled(trials: int) -> Path:
    many(trials, out := folder())
    return out


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "seqtheory", *map(str, arguments)], check=True, capture_output=True)


def on_store(work: Callable[[Path, int], object]) -> Callable[[int], Work]:
    def prepare(trials: int) -> Work:
        out = filled(trials)

        def run() -> None:
            work(out, trials)

        return run

    return prepare


def fresh_report(out: Path, _: int) -> None:
    shutil.rmtree(out / "figures", ignore_errors=True)
    command("report", out)


def fresh_upload(out: Path, _: int) -> None:
    (out / "wandb" / "sent.json").unlink(missing_ok=True)
    command("upload", out, "--offline")


def ladder_command(lags: int) -> Work:
    return lambda: command(
        "target=power_law", "target.exponent=1.2", "budget=dense", f"horizon={lags}", f"out={folder()}"
    )


def multirun(jobs: int) -> Work:
    lags = f"target.lag=range(1,{jobs + 1})"
    return lambda: command(
        "-m", "target=delay", lags, "budget.width=1", "report=false", "logger=none", f"out={folder()}"
    )


TRIALS = (100, 1000, 10_000)
CASES = [
    Case("st.sweep into a folder", "trials", TRIALS, lambda trials: lambda: many(trials, folder())),
    Case("st.sweep with nothing to do", "trials", TRIALS, on_store(lambda out, trials: many(trials, out))),
    Case("st.load(...).table", "trials", TRIALS, on_store(lambda out, _: st.load(out).table)),
    Case("seqtheory report", "trials", TRIALS, on_store(fresh_report)),
    Case("seqtheory upload --offline", "trials", TRIALS, on_store(fresh_upload)),
    Case("seqtheory dashboard", "trials", TRIALS, on_store(lambda out, _: command("dashboard", out))),
    Case("seqtheory verify", "trials", TRIALS, on_store(lambda out, _: command("verify", out))),
    Case("seqtheory budget=dense, with report and W&B", "lags", (256, 4096, 40_960), ladder_command),
    Case("seqtheory -m", "jobs", (1, 4, 40), multirun),
]


def _seconds(work: Callable[[], object]) -> float:
    return timed(work, patience=0)[0]  # type: ignore[arg-type]


def goals() -> Iterator[Goal]:
    first = _seconds(lambda: command("experiment=rnn_vs_cnn", f"out={folder()}"))
    yield Goal("the README's first command, seconds", first, "<=", 15)
    yield Goal("seqtheory list, seconds", timed(lambda: command("list"))[0], "<=", 1)
    in_memory, on_disk = _seconds(lambda: many(10_000, None)), _seconds(lambda: filled(10_000))
    yield Goal("10,000 trials: milliseconds that the store adds to each", (on_disk - in_memory) / 10, "<=", 5)
    yield Goal("10,000 trials: loading the table, seconds", _seconds(lambda: st.load(filled(10_000)).table), "<=", 2)
    yield two_workers()


def two_workers() -> Goal:
    """Each process takes about ten seconds to start and import torch, so a shorter sweep gains less."""
    sweep = (
        "-m",
        "target=wiener,hammerstein",
        "architecture=gru",
        "budget.width=8",
        "seeds=range(4)",
        "solver.steps=4000",
    )
    one, two = (
        _seconds(lambda launcher=launcher: command(*sweep, *launcher, "report=false", "logger=none", f"out={folder()}"))
        for launcher in ([], ["hydra/launcher=cores", "hydra.launcher.n_jobs=2"])
    )
    return Goal("eight trainings: two joblib workers against one process, speed-up", one / two, ">=", 1.7)
