"""The Wide & Deep model: the logits are the sum of the towers', with one loss on that sum."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from widedeep.columns.batch import Features
from widedeep.model.members import pooled, repeated, training_weights
from widedeep.model.spec import Mode, ModelSpec, RunConfig

ModelFn = Callable[[Features, tf.Tensor | None, Mode, Mapping[str, Any], RunConfig | None], ModelSpec]


def model_fn(
    features: Features, labels: tf.Tensor | None, mode: Mode, params: Mapping[str, Any], config: RunConfig | None = None
) -> ModelSpec:
    """`params` holds the built "network" and the "head". The training loop owns gradients and updates."""
    network, weights = params["network"], features.weights
    parts = network(features, mode, config)
    if (members := network.members) > 1 and mode == Mode.TRAIN:  # each member learns by itself
        labels, weights = repeated(labels, members), training_weights(weights, members, features.folds)
    elif members > 1:
        parts = {name: pooled(part, members, features.folds) for name, part in parts.items()}
    return params["head"].create_spec(mode, parts, labels, weights)
