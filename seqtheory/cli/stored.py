"""The commands that work on a results folder."""

import argparse
from pathlib import Path
from typing import Any

from seqtheory import api
from seqtheory.cli import terminal
from seqtheory.core.errors import InputError
from seqtheory.engine.verify import NOT_CHECKED
from seqtheory.engine.views import Views, refresh_csv
from seqtheory.report import dashboard as dashboards
from seqtheory.report.mirror import Destination, require_login


def _parser(command: Any) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"seqtheory {command.__name__}", description=command.__doc__)
    parser.add_argument("folder", metavar="DIR", help="the `out` of a sweep")
    return parser


def _add_project(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", default=Destination.project)
    parser.add_argument("--entity", help="your W&B user or team")


def report(arguments: list[str]) -> int:
    """Write results.csv, report.html, figures/ and tables/ from the stored records."""
    parser = _parser(report)
    parser.add_argument("--error", type=float, nargs="+", default=[], help="give the smallest budget for these errors")
    parser.add_argument("--match", help="draw the targets whose title holds this text; '' draws all")
    parsed = parser.parse_args(arguments)
    results = api.load(parsed.folder)
    Views(Path(parsed.folder)).require_free("results.csv", "report.html")
    results = refresh_csv(results.store, results)
    path = api.write_report(results, errors=parsed.error, match=parsed.match)
    for need in (need for error in parsed.error for need in api.smallest_budget(results, error)):
        terminal.say(f"{need.task}, error {need.error:g}, {need.architecture}: {need}")
    terminal.say(f"Report: {path}")
    return 0


def verify(arguments: list[str]) -> int:
    """Recompute every error and bound from the saved weights and certificates, and compare with the records."""
    results = api.load(_parser(verify).parse_args(arguments).folder)
    defects = api.verify(results)
    for defect in defects:
        terminal.say(f"  {defect.trial}: {defect.message}", stderr=True)
    skipped = sum(defect.message.startswith(NOT_CHECKED) for defect in defects)
    checked = sum(record["status"] == "ok" for record in results.records.values()) - skipped
    outcome = f"{len(defects) - skipped:,} DEFECTS" if len(defects) > skipped else "every number holds"
    lines = [f"{checked:,} trials checked: {outcome}."] * bool(checked or not skipped)
    terminal.say(" ".join(lines + [f"{skipped:,} trials could not be checked."] * bool(skipped)))
    return int(bool(defects))


def upload(arguments: list[str]) -> int:
    """Send stored results to Weights & Biases, without recomputing. What was sent before is not sent again."""
    parser = _parser(upload)
    _add_project(parser)
    parser.add_argument("--group", help="default: the folder's name")
    parser.add_argument("--offline", action="store_true", help="write W&B's files under DIR/wandb, and send nothing")
    parsed = parser.parse_args(arguments)
    mode = "offline" if parsed.offline else "online"
    results = api.load(parsed.folder)
    count = api.log_to_wandb(results, mode, project=parsed.project, entity=parsed.entity, group=parsed.group)
    terminal.say(f"{count} runs logged ({mode})." if count else "Nothing new to log.")
    return 0


def dashboard(arguments: list[str]) -> int:
    """Build a Weights & Biases workspace for the results, and write it to a file or save it to your project."""
    parser = _parser(dashboard)
    _add_project(parser)
    parser.add_argument("--save", action="store_true", help="save it to the project; needs --entity and a login")
    parser.add_argument("--file", type=Path, help="default: DIR/dashboard.json")
    parsed = parser.parse_args(arguments)
    if parsed.save and not parsed.entity:
        raise InputError("--save needs --entity, your W&B user or team.")
    if parsed.save:
        require_login()
    workspace = dashboards.workspace(api.load(parsed.folder), parsed.project, parsed.entity or "")
    if parsed.save:
        terminal.say(f"Dashboard: {workspace.save().url}")
    else:
        path = parsed.file or Path(parsed.folder) / "dashboard.json"
        Views(path.parent).write(path.name, dashboards.specification(workspace).encode())
        terminal.say(f"Specification: {path}. Add --save --entity NAME to save it to Weights & Biases.")
    return 0
