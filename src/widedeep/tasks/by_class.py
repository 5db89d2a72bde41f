"""Precision, recall and F1 of each class, and their means, which count a rare class as much as a common one."""

import numpy as np

from widedeep.tasks.base import Table
from widedeep.tasks.metrics import Metric, OfWeights, Scored


def by_class(scored: Scored, weights: np.ndarray) -> Table:
    """A line for each class that occurs or is predicted. Where there is nothing to divide by, the figure is 0."""
    actual, count = scored.labels[:, 0].astype(np.int64), len(scored.task.classes)
    right = np.bincount(actual, weights * (actual == scored.called), count)
    held, called = np.bincount(actual, weights, count), np.bincount(scored.called, weights, count)
    table = {
        "class": np.array(scored.task.classes),
        "precision": right / np.where(called, called, 1),
        "recall": right / np.where(held, held, 1),
        "f1": 2 * right / np.where(held + called, held + called, 1),
        "weight": held,
    }
    return {name: column[held + called > 0] for name, column in table.items()}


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
