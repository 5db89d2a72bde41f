"""DNNLinearCombinedClassifier on TensorFlow 2.15. Building its graph and saving checkpoints aren't timed."""

import tempfile
import time

import tensorflow as tf

from benchmarks.peers import serve
from benchmarks.shapes import DEEP_RATE, WIDE_RATE, generate

_WARM_UP_STEPS = 10


class StepClock(tf.estimator.SessionRunHook):
    def begin(self):
        self.times = []

    def after_run(self, context, values):
        self.times.append(time.perf_counter())


def trainer(shape, model_dir):
    ids, numbers, labels = generate(shape)
    features = {f"c{index}": column for index, column in enumerate(ids.T)} | {"numbers": numbers}
    columns = tf.feature_column
    categories = [columns.categorical_column_with_identity(f"c{i}", shape.table_rows) for i in range(shape.id_columns)]
    dense = [columns.embedding_column(column, shape.width) for column in categories]
    estimator = tf.estimator.DNNLinearCombinedClassifier(
        model_dir,
        linear_feature_columns=categories,
        linear_optimizer=lambda: tf.keras.optimizers.legacy.Ftrl(WIDE_RATE),
        dnn_feature_columns=[*dense, columns.numeric_column("numbers", (shape.numbers,))],
        dnn_optimizer=lambda: tf.keras.optimizers.legacy.Adagrad(DEEP_RATE),
        dnn_hidden_units=shape.hidden_units,
        config=tf.estimator.RunConfig(save_summary_steps=0, save_checkpoints_secs=None, log_step_count_steps=None),
    )

    def input_fn():
        # Batches are made once and then shuffled whole, which is the cheapest input that it can have.
        rows = tf.data.Dataset.from_tensor_slices((features, labels))
        return rows.batch(shape.batch_size).cache().shuffle(shape.rows // shape.batch_size).prefetch(2)

    def train():
        clock = StepClock()
        estimator.train(input_fn, hooks=[clock])
        times = clock.times[_WARM_UP_STEPS:]
        return (len(times) - 1) * shape.batch_size, times[-1] - times[0]

    return train


if __name__ == "__main__":
    tf.get_logger().setLevel("ERROR")
    with tempfile.TemporaryDirectory() as folder:
        serve(lambda shape: trainer(shape, folder))
