"""Encoding categories and their crosses, in TensorFlow ops. The ids are those of tf.feature_column."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from widedeep.columns.raw import MISSING_INTEGER
from widedeep.columns.vocabularies import NUMBER_DIGITS
from widedeep.config.columns import Crossed, Vocabulary

# Both add nothing to a side, but a cross keeps an UNKNOWN part and is dropped with an ABSENT one.
UNKNOWN = -1
ABSENT = -2


class Entries(NamedTuple):
    """The items of a list column, each with the row that it is in."""

    values: tf.Tensor
    rows: tf.Tensor  # int64, in rising order

    def keep(self, mask: tf.Tensor) -> "Entries":
        return Entries(tf.boolean_mask(self.values, mask), tf.boolean_mask(self.rows, mask))


def is_missing(values: tf.Tensor, *, estimator_rule: bool) -> tf.Tensor:
    if values.dtype == tf.string:
        return values == ""
    if values.dtype == tf.float64:
        return tf.math.is_nan(values)
    return (values == MISSING_INTEGER) | (values == -1) if estimator_rule else values == MISSING_INTEGER


def tokens(values: tf.Tensor) -> tf.Tensor:
    """Values as text, where 7 and 7.0 are both "7"."""
    if values.dtype == tf.float64:
        unsigned_zeros = tf.where(values == 0, tf.constant(0, tf.float64), values)
        spelt = tf.as_string(unsigned_zeros, precision=NUMBER_DIGITS, shortest=True)
        return tf.where(tf.math.is_nan(values), "", spelt)
    return values if values.dtype == tf.string else tf.as_string(values)


def vocabulary_table(vocabulary: Sequence[str]) -> tf.lookup.StaticHashTable:
    # A table can't be empty. "" is a safe key to fill it with, as it is missing and so never gets an id from here.
    keys, ids = (list(vocabulary), list(range(len(vocabulary)))) if vocabulary else ([""], [UNKNOWN])
    initializer = tf.lookup.KeyValueTensorInitializer(tf.constant(keys), tf.constant(ids, tf.int64))
    return tf.lookup.StaticHashTable(initializer, UNKNOWN)


def look_up(column: Vocabulary, table: tf.lookup.StaticHashTable, size: int, values: tf.Tensor) -> tf.Tensor:
    text = tokens(values)
    ids = table.lookup(text)
    if column.oov_buckets:
        return tf.where(ids == UNKNOWN, size + tf.strings.to_hash_bucket_fast(text, column.oov_buckets), ids)
    return ids if column.default is None else tf.where(ids == UNKNOWN, tf.constant(column.default, tf.int64), ids)


def raw_key(values: tf.Tensor) -> tf.Tensor:
    """What a cross hashes of a raw value: an integer as itself, anything else as text."""
    if values.dtype == tf.int64:
        return tf.where(values == MISSING_INTEGER, tf.constant(-1, tf.int64), values)
    return tokens(values)


def cross(column: Crossed, lists: Sequence[Entries], singles: Sequence[tf.Tensor], rows: tf.Tensor) -> Entries:
    """Every combination of a row's parts, hashed in the order `lists`, then `singles`."""
    # The op reads only the row of each index, so the position within the row can stay zero.
    indices = [tf.stack([entries.rows, tf.zeros_like(entries.rows)], axis=1) for entries in lists]
    shape = tf.stack([tf.cast(rows, tf.int64), tf.constant(1, tf.int64)])
    values = [entries.values for entries in lists]
    has_integers = any(part.dtype == tf.int64 for part in (*values, *singles))
    crossed_indices, ids, _ = tf.raw_ops.SparseCross(
        indices=indices,
        values=values,
        shapes=[shape] * len(lists),
        dense_inputs=[part[:, None] for part in singles],
        hashed_output=True,
        num_buckets=column.buckets,
        hash_key=column.hash_key,
        out_type=tf.int64,
        internal_type=tf.int64 if has_integers else tf.string,
    )
    return Entries(ids, crossed_indices[:, 0])
