"""Metrics of classes that aren't a mean over the rows.

Areas under curves are exact, where Estimator's had 200 thresholds, and undefined on one class. Means over the classes
count a rare class as much as a common one.
"""

import numpy as np

from widedeep.core.tasks.base import Metric, OfWeights, Scored, Table


def weights_by_rank(ranks: np.ndarray, truths: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weight of the positives and of the negatives at each rank. Every output of a row counts as a case."""
    weights, truths = np.repeat(weights, truths.shape[1]), truths.ravel()
    return np.bincount(ranks, weights * truths), np.bincount(ranks, weights * (1 - truths))


class Auc(Metric):
    """The chance that a positive is ranked above a negative. A tie counts half."""

    name, higher_is_better = "auc", True

    def of_weights(self, scored: Scored) -> OfWeights:
        def area(weights: np.ndarray) -> float:
            positive, negative = weights_by_rank(scored.ranks, scored.labels, weights)
            return self._area(positive, negative) if positive.any() and negative.any() else np.nan

        return area

    def _area(self, positive: np.ndarray, negative: np.ndarray) -> float:
        return float(negative @ (np.cumsum(positive) - positive / 2) / (positive.sum() * negative.sum()))


class AveragePrecision(Auc):
    """The mean, over the positives, of the precision at their own threshold."""

    name = "auc_precision_recall"
    weak_side = "neither"  # it is low wherever positives are rare

    def _area(self, positive: np.ndarray, negative: np.ndarray) -> float:
        precision = np.cumsum(positive) / np.maximum(np.cumsum(positive + negative), np.finfo(float).tiny)
        return float(positive @ precision / positive.sum())


def by_class(scored: Scored, weights: np.ndarray) -> Table:
    """A line for each class that occurs or is predicted. Where there is nothing to divide by, the figure is 0."""
    actual, count = scored.labels[:, 0].astype(np.int64), len(scored.task.classes)
    right = np.bincount(actual, weights * (actual == scored.predicted_ids), count)
    present, predicted = np.bincount(actual, weights, count), np.bincount(scored.predicted_ids, weights, count)
    table = {
        "class": np.array(scored.task.classes),
        "precision": right / np.where(predicted, predicted, 1),
        "recall": right / np.where(present, present, 1),
        "f1": 2 * right / np.where(present + predicted, present + predicted, 1),
        "weight": present,
    }
    return {name: column[present + predicted > 0] for name, column in table.items()}


class MacroF1(Metric):
    name, higher_is_better = "macro_f1", True

    def of_weights(self, scored: Scored) -> OfWeights:
        return lambda weights: float(by_class(scored, weights)["f1"].mean()) if weights.any() else np.nan


class BalancedAccuracy(Metric):
    """The mean recall of the classes that occur."""

    name, higher_is_better = "balanced_accuracy", True

    def of_weights(self, scored: Scored) -> OfWeights:
        def mean_recall(weights: np.ndarray) -> float:
            table = by_class(scored, weights)
            return float(table["recall"][table["weight"] > 0].mean()) if weights.any() else np.nan

        return mean_recall
