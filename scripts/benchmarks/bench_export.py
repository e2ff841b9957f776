"""Exporting a stored model, with its check, and applying one to a new file."""

import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
from harness import Case, Work

import seqtheory as st
from seqtheory.cli.main import main
from seqtheory.exporting.export import export


def exporting(suffix: str, width: int) -> Work:
    results = st.sweep("wiener", st.architectures.ESN(radius=0.8, input_scale=0.3, leak=1, bias=0.5), width=width)

    def work() -> float:
        with tempfile.TemporaryDirectory() as folder:
            return export(results, None, Path(folder) / f"model{suffix}").difference

    return work


def predicting(rows: int) -> Work:
    folder = tempfile.TemporaryDirectory()
    st.sweep("power_law", "linear_rnn", width=8, effort="fast", out=Path(folder.name) / "out")
    table = np.column_stack([np.arange(rows) / 100, np.random.default_rng(0).normal(size=rows)])
    np.savetxt(Path(folder.name) / "new.csv", table, "%.6f", ",", header="t,u", comments="")

    def work() -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            assert not main(["predict", f"{folder.name}/out", f"{folder.name}/new.csv"])

    return work


CASES = [
    Case("export an esn to .pt2", "states", (8, 50, 500), lambda width: exporting(".pt2", width)),
    Case("export an esn to .onnx", "states", (8, 50, 500), lambda width: exporting(".onnx", width)),
    Case("predict, CSV to CSV", "rows", (1000, 100_000, 1_000_000), predicting),
]
