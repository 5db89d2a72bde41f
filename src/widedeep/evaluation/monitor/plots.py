"""Pictures of a report. This is the only module of the package that needs Matplotlib."""

from pathlib import Path

import numpy as np

from widedeep.evaluation.monitor.report import Drift, Realised, Report
from widedeep.evaluation.plots import GUIDE, bar_chart, picture, short_name
from widedeep.evaluation.segments.plot import draw_segments

_MAX_BARS = 20
_MAX_HISTOGRAMS = 5


def draw_report(report: Report, folder: Path) -> None:
    _draw_inputs(report, folder / "inputs.png")
    # By rank, as a column's name may be no name for a file.
    for rank, drift in enumerate(report.inputs[:_MAX_HISTOGRAMS], 1):
        _draw_shares(drift, "training", folder / f"input_{rank}.png")
    if report.predictions:
        furthest = max(report.predictions, key=lambda drift: drift.distance or 0.0)
        _draw_shares(furthest, "validation", folder / "predictions.png")
    if report.realised and report.realised.calibration:
        _draw_calibration(report.realised, folder / "calibration.png")
    if report.realised:
        draw_segments(report.realised.segments, "the labelled rows", folder / "segments.png")


def _draw_inputs(report: Report, path: Path) -> None:
    inputs, broken = report.inputs[:_MAX_BARS], {alarm.column for alarm in report.alarms}
    names = [f"{drift.column} (alarm)" if drift.column in broken else drift.column for drift in inputs]
    impacts, colours = [drift.impact for drift in inputs], ["C3" if d.column in broken else "C0" for d in inputs]
    with bar_chart(path, "Drift, weighted by importance", "impact", names, {"": impacts}, color=colours) as axes:
        axes.set_xlim(0, max(0.05, 1.05 * max(impacts, default=0)))  # a least width, or noise would fill the picture


def _draw_shares(drift: Drift, split: str, path: Path) -> None:
    if not drift.shares:
        return
    now, then = np.array(drift.shares), np.array(drift.trained_shares)
    shown = np.sort(np.argsort(-np.maximum(now, then), kind="stable")[:_MAX_BARS])
    shown = shown[np.maximum(now, then)[shown] > 0]
    title, series = (
        f"{short_name(drift.column)}: distance {drift.distance:.2f}",
        {split: then[shown], "now": now[shown]},
    )
    with bar_chart(path, title, f"share of {drift.counted}", [drift.bins[place] for place in shown], series) as axes:
        axes.set_xlim(left=0)


def _draw_calibration(found: Realised, path: Path) -> None:
    predicted, observed = zip(*found.calibration, strict=True)
    with picture(path, f"Calibration on {found.rows:,} labelled rows") as axes:
        axes.plot(predicted, observed, marker="o")
        axes.axline((predicted[0], predicted[0]), slope=1, **GUIDE)
        axes.set(xlabel="predicted", ylabel="observed")
