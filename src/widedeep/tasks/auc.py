"""Areas under curves. They are exact, where Estimator's had 200 thresholds, and undefined on one class."""

import numpy as np

from widedeep.tasks.metrics import Metric, OfWeights, Scored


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

    def _area(self, positive: np.ndarray, negative: np.ndarray) -> float:
        precision = np.cumsum(positive) / np.maximum(np.cumsum(positive + negative), np.finfo(float).tiny)
        return float(positive @ precision / positive.sum())
