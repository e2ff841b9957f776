"""The chart of error against length, for fits that were scored at several horizons."""

from collections.abc import Mapping, Sequence

from seqtheory.analysis.curves import Curve, Task, best_constant, protocols
from seqtheory.analysis.lengths import Scores, names
from seqtheory.analysis.points import grouped
from seqtheory.core.study import Chart, Panel, Series
from seqtheory.report.charts import MAX_CURVES, MAX_PANELS, error_panel, error_series

Named = tuple[Scores, str]


def length_chart(same_target: Sequence[Scores], tasks: Mapping[Task, Sequence[Curve]]) -> Chart:
    """One panel, or where that would be crowded, one for each architecture."""
    task, named = same_target[0].curve.task, list(zip(same_target, names(same_target), strict=True))
    groups = {"error against length": named}
    if len(named) > MAX_CURVES:
        groups = grouped(named, lambda pair: pair[0].curve.architecture)
    drawn = {title: own[-MAX_CURVES:] for title, own in list(groups.items())[:MAX_PANELS]}
    notes = ["Along a line the weights are the same, and only the horizon that they are scored on changes."]
    if any(len(point.rows) > 1 for scores in same_target for point in scores.points):
        notes.append("A line is the median over the seeds, and its band runs from the best to the worst.")
    if left_out := len(named) - sum(map(len, drawn.values())):
        notes.append(f"{left_out} more models are in the table.")
    panels = [_panel(title, own, tasks) for title, own in drawn.items()]
    return Chart(f"{task.target} in {task.norm}, by length", " ".join(notes), panels)


def _panel(title: str, named: Sequence[Named], tasks: Mapping[Task, Sequence[Curve]]) -> Panel:
    task = named[0][0].curve.task
    series = []
    for scores, name in named:
        lost = max(point.diverged for point in scores.points)
        series.append(error_series(name, scores.finished, [point.x for point in scores.finished], lost))
    points = [point for scores, _ in named for point in scores.finished]
    heights = [error for point in points for error in point.errors]

    horizons = sorted({point.x for point in points})
    constants = {x: constant.error for x in horizons if (constant := best_constant(tasks[task._replace(horizon=x)]))}
    if constants:
        series.append(Series("best constant predictor", list(constants), list(constants.values()), "baseline"))
        heights += constants.values()
    for length in sorted({scores.length for scores, _ in named if scores.length}):
        series.append(Series(f"trained on {length:,} steps", [length] * 2, [min(heights), max(heights)], "dotted"))
    return error_panel(title, "horizon", task, series, points, protocols(scores.curve for scores, _ in named))
