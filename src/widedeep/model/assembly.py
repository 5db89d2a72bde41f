"""The networks of a config, ready to be called: their layers, their head, and the model_fn that joins the two.

The layers are built once, here, and handed to every call of the model_fn in its `params`. So training, validation and
the exported model share one set of variables, and a user's model_fn needs no other training loop.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from widedeep.core.config.features import Embedding
from widedeep.core.config.schema import Config
from widedeep.core.errors import InputError
from widedeep.core.tasks.decision import Decision
from widedeep.features.batch import Bag, Features
from widedeep.features.layout import build_layout
from widedeep.features.statistics import Statistics
from widedeep.features.tensors import Raw
from widedeep.model.head import Head
from widedeep.model.id_dropout import fall_back
from widedeep.model.keras_backend import keras
from widedeep.model.level import Level
from widedeep.model.model_fn import ModelFn, model_fn
from widedeep.model.network import Network
from widedeep.model.spec import Mode, ModelSpec, RunConfig


class Assembly:
    def __init__(self, config: Config, statistics: Statistics, own_model_fn: ModelFn | None = None) -> None:
        _check_shared_embeddings(config, statistics)
        self.config, self.statistics = config, statistics
        self.layout = build_layout(config, statistics, config.used_columns)
        self.head = Head(config, statistics.label, statistics.decision)
        self.level = Level(config, self.head.task)
        self.network = Network(config, self.layout, self.head.logit_dimension)
        self._model_fn = own_model_fn or model_fn
        self._params = {**config.model.params, "network": self.network, "head": self.head}
        if own_model_fn:
            self._build_own_layers()

    def __call__(
        self, features: Features, labels: tf.Tensor | None, mode: Mode, config: RunConfig | None = None
    ) -> ModelSpec:
        if mode == Mode.PREDICT:
            return self.level.absolute(self.relative(features), features)
        features, labels = self.level.relative(features, labels)
        spec = self._model_fn(features, labels, mode, self._params, config)
        return spec if mode == Mode.TRAIN else self.level.absolute(spec, features)

    def relative(self, features: Features) -> ModelSpec:
        """The predictions before they are multiplied by any level."""
        return self._predict(features, self._params)

    def predict(self, raw: Raw | None, features: Features) -> ModelSpec:
        """As the exported model does, with its fallbacks for unseen values and, given `raw`, for missing ones."""
        if not self.statistics.fallbacks:
            return self(features, None, Mode.PREDICT)
        shown, correction = fall_back(self.config, self.statistics.fallbacks, raw, features)
        spec = self._predict(shown, self._params | {"head": self.head.corrected(*correction)})
        return self.level.absolute(spec, features)

    def shown(self, raw: Raw | None, features: Features) -> Features:
        """The features as `predict` lets the model see them."""
        fallbacks = self.statistics.fallbacks
        return fall_back(self.config, fallbacks, raw, features)[0] if fallbacks else features

    def _predict(self, features: Features, params: Mapping[str, Any]) -> ModelSpec:
        return self._model_fn(features, None, Mode.PREDICT, params, None)

    def learn(self, **found: Any) -> None:
        """Add what training has found to the statistics, which the model folder keeps."""
        self.statistics = self.statistics.model_copy(update=found)

    def calibrate(self, factor: float) -> None:
        """Multiply the network's logits from now on. The head's offset stays."""
        label = self.statistics.label
        label = label.model_copy(update={"confidence": label.confidence * factor})
        self.learn(label=label)
        self.head = self._params["head"] = Head(self.config, label)

    def decide(self, decision: Decision | None) -> None:
        """Predict by this decision from now on."""
        self.learn(decision=decision)
        self.head = self._params["head"] = Head(self.config, self.statistics.label, decision)
        self.level = Level(self.config, self.head.task)

    def assign(self, state: Mapping[str, np.ndarray]) -> None:
        """Take the weights from a model folder's state."""
        self.network.assign(state)

    def _build_own_layers(self) -> None:
        keras.utils.set_random_seed(self.config.seed)
        empty = Bag(tf.zeros([0], tf.int32), tf.zeros([0]), tf.zeros([2], tf.int32))
        one_row = Features(
            self.layout,
            ids=tf.zeros([1, len(self.layout.named("id"))], tf.int32),
            floats=tf.zeros([1, self.layout.value_count]),
            bags=dict.fromkeys(self.layout.named("bag"), empty),
        )
        if not isinstance(spec := self._model_fn(one_row, None, Mode.PREDICT, self._params, None), ModelSpec):
            raise InputError(
                f"model.model_fn returned {type(spec).__name__}. End it with params['head'].create_spec(...)."
            )


def _check_shared_embeddings(config: Config, statistics: Statistics) -> None:
    first_users: dict[str, tuple[str, object]] = {}
    for name in config.deep_columns:
        use, column, learned = config.features.deep[name], config.features.columns[name], statistics.columns[name]
        if isinstance(use, Embedding) and use.shared:
            shape = (use.dimension, use.trainable, column.id_space(learned))
            first, expected = first_users.setdefault(use.shared, (name, shape))
            if shape != expected:
                raise InputError(
                    f"features.deep: {first!r} and {name!r} share {use.shared!r}, so they need the same dimension, "
                    "`trainable` and ids. Give both the same `values`, `file`, `min_count` or `buckets`."
                )
