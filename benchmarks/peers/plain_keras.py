"""Keras 3 as its structured-data examples use it: an Embedding for each column, and `fit`."""

import keras

from benchmarks.peers import serve, timed
from benchmarks.shapes import DEEP_RATE, generate


def trainer(shape):
    ids, numbers, labels = generate(shape)
    id_inputs = [keras.Input((), dtype="int32") for _ in range(shape.id_columns)]
    number_input = keras.Input((shape.numbers,))
    wide = [keras.layers.Embedding(shape.table_rows, 1, "zeros")(column) for column in id_inputs]
    embedded = [keras.layers.Embedding(shape.table_rows, shape.width)(column) for column in id_inputs]
    hidden = keras.layers.Concatenate()([*embedded, number_input])
    for units in shape.hidden_units:
        hidden = keras.layers.Dense(units, "relu")(hidden)
    model = keras.Model([*id_inputs, number_input], keras.layers.Add()([*wide, keras.layers.Dense(1)(hidden)]))
    # `fit` takes one optimizer. Adagrad is the cheaper of the two.
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adagrad(DEEP_RATE), loss, steps_per_execution=32)
    rows = shape.rows // 2 if shape.table_rows > 10_000 else shape.rows
    inputs = [*ids[:rows].T.astype("int32"), numbers[:rows]]
    return timed(rows, lambda: model.fit(inputs, labels[:rows], shape.batch_size, verbose=0))


if __name__ == "__main__":
    serve(trainer)
