"""Cutting a batch of rows up, where its texts would give more terms than fit in memory at once."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from widedeep.column_kinds.base import Weighted
from widedeep.config.schema import Config

MAX_ENTRIES = 1 << 21  # in a piece, besides those of its first row


def cut(entries: np.ndarray) -> list[slice]:
    """Consecutive runs of rows, given how many entries each row has. No rows are one empty run."""
    starts = np.flatnonzero(np.diff(np.cumsum(entries) // MAX_ENTRIES)) + 1
    return [slice(start, stop) for start, stop in pairwise([0, *starts.tolist(), len(entries)])]


def pieces(frame: pl.DataFrame, config: Config, names: Iterable[str]) -> Iterator[pl.DataFrame]:
    """The frame's rows in order, as many at a time as these columns can encode."""
    columns = (config.features.columns[name] for name in names)
    entries = [column.most_entries(frame[column.source]) for column in columns if isinstance(column, Weighted)]
    if entries:
        yield from (frame[piece] for piece in cut(np.sum(entries, axis=0)))
    else:
        yield frame
