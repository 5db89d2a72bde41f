"""Metrics, under Estimator's names where it had them."""

from dataclasses import dataclass

import numpy as np

from widedeep.core.tasks.base import Metric, OfWeights, Scored


def format_metric(value: float | None, style: str = ".5g") -> str:
    return "undefined" if value is None or np.isnan(value) else format(value, style)


@dataclass(frozen=True)
class WeightedMean:
    """An `OfWeights` that shows its terms, from which an interval follows without resampling."""

    values: np.ndarray  # [rows]; 0 where a row isn't counted
    counted: np.ndarray  # [rows], 0 or 1
    of_nothing: float = np.nan

    def __call__(self, weights: np.ndarray) -> float:
        return float(weights @ self.values / total) if (total := weights @ self.counted) else self.of_nothing


def mean_of(values: np.ndarray, counted: np.ndarray | None = None, *, of_nothing: float = np.nan) -> OfWeights:
    """The weighted mean of values, [rows] or [rows, n], over the rows that are `counted`."""
    share = np.ones(len(values)) if counted is None else counted.astype(np.float64)
    return WeightedMean(values.reshape(len(values), -1).mean(axis=1) * share, share, of_nothing)


class AverageLoss(Metric):
    name, higher_is_better = "average_loss", False

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(scored.task.losses(scored.labels, scored.logits))


class Accuracy(Metric):
    name, higher_is_better = "accuracy", True

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(scored.predicted_ids == scored.labels[:, 0])


class AccuracyBaseline(Metric):
    """The accuracy of always predicting the commoner of two classes."""

    name = "accuracy_baseline"

    def of_weights(self, scored: Scored) -> OfWeights:
        positive_share = mean_of(scored.labels)
        return lambda weights: max(share := positive_share(weights), 1 - share)


class Precision(Metric):
    """It is 0 where no row is predicted positive, as that is the model's own doing."""

    name, higher_is_better = "precision", True

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(scored.labels, scored.predicted_ids, of_nothing=0.0)


class Recall(Metric):
    name, higher_is_better = "recall", True

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(scored.predicted_ids, scored.labels[:, 0])


class ActedShare(Metric):
    """The share of the rows whose predicted class is the positive one."""

    name = "acted_share"

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(scored.predicted_ids)


class Cost(Metric):
    """What the mistakes cost for an average row, by `decision.costs`."""

    name, higher_is_better = "cost", False

    def of_weights(self, scored: Scored) -> OfWeights:
        false_positive, false_negative = scored.task.wanted.costs.pair
        actual = scored.labels[:, 0]
        return mean_of(np.where(scored.predicted_ids, false_positive * (1 - actual), false_negative * actual))


class RootMeanSquaredError(Metric):
    name, higher_is_better = "rmse", False

    def of_weights(self, scored: Scored) -> OfWeights:
        mean_square = mean_of(np.square(scored.expectations - scored.labels))
        return lambda weights: mean_square(weights) ** 0.5


class MeanAbsoluteError(Metric):
    name, higher_is_better = "mae", False

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(np.abs(scored.expectations - scored.labels))


class LabelMean(Metric):
    name = "label/mean"

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(scored.labels)


class PredictionMean(Metric):
    name = "prediction/mean"

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(scored.expectations)
