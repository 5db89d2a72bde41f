"""Keeping a report: as files, and as an MLflow run."""

import tempfile
from importlib.util import find_spec
from pathlib import Path

from widedeep.monitoring.report import Report
from widedeep.monitoring.versions import Monitored
from widedeep.support.credentials import redacted
from widedeep.support.files import write_text
from widedeep.support.terminal import say, warn


def record(report: Report, subject: Monitored, files: list[str]) -> None:
    """Sets `report.run_id`. A store that fails only gets a warning, so that the exit status still tells the rules'."""
    if not subject.store:
        say(f"No run is recorded, as {subject.why_no_store}.")
        return
    from widedeep.tracking.monitor_runs import finish_monitor_run, start_monitor_run

    try:
        run = start_monitor_run(subject.store, report.name, report.version, report.digest)
        with run.marked_on_failure(), tempfile.TemporaryDirectory() as scratch:
            report.run_id = run.id
            run.log_parameters({"files": files, **{f"monitoring.{key}": value for key, value in report.rules.items()}})
            _write_files(report, Path(scratch))
            run.log_folder(Path(scratch), None)
            finish_monitor_run(run, report.outcome, report.conclusion(), _metrics(report), _metrics_by_day(report))
    except Exception as error:
        report.run_id = None
        warn(f"MLflow couldn't record this report: {redacted(str(error))}")
    else:
        say(f"Recorded as MLflow run {run.id}.")


def _write_files(report: Report, folder: Path) -> None:
    write_text(folder / "report.json", report.model_dump_json(indent=1) + "\n")
    if find_spec("matplotlib"):
        from widedeep.monitoring.plots import draw_report

        draw_report(report, folder / "plots")
    else:
        say("The run has no plots, as Matplotlib isn't installed.")


def _metrics(report: Report) -> dict[tuple[str, ...], float]:
    found: dict[tuple[str, ...], float | None] = {("rows",): report.rows, ("alarms",): len(report.alarms)}
    for drift in report.inputs:
        found |= {(key, drift.column): getattr(drift, key) for key in ("distance", "missing", "unseen", "impact")}
    found[("prediction_distance",)] = max((drift.distance or 0.0 for drift in report.predictions), default=None)
    if realised := report.realised:
        groups = {"realised": realised.metrics, "expected": realised.expected.metrics if realised.expected else {}}
        for shadow in realised.shadows[-1:]:
            groups["shadow"] = shadow.metrics
            found[("shadow", "gain")] = shadow.gain
        found |= {
            (group, *name.split("/")): value for group, values in groups.items() for name, value in values.items()
        }
    return {key: value for key, value in found.items() if value is not None}


def _metrics_by_day(report: Report) -> dict[int, dict[tuple[str, ...], float]]:
    """By the days since the first."""
    steps = {}
    for day in report.days:
        found = {"rows": day.rows, "prediction_mean": day.prediction_mean}
        found |= {"prediction_distance": day.prediction_distance} if day.prediction_distance is not None else {}
        found |= {"largest_distance": max(day.distances.values())} if day.distances else {}
        found |= {key: value for key, value in day.metrics.items() if report.realised and key == report.realised.metric}
        steps[(day.day - report.days[0].day).days] = {("by_day", key): value for key, value in found.items()}
    return steps  # type: ignore[return-value]
