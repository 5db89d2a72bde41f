"""What the deep side makes of numbers: each value v, and with `model.frequencies` its waves cos(2π(f·v + phase)).

Learned waves let a network follow sharp turns in a number (Gorishniy et al., 2022). `model.scale_values` multiplies a
value and its waves by a learned factor, with which the network can mute a useless one (Holzmüller et al., 2024).
"""

import math

import tensorflow as tf

from widedeep.config.schema import Config
from widedeep.model.members import repeated
from widedeep.model.seeds import seed_for

_FACTOR_SPEED = 6.0  # a factor has further to go than a weight, so it moves this many times as fast


class Values:
    def __init__(self, config: Config, count: int) -> None:
        settings, self._members = config.model, config.members
        self.width = 1 + settings.frequencies  # for each value
        self.variables: dict[str, tf.Variable] = {}  # each has a row for each value
        if count and settings.frequencies:
            shape, seed = [count, self._members * settings.frequencies], seed_for(config.seed, "deep/waves")
            frequencies = tf.random.stateless_normal(shape, [seed, 0], stddev=settings.frequency_stddev)
            self.variables["deep/frequencies"] = tf.Variable(frequencies)
            self.variables["deep/phases"] = tf.Variable(tf.random.stateless_uniform(shape, [seed, 1]))
        if count and settings.scale_values:
            self.variables["deep/factors"] = tf.Variable(tf.zeros([count, self._members]))

    def __call__(self, values: tf.Tensor) -> tf.Tensor:
        """[rows, values] to [members * rows, values * width]."""
        if not self.variables:
            return repeated(values, self._members)
        count = values.shape[1]
        outputs = tf.tile(values[None, :, :, None], [self._members, 1, 1, 1])  # [members, rows, values, 1]
        if "deep/frequencies" in self.variables:
            turns = outputs * self._by_member("deep/frequencies") + self._by_member("deep/phases")
            outputs = tf.concat([outputs, tf.cos(2 * math.pi * turns)], axis=3)
        if "deep/factors" in self.variables:
            outputs *= 1 + _FACTOR_SPEED * self._by_member("deep/factors")
        return tf.reshape(outputs, [-1, count * self.width])

    def _by_member(self, name: str) -> tf.Tensor:
        """[members, 1, values, n]."""
        variable = self.variables[name]
        return tf.transpose(tf.reshape(variable, [variable.shape[0], self._members, -1]), [1, 0, 2])[:, None]
