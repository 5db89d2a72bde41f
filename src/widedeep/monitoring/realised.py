"""How well the model did on rows whose labels have come, beside its earlier figures and its shadows'."""

import json
from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from widedeep.config.monitoring import MonitoringConfig
from widedeep.config.promotion import PromotionConfig
from widedeep.monitoring.report import Alarm, Expected, Shadow
from widedeep.monitoring.survey import Outcomes, Shadowed
from widedeep.promotion.estimates import CALIBRATION, Sample, calibration_error, gain_interval
from widedeep.promotion.rules import MIN_UNITS
from widedeep.tasks import Task, higher_is_better
from widedeep.tasks.metrics import OfWeights, Scored

MIN_JUDGED_ROWS = 100  # with fewer, a metric's error is far from normal
_MIN_UNUSUAL_LABELS = 20  # other than the commonest
_RESAMPLES, _FEW_RESAMPLES = 200, 30
_CONFIDENCE = 0.95
_CALIBRATION_BINS = 10


def subset(
    task: Task, outcomes: Outcomes, metric: str, rows: np.ndarray | slice = slice(None)
) -> tuple[Sample, np.ndarray]:
    """Some of the labelled rows, and the model's logits for them. `metric` may have a cut-off that the task lacks."""
    units = np.unique(outcomes.units[rows], return_inverse=True)[1]
    return Sample(task, outcomes.labels[rows], outcomes.weights[rows], units, [metric]), outcomes.logits[rows]


def figures(sample: Sample, logits: np.ndarray) -> dict[str, float]:
    """The task's metrics and the gate's calibration error, less those that are undefined on these rows."""
    counted = sample.labels[sample.weights > 0, : sample.task.label_width]
    found = sample.metrics(logits)
    if (counted != counted[:1]).any():  # the error is a share of the labels' spread
        found[CALIBRATION] = calibration_error(sample, logits)
    return {name: value for name, value in found.items() if np.isfinite(value)}


def calibration_curve(sample: Sample, logits: np.ndarray) -> list[tuple[float, float]]:
    """With several outputs, it pools them all. Of several targets, it is the first one's."""
    task, labelled, labels, logits = sample.task.pointwise(sample.labels, logits)[0]
    predicted, observed = task.expectations(logits), task.truths(labels)
    weights = np.repeat(sample.weights[labelled], predicted.shape[1])
    predicted, observed = predicted.ravel(), np.broadcast_to(observed, predicted.shape).ravel()
    bins = [rows for rows in np.array_split(np.argsort(predicted), _CALIBRATION_BINS) if weights[rows].sum() > 0]
    return [
        (
            float(np.average(predicted[rows], weights=weights[rows])),
            float(np.average(observed[rows], weights=weights[rows])),
        )
        for rows in bins
    ]


def too_few(units: np.ndarray, task: Task) -> str:
    """What the rules need more of, given the units of the rows that have a weight. Empty if there are enough."""
    if _row_count(units, task) < MIN_JUDGED_ROWS:
        return f"{MIN_JUDGED_ROWS} rows"
    return f"{MIN_UNITS} values of {task.data.unit_column!r}" if len(np.unique(units)) < MIN_UNITS else ""


def _row_count(units: np.ndarray, task: Task) -> int:
    """Without groups, a unit's rows are repeats of one."""
    return len(units if task.data.unit_column else np.unique(units))


def label_alarms(
    sample: Sample, logits: np.ndarray, metric: str, expected: Expected | None, rules: MonitoringConfig, chance: float
) -> Iterator[Alarm]:
    """`chance` is that of a false alarm from either rule."""
    if too_few(units := sample.units[sample.weights > 0], sample.task):
        return
    found, before, label = figures(sample, logits), expected.metrics if expected else {}, sample.task.data.label
    deviations = NormalDist().inv_cdf(1 - chance)
    # The AUC of three clicks says nothing, and a bootstrap can't tell. The loss is a mean over all rows.
    counts = np.unique(sample.labels[sample.weights > 0, : sample.task.label_width], axis=0, return_counts=True)[1]
    is_varied = counts.sum() - counts.max() >= _MIN_UNUSUAL_LABELS
    metric = metric if is_varied and metric in found and metric in before else sample.task.baseline_metric
    if expected and metric in before and metric in found:
        loss = (before[metric] - found[metric]) * (1 if higher_is_better(metric) else -1)
        allowed = PromotionConfig(margin=rules.margin).allowed_loss(metric, before[metric])
        # The earlier figure came from a sample too.
        both = (1 + _row_count(units, sample.task) / (expected.rows or np.inf)) ** 0.5
        if loss > allowed and loss > deviations * both * metric_error(sample, logits, metric):
            detail = f"{metric} is {found[metric]:.4g}, against {before[metric]:.4g} at {expected.source}"
            yield Alarm(rule="metric", column=label, detail=f"{detail}; it may be {allowed:.3g} worse")

    limit, error = rules.calibration, found.get(CALIBRATION, 0.0)
    if limit and before.get(CALIBRATION, 0.0) > limit:  # the gate lets that pass if the champion was no better
        limit += before[CALIBRATION]
    if limit and is_varied and error > limit:
        noise = _standard_error(
            sample, lambda weights: calibration_error(replace(sample, weights=weights), logits), _FEW_RESAMPLES
        )
        if error > deviations * noise:
            detail = f"predictions are off by {error:.1%} of the labels' spread; the limit is {limit:.1%}"
            yield Alarm(rule="calibration", column=label, detail=detail)


def metric_error(sample: Sample, logits: np.ndarray, metric: str) -> float:
    measure = sample.task.metric(metric)
    assert measure
    return _standard_error(sample, measure.of_weights(Scored(sample.task, sample.labels, logits)), _RESAMPLES)


def _standard_error(sample: Sample, of_weights: OfWeights, resamples: int) -> float:
    """By a bootstrap over the sample's units."""
    random, units = np.random.default_rng(0), int(sample.units.max()) + 1
    draws = (np.bincount(random.integers(units, size=units), minlength=units) for _ in range(resamples))
    return float(np.nanstd([of_weights(sample.weights * counts[sample.units]) for counts in draws]))


def is_comparable(shadow: Shadowed, task: Task) -> bool:
    describe = json.loads(json.dumps(task.describe()))  # as the log holds it
    return shadow.model.task == describe and sorted(shadow.model.outputs) == sorted(task.outputs)


def compare_shadow(shadow: Shadowed, task: Task, outcomes: Outcomes, metric: str) -> Shadow | None:
    """None if it scored none of the labelled rows."""
    rows, theirs = np.concatenate(shadow.rows), np.concatenate(shadow.logits)
    is_finite = np.isfinite(theirs).all(axis=1)
    if not is_finite.any():
        return None
    sample, ours = subset(task, outcomes, metric, rows[is_finite])
    theirs = theirs[is_finite][:, [shadow.model.outputs.index(name) for name in task.outputs]]
    found = Shadow(
        **shadow.model.model_dump(include={"name", "version", "digest"}),
        rows=len(ours),
        metrics=figures(sample, theirs),
        model_metrics=figures(sample, ours),
    )
    if metric in found.metrics and sample.units.max() + 1 >= MIN_UNITS:
        found.gain, found.gain_low, found.gain_high = gain_interval(sample, theirs, ours, metric, _CONFIDENCE)
    return found
