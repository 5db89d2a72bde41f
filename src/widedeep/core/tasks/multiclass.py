"""One of several classes: a softmax over a logit for each, and cross-entropy."""

from __future__ import annotations

import numpy as np

from widedeep.core.lazy import tf
from widedeep.core.tasks.base import TINY, Objective, Scored, Table, Task
from widedeep.core.tasks.class_metrics import BalancedAccuracy, MacroF1, by_class
from widedeep.core.tasks.curves import confusion, probability_curves
from widedeep.core.tasks.metrics import Accuracy, AverageLoss


class MultiClass(Task):
    metrics = (AverageLoss(), Accuracy(), BalancedAccuracy(), MacroF1())
    settings = frozenset({"classes", "label_aliases", "class_weights"})
    has_classes = True
    has_order = False

    def sampling_offset(self, class_weights: np.ndarray | None) -> np.ndarray:
        return np.zeros(1) if class_weights is None else -np.log(class_weights)

    def training_losses(self, raw: tf.Tensor, labels: tf.Tensor, offset: np.ndarray, scale: np.ndarray) -> tf.Tensor:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(labels[:, 0], tf.int32), raw)[:, None]

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"probabilities": tf.nn.softmax(logits), **class_predictions(logits, self.classes)}

    def expectations(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(_log_softmax(logits))

    def losses(self, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return -np.take_along_axis(_log_softmax(logits), labels.astype(np.int64), axis=1)[:, 0]

    def truths(self, labels: np.ndarray) -> np.ndarray:
        return (labels == np.arange(len(self.classes))).astype(np.float64)

    def constant_logits(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(np.average(self.truths(labels), axis=0, weights=weights), TINY))

    def objectives(self, labels: np.ndarray) -> list[Objective]:
        return [Objective("softmax", labels[:, 0])]

    def curvatures(self, logits: np.ndarray) -> np.ndarray:
        probabilities = self.expectations(logits)
        return probabilities * (1 - probabilities)

    def curves(self, scored: Scored, weights: np.ndarray) -> dict[str, Table]:
        return probability_curves(scored, weights) | {
            "confusion": confusion(scored),
            "by_class": by_class(scored, weights),
        }

    @property
    def prediction_columns(self) -> list[str]:
        return ["class", *(f"probability_{name}" for name in self.classes)]


def class_predictions(scores: tf.Tensor, classes: list[str]) -> dict[str, tf.Tensor]:
    """Estimator's outputs for one class a row, that with the highest score."""
    class_ids, rows = tf.argmax(scores, axis=1)[:, None], tf.shape(scores)[0]
    return {
        "class_ids": class_ids,
        "classes": tf.gather(classes, class_ids),
        "all_class_ids": tf.tile(tf.range(len(classes))[None], [rows, 1]),
        "all_classes": tf.tile([classes], [rows, 1]),
    }


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
