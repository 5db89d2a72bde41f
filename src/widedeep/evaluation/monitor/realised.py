"""How well the model did on rows whose labels have come, beside its earlier figures and its shadows'."""

import json
from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from widedeep.core.config.monitoring import MonitoringConfig
from widedeep.core.config.promotion import PromotionConfig
from widedeep.core.tasks import Task, higher_is_better
from widedeep.core.tasks.curves import means_by_tenth
from widedeep.evaluation.estimates import CALIBRATION, MIN_UNITS, LabelledSample, calibration_error, gain_interval
from widedeep.evaluation.monitor.report import Alarm, Expected, Realised, Shadow
from widedeep.evaluation.monitor.survey import Outcomes, Survey
from widedeep.evaluation.promises import measure_promises
from widedeep.evaluation.segments.measure import measure_segments
from widedeep.serving.log_format import LoggedModel

_MIN_ROWS = 100  # with fewer, a metric's error is far from normal
_MIN_UNUSUAL_LABELS = 20  # other than the commonest
_RESAMPLES, _FEW_RESAMPLES = 200, 30
_CONFIDENCE = 0.95


def compare(survey: Survey, outcomes: Outcomes, expected: Expected | None, metric: str, notes: list[str]) -> Realised:
    """The figures of all labelled rows. What limits them is added to `notes`."""
    task, shadows = survey.model.task, list[Shadow]()
    for model, scored in survey.shadows.values():
        if model.task != json.loads(json.dumps(task.describe())) or sorted(model.outputs) != sorted(task.outputs):
            notes.append(f"The shadow {model.digest[:8]} has another task or other classes, so it is left out.")
        elif model.digest != survey.model.digest:
            shadows += _shadow(model, scored, task, outcomes, metric)
    if not expected:
        notes.append("This model has no figures from a promotion or from validation to compare its metrics with.")
    elif metric not in expected.metrics:
        notes.append(
            f"This model has no {metric} from {expected.source} to compare with, so the rule on metrics goes by "
            f"{task.baseline_metric}. Name {metric} in promotion.metric, and the next promotion records it."
        )
    if few := too_few(outcomes.units[outcomes.weights > 0], task):
        notes.append(f"Under {few} have a label, which is too few for the rules on metrics.")
    sample, logits = subset(task, outcomes, metric)
    found, curve = figures(sample, logits), calibration_curve(sample, logits)
    for name in survey.segments.lacking:
        notes.append(f"report.segments: the labelled rows have no column {name!r}. Add it, to a log with serve --keep.")
    return Realised(
        rows=len(logits),
        metric=metric,
        metrics=found,
        expected=expected,
        calibration=curve,
        shadows=shadows,
        segments=measure_segments(sample, logits, survey.segments),
    )


def subset(
    task: Task, outcomes: Outcomes, metric: str, rows: np.ndarray | slice = slice(None)
) -> tuple[LabelledSample, np.ndarray]:
    """Some of the labelled rows, and the model's logits for them. `metric` may have a cut-off that the task lacks."""
    units = np.unique(outcomes.units[rows], return_inverse=True)[1]
    return LabelledSample(task, outcomes.labels[rows], outcomes.weights[rows], units, [metric]), outcomes.logits[rows]


def figures(sample: LabelledSample, logits: np.ndarray) -> dict[str, float]:
    """The task's metrics and the gate's calibration error, less those that are undefined on these rows."""
    found = sample.metrics(logits)
    if sample.has_varied_labels:  # the error is a share of the labels' spread
        found[CALIBRATION] = calibration_error(sample, logits)
    return {name: value for name, value in found.items() if np.isfinite(value)}


def calibration_curve(sample: LabelledSample, logits: np.ndarray) -> list[tuple[float, float]]:
    """The mean prediction and label in each tenth of the predictions: of all outputs, or of the first target's."""
    task, labelled, labels, logits = sample.task.pointwise(sample.labels, logits)[0]
    predicted, observed = task.expectations(logits), task.truths(labels)
    weights = np.repeat(sample.weights[labelled], predicted.shape[1])
    predicted, observed = predicted.ravel(), np.broadcast_to(observed, predicted.shape).ravel()
    means = means_by_tenth({"predicted": predicted, "observed": observed}, weights)
    return list(zip(means["predicted"].tolist(), means["observed"].tolist(), strict=True))


def too_few(units: np.ndarray, task: Task) -> str:
    """What the rules need more of, given the units of the rows that have a weight. Empty if there are enough."""
    if _row_count(units, task) < _MIN_ROWS:
        return f"{_MIN_ROWS} rows"
    return f"{MIN_UNITS} values of {task.data.unit_column!r}" if len(np.unique(units)) < MIN_UNITS else ""


def _row_count(units: np.ndarray, task: Task) -> int:
    """Where the data has no groups, the rows of one unit are repeats of one request and count once."""
    return len(units if task.data.unit_column else np.unique(units))


def label_alarms(
    sample: LabelledSample,
    logits: np.ndarray,
    metric: str,
    expected: Expected | None,
    rules: MonitoringConfig,
    chance: float,
) -> Iterator[Alarm]:
    """Whether the metric has fallen, a promise is broken or calibration is off. Each is wrong with that `chance`."""
    if too_few(units := sample.units[sample.weights > 0], sample.task):
        return
    found, before, label = figures(sample, logits), expected.metrics if expected else {}, sample.task.data.label
    deviations = NormalDist().inv_cdf(1 - chance)
    # The AUC of three clicks says nothing, and a bootstrap can't tell. The loss is a mean over all rows.
    counts = np.unique(sample.counted_labels, axis=0, return_counts=True)[1]
    is_varied = counts.sum() - counts.max() >= _MIN_UNUSUAL_LABELS
    metric = metric if is_varied and metric in found and metric in before else sample.task.baseline_metric
    if expected and metric in before and metric in found:
        loss = (before[metric] - found[metric]) * (1 if higher_is_better(metric) else -1)
        allowed = PromotionConfig(margin=rules.margin).allowed_loss(metric, before[metric])
        # The earlier figure came from a sample too.
        errors = deviations * (1 + _row_count(units, sample.task) / (expected.rows or np.inf)) ** 0.5
        if loss > allowed and loss > errors * sample.standard_error(sample.by_weights(metric, logits), _RESAMPLES):
            detail = f"{metric} is {found[metric]:.4g}, against {before[metric]:.4g} at {expected.source}"
            yield Alarm(rule="metric", column=label, detail=f"{detail}; it may be {allowed:.3g} worse")

    for promise in measure_promises(sample, logits, 1 - chance):
        if not promise.holds:
            yield Alarm(rule="promise", column=label, detail=str(promise))

    limit, error = rules.calibration, found.get(CALIBRATION, 0.0)
    if limit and before.get(CALIBRATION, 0.0) > limit:  # the gate lets that pass if the champion was no better
        limit += before[CALIBRATION]
    if limit and is_varied and error > limit:
        noise = sample.standard_error(lambda w: calibration_error(replace(sample, weights=w), logits), _FEW_RESAMPLES)
        if error > deviations * noise:
            detail = f"predictions are off by {error:.1%} of the labels' spread; the limit is {limit:.1%}"
            yield Alarm(rule="calibration", column=label, detail=detail)


def _shadow(model: LoggedModel, scored: list, task: Task, outcomes: Outcomes, metric: str) -> Iterator[Shadow]:
    """A shadow's figures beside the model's, unless it scored none of the labelled rows."""
    rows, theirs = map(np.concatenate, zip(*scored, strict=True))
    if (is_finite := np.isfinite(theirs).all(axis=1)).any():
        sample, ours = subset(task, outcomes, metric, rows[is_finite])
        places = [*map(model.outputs.index, task.outputs), *range(len(task.outputs), theirs.shape[1])]  # and any bounds
        theirs = theirs[is_finite][:, places]
        own = sample.deciding(model.decision)
        found = Shadow(**dict(model), rows=len(ours), metrics=figures(own, theirs), model_metrics=figures(sample, ours))
        if metric in found.metrics and not sample.too_few_units():
            found.gain, found.gain_low, found.gain_high = gain_interval(own, theirs, ours, metric, _CONFIDENCE, sample)
        yield found
