"""Quantiles of a number: a logit for each level τ, and the pinball loss max(τ·error, (τ − 1)·error).

Each logit learns its own quantile. A row's predictions are its logits in rising order, so they never cross, and
sorting can only lower the loss (Chernozhukov, Fernández-Val and Galichon, 2010).
"""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from widedeep.core.lazy import tf
from widedeep.core.tasks.base import Metric, Objective, OfWeights, Scored, Table
from widedeep.core.tasks.labels import LabelStatistics
from widedeep.core.tasks.metrics import AverageLoss, LabelMean, MeanAbsoluteError, mean_of
from widedeep.core.tasks.number import Number


class Coverage(Metric):
    """The share of labels from the lowest to the highest quantile; with one quantile, the share up to it."""

    name, weak_side = "coverage", "low"

    def of_weights(self, scored: Scored) -> OfWeights:
        labels, quantiles = scored.labels[:, 0], scored.expectations
        lowest = quantiles[:, 0] if quantiles.shape[1] > 1 else -np.inf
        return mean_of((lowest <= labels) & (labels <= quantiles[:, -1]))


class CoverageError(Metric):
    """The mean gap between each level and the share of labels up to its quantile."""

    name, higher_is_better = "coverage_error", False

    def of_weights(self, scored: Scored) -> OfWeights:
        gaps = [mean_of(gap) for gap in scored.task.residuals(scored.labels, scored.expectations).T]
        return lambda weights: float(np.mean([abs(gap(weights)) for gap in gaps]))


class MedianError(MeanAbsoluteError):
    """The mean absolute error of the median."""

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(np.abs(scored.task.ranking_scores(scored.logits) - scored.labels[:, 0]))


class Quantile(Number):
    metrics = (AverageLoss(), MedianError(), Coverage(), CoverageError(), LabelMean())
    settings = frozenset({"quantiles"})
    has_unit = True
    is_robust = True

    @property
    def levels(self) -> np.ndarray:
        return np.unique(self.data.quantiles)

    @property
    def outputs(self) -> list[str]:
        return [f"q{level}" for level in self.levels.tolist()]

    def describe(self) -> dict[str, object]:
        return super().describe() | {"list of quantiles": self.levels.tolist()}

    def scaling(self, label: LabelStatistics) -> tuple[np.ndarray, np.ndarray]:
        """Training starts from the quantiles of a normal distribution."""
        return label.mean[0] + label.deviation[0] * self._normal_scores(), np.array(label.deviation)

    def training_losses(self, raw: tf.Tensor, labels: tf.Tensor, offset: np.ndarray, scale: np.ndarray) -> tf.Tensor:
        errors, levels = (labels - offset) / scale - raw, self.levels.astype(np.float32)
        return tf.reduce_mean(tf.maximum(errors * levels, errors * (levels - 1)), axis=1, keepdims=True)

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"predictions": tf.sort(logits, axis=1)}

    def expectations(self, logits: np.ndarray) -> np.ndarray:
        return np.sort(self.own(logits), axis=1)

    @property
    def why_no_ranking(self) -> str:
        return ""

    @property
    def centre_weights(self) -> np.ndarray:
        """The median: between the two levels beside it, or the nearest if all lie on one side."""
        return np.array([np.interp(0.5, self.levels, unit) for unit in np.eye(len(self.levels))])

    def ranking_scores(self, logits: np.ndarray) -> np.ndarray:
        return self.expectations(logits) @ self.centre_weights

    def losses(self, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return (self.residuals(labels, logits) * (labels - self.expectations(logits))).mean(axis=1)

    def residuals(self, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return self.levels - (labels <= self.expectations(logits))

    def constant_logits(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.quantile(labels[:, 0], self.levels, weights=weights, method="inverted_cdf")

    def objectives(self, labels: np.ndarray) -> list[Objective]:
        return [Objective("quantile", labels[:, 0], level) for level in self.levels.tolist()]

    def curvatures(self, logits: np.ndarray) -> np.ndarray:
        """The loss is straight, but its mean over normal errors bends by their density."""
        return np.broadcast_to([NormalDist().pdf(score) for score in self._normal_scores()], self.own(logits).shape)

    def curves(self, scored: Scored, weights: np.ndarray) -> dict[str, Table]:
        observed = np.average(scored.labels <= scored.expectations, axis=0, weights=weights)
        return {"calibration": {"predicted": self.levels, "observed": observed}} | self.interval_curves(scored, weights)

    def _normal_scores(self) -> np.ndarray:
        return np.array([NormalDist().inv_cdf(level) for level in self.levels])
