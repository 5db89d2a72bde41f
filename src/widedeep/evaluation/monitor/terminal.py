"""A report for the terminal."""

from collections.abc import Iterable, Sequence

from widedeep.core.terminal import print_table, printable, results, warn
from widedeep.evaluation.monitor.report import Realised, Report
from widedeep.evaluation.segments.terminal import print_weakest

_MAX_INPUTS = 25
_MAX_DAYS = 14
_NONE = "-"


def print_report(report: Report) -> None:
    """The alarms come first, so the first column that is named is the one to look at."""
    _line(f"{report.subject}, on {report.rows:,} rows.")
    for alarm in report.alarms:
        when = f", on {alarm.day}" if alarm.day else ""
        _line(f"{alarm.column}{when}: {alarm.detail}. (monitoring.{alarm.rule})", "bold red")
    _print_drift(report)
    if len(report.days) > 1:
        _print_days(report)
    if report.realised:
        _print_realised(report.realised)
    for note in report.notes:
        warn(note)
    results.print()
    _line(report.conclusion())


def _line(text: str, style: str | None = None) -> None:
    results.print(printable(text), style=style, soft_wrap=True)


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    results.print()
    headers = list(map(printable, headers))
    print_table(headers, ([*map(printable, row)] for row in rows), right=headers[1:])


def _number(value: float | None, style: str = ".3f") -> str:
    return _NONE if value is None else format(value, style)


def _beside(value: float | None, other: float | None, style: str) -> str:
    return _NONE if value is None else _number(value, style) + (f" ({other:{style}})" if other is not None else "")


def _print_drift(report: Report) -> None:
    rows = [
        [
            drift.column,
            _number(drift.impact),
            _beside(drift.distance, drift.distance_by_chance, ".2f"),
            _beside(drift.missing, drift.trained_missing, ".1%"),
            _beside(drift.unseen, drift.trained_unseen, ".1%"),
        ]
        for drift in report.inputs[:_MAX_INPUTS]
    ]
    rows += [[f"({d.column})", "", _beside(d.distance, d.distance_by_chance, ".2f")] for d in report.predictions]
    _table(["input", "impact", "distance (chance)", "missing (before)", "unseen (before)"], rows)
    if (more := len(report.inputs) - _MAX_INPUTS) > 0:
        _line(f"--json has {more:,} more inputs.")


def _print_days(report: Report) -> None:
    metric, rows = report.realised.metric if report.realised else None, []
    for day in report.days[-_MAX_DAYS:]:
        name = max(day.distances, key=day.distances.__getitem__, default=None)
        row = [str(day.day), f"{day.rows:,}", _NONE if name is None else f"{name} {day.distances[name]:.2f}"]
        row.append(_number(day.prediction_distance, ".2f"))
        rows.append(row + ([f"{day.labelled_rows:,}", _number(day.metrics.get(metric), ".4g")] if metric else []))
    _table(["day (UTC)", "rows", "largest distance", "predictions", *(["labelled", metric] if metric else [])], rows)


def _print_realised(found: Realised) -> None:
    columns = {f"{found.rows:,} labelled rows": found.metrics}
    columns |= {f"at {found.expected.source}": found.expected.metrics} if found.expected else {}
    _print_metrics(columns)
    print_weakest(found.segments, "the labelled rows")
    for shadow in found.shadows:
        title = f"shadow, version {shadow.version}" if shadow.version else f"shadow {shadow.digest[:8]}"
        _print_metrics({f"this model, {shadow.rows:,} rows": shadow.model_metrics, title: shadow.metrics})
        if shadow.gain is not None:
            _line(
                f"The shadow's gain in {found.metric} is {shadow.gain:+.3g}: at least {shadow.gain_low:+.3g} and at "
                f"most {shadow.gain_high:+.3g}, each with 95% confidence."
            )


def _print_metrics(columns: dict[str, dict[str, float]]) -> None:
    names = next(iter(columns.values()))
    rows = ([name, *(_number(values.get(name), ".5g") for values in columns.values())] for name in names)
    _table(["metric", *columns], rows)
