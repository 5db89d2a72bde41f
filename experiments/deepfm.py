"""DeepFM (Guo et al. 2017, arXiv:1703.04247) as a model_fn: Wide & Deep, plus every pair of embeddings."""

import tensorflow as tf


def model_fn(features, labels, mode, params, config=None):
    network = params["network"]
    vectors = tf.stack(list(network.deep.inputs.embeddings(features).values()), axis=1)  # [rows, columns, dimension]
    # The sum of <v_i, v_j> over all pairs i < j, without forming the pairs.
    pairs = (tf.square(tf.reduce_sum(vectors, axis=1)) - tf.reduce_sum(tf.square(vectors), axis=1)) / 2
    parts = {
        "wide": network.wide(features),
        "deep": network.deep(features, mode, config),
        "fm": params["fm_weight"] * tf.reduce_sum(pairs, axis=1, keepdims=True),
    }
    return params["head"].create_spec(mode, parts, labels, features.weights)
