"""One of two classes: a single logit, that of the positive class."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from widedeep.tasks.auc import Auc, AveragePrecision
from widedeep.tasks.base import Table
from widedeep.tasks.curves import confusion
from widedeep.tasks.logistic import Logistic
from widedeep.tasks.metrics import (
    Accuracy,
    AccuracyBaseline,
    AverageLoss,
    LabelMean,
    Metric,
    Precision,
    PredictionMean,
    Recall,
    Scored,
)
from widedeep.tasks.multiclass import class_predictions

if TYPE_CHECKING:
    import tensorflow as tf


class Binary(Logistic):
    metrics: tuple[Metric, ...] = (
        *(Auc(), AveragePrecision(), Accuracy(), AccuracyBaseline(), Precision(), Recall()),
        *(AverageLoss(), LabelMean(), PredictionMean()),
    )
    settings = frozenset({"classes", "label_aliases", "class_weights", "positive", "keep_negatives"})
    has_positive_class = True

    @property
    def outputs(self) -> list[str]:
        return self.classes[1:]

    def describe(self) -> dict[str, object]:
        return super().describe() | {"positive class": self.classes[1]}

    def sampling_offset(self, class_weights: np.ndarray | None) -> np.ndarray:
        negative, positive = (1.0, 1.0) if class_weights is None else class_weights
        return np.log(self.data.keep_negatives * negative / positive)

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        import tensorflow as tf

        scores = tf.concat([tf.zeros_like(logits), logits], axis=1)
        return {"logistic": tf.sigmoid(logits), **class_predictions(scores, self.classes)}

    def called(self, logits: np.ndarray) -> np.ndarray:
        return (logits > 0).astype(np.int64).reshape([-1])

    def curves(self, scored: Scored, weights: np.ndarray) -> dict[str, Table]:
        return super().curves(scored, weights) | {"confusion": confusion(scored)}

    @property
    def prediction_columns(self) -> list[str]:
        return ["class", "probability"]

    def predicted_numbers(self, outputs: Mapping[str, np.ndarray]) -> np.ndarray:
        return outputs["logistic"]
