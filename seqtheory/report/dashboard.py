"""A W&B workspace for the runs that the mirror logs."""

from collections.abc import Sequence
from typing import Any

from seqtheory.analysis.curves import Curve, best_constant, curves, families
from seqtheory.analysis.points import grouped
from seqtheory.analysis.rates import rate_of
from seqtheory.analysis.verdicts import training_gaps
from seqtheory.core.errors import InputError
from seqtheory.engine.results import Results

MAX_RUNS = 100  # W&B shows only ten curves in a panel unless told.


def workspace(results: Results, project: str, entity: str) -> Any:
    """The workspace, with only the panels for which these results have something to show."""
    try:
        import wandb_workspaces.reports.v2 as wr
        import wandb_workspaces.workspaces as ws
    except ImportError:
        raise InputError("Dashboards need the extra 'dashboard': in the clone, pip install '.[dashboard]'.") from None

    found = [curve for curve in curves(results) if curve.points]
    points = [point for curve in found for point in curve.points]
    bounds = [side for side in ("lower", "upper") if any(getattr(point, side) is not None for point in points)]
    bounds += ["constant_error"] if best_constant(found) else []
    tasks = grouped(found, lambda curve: curve.task).values()
    gaps = [gap for same_task in tasks for family in families(same_task) for gap in training_gaps(family)]

    def plot(title: str, x: str, **options: Any) -> Any:
        return wr.LinePlot(
            title=title, x=x, log_x=True, log_y=True, max_runs_to_show=MAX_RUNS, aggregate=False, **options
        )

    panels = {
        "Brackets": [
            plot("Error and bounds against budget", "budget", y=["error", *bounds]),
            plot("Error against parameter count", "parameters", y=["error"]),
        ]
    }
    if any(point.gap for point in points):
        panels["Brackets"].append(plot("Error over lower bound", "budget", y=["error_over_lower"]))
    if gaps:
        left = ["left_on_the_table"] if any(gap.left for gap in gaps) else []
        panels["Training"] = [
            plot("The training gap", "budget", y=["error", "unavoidable", *left]),
            plot("Training loss", "training_step", metric_regex="loss/.*"),
        ]
    if any(map(rate_of, found)):
        panels["Fitted rates"] = [wr.BarPlot(title="Rate c and its range", metrics=["rate_low", "rate", "rate_high"])]
    panels["Tables"] = [wr.WeavePanelSummaryTable(table_name="results")]
    return ws.Workspace(
        entity=entity,
        project=project,
        name=f"seqtheory {results.store.root.name if results.store.root else ''}".strip(),
        sections=[ws.Section(name=name, panels=content, is_open=True) for name, content in panels.items()],
        runset_settings=ws.RunsetSettings(groupby=[ws.Config(key) for key in _grouping(found)]),
    )


def specification(built: Any) -> str:
    """A workspace as the JSON that W&B stores."""
    return built._to_model().spec.model_dump_json(by_alias=True, exclude_none=True, indent=2)


def _grouping(found: Sequence[Curve]) -> list[str]:
    """Target (with norm and horizon), architecture, then whatever else tells curves apart, so that none is averaged."""
    keys = ["task", "architecture"]
    siblings = grouped(found, lambda curve: (curve.task, curve.architecture)).values()
    keys += [key for key in ("method", "effort") if any(len({getattr(c, key) for c in same}) > 1 for same in siblings)]
    varied = (same for same in siblings if len({curve.fixed for curve in same}) > 1)
    return keys + sorted({axis for same in varied for curve in same for axis, _ in curve.fixed})
