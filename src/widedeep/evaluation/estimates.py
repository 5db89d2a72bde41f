"""How sure a score is: bootstrap intervals, standard errors and the calibration error.

The gate, the baseline and the monitor share them. Labels are [rows, width] and logits [rows, outputs], as for a `Task`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from widedeep.core.tasks import Task, higher_is_better
from widedeep.core.tasks.base import OfWeights, Scored
from widedeep.core.tasks.decision import Decision

MIN_UNITS = 30  # below this, a bootstrap's interval is too narrow to trust
CALIBRATION = "calibration_error"
_MAX_RESAMPLES, _MIN_RESAMPLES = 1000, 200
_LEAST_UNITS = 5  # for an interval that is widened for their number
_RESAMPLED_ROWS = 50_000_000  # between those two, about this many rows are drawn in all
_CALIBRATION_BINS = 10
_TINY = 1e-12


@dataclass(frozen=True)
class LabelledSample:
    """Labelled rows. Those of one unit, such as a customer's, aren't independent, and are resampled together."""

    task: Task
    labels: np.ndarray
    weights: np.ndarray
    units: np.ndarray  # for each row, a number from 0
    also: Sequence[str] = ()  # metrics to compute besides the task's usual ones

    @property
    def counted_labels(self) -> np.ndarray:
        """Those of the rows that have a weight, without the columns that only tell users apart."""
        return self.labels[self.weights > 0, : self.task.label_width]

    @property
    def has_varied_labels(self) -> bool:
        counted = self.counted_labels
        return bool((counted != counted[:1]).any())

    def deciding(self, decision: Decision | None) -> "LabelledSample":
        """The same rows for another model: its classes follow its own threshold, and its mistakes cost the same."""
        return replace(self, task=self.task.deciding(self.task.wanted, decision))

    def too_few_units(self) -> str:
        """Such as "12 rows" or "3 groups" if they are too few for an interval, and otherwise empty."""
        count, are_rows = len(np.unique(self.units[self.weights > 0])), self.units.max() + 1 == len(self.units)
        return f"{count} {'rows' if are_rows else 'groups'}" if count < MIN_UNITS else ""

    def resamples(self, count: int) -> Iterator[np.ndarray]:
        """For each resample of a bootstrap, how often it draws each unit. Seeded, so that a verdict repeats."""
        random, units = np.random.default_rng(0), int(self.units.max()) + 1
        return (np.bincount(random.integers(units, size=units), minlength=units) for _ in range(count))

    def by_weights(self, metric: str, logits: np.ndarray) -> OfWeights:
        """The metric as a function of the rows' weights, which is all that a resample changes."""
        measure = self.task.metric(metric)
        assert measure
        return measure.of_weights(Scored(self.task, self.labels, logits))

    def standard_error(self, statistic: OfWeights, resamples: int) -> float:
        return float(np.nanstd([statistic(self.weights * draws[self.units]) for draws in self.resamples(resamples)]))

    def metrics(self, logits: np.ndarray) -> dict[str, float]:
        return self.task.evaluate(self.labels, logits, self.weights, self.also)

    def losses(self, logits: np.ndarray) -> np.ndarray:
        return self.task.losses(self.labels, logits)

    def constant_logits(self) -> np.ndarray:
        return np.tile(self.task.constant_logits(self.labels, self.weights), (len(self.weights), 1))


def units_of(groups: pl.Series) -> np.ndarray:
    """A number from 0 for each group. A row without one is a unit by itself."""
    ranks = groups.rank("dense").cast(pl.Int64)
    numbers = np.where(ranks.is_null().to_numpy(), -1 - np.arange(len(ranks)), ranks.fill_null(0).to_numpy())
    return np.unique(numbers, return_inverse=True)[1]


def gain_interval(
    sample: LabelledSample,
    candidate: np.ndarray,
    champion: np.ndarray,
    metric: str,
    confidence: float,
    rival: LabelledSample | None = None,
) -> tuple[float, float, float]:
    """How much better the candidate is, and the bounds that each hold with `confidence`, by a paired bootstrap.

    `rival` holds the champion's rows, if it has others of the same units.
    """
    rival = rival or sample
    new, old = sample.by_weights(metric, candidate), rival.by_weights(metric, champion)

    def gain(draws: np.ndarray) -> float:
        ours = sample.weights * draws[sample.units]
        theirs = ours if rival is sample else rival.weights * draws[rival.units]
        return new(ours) - old(theirs) if higher_is_better(metric) else old(theirs) - new(ours)

    resamples = int(np.clip(_RESAMPLED_ROWS // sample.labels.size, _MIN_RESAMPLES, _MAX_RESAMPLES))
    low, high = np.nanquantile(list(map(gain, sample.resamples(resamples))), [1 - confidence, confidence])
    return gain(np.ones(sample.units.max() + 1, np.int64)), float(low), float(high)


def joint_margins(
    sample: LabelledSample, candidates: Sequence[np.ndarray], champion: np.ndarray, metric: str, confidence: float
) -> np.ndarray:
    """For each candidate, the half-width of an interval around its gain. All of them hold together with `confidence`.

    So the interval of the best one holds too, although it was picked for its luck. A margin is the gain's standard
    error in a paired bootstrap, times that quantile of the largest standardized deviation among the candidates.
    It is NaN where the rows are too few.
    """
    from scipy import stats

    units = len(np.unique(sample.units[sample.weights > 0]))
    if units < _LEAST_UNITS or not len(candidates):
        return np.full(len(candidates), np.nan)
    measures = [sample.by_weights(metric, logits) for logits in (champion, *candidates)]
    count = int(np.clip(_RESAMPLED_ROWS // (sample.labels.size * len(measures)), _MIN_RESAMPLES, _MAX_RESAMPLES))
    resampled = (sample.weights * draws[sample.units] for draws in sample.resamples(count))
    scores = np.array([[measure(weights) for measure in measures] for weights in resampled])
    gains = (scores[:, 1:] - scores[:, :1])[np.isfinite(scores).all(axis=1)]
    if len(gains) < count * confidence:  # the metric rests on a row or two
        return np.full(len(candidates), np.nan)
    errors = gains.std(axis=0)
    largest = (np.abs(gains - gains.mean(axis=0)) / np.where(errors > 0, errors, 1)).max(axis=1)
    # With few units the errors are themselves uncertain, which Student's distribution allows for.
    factor = stats.t.isf(stats.norm.sf(np.quantile(largest, confidence)), units - 1)
    return errors * factor * np.sqrt(units / (units - 1))


def mean_and_error(values: np.ndarray, weights: np.ndarray, units: np.ndarray) -> tuple[float, float]:
    """A weighted mean and its standard error, which is infinite if one unit is all there is."""
    mean = float(np.average(values, weights=weights))
    _, units = np.unique(units, return_inverse=True)
    deviations = np.bincount(units, weights * (values - mean)) / weights.sum()
    count = len(deviations)
    return mean, float(np.sqrt(deviations @ deviations * count / (count - 1))) if count > 1 else np.inf


def calibration_error(sample: LabelledSample, logits: np.ndarray) -> float:
    """The mean gap between predicted and observed over ten bins of each output, as a share of the labels' spread.

    Only what exceeds a bin's standard error counts, so few rows don't look like bad calibration. Dividing by the
    labels' mean absolute deviation lets one limit serve prices, even classes and one click in a thousand.
    Of several targets, the worst counts.
    """
    errors = [
        _calibration_error(LabelledSample(task, labels, sample.weights[rows], sample.units[rows]), own)
        for task, rows, labels, own in sample.task.pointwise(sample.labels, logits)
    ]
    return max(errors, default=0.0)


def _calibration_error(sample: LabelledSample, logits: np.ndarray) -> float:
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
