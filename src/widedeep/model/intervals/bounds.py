"""A fitted interval as plain arrays, and its bounds as TensorFlow ops.

    size  = (|prediction| + softness) ^ power × exp(trees[0])      how large this row's error tends to be
    lower = prediction - factor × size × trees[1]                  trees[1] and trees[2] lean it to one side
    upper = prediction + factor × size × trees[2]

The trees read the row's inputs, and the place of its prediction among some `knots`. A tree that split on the prediction
itself would turn its last digit, in which TensorFlow and ONNX Runtime differ, into a jump of the bounds. So the trees
are asked at the knot on either side, and their answers are interpolated.

A model that reads the split's group errs more on a new one, whose rows therefore have a factor of their own.
In a forecast, all of this is relative to the series' level.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.core.columns.vocabulary import Vocabulary
from widedeep.core.tasks.number import Number
from widedeep.features.batch import Features
from widedeep.model.assembly import Assembly
from widedeep.model.members.trees.forest import Forest
from widedeep.model.members.trees.inputs import InputPlan
from widedeep.model.members.trees.statistics import KeyStatistics

LEAST_REACH = 0.1  # of the size, on either side: the prediction always lies within its interval
_PREFIX = "interval/"


class Scale(NamedTuple):
    knots: np.ndarray  # float32 [knots], rising
    softness: np.ndarray  # float32 []
    power: np.ndarray  # float32 []
    factor: np.ndarray  # float32 []
    new_factor: np.ndarray  # float32 []: that of a new group


class Interval(NamedTuple):
    plan: InputPlan
    statistics: KeyStatistics  # of each category's errors
    forest: Forest
    scale: Scale

    @classmethod
    def of(cls, state: Mapping[str, np.ndarray]) -> "Interval":
        def stored(kind: Any) -> Any:
            return kind(*(state[_PREFIX + name] for name in kind._fields))

        return cls(*map(stored, (InputPlan, KeyStatistics, Forest, Scale)))

    @property
    def state(self) -> dict[str, np.ndarray]:
        return {_PREFIX + name: array for part in self for name, array in part._asdict().items()}

    def bounds(self, model: Assembly, features: Features, predictions: tf.Tensor) -> dict[str, tf.Tensor]:
        """`lower` and `upper`, each [rows, 1] in the type of `predictions`, which are the task's."""
        task, level = model.head.task, model.level.of(features)
        centre = centre_of(model, predictions)
        reach = self._reach(model, features, relative(model, centre, level), in_new_group(model, features))
        reach = tf.cast(level * reach, centre.dtype)
        floor = model.config.model.floor if task.has_unit else task.lowest_label
        lower = centre - reach[:, :1]
        return {"lower": lower if floor is None else tf.maximum(lower, floor), "upper": centre + reach[:, 1:]}

    def _reach(self, model: Assembly, features: Features, centre: tf.Tensor, is_new: tf.Tensor) -> tf.Tensor:
        """[rows, 2]: how far the interval reaches below and above the `centre`, [rows, 1]."""
        knots, softness, power, factor, new_factor = self.scale
        plain, keys = self.plan(features, model.layout)
        inputs = [*([plain] if plain.shape[1] else []), *([self.statistics(keys)] if keys.shape[1] else [])]
        passed = tf.minimum(tf.maximum((centre - knots[:-1]) / np.diff(knots), 0.0), 1.0)
        place = tf.reduce_sum(passed, axis=1, keepdims=True)
        left = tf.floor(place)
        both = self.forest(tf.concat([tf.concat([*inputs, knot], axis=1) for knot in (left, left + 1)], axis=0))
        at_left, at_right = both[: features.size], both[features.size :]
        trees = at_left + (place - left) * (at_right - at_left)
        size = tf.exp(power * tf.math.log(tf.abs(centre) + softness) + trees[:, :1])
        return (factor * (1 - is_new) + new_factor * is_new) * size * tf.maximum(trees[:, 1:], LEAST_REACH)


def in_new_group(model: Assembly, features: Features) -> tf.Tensor:
    """float32 [rows, 1]: 1 where a row's group is outside the model's vocabulary of groups, if it has one."""
    for name in model.layout.named("id"):
        column = model.config.features.columns[name]
        if isinstance(column, Vocabulary) and column.source == model.config.data.split.group_column:
            ids = features.ids_of([name])
            return tf.cast((ids < 0) | (ids >= len(model.statistics.columns[name].vocabulary)), tf.float32)
    return tf.zeros([features.size, 1])


def centre_of(model: Assembly, predictions: tf.Tensor) -> tf.Tensor:
    """[rows, 1]: the one prediction or, of several quantiles, the median."""
    task = model.head.task
    assert isinstance(task, Number)
    return tf.reduce_sum(predictions * task.centre_weights, axis=1, keepdims=True)


def relative(model: Assembly, numbers: tf.Tensor, level: tf.Tensor) -> tf.Tensor:
    """Numbers in the label's unit as float32, without the label's origin and over the level. Both are [rows, 1]."""
    origin = model.statistics.label.origin
    return tf.cast(numbers - origin if origin else numbers, tf.float32) / level
