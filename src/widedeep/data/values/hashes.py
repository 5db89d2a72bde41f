"""A fixed 64-bit hash of rows. Splits follow from it, so it must never change, and uses no library's hash.

With SplitMix64's finaliser as `mix`, G = 0x9E3779B97F4A7C15, and sums that wrap:

    sequence(x1..xn, size) = size * G + mix(x1 + 1 * G) + ... + mix(xn + n * G)
    text    = sequence(its UTF-8 bytes as little-endian words, the last padded with zeros; the count of bytes)
    list    = sequence(its items; their count)
    number  = its 64 bits
    row     = mix(sequence(its values in order of column name; 0))
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl

from widedeep.data.values.frames import list_items
from widedeep.data.values.texts import text_bytes

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_NULL = np.uint64(0x7FF8_6E75_6C6C_0000)  # the bits of a NaN, which no canonical number is
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def row_hashes(frame: pl.DataFrame, columns: Iterable[str], order: Callable[[str], Any] = str) -> np.ndarray:
    """One uint64 for each row of a canonical frame, from its values in `columns`, which are sorted by `order`.

    A hash that must survive a rename takes `DataConfig.first_name` for it.
    """
    names = sorted(columns, key=order)
    total = np.zeros(frame.height, np.uint64)
    for name, salt in zip(names, np.arange(1, len(names) + 1, dtype=np.uint64) * _GOLDEN, strict=True):
        total += _mix(_words(frame[name]) + salt)
    return _mix(total)


def _mix(words: np.ndarray) -> np.ndarray:
    """Works in place."""
    words ^= words >> np.uint64(30)
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> np.uint64(27)
    words *= np.uint64(0x94D049BB133111EB)
    words ^= words >> np.uint64(31)
    return words


def _words(column: pl.Series) -> np.ndarray:
    if column.dtype == pl.List:
        items, lengths = list_items(column)
        return _sequences(_words(items), _places(lengths), lengths) + lengths.astype(np.uint64) * _GOLDEN
    if column.dtype == pl.String:
        words = _text_words(column)
    elif column.dtype.is_float():
        numbers = column.to_numpy().astype(np.float64, copy=False) + 0.0  # which turns -0 into 0
        return np.where(np.isnan(numbers), _NULL, numbers.view(np.uint64))
    else:
        words = column.cast(pl.Int64).fill_null(0).to_numpy().view(np.uint64)
    return np.where(column.is_null().to_numpy(), _NULL, words) if column.has_nulls() else words


def _places(counts: np.ndarray) -> np.ndarray:
    """Each item's place in its own sequence, from 0."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def _sequences(words: np.ndarray, places: np.ndarray, counts: np.ndarray) -> np.ndarray:
    running = np.zeros(len(words) + 1, np.uint64)
    np.cumsum(_mix(words + (places + 1).astype(np.uint64) * _GOLDEN), out=running[1:])
    ends = np.cumsum(counts)
    return running[ends] - running[ends - counts]


def _text_words(column: pl.Series) -> np.ndarray:
    content, offsets = text_bytes(column)
    starts, sizes = offsets[:-1], np.diff(offsets)
    padded = content + bytes(8)
    word_at = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    if sizes.max(initial=0) <= 8:  # the same sum, spared its bookkeeping
        sums = _mix((word_at[starts] & _LOW_BYTES[sizes]) + _GOLDEN) * (sizes > 0)
    else:
        counts = (sizes + 7) // 8
        places = _places(counts)
        words = word_at[np.repeat(starts, counts) + 8 * places]
        sums = _sequences(words & _LOW_BYTES[np.minimum(np.repeat(sizes, counts) - 8 * places, 8)], places, counts)
    return sums + sizes.view(np.uint64) * _GOLDEN
