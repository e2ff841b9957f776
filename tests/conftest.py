import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

TESTS = Path(__file__).parent


@pytest.fixture(scope="session")
def reference():
    """reference("R1.power.m4") compares equal to the high-precision value with that id."""
    values = json.loads((TESTS / "reference_values.json").read_text())
    return lambda name: pytest.approx(values[name][0], rel=values[name][1], abs=0)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public measurements, which is not part of the repository."""
    folder = Path(os.environ.get("SEQTHEORY_DATA", TESTS.parent.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set SEQTHEORY_DATA to the folder of public data files")
    return folder


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in this process, from an empty folder."""
    from seqtheory.cli.main import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["seqtheory"])

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return SimpleNamespace(status=status, **capsys.readouterr()._asdict())

    return run


@pytest.fixture
def spawn(tmp_path):
    """Start the command line as a process of its own, which is killed when the test ends."""
    started = []

    def start(*arguments, **options):
        command = [sys.executable, "-m", "seqtheory", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, **pipes, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def plugins(monkeypatch):
    """`seqtheory.register`, undone when the test ends."""
    from seqtheory.engine import registry

    monkeypatch.setenv(registry.PLUGIN_FILES, "")
    yield registry.register
    registry._manager.cache_clear()
    registry.entries.cache_clear()
