"""What the training inputs looked like, as far as explanations and warnings about new rows need to know."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from widedeep.column_kinds.base import Column

PROFILE_ROWS = 20_000
_TYPICAL_VALUES = 16
_MAX_KNOWN_VALUES = 1000
_MAX_RARE_SHARE = 0.01


def typical_values(sample: pl.DataFrame) -> dict[str, list[Any]]:
    """Each input's values at evenly spaced ranks, in an order of its own, so that together they are nobody's row."""
    ranks = ((np.arange(_TYPICAL_VALUES) + 0.5) * sample.height / _TYPICAL_VALUES).astype(np.int64)
    typical = {}
    for values in sample.iter_columns():
        if values.dtype == pl.List:  # from the same rows, which keeps a list in step with its weights
            typical[values.name] = values.gather(ranks).to_list()
        else:
            shuffled = np.random.default_rng(zlib.crc32(values.name.encode())).permutation(ranks)
            typical[values.name] = values.sort().gather(shuffled).to_list()
    return typical


def hashed_values(sample: pl.DataFrame, columns: Iterable[Column]) -> dict[str, list[Any]]:
    """The values of each input that is hashed and has no vocabulary, where the sample shows nearly all of them."""
    hashed: set[str] = set()
    listed: set[str] = set()
    for column in columns:
        (hashed if column.is_hashed else listed).update(column.category_sources)
    known = {}
    for name in sorted(hashed - listed):
        values = (sample[name].explode() if sample[name].dtype == pl.List else sample[name]).drop_nulls()
        # The share of values that came once estimates the share that the sample has missed (Good-Turing).
        if values.n_unique() <= _MAX_KNOWN_VALUES and values.is_unique().sum() <= _MAX_RARE_SHARE * len(values):
            known[name] = values.unique().sort().to_list()
    return known
