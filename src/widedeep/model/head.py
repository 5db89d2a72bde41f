"""The head: from a network's logits to a task's loss and predictions.

The network learns `raw` logits, and the head reports `offset + scale * raw`. That undoes the scaling of a numeric
label, and the bias that class weights and thinned negatives would otherwise leave in the probabilities. A label with an
`origin` is learned without it, and gets it back in float64.
"""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import TYPE_CHECKING

import numpy as np

from widedeep.core.config.schema import Config
from widedeep.core.errors import InputError, suggest
from widedeep.core.tasks.decision import Decision
from widedeep.core.tasks.labels import LabelStatistics
from widedeep.model.spec import Mode, ModelSpec

if TYPE_CHECKING:  # scoring uses `metrics`, where there may be no TensorFlow
    import tensorflow as tf


class Head:
    def __init__(self, config: Config, label: LabelStatistics, decision: Decision | None = None) -> None:
        self.task = config.make_task(label.classes, decision)
        self.logit_dimension, self.classes = len(self.task.outputs), label.classes
        self._origin = np.array(label.origin)
        self._correction: tuple[tf.Tensor, tf.Tensor] | None = None
        self._config, self._class_weights = config, _class_weights(config, label)
        offset, scale = self.task.scaling(label) if config.model.scale_label else (0.0, 1.0)
        scale = scale * label.confidence
        offset = offset + self.task.sampling_offset(self._class_weights)
        self.offset, self.scale = (np.full(self.logit_dimension, term, np.float32) for term in (offset, scale))

    def corrected(self, factor: tf.Tensor, term: tf.Tensor) -> Head:
        """A copy for one batch, which takes `factor * raw + term` for the raw logits. The first part gets the term."""
        head = copy(self)
        head._correction = factor, term
        return head

    def create_spec(
        self, mode: Mode, parts: Mapping[str, tf.Tensor], labels: tf.Tensor | None, weights: tf.Tensor | None = None
    ) -> ModelSpec:
        """Finish a model_fn. `parts` are the named terms of the raw logits, each [rows, logit_dimension]."""
        import tensorflow as tf

        if self._correction:
            factor, term = self._correction
            parts = {name: factor * part for name, part in parts.items()}
            parts[next(iter(parts))] += term
        raw = tf.add_n(list(parts.values()))
        loss = None if mode == Mode.PREDICT else self._loss(raw, labels, weights)
        if mode == Mode.TRAIN:
            return ModelSpec(loss)
        logits = self.offset + self.scale * raw
        reported = {name: self.scale * part for name, part in parts.items()}
        if self.offset.any():
            reported["offset"] = self.offset + tf.zeros_like(raw)
        if self._origin.size:
            logits = tf.cast(logits, tf.float64) + self._origin
            reported["offset"] = tf.zeros_like(logits) + (self._origin + self.offset)
        if (floor := self._config.model.floor) is not None and self.task.has_unit:
            reported["floor"] = tf.maximum(logits, floor) - logits
            logits = tf.maximum(logits, floor)
        return ModelSpec(loss, {"logits": logits, **self.task.predictions(logits)}, reported)

    def true_labels(self, encoded: np.ndarray) -> np.ndarray:
        """Labels from the encoded data, on the scale of the reported logits."""
        return encoded + self._origin if self._origin.size else encoded

    def reported(self, logits: np.ndarray) -> np.ndarray:
        """Logits that were learned on the encoded labels, as `create_spec` reports them."""
        logits, floor = self.true_labels(logits), self._config.model.floor
        return np.maximum(logits, floor) if floor is not None and self.task.has_unit else logits

    def _loss(self, raw: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor | None) -> tf.Tensor:
        import tensorflow as tf

        losses = self.task.training_losses(raw, labels, self.offset, self.scale)
        if weights is not None:
            losses *= weights[:, None]
        if self._class_weights is not None:
            losses *= tf.gather(self._class_weights, tf.cast(labels[:, :1], tf.int32))
        return tf.reduce_sum(losses) if self._config.model.loss_reduction == "sum" else tf.reduce_mean(losses)

    def metrics(self, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        """The task's metrics, and Estimator's `loss`: that of an average batch."""
        task, config = self.task.decided(labels, logits, weights), self._config
        metrics = task.evaluate(labels, logits, weights, [config.metric])
        total = metrics["average_loss"] * float(weights.sum(dtype=np.float64))
        if config.model.loss_reduction == "mean":
            return metrics | {"loss": total / len(weights)}
        batches = -(-len(weights) // config.training.batch_size)
        return metrics | {"loss": total * config.data.label_dimension / batches}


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
