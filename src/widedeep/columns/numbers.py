"""Encoding numbers and datetimes, in TensorFlow ops."""

import tensorflow as tf

from widedeep.columns.raw import MISSING_INTEGER, RawList
from widedeep.columns.statistics import ColumnStatistics
from widedeep.config.columns import Bucketized, Numeric

_LARGEST_VALUE = 1e15  # leaves the network room to stay finite in float32
_DAY = 86_400


def read_numbers(column: Numeric | Bucketized, raw: tf.Tensor | RawList) -> tf.Tensor:
    """float64 [rows, size], with NaN where a value is missing and the column has no default."""
    nan = tf.constant(float("nan"), tf.float64)
    numbers = raw.items if isinstance(raw, RawList) else raw
    if numbers.dtype == tf.int64:
        numbers = tf.where(numbers == MISSING_INTEGER, nan, tf.cast(numbers, tf.float64))
    if isinstance(raw, RawList):
        vectors = tf.RaggedTensor.from_row_lengths(numbers, raw.lengths, validate=False)
        numbers = vectors.to_tensor(nan, shape=[None, column.size])
    else:
        numbers = numbers[:, None]
    if column.default is None:
        return numbers
    return tf.where(tf.math.is_nan(numbers), tf.constant(column.default, tf.float64), numbers)


def scale(column: Numeric, learned: ColumnStatistics, numbers: tf.Tensor) -> tf.Tensor:
    """float32 [rows, size], and one more column that marks missing values if training had any."""
    missing = tf.math.is_nan(numbers)
    if column.normalize == "log":
        numbers = tf.sign(numbers) * tf.math.log1p(tf.abs(numbers))
    if column.normalize == "quantile":
        scaled = _interpolate(numbers, learned.knots, learned.levels)
    else:
        scaled = (numbers - learned.mean) / learned.deviation
    scaled = tf.cast(tf.clip_by_value(scaled, -_LARGEST_VALUE, _LARGEST_VALUE), tf.float32)
    scaled = tf.where(missing, 0.0, scaled)
    if not learned.marks_missing:
        return scaled
    return tf.concat([scaled, tf.cast(tf.reduce_any(missing, axis=1, keepdims=True), tf.float32)], axis=1)


def _interpolate(numbers: tf.Tensor, knots: list[float], levels: list[float]) -> tf.Tensor:
    if len(knots) < 2:
        return tf.zeros_like(numbers)
    xs, ys = tf.constant(knots, tf.float64), tf.constant(levels, tf.float64)
    inside = tf.clip_by_value(numbers, xs[0], xs[-1])
    segment = _bucket_of(inside, xs[1:-1])
    left, right = tf.gather(xs, segment), tf.gather(xs, segment + 1)
    low, high = tf.gather(ys, segment), tf.gather(ys, segment + 1)
    return low + (high - low) * (inside - left) / (right - left)


def _bucket_of(numbers: tf.Tensor, boundaries: tf.Tensor) -> tf.Tensor:
    if boundaries.shape[0] == 0:
        return tf.zeros_like(numbers, tf.int64)
    buckets = tf.searchsorted(boundaries, tf.reshape(numbers, [-1]), side="right", out_type=tf.int64)
    return tf.reshape(buckets, tf.shape(numbers))


def bucketize(column: Bucketized, learned: ColumnStatistics, numbers: tf.Tensor, *, is_time: bool) -> tf.Tensor:
    """int64 [rows, size]. Each item of a vector has buckets of its own."""
    # Given boundaries are compared in float32, as tf.feature_column does. That is too coarse for epoch seconds.
    dtype = tf.float32 if column.boundaries and not is_time else tf.float64
    buckets = _bucket_of(tf.cast(numbers, dtype), tf.constant(learned.boundaries, dtype))
    return buckets + tf.range(column.size, dtype=tf.int64) * (len(learned.boundaries) + 1)


def date_part(part: str, epoch_seconds: tf.Tensor) -> tf.Tensor:
    """The hour, weekday (from Monday), day of the month or month in UTC, counted from 0."""
    seconds = tf.cast(tf.floor(tf.where(tf.math.is_finite(epoch_seconds), epoch_seconds, 0.0)), tf.int64)
    if part == "hour":
        return seconds % _DAY // 3600
    days = seconds // _DAY
    if part == "weekday":
        return (days + 3) % 7
    # The Gregorian calendar repeats every 146,097 days. Years start in March here, so that a leap day comes last.
    of_era = (days + 719_468) % 146_097
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * year + year // 4 - year // 100)
    month = (5 * of_year + 2) // 153
    return of_year - (153 * month + 2) // 5 if part == "day" else (month + 2) % 12
