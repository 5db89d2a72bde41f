"""The matrix of numbers that trees split on, made from the encoded columns of the wide and the deep side.

    a number                            its scaled value
    a bucket or a part of a date        its id, which has an order
    two of those that move together     their difference
    a category with up to 16 ids        one 0 or 1 for each
    a category with over two values     how common the value is, and its target statistic
    a larger one, paired with another   the same for the pair

Lists and texts are left to the networks. An input of `model.monotone` is there once, as its scaled value.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.core.columns.date_part import DatePart
from widedeep.core.config.schema import Config
from widedeep.features.batch import Features
from widedeep.features.layout import Layout
from widedeep.model.members.trees.differences import Differences
from widedeep.model.members.trees.statistics import NO_KEY, KeyStatistics

_FLAG_IDS, _FEW_IDS = 4, 16  # both with the ids of an unseen and a missing value
_PAIRED_COLUMNS, _PAIRED_IDS, _PAIR_INPUTS = 9, 2**24, 128


class InputPlan(NamedTuple):
    """How each id column is used. A column is named by its place among the id columns that the model uses."""

    ordered: np.ndarray  # int32 [columns]
    one_hot: np.ndarray  # int32 [inputs, 2]: a column and one of its ids
    crosses: np.ndarray  # int32 [crosses, 2]: two columns, or the same one twice for a category by itself

    @classmethod
    def of(cls, config: Config, layout: Layout, outputs: int) -> "InputPlan":
        defined = config.features.columns
        numbers = {source for name in layout.named("values") for source in defined[name].sources(defined)}
        ordered, sizes, pairable = [], {}, []
        for place, name in enumerate(layout.named("id")):
            column, size = defined[name], layout[name].size
            if column.bands is None and not isinstance(column, DatePart):
                sizes[place] = size
                pairable += [place] * (not column.parts(defined) and size < _PAIRED_IDS)
            elif isinstance(column, DatePart) or not numbers.issuperset(column.sources(defined)):
                ordered.append(place)
        one_hot = [(place, id_) for place, size in sizes.items() if size <= _FEW_IDS for id_ in range(size)]
        alone = [(place, place) for place, size in sizes.items() if size > _FLAG_IDS]
        largest = sorted(pairable, key=lambda place: -sizes[place])[:_PAIRED_COLUMNS]
        pairs = [pair for pair in combinations(largest, 2) if sizes[pair[0]] > _FEW_IDS]
        crosses = [*alone, *pairs[: _PAIR_INPUTS // (1 + outputs)]]
        return cls(np.array(ordered, np.int32), *(np.array(p, np.int32).reshape(-1, 2) for p in (one_hot, crosses)))

    @property
    def are_pairs(self) -> np.ndarray:
        return self.crosses[:, 0] != self.crosses[:, 1]

    def width(self, layout: Layout, outputs: int) -> int:
        return layout.value_count + len(self.ordered) + len(self.one_hot) + len(self.crosses) * (1 + outputs)

    def __call__(self, features: Features, layout: Layout) -> tuple[tf.Tensor, tf.Tensor]:
        """The inputs that need no statistics, float32 [rows, inputs], and each cross's key, int64 [rows, crosses]."""
        plain = [features.values_of(layout.named("values"))] if layout.value_count else []
        keys = tf.zeros([features.size, 0], tf.int64)
        if names := layout.named("id"):
            ids, sizes = features.ids_of(names), np.array([layout[name].size for name in names], np.int64)
            is_shown = features.where_shown(names, tf.ones_like(ids, tf.float32)[:, :, None])[:, :, 0] > 0
            ids = tf.where(is_shown, ids, -1)
        if len(self.ordered):
            places = tf.cast(tf.gather(ids, self.ordered, axis=1), tf.float32)
            plain.append(tf.where(places < 0, (sizes[self.ordered] // 2).astype(np.float32), places))
        if len(self.one_hot):
            plain.append(tf.cast(tf.gather(ids, self.one_hot[:, 0], axis=1) == self.one_hot[:, 1], tf.float32))
        if len(self.crosses):
            first, second = (tf.cast(tf.gather(ids, columns, axis=1), tf.int64) for columns in self.crosses.T)
            keys = first * (self.are_pairs * sizes[self.crosses[:, 1]]) + second
            keys = tf.where((first < 0) | (second < 0), tf.constant(NO_KEY, tf.int64), keys)
        return tf.concat(plain, axis=1) if plain else tf.zeros([features.size, 0]), keys


def monotone_signs(config: Config, layout: Layout) -> dict[int, int]:
    """By an input's place in the matrix: 1 if the logits may only rise with it, and -1 if they may only fall."""
    return {layout[name].position: sign for name, sign in config.monotone_columns.items()}


class LearnedInputs(NamedTuple):
    """The inputs that depend on the rows that the trees learn from."""

    differences: Differences
    statistics: KeyStatistics

    def beside(self, plain: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        """The whole matrix, for rows that these didn't learn from."""
        parts = [plain, *([self.differences(plain)] if len(self.differences.factors) else [])]
        return tf.concat([*parts, *([self.statistics(keys)] if keys.shape[1] else [])], axis=1)
