"""The dense layers alone, on inputs that are ready in memory, with no table to read or update.

Which way to run them is fastest depends on the shape and the machine. `benchmarks.speed` takes the best as the limit.
"""

import itertools
import sys
from functools import partial

import tensorflow as tf

from benchmarks.peers import serve, timed
from benchmarks.shapes import DEEP_RATE
from widedeep.model.training.threads import use_threads


def network(shape, members):
    """A function that takes one step, and returns the inputs' gradient, which embeddings would need."""
    sizes, leading = [shape.inputs, *shape.hidden_units, 1], [members] if members > 1 else []
    inputs = tf.Variable(tf.random.normal([*leading, shape.batch_size * (1 + shape.negatives), sizes[0]]))
    labels = tf.cast(inputs[..., :1] + tf.random.normal(inputs[..., :1].shape) > 0, tf.float32)
    kernels = [tf.Variable(tf.random.normal([*leading, a, b], stddev=a**-0.5)) for a, b in itertools.pairwise(sizes)]
    biases = [tf.Variable(tf.zeros([*leading, 1, size] if leading else [size])) for size in sizes[1:]]
    variables = kernels + biases
    accumulators = [tf.Variable(tf.fill(variable.shape, 0.1)) for variable in variables]

    def step():
        with tf.GradientTape() as tape:
            hidden = inputs
            for kernel, bias in zip(kernels, biases, strict=True):
                hidden = hidden @ kernel + bias if leading else tf.nn.bias_add(hidden @ kernel, bias)
                hidden = hidden if kernel is kernels[-1] else tf.nn.relu(hidden)
            loss = tf.reduce_mean(tf.nn.softplus(hidden) - labels * hidden)
        to_inputs, *gradients = tape.gradient(loss, [inputs, *variables])
        for variable, accumulator, gradient in zip(variables, accumulators, gradients, strict=True):
            tf.raw_ops.ResourceApplyAdagrad(var=variable.handle, accum=accumulator.handle, lr=DEEP_RATE, grad=gradient)
        return to_inputs

    return step


def trainer(shape, ways):
    use_threads(1 if "one-thread" in ways else None)
    steps = [network(shape, 1) for _ in range(shape.members)] if "apart" in ways else [network(shape, shape.members)]

    # The loop carries and returns the whole gradient, or a compiler would leave out the products behind it.
    def step(done, _):
        return done + shape.batch_size, [step() for step in steps]

    @tf.function(autograph=False, jit_compile="xla" in ways)
    def two_epochs():
        return tf.while_loop(lambda done, _: done < 2 * shape.rows, step, step(0, None), parallel_iterations=1)

    return timed(2 * shape.rows, two_epochs)


if __name__ == "__main__":
    serve(partial(trainer, ways=sys.argv.pop().split(",")))
