"""The `seqtheory` command: pick the subcommand, and turn expected errors into short messages."""

import argparse
import importlib
import importlib.metadata
import logging
import sys
from collections.abc import Callable

from seqtheory.core.errors import InputError, unknown
from seqtheory.engine import registry

USAGE = """\
seqtheory brackets the best error of an architecture on a target: proven lower bound, best construction, training.

  seqtheory target=power_law architecture=linear_rnn 'budget.width=[1,2,4,8]' norm=l2 out=runs/a
  seqtheory -m target=power_law,delay architecture=linear_rnn,linear_cnn out=runs/b
  seqtheory experiment=rnn_vs_cnn out=runs/c

Keys: target architecture budget solver norm horizon effort seeds trainer logger experiment out report dry_run force
Add `--cfg job` to see a sweep's whole config, and `--plugin FILE.py` to load a single-file plugin.

Commands, each with its own --help:
  list [KIND]      the components, with their parameters and origin
  report DIR       redraw the page, figures and tables of a results folder
  verify DIR       recompute every error and bound from the saved weights and certificates
  remove DIR ...   take chosen trials out of a results folder
  export DIR       write a model as a torch program, ONNX, or the matrices A, B, C, D
  predict DIR FILE apply a model to a new file
  attention MODEL  find which attention heads of a language model a small state can replace
  advise FILE      choose an architecture and a size for your own data
  check [NAME]     run the contracts on a component, a plugin, or everything
  upload DIR       send stored results to Weights & Biases
  dashboard DIR    build a Weights & Biases workspace
"""
COMMANDS = {
    "run": "sweep:main",
    "list": "listing:main",
    "report": "stored:report",
    "verify": "stored:verify",
    "upload": "stored:upload",
    "dashboard": "stored:dashboard",
    "remove": "remove:main",
    "advise": "advise:main",
    "check": "check:main",
    "attention": "attention:main",
    "export": "export:main",
    "predict": "predict:main",
}


def main(arguments: list[str] | None = None) -> int:
    """Exit status: 0 for success, 1 if something failed or is unfinished, 2 for bad input, 130 if interrupted."""
    logger, handler = logging.getLogger("seqtheory"), logging.StreamHandler()
    handler.addFilter(_first_time())
    logger.addHandler(handler)
    try:
        return _dispatch(sys.argv[1:] if arguments is None else arguments)
    except InputError as error:
        print(f"seqtheory: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        return 1
    except OSError as error:
        print(f"seqtheory: {error}. Finished trials are kept; mend this and run the command again.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("seqtheory: interrupted. Finished trials are kept; the same command goes on from there.", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)


def _dispatch(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("seqtheory", add_help=False, allow_abbrev=False)
    parser.add_argument("--plugin", action="append", default=[])
    parser.add_argument("--version", action="store_true")
    common, arguments = parser.parse_known_args(arguments)
    for file in common.plugin:
        registry.register(file)
    if common.version:
        print(f"seqtheory {importlib.metadata.version('seqtheory')}")
        return 0
    command = "run"
    if arguments and "=" not in arguments[0] and not arguments[0].startswith(("-", "~")):
        command, *arguments = arguments
    if command == "help" or (command == "run" and (not arguments or {"-h", "--help"} & set(arguments))):
        print(USAGE, end="")
        return 0
    if command not in COMMANDS:
        raise unknown("command", command, COMMANDS)
    module, function = COMMANDS[command].split(":")
    return getattr(importlib.import_module(f"seqtheory.cli.{module}"), function)(arguments)


def _first_time() -> Callable[[logging.LogRecord], bool]:
    """A log filter that lets each message through once: a cell is planned twice, and a folder read more often."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in seen
        seen.add(record.getMessage())
        return new

    return is_new
