"""The task's metrics and the bias in each segment, and the segments in which they are weakest."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from statistics import NormalDist

import numpy as np

from widedeep.core.tasks.base import Metric, OfWeights, Scored
from widedeep.core.tasks.metrics import WeightedMean
from widedeep.evaluation.estimates import LabelledSample
from widedeep.evaluation.segments.division import FEWEST_ROWS, Segment
from widedeep.evaluation.segments.report import BIAS, MetricFigure, SegmentFigures, SegmentReport, Weakness
from widedeep.evaluation.segments.uncertainty import GROUPS, Estimate, Scale, estimate_by_jackknife, estimate_mean

_CHANCE = 0.05  # that an interval misses, and that a model with no weak segment is said to have one
_DEVIATIONS = NormalDist().inv_cdf(1 - _CHANCE / 2)
_MAX_NAMED = 3  # for each metric
_MAX_BIASES = 10  # of a label's outputs; the likeliest are taken
_JACKKNIFED_ROWS = 10_000  # of a larger segment, a sample gives the error
_JACKKNIFED_UNITS = 256


@dataclass(frozen=True)
class _SegmentMetric:
    name: str
    sign: int  # of a change for the worse; 0 if there is none
    scale: Scale | None  # None for a share
    of_all: OfWeights
    metric: Metric | None = None  # None for a bias, which is worse in either direction
    variances: np.ndarray | None = None  # of each row's value, as the model expects them


def measure_segments(sample: LabelledSample, logits: np.ndarray, segments: Iterable[Segment]) -> SegmentReport:
    """Values are exact. Rows that have no weight count nowhere."""
    if (first := next(segments := iter(segments), None)) is None:
        return SegmentReport()
    measures, found = [*_metrics(sample, logits), *_biases(sample, logits)], []
    has_groups = sample.units.max() + 1 < len(sample.units)
    for segment in chain([first], segments):
        if len(rows := segment.rows[sample.weights[segment.rows] > 0]) >= FEWEST_ROWS:
            # In a segment that is one group, the question is how the model does on more of that group's rows.
            is_grouped = has_groups and segment.column != sample.task.data.unit_column
            units = np.unique(sample.units[rows], return_inverse=True)[1] if is_grouped else None
            estimates = dict(_estimates(measures, sample, logits, rows, units))
            metrics = {name: _figure(estimate) for name, estimate in estimates.items()}
            figures = SegmentFigures(
                column=segment.column, condition=segment.condition, rows=len(rows), metrics=metrics
            )
            found.append((figures, estimates))
    overall = {m.name: value for m in measures if np.isfinite(value := m.of_all(sample.weights))}
    weakest = list(_weakest(measures, overall, found))
    return SegmentReport(overall=overall, weakest=weakest, segments=[figures for figures, _ in found])


def _metrics(sample: LabelledSample, logits: np.ndarray) -> Iterator[_SegmentMetric]:
    scored = Scored(sample.task, sample.labels, logits)
    for metric in sample.task.metrics:
        if np.isnan((of_all := metric.of_weights(scored))(sample.weights)):
            continue
        side = metric.weak_side or {True: "low", False: "high", None: "neither"}[metric.higher_is_better]
        sign = {"low": -1, "high": 1, "neither": 0}[side]
        scale: Scale = "linear" if metric.higher_is_better is None else "logit" if metric.higher_is_better else "log"
        is_share = isinstance(of_all, WeightedMean) and bool(((of_all.values == 0) | (of_all.values == 1)).all())
        yield _SegmentMetric(metric.name, sign, None if is_share else scale, of_all, metric)


def _biases(sample: LabelledSample, logits: np.ndarray) -> Iterator[_SegmentMetric]:
    """For a quantile, the bias is the share of labels up to it, less its level."""
    for task, rows, labels, own in sample.task.pointwise(sample.labels, logits):
        residuals, stem = task.residuals(labels, own), [BIAS, *[task.data.label] * (task is not sample.task)]
        # A segment may hold no example of a rare outcome, and its errors then seem to vary less than they do.
        variances = np.broadcast_to(residuals.var(axis=0), residuals.shape) if task.is_robust else task.curvatures(own)
        for place in np.sort(np.argsort(-task.expectations(own).mean(axis=0), kind="stable")[:_MAX_BIASES]):
            values, counted, expected = np.zeros((3, len(logits)))
            values[rows], counted[rows], expected[rows] = -residuals[:, place], 1, variances[:, place]
            name = "/".join([*stem, *[task.outputs[place]] * (len(task.outputs) > 1)])
            is_known = task.is_robust or not task.has_unit
            yield _SegmentMetric(name, 1, "linear", WeightedMean(values, counted), None, expected if is_known else None)


def _estimates(
    measures: list[_SegmentMetric],
    sample: LabelledSample,
    logits: np.ndarray,
    rows: np.ndarray,
    units: np.ndarray | None,
) -> Iterator[tuple[str, Estimate]]:
    """Of one segment. `units` are numbered from 0, or None if each row is its own."""
    task, weights, scored = sample.task, sample.weights[rows], Scored(sample.task, sample.labels[rows], logits[rows])
    count = len(rows) if units is None else int(units.max()) + 1
    draws = np.random.default_rng(0).permutation(count)[slice(None) if units is None else units]
    drawn = min(count, max(count * _JACKKNIFED_ROWS // len(rows), _JACKKNIFED_UNITS))
    kept = np.flatnonzero(draws < drawn)
    part = scored if drawn == count else Scored(task, sample.labels[rows[kept]], logits[rows[kept]])
    for measure in measures:
        if isinstance(mean := measure.of_all, WeightedMean):
            if total := (own := weights * mean.counted[rows]).sum():
                least = 0.0 if measure.variances is None else np.sqrt(own**2 @ measure.variances[rows]) / total
                yield measure.name, estimate_mean(mean.values[rows], own, units, measure.scale, float(least))
        elif measure.metric and np.isfinite(value := (whole := measure.metric.of_weights(scored))(weights)):
            metric, groups = whole if part is scored else measure.metric.of_weights(part), draws[kept] % GROUPS
            scale, share = measure.scale or "linear", drawn / count
            yield measure.name, estimate_by_jackknife(value, metric, weights[kept], groups, scale, share)


def _figure(estimate: Estimate) -> MetricFigure:
    low, high = estimate.bounds(_DEVIATIONS) or (None, None)
    return MetricFigure(value=estimate.value, low=low, high=high)


def _weakest(
    measures: list[_SegmentMetric], overall: dict[str, float], found: list[tuple[SegmentFigures, dict[str, Estimate]]]
) -> Iterator[Weakness]:
    """For each metric, and for the biases together, the segments that are surest to lie furthest on the wrong side.

    A weakness is proven if it remains in intervals that hold for all segments and metrics together (Bonferroni). The
    segments are ordered by those intervals' kinder bound, so a small one can't lead by its luck.
    """
    judged = [measure for measure in measures if measure.sign and measure.name in overall]
    tests = len(found) * sum(1 if measure.metric else 2 for measure in judged)
    strict = NormalDist().inv_cdf(1 - _CHANCE / max(tests, 1))

    def shortfall(measure: _SegmentMetric, estimate: Estimate, deviations: float) -> float:
        (low, high), usual = estimate.bounds(deviations) or (-np.inf, np.inf), overall[measure.name]
        if not measure.metric:  # a bias that all rows share is no segment's
            return max(low - max(usual, 0), min(usual, 0) - high)
        return low - usual if measure.sign > 0 else usual - high

    ranked: dict[str, list[tuple[float, float, Weakness]]] = {}
    for measure in judged:
        for segment, estimates in found:
            if (estimate := estimates.get(measure.name)) and shortfall(measure, estimate, _DEVIATIONS) > 0:
                proof = max(shortfall(measure, estimate, strict), 0)
                weakness = Weakness(
                    metric=measure.name,
                    segment=segment.name,
                    rows=segment.rows,
                    figure=segment.metrics[measure.name],
                    overall=overall[measure.name],
                    is_proven=proof > 0,
                )
                entry = proof, shortfall(measure, estimate, _DEVIATIONS), weakness
                ranked.setdefault(measure.name if measure.metric else BIAS, []).append(entry)
    for entries in ranked.values():
        # Columns often repeat each other's segments, as with "no internet service".
        distinct: dict[tuple[int, float], Weakness] = {}
        for *_, weakness in sorted(entries, key=lambda entry: entry[:2], reverse=True):
            distinct.setdefault((weakness.rows, weakness.figure.value), weakness)
        first, *others = distinct.values()
        yield from [first, *(other for other in others if other.is_proven)][:_MAX_NAMED]
