"""Pictures of a report. This is the only module of the package that needs Matplotlib."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DayLocator, date2num

from widedeep.inference.plots import GUIDE, picture
from widedeep.monitoring.report import Drift, Realised, Report

_MAX_BARS = 20
_MAX_LINES = 5
_MAX_NAME_LENGTH = 36


def draw_report(report: Report, folder: Path) -> None:
    _draw_inputs(report, folder / "inputs.png")
    # By rank, as a column's name may be no name for a file.
    for rank, drift in enumerate(report.inputs[:_MAX_LINES], 1):
        _draw_shares(drift, "training", folder / f"input_{rank}.png")
    if report.predictions:
        _draw_shares(
            max(report.predictions, key=lambda drift: drift.distance or 0.0), "validation", folder / "predictions.png"
        )
    if len(report.days) > 1:
        _draw_distances_by_day(report, folder / "drift_by_day.png")
    if report.realised:
        _draw_calibration(report.realised, folder / "calibration.png")
        _draw_metric_by_day(report, report.realised, folder / "metric_by_day.png")


def _short(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 1]}…"


def _legend(axes: Axes, handles: list, names: list[str]) -> None:
    """With the names given, as Matplotlib would hide one that starts with _."""
    axes.figure.legend(handles, names, frameon=False, loc="outside lower center", ncols=3)


def _draw_inputs(report: Report, path: Path) -> None:
    inputs, broken = report.inputs[:_MAX_BARS], {alarm.column for alarm in report.alarms}
    with picture(path, "Drift, weighted by importance", (6.5, 1.8 + 0.25 * len(inputs))) as axes:
        places = np.arange(len(inputs))
        bars = axes.barh(
            places, [d.impact for d in inputs], color=["C3" if d.column in broken else "C0" for d in inputs]
        )
        axes.bar_label(bars, ["alarm" if drift.column in broken else "" for drift in inputs], padding=3, color="C3")
        axes.set_yticks(places, [_short(drift.column) for drift in inputs])
        # A fixed least width, or noise would fill the picture.
        widest = max(0.05, 1.15 * max(drift.impact for drift in inputs))
        axes.set(xlabel="impact", xlim=(0, widest), ylim=(len(inputs) - 0.5, -0.5))


def _draw_shares(drift: Drift, split: str, path: Path) -> None:
    if not drift.shares:
        return
    now, then = np.array(drift.shares), np.array(drift.trained_shares)
    shown = np.sort(np.argsort(-np.maximum(now, then), kind="stable")[:_MAX_BARS])
    shown = shown[np.maximum(now, then)[shown] > 0]
    title = f"{_short(drift.column)}: distance {drift.distance:.2f}"
    with picture(path, title, (6.5, 1.8 + 0.3 * len(shown))) as axes:
        places = np.arange(len(shown))
        before = axes.barh(places - 0.2, then[shown], height=0.4, color="0.7")
        after = axes.barh(places + 0.2, now[shown], height=0.4, color="C0")
        axes.set_yticks(places, [_short(drift.bins[place]) for place in shown])
        axes.set(xlabel="share of values", ylim=(len(shown) - 0.5, -0.5))
        _legend(axes, [before, after], [split, "these rows"])


def _by_day(axes: Axes, days: np.ndarray) -> None:
    locator = DayLocator() if np.ptp(days) < 8 else AutoDateLocator()
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))


def _draw_distances_by_day(report: Report, path: Path) -> None:
    days = date2num([day.day for day in report.days])
    names = [drift.column for drift in report.inputs if drift.distance is not None][:_MAX_LINES]
    with picture(path, "Distance from training, by day", (7, 4.5)) as axes:
        lines = [axes.plot(days, [day.distances.get(n, np.nan) for day in report.days], marker=".")[0] for n in names]
        if report.predictions:
            lines += axes.plot(days, [day.prediction_distance or 0.0 for day in report.days], "k--", marker=".")
            names.append("predictions")
        if report.rules["distance"] is not None:
            lines.append(axes.axhline(report.rules["distance"], **GUIDE))
            names.append("limit")
        axes.set(ylabel="Jensen-Shannon distance", ylim=(0, None))
        _by_day(axes, days)
        _legend(axes, lines, list(map(_short, names)))


def _draw_calibration(found: Realised, path: Path) -> None:
    if not found.calibration:
        return
    predicted, observed = zip(*found.calibration, strict=True)
    with picture(path, f"Calibration on {found.rows:,} labelled rows") as axes:
        axes.plot(predicted, observed, marker="o")
        axes.axline((predicted[0], predicted[0]), slope=1, **GUIDE)
        axes.set(xlabel="predicted", ylabel="observed")


def _draw_metric_by_day(report: Report, found: Realised, path: Path) -> None:
    values = {day.day: day.metrics[found.metric] for day in report.days if found.metric in day.metrics}
    if len(values) < 2:
        return
    days = date2num(list(values))
    with picture(path, f"{found.metric} by day", (7, 4.5)) as axes:
        lines, names = axes.plot(days, list(values.values()), marker="o"), ["realised"]
        if found.expected and found.metric in found.expected.metrics:
            lines.append(axes.axhline(found.expected.metrics[found.metric], **GUIDE))
            names.append(f"at {found.expected.source}")
        axes.set(ylabel=found.metric)
        _by_day(axes, days)
        _legend(axes, lines, names)
