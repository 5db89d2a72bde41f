"""A number, or several: squared error."""

from __future__ import annotations

import numpy as np

from widedeep.core.lazy import tf
from widedeep.core.tasks.base import Objective, Scored, Table
from widedeep.core.tasks.curves import residuals
from widedeep.core.tasks.labels import LabelStatistics
from widedeep.core.tasks.metrics import AverageLoss, LabelMean, MeanAbsoluteError, PredictionMean, RootMeanSquaredError
from widedeep.core.tasks.number import Number


class Regression(Number):
    metrics = (RootMeanSquaredError(), MeanAbsoluteError(), AverageLoss(), LabelMean(), PredictionMean())
    baseline_metric = "rmse"
    settings = frozenset({"label_dimension"})
    has_unit = True

    def scaling(self, label: LabelStatistics) -> tuple[np.ndarray, np.ndarray]:
        return np.array(label.mean), np.array(label.deviation)

    def training_losses(self, raw: tf.Tensor, labels: tf.Tensor, offset: np.ndarray, scale: np.ndarray) -> tf.Tensor:
        return tf.square(raw - (labels - offset) / scale)

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"predictions": logits}

    def expectations(self, logits: np.ndarray) -> np.ndarray:
        return self.own(logits)

    def losses(self, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return np.square(self.own(logits) - labels).mean(axis=1)

    def constant_logits(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.average(labels, axis=0, weights=weights)

    def objectives(self, labels: np.ndarray) -> list[Objective]:
        return [Objective("squared_error", column) for column in labels.T]

    def curvatures(self, logits: np.ndarray) -> np.ndarray:
        return np.ones_like(self.own(logits))

    def curves(self, scored: Scored, weights: np.ndarray) -> dict[str, Table]:
        return {"residuals": residuals(scored)} | self.interval_curves(scored, weights)
