"""The gate's statistics, in NumPy. Labels are [rows, width] and logits [rows, outputs], as in `tasks`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from widedeep.tasks import Task, higher_is_better
from widedeep.tasks.metrics import Scored

CALIBRATION = "calibration_error"
_MAX_RESAMPLES, _MIN_RESAMPLES = 1000, 200
_RESAMPLED_ROWS = 50_000_000  # between those two, about this many rows are drawn in all
_CALIBRATION_BINS = 10
_TINY = 1e-12


@dataclass(frozen=True)
class Sample:
    """Labelled rows. Those of one unit, such as a customer's, aren't independent, and are resampled together."""

    task: Task
    labels: np.ndarray
    weights: np.ndarray
    units: np.ndarray  # for each row, a number from 0
    also: Sequence[str] = ()  # metrics to compute besides the task's usual ones

    def metrics(self, logits: np.ndarray) -> dict[str, float]:
        return self.task.evaluate(self.labels, logits, self.weights, self.also)

    def losses(self, logits: np.ndarray) -> np.ndarray:
        return self.task.losses(self.labels, logits)

    def constant_logits(self) -> np.ndarray:
        return np.tile(self.task.constant_logits(self.labels, self.weights), (len(self.weights), 1))


def gain_interval(
    sample: Sample,
    candidate: np.ndarray,
    champion: np.ndarray,
    metric: str,
    confidence: float,
    rival: Sample | None = None,
) -> tuple[float, float, float]:
    """How much better the candidate is, and the bounds that each hold with `confidence`, by a paired bootstrap.

    `rival` holds the champion's rows, if it has others of the same units.
    """
    measure, rival = sample.task.metric(metric), rival or sample
    assert measure
    new = measure.of_weights(Scored(sample.task, sample.labels, candidate))
    old = measure.of_weights(Scored(sample.task, rival.labels, champion))
    random, units = np.random.default_rng(0), int(sample.units.max()) + 1  # seeded, so that a verdict repeats

    def gain(draws: np.ndarray) -> float:
        ours = sample.weights * draws[sample.units]
        theirs = ours if rival is sample else rival.weights * draws[rival.units]
        return new(ours) - old(theirs) if higher_is_better(metric) else old(theirs) - new(ours)

    def resampled() -> np.ndarray:
        return np.bincount(random.integers(units, size=units), minlength=units)

    resamples = int(np.clip(_RESAMPLED_ROWS // sample.labels.size, _MIN_RESAMPLES, _MAX_RESAMPLES))
    low, high = np.nanquantile([gain(resampled()) for _ in range(resamples)], [1 - confidence, confidence])
    return gain(np.ones(units, np.int64)), float(low), float(high)


def mean_and_error(values: np.ndarray, weights: np.ndarray, units: np.ndarray) -> tuple[float, float]:
    """A weighted mean and its standard error, which is infinite if one unit is all there is."""
    mean = float(np.average(values, weights=weights))
    _, units = np.unique(units, return_inverse=True)
    deviations = np.bincount(units, weights * (values - mean)) / weights.sum()
    count = len(deviations)
    return mean, float(np.sqrt(deviations @ deviations * count / (count - 1))) if count > 1 else np.inf


def calibration_error(sample: Sample, logits: np.ndarray) -> float:
    """The mean gap between predicted and observed over ten bins of each output, as a share of the labels' spread.

    Only what exceeds a bin's standard error counts, so few rows don't look like bad calibration. Dividing by the
    labels' mean absolute deviation lets one limit serve prices, even classes and one click in a thousand.
    Of several targets, the worst counts.
    """
    errors = [
        _calibration_error(Sample(task, labels, sample.weights[rows], sample.units[rows]), own)
        for task, rows, labels, own in sample.task.pointwise(sample.labels, logits)
    ]
    return max(errors, default=0.0)


def _calibration_error(sample: Sample, logits: np.ndarray) -> float:
    task, weights, gaps = sample.task, sample.weights / sample.weights.sum(), 0.0
    outputs = task.expectations(logits), task.residuals(sample.labels, logits), task.curvatures(logits)
    # The model's own variances, as a bin of a rare class may hold no example of it.
    for predicted, residuals, variances in zip(*(matrix.T for matrix in outputs), strict=True):
        edges = np.quantile(predicted, np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1])
        bins = np.searchsorted(edges, predicted)
        sums = np.bincount(bins, weights * residuals)
        if task.has_unit:
            variances = (residuals - (sums / np.maximum(np.bincount(bins, weights), _TINY))[bins]) ** 2
        gaps += np.maximum(np.abs(sums) - np.sqrt(np.bincount(bins, weights**2 * variances)), 0).sum()
    return float(gaps / (weights @ np.abs(task.residuals(sample.labels, sample.constant_logits()))).sum())
