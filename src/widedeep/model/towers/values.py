"""What the deep side makes of numbers: each value v, its waves cos(2π(f·v + phase)), and curves over its pieces.

Learned waves and piecewise-linear curves let a network follow sharp turns in a number (Gorishniy et al., 2022).
`model.scale_values` multiplies them all by a learned factor, which can mute a useless value (Holzmüller et al., 2024).
"""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from widedeep.core.config.schema import Config
from widedeep.features.layout import EncodedColumn
from widedeep.model.member_axis import repeated
from widedeep.model.spec import seed_for

_FACTOR_SPEED = 6.0  # a factor has further to go than a weight, so it moves this many times as fast
# Of t¹² down to t⁰, fitted to cos(2πt) from -½ to ½.
_COSINE = [6.52861337, -25.9675685, 60.1676231, -85.4501386, 64.9391174, -19.7392045, 0.999999989]
UNREACHED = (1e30, 1.0, 0.0)  # a piece beyond every value


class Values:
    def __init__(self, config: Config, columns: Sequence[EncodedColumn]) -> None:
        settings, self._members, count = config.model, config.members, sum(column.size for column in columns)
        self._pieces, self._curve_speed = _piece_table(columns), settings.curve_speed
        self._curves = settings.curves if self._pieces.size else 0
        self.width = 1 + settings.frequencies + self._curves  # for each value
        self.variables: dict[str, tf.Variable] = {}  # each has a row for each value
        if count and settings.frequencies:
            shape, seed = [count, self._members * settings.frequencies], seed_for(config.seed, "deep/waves")
            frequencies = tf.random.stateless_normal(shape, [seed, 0], stddev=settings.frequency_stddev)
            self.variables["deep/frequencies"] = tf.Variable(frequencies)
            self.variables["deep/phases"] = tf.Variable(tf.random.stateless_uniform(shape, [seed, 1]))
        if self._curves:  # flat at first. As a kernel, it gets weight decay.
            shape = [count, self._pieces.shape[-1], self._members * self._curves]
            self.variables["deep/curves/kernel"] = tf.Variable(tf.zeros(shape))
        if count and settings.scale_values:
            self.variables["deep/factors"] = tf.Variable(tf.zeros([count, self._members]))

    def __call__(self, values: tf.Tensor, is_compiled: bool) -> tf.Tensor:
        """[rows, values] to [members * rows, values * width]."""
        if not self.variables:
            return repeated(values, self._members)
        count = values.shape[1]
        outputs = tf.tile(values[None, :, :, None], [self._members, 1, 1, 1])  # [members, rows, values, 1]
        if "deep/frequencies" in self.variables:
            turns = outputs * self._by_member("deep/frequencies") + self._by_member("deep/phases")
            outputs = tf.concat([outputs, _cosine(turns) if is_compiled else tf.cos(2 * math.pi * turns)], axis=3)
        if self._curves:
            outputs = tf.concat([outputs, self._along_curves(values)], axis=3)
        if "deep/factors" in self.variables:
            outputs *= 1 + _FACTOR_SPEED * self._by_member("deep/factors")
        return tf.reshape(outputs, [-1, count * self.width])

    def _along_curves(self, values: tf.Tensor) -> tf.Tensor:
        """[members, rows, values, curves]: the sum of each piece's rise, times how far into it the value gets."""
        starts, widths, means = self._pieces
        fills = tf.minimum(tf.nn.relu((tf.transpose(values)[:, :, None] - starts) / widths), 1.0) - means
        heights = self._curve_speed * tf.matmul(fills, self.variables["deep/curves/kernel"])
        return tf.transpose(tf.reshape(heights, [values.shape[1], -1, self._members, self._curves]), [2, 1, 0, 3])

    def _by_member(self, name: str) -> tf.Tensor:
        """[members, 1, values, n]."""
        variable = self.variables[name]
        return tf.transpose(tf.reshape(variable, [variable.shape[0], self._members, -1]), [1, 0, 2])[:, None]


def _cosine(turns: tf.Tensor) -> tf.Tensor:
    """cos(2π·turns) to float32's precision. XLA's own takes one number at a time."""
    return tf.math.polyval(_COSINE, tf.square(turns - tf.stop_gradient(tf.floor(turns + 0.5))))


def _piece_table(columns: Sequence[EncodedColumn]) -> np.ndarray:
    """[3, values, 1, pieces]: starts, widths and mean fills. A value with fewer pieces never reaches the others."""
    most = max((len(column.pieces) for column in columns), default=0)
    rows = [[*c.pieces, *[UNREACHED] * (most - len(c.pieces))] for c in columns for _ in range(c.size)]
    return np.array(rows, np.float32).reshape(len(rows), 1, most, 3).transpose(3, 0, 1, 2)
