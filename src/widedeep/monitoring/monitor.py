"""From a model and rows to a report. It changes nothing."""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import chain

import numpy as np

from widedeep.artifact.folder import ModelFolder
from widedeep.config.data import InputType
from widedeep.config.monitoring import MonitoringConfig
from widedeep.inference.drift import Counts
from widedeep.inference.inputs import check_exported
from widedeep.inference.predictor import Predictor
from widedeep.inference.sampling import sample_rows, sample_size
from widedeep.monitoring import realised
from widedeep.monitoring.distances import jensen_shannon
from widedeep.monitoring.drift import DriftJudge
from widedeep.monitoring.importance import importance_shares
from widedeep.monitoring.labels import OwnLabels
from widedeep.monitoring.reference import Reference, reference_of
from widedeep.monitoring.report import Alarm, Day, Realised, Report
from widedeep.monitoring.rows import MonitoredRows
from widedeep.monitoring.survey import NO_DAY, Outcomes, Survey, Tally
from widedeep.monitoring.versions import Monitored
from widedeep.support.errors import InputError, suggest
from widedeep.tasks import Task, comparable_metric

_IMPORTANCE_ROWS = 256


def monitor(subject: Monitored, rows: MonitoredRows, labels: OwnLabels, rules: MonitoringConfig) -> Report:
    """The rules are applied to all rows and, as one bad day would vanish among many good ones, to the latest day."""
    model, reference = subject.model, reference_of(subject.model)
    metric = comparable_metric(model.task, rules.metric, "monitoring.metric")
    check_exported(model)
    groups = {unit: InputType(type="text")} if (unit := model.config.data.unit_column) else {}
    batches = (batch for batch in rows.batches(labels.keys, groups | labels.optional) if batch.frame.height)
    if (first := next(batches, None)) is None:  # most bad files are refused here, before the model is loaded
        raise InputError("There are no rows to monitor.", fix="Give a file that has some")
    predictor = Predictor(model)
    survey = Survey(predictor, reference, labels)
    sample = sample_rows(survey.through(chain([first], batches)), sample_size(model, _IMPORTANCE_ROWS))
    outcomes, notes = survey.outcomes(), list(reference.notes)

    # Half of the chance of a false alarm is for drift, and half for the labels.
    latest = max(survey.days, default=None)
    latest = None if latest is None or survey.days[latest].rows == survey.total.rows else latest
    chance = rules.false_alarms / (2 if latest is None else 4)
    judge = DriftJudge(model, reference, survey.watch, importance_shares(predictor, sample), rules, chance)
    inputs, predictions = judge.inputs(survey.total), judge.predictions(survey.total)
    alarms = [alarm for _, found in inputs for alarm in found]
    late_inputs, late_predictions = (
        ([], []) if latest is None else (judge.inputs(survey.days[latest]), judge.predictions(survey.days[latest]))
    )
    alarms = _with_latest(alarms, [alarm for _, found in late_inputs for alarm in found], latest)
    impacts = {drift.column: drift.impact for drift, _ in late_inputs}
    impacts = {drift.column: max(drift.impact, impacts.get(drift.column, 0.0)) for drift, _ in inputs}
    alarms.sort(key=lambda alarm: -impacts[alarm.column])
    ranks = {column: rank for rank, column in enumerate(dict.fromkeys(alarm.column for alarm in alarms))}
    alarms += _with_latest(
        [alarm for _, found in predictions for alarm in found],
        [alarm for _, found in late_predictions for alarm in found],
        latest,
    )

    found = None
    if outcomes:
        found, label_alarms = _realised(subject, survey, outcomes, metric, rules, notes)
        alarms += label_alarms
    return Report(
        outcome="broken" if alarms else "passed",
        name=subject.name,
        version=subject.version,
        digest=model.digest,
        rows=survey.total.rows,
        alarms=alarms,
        inputs=sorted((drift for drift, _ in inputs), key=lambda drift: ranks.get(drift.column, len(ranks))),
        predictions=[drift for drift, _ in predictions],
        realised=found,
        days=[_day(day, tally, reference, model.task, outcomes, metric) for day, tally in survey.days.items()],
        notes=[*notes, *_notes(survey, model, labels, rules, outcomes)],
        rules=dict(rules),
    )


def _date(day: int) -> date:
    return date(1970, 1, 1) + timedelta(days=day)


def _with_latest(alarms: list[Alarm], of_day: list[Alarm], day: int | None) -> list[Alarm]:
    """`alarms`, and those about the latest day that say something new."""
    said = {(alarm.rule, alarm.column) for alarm in alarms}
    new = [alarm for alarm in of_day if (alarm.rule, alarm.column) not in said]
    return alarms + [alarm.model_copy(update={"day": _date(day)}) for alarm in new if day is not None]


def _realised(
    subject: Monitored, survey: Survey, outcomes: Outcomes, metric: str, rules: MonitoringConfig, notes: list[str]
) -> tuple[Realised, list[Alarm]]:
    task, expected = subject.model.task, subject.expected()
    sample, logits = realised.subset(task, outcomes, metric)
    latest = int(outcomes.days.max())  # that has labels
    has_days = latest != NO_DAY and (outcomes.days != latest).any()
    chance = rules.false_alarms / (4 if has_days else 2)
    alarms = list(realised.label_alarms(sample, logits, metric, expected, rules, chance))
    if has_days:
        of_day = realised.subset(task, outcomes, metric, outcomes.days == latest)
        alarms = _with_latest(alarms, list(realised.label_alarms(*of_day, metric, expected, rules, chance)), latest)

    shadows = []
    for shadow in survey.shadows.values():
        if not realised.is_comparable(shadow, task):
            notes.append(f"The shadow {shadow.model.digest[:8]} has another task or other classes, so it is left out.")
        elif shadow.model.digest != subject.model.digest:
            shadows.append(realised.compare_shadow(shadow, task, outcomes, metric))
    if not expected:
        notes.append("This model has no figures from a promotion or from validation to compare its metrics with.")
    elif metric not in expected.metrics:
        notes.append(
            f"This model has no {metric} from {expected.source} to compare with, so the rule on metrics goes by "
            f"{task.baseline_metric}. Name {metric} in promotion.metric, and the next promotion records it."
        )
    found = Realised(
        rows=len(logits),
        metric=metric,
        metrics=realised.figures(sample, logits),
        expected=expected,
        calibration=realised.calibration_curve(sample, logits),
        shadows=list(filter(None, shadows)),
    )
    return found, alarms


def _day(day: int, tally: Tally, reference: Reference, task: Task, outcomes: Outcomes | None, metric: str) -> Day:
    counts = {name: Counts(*found.tolist()) for name, found in tally.counts.items()}
    predicted = [jensen_shannon(np.array(h.counts), tally.predictions[n]) for n, h in reference.predictions.items()]
    rows = np.flatnonzero(outcomes.days == day) if outcomes else np.zeros(0, np.int64)
    return Day(
        day=_date(day),
        rows=tally.rows,
        distances={
            name: float(jensen_shannon(np.array(histogram.counts), tally.inputs[name]))
            for name, histogram in reference.inputs.items()
            if tally.inputs[name].any()
        },
        missing={name: found.missing / tally.rows for name, found in counts.items()},
        unseen={name: found.unseen / found.watched for name, found in counts.items() if found.watched},
        prediction_distance=max(map(float, predicted), default=None),
        prediction_mean=tally.prediction_sum / tally.rows,
        labelled_rows=len(rows),
        metrics=realised.figures(*realised.subset(task, outcomes, metric, rows)) if outcomes and len(rows) else {},
    )


def _notes(
    survey: Survey, model: ModelFolder, labels: OwnLabels, rules: MonitoringConfig, outcomes: Outcomes | None
) -> Iterator[str]:
    for name in model.config.watched_inputs():
        yield from survey.watch.misspellings(name)
    for name in rules.ignore:
        if name not in (inputs := model.config.watched_inputs()):
            yield f"monitoring.ignore: this model has no input {name!r}. {suggest(name, inputs)}"
    if others := survey.answered_by.total() - survey.answered_by[model.digest]:
        yield (
            f"Other models answered {others:,} of these rows, and this one has scored them again. "
            "If it has trained on them, its figures are too good. --last leaves older rows out."
        )
    if survey.untimed and (events := model.config.data.events):
        yield (
            f"{survey.untimed:,} labelled rows have no {events.time!r}, so their histories could hold their own "
            "outcomes. The realised metrics leave them out. Give each row its time."
        )
    elif labels.keys and not outcomes:
        yield f"No row's {', '.join(labels.keys)} is among the labels' keys, so there are no realised metrics."
    if outcomes and (few := realised.too_few(outcomes.units[outcomes.weights > 0], model.task)):
        yield f"Under {few} have a label, which is too few for the rules on metrics."
    if survey.lacks_groups:
        yield (
            f"Labelled rows without the column {model.config.data.unit_column!r} were resampled one by one, so chance "
            "may be underrated. Add the column, to a log with serve --keep."
        )
    if survey.lacks_weights:
        yield f"Labelled rows without the column {model.config.data.weight!r} were given the weight 1."
