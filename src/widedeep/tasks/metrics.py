"""Metrics, under Estimator's names where it had them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from widedeep.tasks.base import Task

OfWeights = Callable[[np.ndarray], float]


class Scored:
    """Encoded labels beside a model's logits. What several metrics need is computed once."""

    def __init__(self, task: Task, labels: np.ndarray, logits: np.ndarray) -> None:
        self.task, self.logits = task, np.asarray(logits, np.float64)
        self.labels, self.keys = np.hsplit(np.asarray(labels, np.float64), [task.label_width])
        self.kept: dict[str, Any] = {}  # for metrics of one family to share their work

    @cached_property
    def expectations(self) -> np.ndarray:
        return self.task.expectations(self.logits)

    @cached_property
    def called(self) -> np.ndarray:
        return self.task.called(self.logits)

    @cached_property
    def ranks(self) -> np.ndarray:
        """The rank of each logit among all distinct ones, from the highest down, flattened."""
        return np.unique(-self.logits.ravel(), return_inverse=True)[1]


class Metric(ABC):
    name: str
    higher_is_better: bool | None = None  # None for a figure that only describes

    @abstractmethod
    def of_weights(self, scored: Scored) -> OfWeights:
        """The metric as a function of the rows' weights, so that a bootstrap repeats little. NaN means undefined."""


def format_metric(value: float | None, style: str = ".5g") -> str:
    return "undefined" if value is None or np.isnan(value) else format(value, style)


def mean_of(values: np.ndarray, counted: np.ndarray | None = None, *, of_nothing: float = np.nan) -> OfWeights:
    """The weighted mean of values, [rows] or [rows, n], over the rows that are `counted`."""
    share = np.ones(len(values)) if counted is None else counted.astype(np.float64)
    values = values.reshape(len(values), -1).mean(axis=1) * share
    return lambda weights: float(weights @ values / total) if (total := weights @ share) else of_nothing


class AverageLoss(Metric):
    name, higher_is_better = "average_loss", False

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(scored.task.losses(scored.labels, scored.logits))


class Accuracy(Metric):
    name, higher_is_better = "accuracy", True

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(scored.called == scored.labels[:, 0])


class AccuracyBaseline(Metric):
    """The accuracy of always predicting the commoner of two classes."""

    name = "accuracy_baseline"

    def of_weights(self, scored: Scored) -> OfWeights:
        positive_share = mean_of(scored.labels)
        return lambda weights: max(share := positive_share(weights), 1 - share)


class Precision(Metric):
    """It is 0 where no row is called positive, as that is the model's own doing."""

    name, higher_is_better = "precision", True

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(scored.labels, scored.called, of_nothing=0.0)


class Recall(Metric):
    name, higher_is_better = "recall", True

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(scored.called, scored.labels[:, 0])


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
