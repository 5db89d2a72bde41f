"""A model_fn that tries each promise of docs/model_fn.md on its arguments, and reports those that hold."""

import dataclasses
import json
from contextlib import suppress
from pathlib import Path

import keras
import tensorflow as tf

from widedeep.model.model_fn import model_fn as built_in

ALWAYS = [
    "features['age'].dtype.is_floating and features['age'].shape.rank == 2",
    "features['city'].dtype.is_integer and features['city'].shape.rank == 1",
    "features['apps'].ids.dtype.is_integer",
    "features['apps'].weights.dtype.is_floating",
    "features['apps'].rows().shape.rank == 1",
    "sorted(features) == ['age', 'apps', 'city']",
    "params['network'] is network and params['head'] is head",
    "network.wide(features).shape[1] == head.logit_dimension",
    "network.deep(features, mode, config).shape[1] == head.logit_dimension",
    "network.deep.inputs(features).shape.rank == 2",
    "network.deep.inputs.embeddings(features)['city'].shape[1] == 2",
    "network.layer('gate', make) is network.layer(name='gate', make=make)",
    "dataclasses.is_dataclass(head.create_spec(mode, parts, labels, features.weights))",
    "dataclasses.is_dataclass(head.create_spec(mode=mode, parts=parts, labels=labels, weights=features.weights))",
    "dataclasses.is_dataclass(built_in(features, labels, mode, params, config))",
]
BY_MODE = {
    "train": [
        "labels.dtype.is_floating and labels.shape.rank == 2",
        "features.weights.shape.rank == 1",
        "config.step.dtype.is_integer",
        "tf.random.stateless_normal([3], config.random_seed(1)).shape == [3]",
        "dataclasses.replace(spec, loss=spec.loss + 1).loss.shape.rank == 0",
    ],
    "eval": ["config is None"],
    "infer": ["labels is None", "config is None", "features.weights is None"],
}


def model_fn(features, labels, mode, params, config=None):
    network, head = params["network"], params["head"]
    gate = network.layer("gate", make := lambda: keras.layers.Dense(1, "sigmoid"))
    parts = {"wide": network.wide(features), "own": gate(features["age"]) * network.deep(features, mode, config)}
    spec = head.create_spec(mode, parts, labels, features.weights)

    names = locals() | {"dataclasses": dataclasses, "tf": tf, "built_in": built_in}
    promises = ALWAYS + [f"mode == {name!r} and {promise}" for name, some in BY_MODE.items() for promise in some]
    with Path(params["report"]).open("a") as report:
        for promise in promises:
            with suppress(Exception):
                if eval(promise, names):
                    print(json.dumps(promise), file=report)
    return spec
