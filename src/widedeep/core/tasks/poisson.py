"""A count, or several: each logit is the logarithm of a Poisson rate."""

from __future__ import annotations

import numpy as np

from widedeep.core.lazy import tf
from widedeep.core.tasks.base import TINY, Objective, Scored, Table
from widedeep.core.tasks.curves import residuals
from widedeep.core.tasks.labels import LabelStatistics
from widedeep.core.tasks.metrics import AverageLoss, LabelMean, MeanAbsoluteError, PredictionMean, RootMeanSquaredError
from widedeep.core.tasks.number import Number

_MAX_LOG_RATE = 80.0  # keeps a rate finite in float32


class Poisson(Number):
    metrics = (AverageLoss(), RootMeanSquaredError(), MeanAbsoluteError(), LabelMean(), PredictionMean())
    settings = frozenset({"label_dimension"})
    lowest_label = 0

    def scaling(self, label: LabelStatistics) -> tuple[np.ndarray, np.ndarray]:
        return np.log(np.maximum(label.mean, 1e-7)), np.ones(1)

    def training_losses(self, raw: tf.Tensor, labels: tf.Tensor, offset: np.ndarray, scale: np.ndarray) -> tf.Tensor:
        return tf.nn.log_poisson_loss(labels, raw + offset, compute_full_loss=True)

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"predictions": tf.exp(tf.minimum(logits, _MAX_LOG_RATE))}

    def expectations(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(self.own(logits), _MAX_LOG_RATE))

    def losses(self, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        large = np.maximum(labels, 1)
        stirling = np.where(labels > 1, large * np.log(large) - large + np.log(2 * np.pi * large) / 2, 0)
        return (self.expectations(logits) - labels * self.own(logits) + stirling).mean(axis=1)

    def constant_logits(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(np.average(labels, axis=0, weights=weights), TINY))

    def objectives(self, labels: np.ndarray) -> list[Objective]:
        return [Objective("poisson", column) for column in labels.T]

    def curvatures(self, logits: np.ndarray) -> np.ndarray:
        return self.expectations(logits)

    def curves(self, scored: Scored, weights: np.ndarray) -> dict[str, Table]:
        return {"residuals": residuals(scored)} | self.interval_curves(scored, weights)
