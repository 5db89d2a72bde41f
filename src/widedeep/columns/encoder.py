"""The one place where raw values become ids and floats. `prepare` runs it, and the SavedModel contains it."""

from collections.abc import Iterable

import tensorflow as tf

from widedeep.columns import categories, numbers
from widedeep.columns.batch import Bag, Features
from widedeep.columns.categories import ABSENT, Entries
from widedeep.columns.layout import build_layout, is_bag, known_ids
from widedeep.columns.raw import Raw, RawList
from widedeep.columns.statistics import Statistics
from widedeep.config import columns as kinds
from widedeep.config.features import cross_parts
from widedeep.config.schema import Config


class Encoder:
    """Encodes the columns in `names`, from the raw inputs in `self.inputs`."""

    def __init__(self, config: Config, statistics: Statistics, names: Iterable[str]) -> None:
        self.layout = build_layout(config, statistics, names)
        self.inputs = config.inputs(list(self.layout))
        self._config, self._columns, self._learned = config, config.features.columns, statistics.columns
        self.tables = {
            name: categories.vocabulary_table(self._learned[name].vocabulary)
            for name, column in self._columns.items()
            if isinstance(column, kinds.Vocabulary) and column.source in self.inputs
        }

    def __call__(self, raw: Raw) -> Features:
        first = next(iter(raw.values()))
        rows = tf.size(first.lengths if isinstance(first, RawList) else first)
        ids = [self._single(name, raw, rows) for name in self.layout.named("id")]
        floats = [self._floats(name, raw) for name in self.layout.named("values")]
        return Features(
            self.layout,
            ids=tf.cast(tf.stack(ids, axis=1), tf.int32) if ids else tf.zeros([rows, 0], tf.int32),
            floats=tf.concat(floats, axis=1) if floats else tf.zeros([rows, 0]),
            bags={name: self._bag(name, raw, rows) for name in self.layout.named("bag")},
        )

    def _floats(self, name: str, raw: Raw) -> tf.Tensor:
        column = self._columns[name]
        assert isinstance(column, kinds.Numeric)
        return numbers.scale(column, self._learned[name], numbers.read_numbers(column, raw[column.source]))

    def _ids(self, name: str, values: tf.Tensor | RawList) -> tf.Tensor:
        """An id for each value of a column that is no cross. A missing value gets its own id, or ABSENT."""
        column, learned = self._columns[name], self._learned[name]
        assert isinstance(column, kinds.Categorical)
        type_ = self._config.data.types[column.source]
        if isinstance(column, kinds.Bucketized):
            read = numbers.read_numbers(column, values)
            ids = tf.reshape(numbers.bucketize(column, learned, read, is_time=type_.item == "datetime"), [-1])
            missing = tf.reshape(tf.math.is_nan(read), [-1])
        else:
            items = values.items if isinstance(values, RawList) else values
            missing = categories.is_missing(items, estimator_rule=column.missing == "drop")
            if isinstance(column, kinds.Vocabulary):
                ids = categories.look_up(column, self.tables[name], len(learned.vocabulary), items)
            elif isinstance(column, kinds.Hashed):
                ids = tf.strings.to_hash_bucket_fast(categories.tokens(items), column.buckets)
            elif isinstance(column, kinds.DatePart):
                ids = numbers.date_part(column.part, items)
            else:
                outside = (items < 0) | (items >= column.buckets)
                ids = tf.where(outside, tf.constant(column.default or 0, tf.int64), items)
                missing = missing | outside if column.default is None else missing
        has_own_id = column.missing == "own" and not type_.is_list
        return tf.where(missing, tf.constant(known_ids(column, learned) if has_own_id else ABSENT, tf.int64), ids)

    def _single(self, name: str, raw: Raw, rows: tf.Tensor) -> tf.Tensor:
        column = self._columns[name]
        if not isinstance(column, kinds.Crossed):
            return self._ids(name, raw[column.source])
        parts = cross_parts(column, self._columns)
        ids = [self._cross_codes(part, self._single(part, raw, rows)) for part in parts if isinstance(part, str)]
        keys = [categories.raw_key(raw[part.source]) for part in parts if isinstance(part, kinds.RawKey)]
        crossed = categories.cross(column, [], [*ids, *keys], rows).values
        if not ids:
            return crossed
        return tf.where(tf.reduce_any(tf.stack(ids) == ABSENT, axis=0), tf.constant(ABSENT, tf.int64), crossed)

    def _cross_codes(self, name: str, ids: tf.Tensor) -> tf.Tensor:
        codes = self._learned[name].cross_codes
        return tf.where(ids < 0, ids, tf.gather(tf.constant(codes, tf.int64), tf.maximum(ids, 0))) if codes else ids

    def entries(self, name: str, raw: Raw, rows: tf.Tensor) -> Entries:
        """A column's ids, one for each raw item. Those of missing items are still among them."""
        column = self._columns[name]
        if isinstance(column, kinds.Crossed):
            return self._cross_lists(column, raw, rows)
        values = raw[column.source]
        if isinstance(column, kinds.Bucketized) or not isinstance(values, RawList):
            each = column.size if isinstance(column, kinds.Bucketized) else 1
            return Entries(self._ids(name, values), tf.range(tf.cast(rows, tf.int64) * each) // each)
        return Entries(self._ids(name, values), _rows_of(values))

    def _cross_lists(self, column: kinds.Crossed, raw: Raw, rows: tf.Tensor) -> Entries:
        lists, singles = [], []
        for part in cross_parts(column, self._columns):
            if isinstance(part, str):
                ids, in_rows = self.entries(part, raw, rows)
                lists.append(Entries(self._cross_codes(part, ids), in_rows).keep(ids != ABSENT))
            elif is_bag(part, self._config):
                values = raw[part.source]
                padding = categories.is_missing(values.items, estimator_rule=False)
                lists.append(Entries(values.items, _rows_of(values)).keep(~padding))
            else:
                singles.append(categories.raw_key(raw[part.source]))
        return categories.cross(column, lists, singles, rows)

    def _bag(self, name: str, raw: Raw, rows: tf.Tensor) -> Bag:
        column, entries = self._columns[name], self.entries(name, raw, rows)
        weights = tf.ones_like(entries.values, tf.float32)
        if isinstance(column, kinds.Categorical) and column.weights:
            given = raw[column.weights]
            given = tf.cast(given.items if isinstance(given, RawList) else given, tf.float32)
            weights = tf.where(tf.math.is_finite(given), given, 0.0)
        kept = entries.values >= 0
        ids, in_rows = entries.keep(kept)
        starts = tf.searchsorted(tf.concat([in_rows, [2**62]], 0), tf.range(tf.cast(rows, tf.int64) + 1), side="left")
        return Bag(tf.cast(ids, tf.int32), tf.boolean_mask(weights, kept), starts)


def _rows_of(values: RawList) -> tf.Tensor:
    items = tf.range(tf.size(values.items, tf.int64))
    return tf.searchsorted(tf.cumsum(values.lengths), items, side="right", out_type=tf.int64)
