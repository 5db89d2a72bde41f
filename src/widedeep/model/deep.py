"""The deep side: for each hidden layer a dense layer, its activation, dropout and batch norm; then the logits."""

import keras
import tensorflow as tf

from widedeep.columns.batch import Features
from widedeep.columns.layout import Layout
from widedeep.config.schema import Config
from widedeep.model.deep_inputs import DeepInputs, seed_for
from widedeep.model.spec import Mode, RunConfig
from widedeep.model.wide import consecutive_rows


def layer_variables(prefix: str, layer: keras.Layer) -> dict[str, tf.Variable]:
    """A built layer's variables, by names that don't depend on how many layers the process has made."""
    names = [variable.name for variable in layer.variables]
    return {
        f"{prefix}/{name}" + (f"_{index}" if names.count(name) > 1 else ""): variable.value
        for index, (name, variable) in enumerate(zip(names, layer.variables, strict=True))
    }


class Deep:
    def __init__(self, config: Config, layout: Layout, logit_dimension: int) -> None:
        settings = config.model
        self.inputs = DeepInputs(config, layout)
        self.variables = {name: table.variable for name, table in self.inputs.tables.items()}
        self._dropout, self._seed, self._bfloat16 = settings.dropout, config.seed, config.training.bfloat16

        width = sum(self.inputs.widths.values())
        self._hidden: list[tuple[keras.Layer, keras.Layer | None]] = []
        for index, units in enumerate(settings.hidden_units):
            dense = self._dense(f"deep/hidden_{index}", width, units, settings.activation)
            norm = None
            if settings.batch_norm:
                norm = keras.layers.BatchNormalization(momentum=settings.batch_norm_momentum)
                norm.build((None, units))
                self.variables |= layer_variables(f"deep/norm_{index}", norm)
            self._hidden.append((dense, norm))
            width = units
        self._logits = self._dense("deep/logits", width, logit_dimension, "linear")

        first_kernel = "deep/hidden_0/kernel" if self._hidden else "deep/logits/kernel"
        self.rows = {name: table.rows for name, table in self.inputs.tables.items()}
        self.rows[first_kernel] = consecutive_rows(self.inputs.widths)

    def _dense(self, name: str, inputs: int, units: int, activation: str) -> keras.Layer:
        initializer = keras.initializers.GlorotUniform(seed_for(self._seed, name))
        layer = keras.layers.Dense(units, activation, kernel_initializer=initializer)
        layer.build((None, inputs))
        self.variables |= layer_variables(name, layer)
        return layer

    def __call__(self, features: Features, mode: Mode, config: RunConfig | None = None) -> tf.Tensor:
        """Logits, [rows, logit_dimension]."""
        training = mode == Mode.TRAIN
        hidden = self.inputs(features)
        for index, (dense, norm) in enumerate(self._hidden):
            overrides = {"MatMul": "WidedeepInputsFirst"} if features.xla and index == 0 else {}
            with tf.compat.v1.get_default_graph().gradient_override_map(overrides):
                hidden = _with_bfloat16_product(dense, hidden) if training and self._bfloat16 else dense(hidden)
            if training and self._dropout:
                if config is None:
                    raise ValueError("Dropout needs the model_fn's `config`. Pass it on to the deep side.")
                draws = tf.random.stateless_uniform(tf.shape(hidden), config.random_seed(index))
                hidden *= tf.cast(draws >= self._dropout, tf.float32) * (1 / (1 - self._dropout))
            if norm is not None:
                hidden = norm(hidden, training=training)
        return self._logits(hidden)


def _with_bfloat16_product(dense: keras.Layer, inputs: tf.Tensor) -> tf.Tensor:
    """The weights stay in float32, in which small updates aren't rounded away."""
    product = tf.matmul(tf.cast(inputs, tf.bfloat16), tf.cast(dense.kernel.value, tf.bfloat16))
    return dense.activation(tf.nn.bias_add(tf.cast(product, tf.float32), dense.bias.value))


@tf.RegisterGradient("WidedeepInputsFirst")
def _gradient_with_inputs_first(op: tf.Operation, upstream: tf.Tensor) -> list[tf.Tensor]:
    """The kernel's gradient waits for the inputs', and so is computed while the tables are updated."""
    inputs, kernel = op.inputs
    to_inputs = tf.matmul(upstream, kernel, transpose_b=True)
    with tf.control_dependencies([to_inputs]):
        return [to_inputs, tf.matmul(inputs, upstream, transpose_a=True)]
