"""`widedeep monitor`: from a model and rows to a report, and its run in MLflow."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, timedelta
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from widedeep.core.config.monitoring import MonitoringConfig
from widedeep.core.config.project import Project
from widedeep.core.config.validation import validate_section
from widedeep.core.credentials import redacted
from widedeep.core.errors import InputError, suggest
from widedeep.core.files import read_yaml
from widedeep.core.tasks import comparable_metric
from widedeep.core.terminal import say, warn
from widedeep.data.examples import examples_of
from widedeep.evaluation.explain.contributions import input_groups, reference_rows
from widedeep.evaluation.explain.summary import permutation_importance
from widedeep.evaluation.monitor import realised
from widedeep.evaluation.monitor.drift import DriftCheck
from widedeep.evaluation.monitor.labels import OwnLabels, complete_batches
from widedeep.evaluation.monitor.report import Alarm, Day, Drift, Expected, InputDrift, Report
from widedeep.evaluation.monitor.rows import MonitoredRows
from widedeep.evaluation.monitor.survey import NO_DAY, Survey, Tally
from widedeep.evaluation.segments.division import SegmentColumns
from widedeep.features.distributions import Histogram, jensen_shannon
from widedeep.serving.folder import ModelFolder
from widedeep.serving.log_format import read_header
from widedeep.serving.log_rows import is_log, new_examples, own_rows, with_events, write_examples
from widedeep.serving.predictor import Predictor
from widedeep.serving.sample import sample_rows, sample_size
from widedeep.tracking.champions import read_champions
from widedeep.tracking.errors import outage_behind
from widedeep.tracking.model_uris import is_uri, locate_model, pin
from widedeep.tracking.registry import versions_of
from widedeep.tracking.store import Store

_IMPORTANCE_ROWS = 256


@dataclass(frozen=True)
class Monitored:
    """A model to monitor, with its registered version and its store where it has them."""

    model: ModelFolder
    name: str
    version: str | None = None
    store: Store | None = None
    why_no_store: str = ""

    def following(self, settings: dict[str, Any]) -> "Monitored":
        self.model.follow(settings)
        return self

    def expected(self) -> Expected | None:
        """The gate's figures if it was promoted, or else those on its validation rows."""
        if self.store and self.version:
            for change in reversed(read_champions(self.store, self.name).changes):
                if change.version == self.version and "candidate" in change.figures:
                    return Expected(source="promotion", rows=change.row_count, metrics=change.figures["candidate"])
        record = self.model.record
        rows = record.cross_validation.rows if record.cross_validation else self.model.statistics.validation_rows
        metrics = {k: v for k, v in record.history.best.metrics.items() if np.isfinite(v)} if record.history else {}
        return Expected(source="validation", rows=rows or None, metrics=metrics) if metrics else None


def find_model(model: str, project: Project, tables: Sequence[str] = ()) -> Monitored:
    """An alias is looked up once, so a promotion meanwhile can't mix two versions. A folder is found by its digest."""
    store, has_mlflow = Store.of(project), find_spec("mlflow") is not None
    if is_uri(model) and not has_mlflow:
        raise InputError(f"Looking up {model} needs MLflow, which isn't installed.", fix="Name a model folder")
    if pinned := pin(model, store):
        return Monitored(locate_model(pinned.uri, project, tables), pinned.name, pinned.version, store)
    folder = locate_model(model, project, tables)
    name, why = folder.config.name, "there is no store here" if has_mlflow else "MLflow isn't installed"
    if not has_mlflow or store.is_absent:
        return Monitored(folder, name, why_no_store=why)
    try:
        known = versions_of(store, name, folder.digest)
    except Exception as error:  # a folder can be monitored while the store is down
        if not (outage := outage_behind(error)):
            raise
        return Monitored(folder, name, why_no_store=outage.rstrip("."))
    return Monitored(folder, name, str(known[0].version) if known else None, store)


@contextmanager
def with_log(
    subject: Monitored, files: dict[Path, str], events: Iterable[Path]
) -> Iterator[tuple[Monitored, dict[Path, str]]]:
    """The model with the `events` in its log, and the files to monitor. Any of `files` may be more of that log.

    If none is left, the rows are the model's own: those at the cut-offs since its training, and at the log's end.
    """
    model = with_events(subject.model, events := list(events))
    logs = [path for path in files if not read_header(path) and is_log(model, path)]
    model = with_events(subject.model, [*events, *logs]) if logs else model
    files = {path: name for path, name in files.items() if path not in logs}
    with tempfile.TemporaryDirectory() as scratch:
        if not files:
            rows = [*new_examples(model), own_rows(model, None)[0]]
            files = {write_examples(model, rows, Path(scratch, "rows.parquet")): "the log"}
        yield replace(subject, model=model), files


def record(report: Report, subject: Monitored, files: list[str]) -> None:
    """Sets `report.run_id`. A store that fails only gets a warning, so that the exit status still tells the rules'."""
    if not subject.store:
        say(f"No run is recorded, as {subject.why_no_store}.")
        return
    from widedeep.tracking.monitor_runs import record_monitor_run  # which imports MLflow

    try:
        record_monitor_run(subject.store, report, files)
        say(f"Recorded as MLflow run {report.run_id}.")
    except Exception as error:
        report.run_id = None
        warn(f"MLflow couldn't record this report: {redacted(str(error))}")


def read_settings(project: Project) -> dict[str, Any]:
    """Those of conf/, if there is one. Only what is used gets validated, as a model there may be half-edited."""
    settings, has_conf = {}, (project.conf / "config.yaml").is_file()
    if has_conf and find_spec("hydra"):
        from widedeep.core.config.composition import compose_settings

        settings = compose_settings(project)
    elif has_conf:
        settings = read_yaml(project.params) or {} if project.params.is_file() else {}
        say(f"Hydra isn't installed, so the rules are {'those in params.yaml' if settings else 'the defaults'}.")
    return settings


def rules_in(settings: dict[str, Any]) -> MonitoringConfig:
    return validate_section(MonitoringConfig, settings.get("monitoring") or {}, "monitoring")


def monitor(subject: Monitored, rows: MonitoredRows, labels: OwnLabels, rules: MonitoringConfig) -> Report:
    """The rules are applied to all rows and, as one bad day would vanish among many good ones, to the latest day.

    Half of the chance of a false alarm is for drift, and half for the labels.
    """
    model = subject.model
    segments = SegmentColumns(model, model.config.report.segments)
    batches = complete_batches(model, rows, labels, segments.types)
    metric = comparable_metric(model.task, rules.metric, "monitoring.metric")
    if (first := next(batches, None)) is None:  # most bad files are refused here, before the model is loaded
        raise InputError("There are no rows to monitor.", fix="Give a file that has some")
    survey = Survey(predictor := Predictor(model), chain([first], batches), labels, segments)
    inputs, predictions, alarms = _drift(survey, _importance(predictor, survey.sample), rules)
    notes, results = [*rows.notes(), *_notes(survey, labels, rules)], None
    if outcomes := survey.outcomes:
        results = realised.compare(survey, outcomes, subject.expected(), metric, notes)
        latest = int(outcomes.days.max())  # that has labels
        periods: dict[date | None, np.ndarray] = {None: outcomes.days >= NO_DAY}
        periods |= {_date(latest): outcomes.days == latest} if (outcomes.days != latest).any() else {}
        chance = rules.false_alarms / 2 / len(periods)
        for day, own in periods.items():
            sample, logits = realised.subset(model.task, outcomes, metric, own)
            _add_new(alarms, realised.label_alarms(sample, logits, metric, results.expected, rules, chance), day)
    quotes = [note for name in model.config.watched_inputs() for note in survey.watch.misspellings(name)]
    return Report(
        outcome="broken" if alarms else "passed",
        name=subject.name,
        version=subject.version,
        digest=model.digest,
        rows=survey.total.rows,
        trained_share=survey.trained_share,
        alarms=alarms,
        inputs=inputs,
        predictions=predictions,
        realised=results,
        days=[_day(survey, day, metric) for day in survey.days],
        notes=notes + quotes,
        quotes=quotes,
        rules=dict(rules),
    )


def _date(day: int) -> date:
    return date(1970, 1, 1) + timedelta(days=day)


def _drift(
    survey: Survey, importance: dict[str, float], rules: MonitoringConfig
) -> tuple[list[InputDrift], list[Drift], list[Alarm]]:
    """The inputs' and the predictions' drift in all rows, and the alarms about those or about the latest day."""
    tallies: dict[date | None, Tally] = {None: survey.total}
    tallies |= {_date(day): tally for day, tally in list(survey.days.items())[-1:] if tally.rows < survey.total.rows}
    check = DriftCheck(survey, importance, rules, rules.false_alarms / 2 / len(tallies))
    inputs = {day: list(check.inputs(tally)) for day, tally in tallies.items()}
    predictions = {day: list(check.predictions(tally)) for day, tally in tallies.items()}

    alarms: list[Alarm] = []
    for day, found in inputs.items():
        _add_new(alarms, (alarm for _, own in found for alarm in own), day)
    ranked = sorted((d for found in inputs.values() for d, _ in found), key=lambda d: (-d.impact, -d.importance))
    by_impact = [drift.column for drift in ranked]
    alarms.sort(key=lambda alarm: by_impact.index(alarm.column))
    order = [*(alarm.column for alarm in alarms), *by_impact]
    for day, outputs in predictions.items():
        _add_new(alarms, (alarm for _, own in outputs for alarm in own), day)
    ordered = sorted((drift for drift, _ in inputs[None]), key=lambda drift: order.index(drift.column))
    return ordered, [drift for drift, _ in predictions[None]], alarms


def _add_new(alarms: list[Alarm], found: Iterable[Alarm], day: date | None) -> None:
    """Add the alarms about one day, or with None about all rows, unless the same rule has named the column already."""
    for alarm in found:
        if all((alarm.rule, alarm.column) != (known.rule, known.column) for known in alarms):
            alarms.append(alarm.model_copy(update={"day": day}))


def _importance(predictor: Predictor, sample: pl.DataFrame) -> dict[str, float]:
    """Each input's share of how far shuffling the inputs, one at a time, moves the logits.

    Typical training rows are shuffled in, as an input that has gone null or constant would otherwise seem unused.
    """
    rows = sample_rows([sample], sample_size(predictor.folder, _IMPORTANCE_ROWS))
    typical, groups = reference_rows(predictor.folder), input_groups(predictor.config)
    table = permutation_importance(predictor, pl.concat([rows, typical[np.arange(rows.height) % typical.height]]))
    shares = zip(table["column"], table["importance"] / (table["importance"].sum() or 1.0), strict=True)
    return {name: share / len(groups[group]) for group, share in shares for name in groups[group]}


def _day(survey: Survey, day: int, metric: str) -> Day:
    tally, outcomes = survey.days[day], survey.outcomes

    def distances(kind: str, histograms: dict[str, list[Histogram]]) -> dict[str, float]:
        pairs = {name: (h.counts, tally.sums[kind, name, 0]) for name, (h, *_) in histograms.items()}
        return {name: float(jensen_shannon(np.array(then), now)) for name, (then, now) in pairs.items() if now.any()}

    counts = {name: tally.counts(name) for name in survey.model.config.watched_inputs()}
    rows = np.flatnonzero(outcomes.days == day) if outcomes else np.zeros(0, np.int64)
    labelled = realised.subset(survey.model.task, outcomes, metric, rows) if outcomes and len(rows) else None
    return Day(
        day=_date(day),
        rows=tally.rows,
        distances=distances("input", survey.inputs),
        missing={name: found.missing / tally.rows for name, found in counts.items()},
        unseen={name: found.unseen / found.watched for name, found in counts.items() if found.watched},
        prediction_distance=max(distances("prediction", survey.predictions).values(), default=None),
        prediction_mean=tally.prediction_sum / tally.rows,
        labelled_rows=len(rows),
        metrics=realised.figures(*labelled) if labelled else {},
    )


def _notes(survey: Survey, labels: OwnLabels, rules: MonitoringConfig) -> Iterator[str]:
    data, inputs = survey.model.config.data, survey.model.config.watched_inputs()
    if not survey.model.statistics.input_histograms:
        yield "This model keeps no histograms, so only a large distance shows, or none. Train it again."
    if survey.trained_share:
        yield (
            f"The model has trained on about {survey.trained_share:.0%} of these rows, so they show too little drift "
            "and too good metrics. Monitor newer rows, with --last for a log."
        )
    for name in sorted(set(rules.ignore) - inputs.keys()):
        yield f"monitoring.ignore: this model has no input {name!r}. {suggest(name, inputs)}"
    if survey.untimed:
        yield (
            f"{survey.untimed:,} labelled rows have no {examples_of(data).time!r}, so their histories could hold "
            "their own outcomes. The realised metrics leave them out. Give each row its time."
        )
    elif labels.keys and not survey.outcomes:
        yield f"No row's {', '.join(labels.keys)} is among the labels' keys, so there are no realised metrics."
    if data.unit_column in survey.lacking:
        yield (
            f"Labelled rows without the column {data.unit_column!r} were resampled one by one, so chance "
            "may be underrated. Add the column, to a log with serve --keep."
        )
    if data.weight in survey.lacking:
        yield f"Labelled rows without the column {data.weight!r} were given the weight 1."
