"""Learning a forecast relative to each series' level, so that series of any size share what is learned.

    training    label / level                   all members learn this, and the head knows nothing else
    scoring     logits × level                  or logits + log(level), where they are logarithms

So validation, the members' weights and the exported model all work in the label's own unit.
"""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from widedeep.core.config.schema import Config
from widedeep.core.tasks import Task
from widedeep.features.batch import Features
from widedeep.features.encoded import EncodedData
from widedeep.features.layout import Layout, build_layout
from widedeep.model.spec import ModelSpec
from widedeep.model.training.input_fn import Chunk, chunks_of


class Level:
    """It changes nothing in a model without `data.level`."""

    def __init__(self, config: Config, task: Task) -> None:
        self.column, self._config, self._task = config.level_column, config, task

    def relative(self, features: Features, labels: tf.Tensor) -> tuple[Features, tf.Tensor]:
        """The rows' weights and labels as members learn them."""
        if not (forecast := self._config.data.forecast):
            return features, labels
        level = self.of(features)
        weights = tf.ones_like(level[:, 0]) if self._task.is_robust else forecast.level.weights(level[:, 0], tf)
        weights = weights if features.weights is None else weights * features.weights
        return replace(features, weights=weights), labels / level

    def of_chunk(self, rows: Chunk, layout: Layout) -> Chunk:
        """The same for rows in NumPy."""
        if not self.column:
            return rows
        features, labels = self.relative(rows.features(layout), rows.labels)
        return rows._replace(labels=labels.numpy(), weights=np.asarray(features.weights)[:, None])

    def absolute(self, spec: ModelSpec, features: Features) -> ModelSpec:
        """Predictions in the label's unit, with parts that still add up to their logits."""
        if not self.column:
            return spec
        level = self.of(features)
        logits = self._scaled(spec.predictions["logits"], level)
        if self._task.has_unit:
            parts = {name: part * level for name, part in spec.parts.items()}
        else:
            parts = spec.parts | {"level": tf.math.log(level)}
        return ModelSpec(spec.loss, {"logits": logits, **self._task.predictions(logits)}, parts)

    def of_split(self, logits: np.ndarray, data: EncodedData, split: str) -> np.ndarray:
        """The same for the logits of all rows of a split."""
        if not self.column:
            return logits
        layout = build_layout(self._config, data.statistics, self._config.features.columns)
        levels = [self.of(chunk.features(layout)) for chunk in chunks_of(data, split, layout)]
        return self._scaled(logits.astype(np.float32), tf.concat(levels, 0)).numpy()

    def _scaled(self, relative: tf.Tensor, level: tf.Tensor) -> tf.Tensor:
        return relative * level if self._task.has_unit else relative + tf.math.log(level)

    def of(self, features: Features) -> tf.Tensor:
        """[rows, 1]. Only a caller of the exported graph can give one that isn't positive."""
        if not self.column:
            return tf.ones([features.size, 1])
        level = features.values_of([self.column])
        return tf.where(level > 0, level, tf.ones_like(level))
