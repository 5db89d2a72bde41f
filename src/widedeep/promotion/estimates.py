"""The gate's statistics, in NumPy. Labels are [rows, width] and logits [rows, outputs], as in model.metrics."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from widedeep.config.metrics import higher_is_better
from widedeep.model.metrics import compute_metrics, example_losses, expectations, truths

_MAX_RESAMPLES, _MIN_RESAMPLES = 1000, 200
_RESAMPLED_ROWS = 50_000_000  # between those two, about this many rows are drawn in all
_CALIBRATION_BINS = 10
_TINY = 1e-12
OfWeights = Callable[[np.ndarray], float]


@dataclass(frozen=True)
class Sample:
    """Labelled rows. Those of one unit, such as a customer's, aren't independent, and are resampled together."""

    task: str
    labels: np.ndarray
    weights: np.ndarray
    units: np.ndarray  # for each row, a number from 0

    def metrics(self, logits: np.ndarray) -> dict[str, float]:
        return compute_metrics(self.task, self.labels, logits, self.weights)

    def losses(self, logits: np.ndarray) -> np.ndarray:
        return example_losses(self.task, self.labels, logits)


def constant_logits(sample: Sample, outputs: int) -> np.ndarray:
    """Of all predictions that are the same for every row, the one with the lowest loss on these rows."""
    best = np.average(truths(sample.task, sample.labels, outputs), axis=0, weights=sample.weights)
    if sample.task in ("binary", "multilabel"):
        best = np.log(np.maximum(best, _TINY)) - np.log(np.maximum(1 - best, _TINY))
    elif sample.task != "regression":
        best = np.log(np.maximum(best, _TINY))
    return np.tile(best, (len(sample.weights), 1))


def metric_of_weights(sample: Sample, logits: np.ndarray, metric: str) -> OfWeights:
    """The metric as a function of the rows' weights, so that no resample sorts. NaN where it has no value."""
    if metric in ("auc", "auc_precision_recall"):
        return _ranking_metric(sample.labels, logits, metric)
    counted: np.ndarray = np.ones(len(logits))
    if metric == "average_loss":
        values = sample.losses(logits)
    elif metric in ("rmse", "mae"):
        errors = np.abs(expectations(sample.task, logits) - sample.labels)
        values = (errors**2 if metric == "rmse" else errors).mean(axis=1)
    else:
        called, actual = logits.argmax(axis=1) if sample.task == "multiclass" else logits[:, 0] > 0, sample.labels[:, 0]
        counted = {"accuracy": counted, "precision": called * 1.0, "recall": actual}[metric]
        values = (called == actual) * counted

    def of_weights(weights: np.ndarray) -> float:
        total = weights @ counted
        if not total:
            return 0.0 if metric == "precision" else np.nan  # calling no row positive is the model's own doing
        return float(weights @ values / total) ** (0.5 if metric == "rmse" else 1)

    return of_weights


def _ranking_metric(labels: np.ndarray, logits: np.ndarray, metric: str) -> OfWeights:
    _, ranks = np.unique(-logits.ravel(), return_inverse=True)
    actual = labels.ravel()

    def of_weights(weights: np.ndarray) -> float:
        weights = np.repeat(weights, labels.shape[1])
        positive, negative = np.bincount(ranks, weights * actual), np.bincount(ranks, weights * (1 - actual))
        true, false = np.cumsum(positive), np.cumsum(negative)
        if not true[-1] or not false[-1]:
            return np.nan
        if metric == "auc":
            return float(negative @ (true - positive / 2) / (true[-1] * false[-1]))
        return float(positive @ (true / np.maximum(true + false, np.finfo(float).tiny)) / true[-1])

    return of_weights


def gain_interval(
    sample: Sample, candidate: np.ndarray, champion: np.ndarray, metric: str, confidence: float
) -> tuple[float, float, float]:
    """How much better the candidate is, and the bounds that each hold with `confidence`, by a paired bootstrap."""
    new, old = (metric_of_weights(sample, logits, metric) for logits in (candidate, champion))
    random, units = np.random.default_rng(0), int(sample.units.max()) + 1  # seeded, so that a verdict repeats

    def gain(weights: np.ndarray) -> float:
        return new(weights) - old(weights) if higher_is_better(metric) else old(weights) - new(weights)

    def resampled() -> np.ndarray:
        return sample.weights * np.bincount(random.integers(units, size=units), minlength=units)[sample.units]

    resamples = int(np.clip(_RESAMPLED_ROWS // sample.labels.size, _MIN_RESAMPLES, _MAX_RESAMPLES))
    low, high = np.nanquantile([gain(resampled()) for _ in range(resamples)], [1 - confidence, confidence])
    return gain(sample.weights), float(low), float(high)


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
    """
    weights = sample.weights / sample.weights.sum()
    gaps = spread = 0.0
    expected, actual = expectations(sample.task, logits), truths(sample.task, sample.labels, logits.shape[1])
    for predicted, observed in zip(expected.T, actual.T, strict=True):
        edges = np.quantile(predicted, np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1])
        bins, residuals = np.searchsorted(edges, predicted), observed - predicted
        if sample.task == "regression":
            means = np.bincount(bins, weights * residuals) / np.maximum(np.bincount(bins, weights), _TINY)
            variances = (residuals - means[bins]) ** 2
        else:  # the model's own, as a bin of a rare class may hold no example of it
            variances = predicted if sample.task == "poisson" else predicted * (1 - predicted)
        noise = np.sqrt(np.bincount(bins, weights**2 * variances))
        gaps += np.maximum(np.abs(np.bincount(bins, weights * residuals)) - noise, 0).sum()
        spread += weights @ np.abs(observed - weights @ observed)
    return float(gaps / spread)
