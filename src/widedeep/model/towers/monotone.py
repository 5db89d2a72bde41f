"""The monotone tower: a sum of ramps over the inputs of `model.monotone`, whose heights follow the row's other inputs.

    logits = Σ sign · softplus(height) · ramp(value)        height = dense(hidden(other inputs))

A value's ramps each rise from 0 to 1 over one of its equally full pieces. No height is negative, and neither a height
nor another tower reads a constrained input. So the logits keep their order in each such value, whatever the weights.
Rounding can't undo that: a rounded sum never falls when a term rises, and nor does its product with a height.

The mark of a missing value has no place in the order, so it has a height of either sign. So has the intercept.
"""

import numpy as np
import tensorflow as tf

from widedeep.features.batch import Features
from widedeep.features.layout import Layout, consecutive_rows
from widedeep.model.member_axis import repeated
from widedeep.model.spec import Mode, RunConfig
from widedeep.model.towers.base import Tower, dropped_out
from widedeep.model.towers.values import UNREACHED

_UNITS = 32
_RISE = 4.0  # of a value's ramps together, at heights of 1. So the number of pieces doesn't change how fast it learns.
_FIRST_HEIGHT = -2.0  # before softplus: a gentle slope
_STREAM = 999  # of random draws, clear of the other towers'


class Monotone(Tower):
    def build(self, layout: Layout, logit_dimension: int) -> None:
        constraints, settings = self._config.constraints.values(), self._config.model
        self._columns, self._outputs = [constraint.column for constraint in constraints], logit_dimension
        floats = consecutive_rows({name: layout[name].size for name in self._columns})
        ramps = []
        for constraint in constraints:
            pieces, place = layout[constraint.column].pieces or [UNREACHED], floats[constraint.column].start
            ramps += [(place, constraint.sign * _RISE / len(pieces), *piece) for piece in pieces]
        places, *self._ramps = np.array(ramps, np.float32).T
        self._places, self._marks = places.astype(np.int32), [place for own in floats.values() for place in own[1:]]

        width = sum(self.inputs.widths.values())
        self._hidden = self.dense("monotone/hidden", width or 1, _UNITS, settings.activation)
        if width:
            self.rows["monotone/hidden/kernel"] = consecutive_rows(self.inputs.widths)
        self._heights = self.dense("monotone/logits", _UNITS, logit_dimension * (len(ramps) + len(self._marks) + 1))
        self._heights.kernel.assign(tf.zeros_like(self._heights.kernel))  # all rows start with the same heights

    def logits(self, features: Features, inputs: tf.Tensor | None, mode: Mode, config: RunConfig | None) -> tf.Tensor:
        rises, starts, widths, means = self._ramps
        values = features.values_of(self._columns)
        ones = tf.ones_like(values[:, :1])
        fills = tf.minimum(tf.nn.relu((tf.gather(values, self._places, axis=1) - starts) / widths), 1.0)
        ramps = rises * (fills - means)  # centred, so that a height moves the slope and not the mean prediction
        unordered = tf.concat([tf.gather(values, self._marks, axis=1), ones], axis=1) if self._marks else ones
        terms = repeated(tf.concat([ramps, unordered], axis=1), self.members)  # [members * rows, terms]

        hidden = self._hidden(repeated(ones, self.members) if inputs is None else inputs)
        hidden = dropped_out(hidden, self._config.model.dropout, mode, config, _STREAM)
        heights = tf.reshape(self._heights(hidden), [-1, self._outputs, terms.shape[1]])
        of_ramps, free = tf.split(heights, [ramps.shape[1], unordered.shape[1]], axis=2)
        heights = tf.concat([tf.nn.softplus(of_ramps + _FIRST_HEIGHT), free], axis=2)
        return tf.reduce_sum(heights * terms[:, None], axis=2)
