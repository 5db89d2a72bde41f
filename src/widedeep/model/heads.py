"""Heads: the loss, the predictions and the metrics of a task, whatever network makes the logits.

The network learns `raw` logits, and the head reports `offset + scale * raw`. That undoes the scaling of a numeric
label, and the bias that class weights and thinned negatives would otherwise leave in the probabilities.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from widedeep.columns.statistics import LabelStatistics
from widedeep.config.schema import Config
from widedeep.model.metrics import LARGEST_LOG_RATE, batch_loss, compute_metrics
from widedeep.model.spec import Mode, ModelSpec
from widedeep.support.errors import InputError, suggest


class Head(ABC):
    def __init__(self, config: Config, label: LabelStatistics, logit_dimension: int) -> None:
        self.logit_dimension = logit_dimension
        self.classes = label.classes
        self.offset = np.zeros(logit_dimension, np.float32)
        self.scale = np.ones(logit_dimension, np.float32)
        self._config = config
        self._class_weights = _class_weights(config, label)

    @abstractmethod
    def losses(self, raw: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """The unweighted losses, [rows, outputs]."""

    @abstractmethod
    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        """Under Estimator's keys."""

    def create_spec(
        self, mode: Mode, parts: Mapping[str, tf.Tensor], labels: tf.Tensor | None, weights: tf.Tensor | None = None
    ) -> ModelSpec:
        """Finish a model_fn. `parts` are the named terms of the raw logits, each [rows, logit_dimension]."""
        raw = tf.add_n(list(parts.values()))
        loss = None if mode == Mode.PREDICT else self._loss(raw, labels, weights)
        if mode == Mode.TRAIN:
            return ModelSpec(loss)
        logits = self.offset + self.scale * raw
        reported = {name: self.scale * part for name, part in parts.items()}
        if self.offset.any():
            reported["offset"] = self.offset + tf.zeros_like(raw)
        return ModelSpec(loss, {"logits": logits, **self.predictions(logits)}, reported)

    def _loss(self, raw: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor | None) -> tf.Tensor:
        losses = self.losses(raw, labels)
        if weights is not None:
            losses *= weights[:, None]
        if self._class_weights is not None:
            losses *= tf.gather(self._class_weights, tf.cast(labels, tf.int32))
        return tf.reduce_sum(losses) if self._config.model.loss_reduction == "sum" else tf.reduce_mean(losses)

    def metrics(self, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        data, reduction = self._config.data, self._config.model.loss_reduction
        metrics = compute_metrics(data.task, labels, logits, weights)
        batch_size = self._config.training.batch_size
        loss = batch_loss(metrics["average_loss"], weights, data.label_dimension, reduction, batch_size)
        return metrics | {"loss": loss}

    def _class_predictions(self, scores: tf.Tensor) -> dict[str, tf.Tensor]:
        class_ids, rows = tf.argmax(scores, axis=1)[:, None], tf.shape(scores)[0]
        return {
            "probabilities": tf.nn.softmax(scores),
            "class_ids": class_ids,
            "classes": tf.gather(self.classes, class_ids),
            "all_class_ids": tf.tile(tf.range(len(self.classes))[None], [rows, 1]),
            "all_classes": tf.tile([self.classes], [rows, 1]),
        }


class BinaryHead(Head):
    def __init__(self, config: Config, label: LabelStatistics) -> None:
        super().__init__(config, label, 1)
        negative, positive = (1.0, 1.0) if self._class_weights is None else self._class_weights
        self.offset += np.log(config.data.keep_negatives * negative / positive)

    def losses(self, raw: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return tf.nn.softplus(raw) - labels * raw

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        scores = tf.concat([tf.zeros_like(logits), logits], axis=1)
        return {"logistic": tf.sigmoid(logits), **self._class_predictions(scores)}


class MultiClassHead(Head):
    def __init__(self, config: Config, label: LabelStatistics) -> None:
        super().__init__(config, label, len(label.classes))
        if self._class_weights is not None:
            self.offset -= np.log(self._class_weights)

    def losses(self, raw: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(labels[:, 0], tf.int32), raw)[:, None]

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        return self._class_predictions(logits)


class MultiLabelHead(Head):
    def __init__(self, config: Config, label: LabelStatistics) -> None:
        super().__init__(config, label, len(label.classes))

    def losses(self, raw: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.nn.softplus(raw) - labels * raw, axis=1, keepdims=True)

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"probabilities": tf.sigmoid(logits), "classes": tf.tile([self.classes], [tf.shape(logits)[0], 1])}


class RegressionHead(Head):
    def __init__(self, config: Config, label: LabelStatistics) -> None:
        super().__init__(config, label, config.data.label_dimension)
        if config.model.scale_label:
            self.offset += label.mean
            self.scale *= label.deviation

    def losses(self, raw: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return tf.square(raw - (labels - self.offset) / self.scale)

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"predictions": logits}


class PoissonHead(Head):
    def __init__(self, config: Config, label: LabelStatistics) -> None:
        super().__init__(config, label, config.data.label_dimension)
        if config.model.scale_label:
            self.offset += np.log(np.maximum(label.mean, 1e-7))

    def losses(self, raw: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return tf.nn.log_poisson_loss(labels, raw + self.offset, compute_full_loss=True)

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"predictions": tf.exp(tf.minimum(logits, LARGEST_LOG_RATE))}


def build_head(config: Config, label: LabelStatistics) -> Head:
    heads: dict[str, Callable[[Config, LabelStatistics], Head]] = {
        "binary": BinaryHead,
        "multiclass": MultiClassHead,
        "multilabel": MultiLabelHead,
        "regression": RegressionHead,
        "poisson": PoissonHead,
    }
    return heads[config.data.task](config, label)


def _class_weights(config: Config, label: LabelStatistics) -> np.ndarray | None:
    given = config.training.class_weights
    if given is None:
        return None
    if given == "balanced":
        shares = np.array(label.class_shares)
        shares[0] *= config.data.keep_negatives
        present = shares > 0
        weights = np.ones(len(shares), np.float32)
        weights[present] = shares.sum() / (present.sum() * shares[present])
        return weights
    for name in given:
        if name not in label.classes:
            raise InputError(f"training.class_weights: {name!r} is not a class. {suggest(name, label.classes)}")
    return np.array([given.get(name, 1.0) for name in label.classes], np.float32)
