"""`widedeep backtest`."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from widedeep.core.config.project import Project
from widedeep.core.errors import InputError
from widedeep.core.terminal import say

if TYPE_CHECKING:
    from widedeep.workflows.backtest.report import BacktestReport


def backtest(
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[OVERRIDES]...", help="Settings, such as model.dropout=0.2.")
    ] = None,
    cutoffs: Annotated[
        int | None, typer.Option(min=1, max=50, metavar="N", help="How many, at the end of the data. By default 4.")
    ] = None,
    at: Annotated[list[str] | None, typer.Option(metavar="TIME", help="A cut-off of your own. Repeatable.")] = None,
    period: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="How long each model is scored for, such as 28d.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="When a row happened. By default, the project's time.")
    ] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="The one to show. The report has all.")] = None,
) -> None:
    """Train again at several times in the past.

    It scores each model on the period after its cut-off, beside the baselines, and on later ones to see it age.
    """
    from widedeep.core.config.periods import period_seconds

    if cutoffs and at:
        raise InputError("--cutoffs and --at both say where to cut. Give one of them.")
    try:
        period_seconds(period or "1")
    except ValueError as error:
        raise InputError(str(error), place="--period") from None
    project = Project.find()
    from widedeep.workflows.backtest import command
    from widedeep.workflows.backtest.report import PLOT, REPORT

    options = {"length": period, "time": time, "metric": metric}
    report = command.backtest(project, overrides or [], cutoffs=at or cutoffs or 4, **options)
    _show(report)
    say(f"Wrote {os.path.relpath(project.reports / REPORT)} and {PLOT}. MLflow run {report.run[:8]}.")


def _show(report: "BacktestReport") -> None:
    from widedeep.core.tasks import higher_is_better

    scores, spread, intervals = report.scores, report.spread, report.intervals
    rows = [
        [period.cutoff, f"{period.rows:,}", *(_number(own[place]) for own in (scores | intervals).values())]
        for place, period in enumerate(report.periods)
    ]
    for name in ("mean", "std") if len(rows) > 1 else ():
        rows.append([name, "", *(_number(spread[column][name]) for column in scores | intervals)])
    rows.insert(0, [f"{report.metric} from", "rows", *scores, *intervals])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *cells in rows:  # never folded, however many baselines there are
        print(f" {first:{widths[0]}}", *map(str.rjust, cells, widths[1:]), sep="  ")
    for found in report.ageing:
        age, change = found["age"], found["change"]
        way = "better" if (change > 0) == higher_is_better(report.metric) else "worse"
        subject = f"A model that is {age} period{'s' * (age > 1)} old"
        print(f"{subject} scores {_number(abs(change))} {way} than a fresh one.")


def _number(value: float) -> str:
    from widedeep.core.tasks.metrics import format_metric

    return format_metric(value, ",.0f" if abs(value) >= 1000 else "#.4g")
